package lifecycle_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/training-operator/internal/components"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/tests/harness"
)

func TestDrift(t *testing.T) {
	w := harness.DeployedSlim(t, "protect-crds=false")
	job := w.StartJob("pytorchjob")

	t.Run("additions are left in peace", func(t *testing.T) {
		w := w.In(t)
		w.K("annotate", "deployment/training-operator", "service/training-operator-workload", "crd/tfjobs.kubeflow.org", "team=ml")
		w.K("label", "secret/training-operator-webhook-cert", "clusterrole/training-operator", "backup=yes")
		w.K("patch", "serviceaccount", "training-operator-workload", "-p", `{"imagePullSecrets": [{"name": "added"}]}`)
		w.K("patch", "validatingwebhookconfiguration", harness.V1Webhooks, "--type=json", "-p",
			`[{"op": "replace", "path": "/webhooks/0/namespaceSelector", "value": {"matchExpressions": [{"key": "cloud", "operator": "DoesNotExist"}]}}]`)
		w.Quiet()
		w.Active()
	})

	for _, c := range []struct{ object, patch, field string }{
		{"deployment/training-operator", `{"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": "example.test/other"}`, "spec.template.spec.containers[training-operator].image"},
		{"deployment/training-operator", `{"op": "replace", "path": "/spec/replicas", "value": 0}`, "spec.replicas"},
		{"service/training-operator-workload", `{"op": "add", "path": "/spec/selector/extra", "value": "x"}`, "spec.selector"},
		{"service/training-operator-workload", `{"op": "remove", "path": "/spec/ports/0"}`, "spec.ports[monitoring-port]"},
		{"clusterrole/training-operator", `{"op": "add", "path": "/rules/0/resourceNames", "value": ["x"]}`, "rules"},
		{"clusterrole/kubeflow-training-view", `{"op": "remove", "path": "/metadata/labels"}`, "metadata.labels"},
		{"configmap/" + w.Operator().Files(), `{"op": "replace", "path": "/data/layer.yaml", "value": "{}"}`, "data.layer.yaml"},
		{"validatingwebhookconfiguration/" + harness.V1Webhooks, `{"op": "replace", "path": "/webhooks/0/failurePolicy", "value": "Ignore"}`, "webhooks[validator.jaxjob.training-operator.kubeflow.org].failurePolicy"},
		{"crd/jaxjobs.kubeflow.org", `{"op": "remove", "path": "/spec/versions/0/additionalPrinterColumns"}`, "spec.versions"},
	} {
		t.Run("edited "+c.field, func(t *testing.T) {
			w := w.In(t)
			w.K("patch", c.object, "--type=json", "-p", "["+c.patch+"]")
			w.Hook()
			w.Active()
			_, name, _ := strings.Cut(c.object, "/")
			require.Regexp(t, `mended \S+ \S*`+name+`: \Q`+c.field+`\E`, w.Logged())
			w.Quiet()
		})
	}
	require.Equal(t, "ml", w.Operator().Deployment().Annotations["team"])

	owned := w.Owned()
	owned[kube.CRD.Ref("", "paddlejobs.kubeflow.org")] = nil
	report := components.App{Name: w.App.Name, Model: w.Model.Name}.ReportRef()
	w.K("delete", "configmap", report.Name)
	w.AwaitRepair(report)
	delete(owned, report)
	for _, ref := range owned.DeletionOrder() {
		t.Run("deleted "+ref.Kind.Name+" "+ref.Name, func(t *testing.T) {
			w := w.In(t)
			w.K("delete", ref.Kind.Resource, ref.Name)
			w.Hook()
			w.Active()
			require.Contains(t, w.Logged()[strings.Index(w.Logged(), "mended"):], "created "+ref.String())
			w.Quiet()
		})
	}
	// The operator must be able to work again, and not only to admit.
	job.Finish()
}
