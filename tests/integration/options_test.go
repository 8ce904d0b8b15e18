package integration_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/training-operator/internal/components"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/tests/harness"
)

func TestOptions(t *testing.T) {
	shared := installed(t)
	run := func(name string, test func(t *testing.T, w world)) {
		t.Run(name, func(t *testing.T) {
			w := shared.in(t)
			test(t, w)
			w.awaitsPods()
		})
	}

	run("labels satisfy a policy", func(t *testing.T, w world) {
		lift := w.Require(kube.Deployment, `["team", "app.kubernetes.io/version"].all(key, key in object.metadata.labels)`, "a Deployment needs a team and a version")
		defer lift()
		w.K("delete", "deployment", harness.AppName)
		w.Hook()
		w.Status("blocked", "a Deployment needs a team and a version", "set labels")
		w.Set("labels=team: ml")
		for ref, meta := range w.Owned() {
			require.Equal(t, "ml", meta.Labels["team"], ref)
			require.Contains(t, meta.Labels, "app.kubernetes.io/part-of", ref)
		}
	})

	run("a reset option goes after a restore", func(t *testing.T, w world) {
		w.Set("node-selector=kubernetes.io/os: linux")
		require.NotEmpty(t, w.Operator().Deployment().Spec.Template.Spec.NodeSelector)
		for ref := range w.Owned() {
			w.patch(ref, `{"metadata": {"managedFields": [{}]}}`)
		}
		w.Reset("node-selector")
		require.Empty(t, w.Operator().Deployment().Spec.Template.Spec.NodeSelector)
		for ref, meta := range w.Owned() {
			require.True(t, kube.AppliedBy(meta, kube.FieldManager), ref)
		}
		w.Quiet()
	})

	run("a bad value blocks and changes nothing", func(t *testing.T, w world) {
		for _, option := range []string{
			"job-kinds=pytorch", "job-kinds=,", "replicas=0", "memory-limit=512m", "log-level=loud", "controller-threads=-1",
			"gang-scheduler=x --namespace=kube-system", "watch-namespace=a\nservices: {evil: {command: sh}}",
			"training-operator-image=x\"\n  privileged: true", "node-selector=a=b: c", "tolerations=[{key: a, hostNetwork: true}]",
			"priority-class=" + strings.Repeat("a", 65<<10),
		} {
			name, _, _ := strings.Cut(option, "=")
			require.Empty(t, w.Writes(func() { w.Set(option) }))
			w.Status("blocked", "invalid "+name, "; want ")
			require.Empty(t, w.Writes(func() { w.Reset(name) }))
			w.awaitsPods()
		}
	})

	run("a bad patch changes nothing", func(t *testing.T, w world) {
		for patch, says := range map[string]string{
			"operator: {spec: {template: {spec: {serviceAccountName: default}}}}": "service account",
			"all: {spec: {template: {spec: {dnsPolicy: Sometimes}}}}":             "Sometimes",
			"all: {spec: {template: {spec: {hostPID: true}}}}":                    "PodSecurity",
		} {
			require.Empty(t, w.Writes(func() { w.Set("deployment-patch=" + patch) }))
			w.Status("blocked", "deployment-patch", says)
		}
		w.Reset("deployment-patch")
	})

	run("host-network needs the model's leave", func(t *testing.T, w world) {
		require.Empty(t, w.Writes(func() { w.Set("host-network=true") }))
		w.Status("blocked", "cannot use host-network", "PodSecurity")

		w.K("label", "namespace", w.Model.Name, "pod-security.kubernetes.io/enforce-")
		w.Until("the API server has seen that", func() error {
			w.Hook()
			return harness.Want(w.Operator().Deployment().Spec.Template.Spec.HostNetwork, w.App.Status())
		})
		w.Reset("host-network")
	})

	run("a gang scheduler needs its CRD", func(t *testing.T, w world) {
		for _, c := range []struct{ scheduler, group, version string }{
			{"volcano", "scheduling.volcano.sh", "v1beta1"},
			{"my-scheduler", "scheduling.x-k8s.io", "v1alpha1"},
		} {
			require.Empty(t, w.Writes(func() { w.Set("gang-scheduler=" + c.scheduler) }))
			w.Status("blocked", "PodGroup", c.group)

			w.PutCRD(c.group, c.version, "PodGroup", "podgroups")
			w.Hook()
			w.awaitsPods()
			require.Contains(t, w.K("get", "configmap", w.Operator().Files(), "-o=jsonpath={.data}"), "--gang-scheduler-name="+c.scheduler)
		}
		w.Reset("gang-scheduler")
		require.NotContains(t, w.K("get", "configmap", w.Operator().Files(), "-o=jsonpath={.data}"), "gang")
	})

	run("a workload-aware gate names what the cluster lacks", func(t *testing.T, w world) {
		w.NeedKubernetes(components.Builtin().Component("trainer").MinKubernetes, "Trainer")
		lacks := "needs Kubernetes 1.37"
		if w.Minor >= 37 {
			lacks = "needs the API scheduling.k8s.io/v1beta1"
		}
		for _, gate := range []string{"TrainJobWorkloadAwareScheduling", "JobSetWorkloadAwareSchedulingAPI"} {
			require.Empty(t, w.Writes(func() { w.Set("job-kinds=trainjob", "feature-gates="+gate) }))
			w.Status("blocked", gate+" "+lacks)
		}
		w.Reset("job-kinds", "feature-gates")
	})

	run("what an option names must exist", func(t *testing.T, w world) {
		require.Empty(t, w.Writes(func() { w.Set("watch-namespace=kubeflwo") }))
		w.Status("blocked", "kubeflwo", "does not exist")

		w.Set("watch-namespace="+w.Jobs, "image-pull-secrets=- name: nope")
		w.notes("image-pull-secrets names nope")
		elsewhere := w.InNamespace(t, "elsewhere")
		w.Until("the webhook leaves other namespaces alone", func() error { return elsewhere.Submit("pytorchjob") })
		w.awaitDeadWebhook()
		w.Reset("watch-namespace", "image-pull-secrets")
	})
}
