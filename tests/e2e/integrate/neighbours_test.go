package integrate_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"example.com/training-operator/internal/kube"
	"example.com/training-operator/tests/harness"
	"example.com/training-operator/tests/sandbox"
)

// installJobSet runs the real JobSet without the charm, making its own certificates.
func installJobSet(w *harness.World, crd string) string {
	namespace := w.Namespace(harness.Unique("jobset-system"))
	w.Put(crd)
	hook := `{apiVersion: admissionregistration.k8s.io/v1, kind: %sWebhookConfiguration, metadata: {name: jobset-%s-webhook-configuration},
 webhooks: [{name: jobset.kb.io, sideEffects: None, admissionReviewVersions: [v1],
  clientConfig: {service: {name: jobset-webhook-service, namespace: %s, path: /%s-jobset-x-k8s-io-v1alpha2-jobset}},
  rules: [{apiGroups: [jobset.x-k8s.io], apiVersions: [v1alpha2], resources: [jobsets], operations: [CREATE]}]}]}`
	w.Put(fmt.Sprintf(hook, "Validating", "validating", namespace, "validate"))
	w.Put(fmt.Sprintf(hook, "Mutating", "mutating", namespace, "mutate"))
	w.Put(strings.NewReplacer("NS", namespace, "IMAGE", sandbox.ImageJobSet).Replace(`
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: their-jobset},
 roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}, subjects: [{kind: ServiceAccount, name: default, namespace: NS}]}
---
{apiVersion: v1, kind: Secret, metadata: {name: jobset-webhook-server-cert, namespace: NS}}
---
{apiVersion: v1, kind: Service, metadata: {name: jobset-webhook-service, namespace: NS}, spec: {selector: {app: jobset}, ports: [{port: 443, targetPort: 9443}]}}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: jobset-controller-manager, namespace: NS}, spec: {selector: {matchLabels: {app: jobset}},
 template: {metadata: {labels: {app: jobset}}, spec: {volumes: [{name: cert, secret: {secretName: jobset-webhook-server-cert}}],
  containers: [{name: manager, image: "IMAGE", command: [/manager], volumeMounts: [{name: cert, mountPath: /tmp/k8s-webhook-server/serving-certs}]}]}}}}`))
	return namespace
}

func TestAJobSetThatIsThereIsUsedAndLeftAlone(t *testing.T) {
	w := newWorld(t).Slim()
	crd := w.CRDs("jobset.x-k8s.io")["jobsets.jobset.x-k8s.io"]
	// Theirs is from before a field of the spec came.
	namespace := installJobSet(w, w.Replace(crd, `"volumeClaimPolicies":{`, `"somethingElse":{`))
	probe := &unstructured.Unstructured{}
	require.NoError(t, probe.UnmarshalJSON([]byte(`{"apiVersion": "jobset.x-k8s.io/v1alpha2", "kind": "JobSet", "metadata": {"name": "probe", "namespace": "default"}}`)))
	w.Until("their JobSet serves", func() error {
		w.RemountSecrets(namespace)
		return w.Try(probe)
	})

	w.Deploy(harness.AppName, "job-kinds=trainjob")
	w.Status("blocked", "jobset-controller-manager in namespace "+namespace, "too old", "v0.13.0")
	for ref := range w.Owned() {
		require.Regexp(t, "-protect-crds$|-charm-state$", ref.Name)
	}

	w.Put(crd)
	w.Until("the upgrade is noticed", func() error {
		for _, write := range w.Writes(func() { w.Hook() }) {
			require.NotContains(t, write.Name, "jobset")
		}
		return harness.Want(w.App.Status().State == "active", w.App.Status())
	})
	require.Equal(t, "training-operator-manager training-operator-trainer", w.K("get", "deployments", "-o=jsonpath={.items[*].metadata.name}"))
	w.Await(w.Create(w.NewJob("trainjob")), "Complete")

	for _, write := range w.Writes(func() {
		w.Run("purge-crds", harness.Params{"delete-jobs": true})
		w.OK(w.App.Remove(w.Ctx))
	}) {
		require.NotContains(t, write.Name, "jobset")
	}
	require.Len(t, w.Metadata("", kube.CRD), 1)
}

func TestAnotherTrainerBlocks(t *testing.T) {
	w := newWorld(t).Slim()
	namespace := w.Namespace(harness.Unique("kubeflow-system"))
	w.Put(strings.ReplaceAll(`
{apiVersion: v1, kind: Service, metadata: {name: theirs, namespace: NS}, spec: {selector: {app: theirs}, ports: [{port: 443}]}}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: kubeflow-trainer-controller-manager, namespace: NS}, spec: {replicas: 0, selector: {matchLabels: {app: theirs}},
 template: {metadata: {labels: {app: theirs}}, spec: {containers: [{name: c, image: theirs}]}}}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: validator.trainer.kubeflow.org},
 webhooks: [{name: theirs.kubeflow.org, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {service: {name: theirs, namespace: NS}}}]}`, "NS", namespace))

	w.Deploy(harness.AppName)
	w.Active()
	for _, write := range w.Writes(func() { w.Set("job-kinds=pytorchjob,trainjob") }) {
		require.NotContains(t, write.Name, "trainer")
	}
	require.NoError(t, w.Submit("pytorchjob"))
	w.Status("blocked", "Deployment kubeflow-trainer-controller-manager in namespace "+namespace, "Trainer")
}
