package integrate_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/training-operator/tests/harness"
	"example.com/training-operator/tests/sandbox"
	"example.com/training-operator/tests/standin"
)

const meshLabels = `{"istio.io/dataplane-mode": "ambient", "istio.io/use-waypoint": "waypoint"}`

func testProfileRoles(_ *testing.T, w *harness.World) { w.CheckProfileRoles(harness.V1Kinds...) }

func testMalformedData(t *testing.T, w *harness.World) {
	pod := w.Operator().Pod()
	w.PutCRD("security.istio.io", "v1", "AuthorizationPolicy", "authorizationpolicies")
	for _, c := range []struct{ endpoint, key string }{
		{"metrics-endpoint", "event"}, {"service-mesh", "labels"}, {"provide-cmr-mesh", "cmr_data"}, {"logging", "endpoint"}, {"certificates", "certificates"},
	} {
		relation := w.Relate(c.endpoint, "remote")
		w.OK(relation.AddRemoteUnit(w.Ctx, "remote/0", nil))
		for _, text := range []string{"{not json", `[{"a": 1}, 2]`, `"text"`} {
			w.OK(relation.SetRemoteUnitData(w.Ctx, "remote/0", standin.Bag{c.key: text}))
			w.OK(relation.SetRemoteAppData(w.Ctx, standin.Bag{c.key: text}))
			require.Contains(t, w.App.Status().Message, "relation "+relation.ID)
			require.NoError(t, w.Submit("pytorchjob"))
		}
		w.OK(relation.Break(w.Ctx))
		require.Equal(t, w.AllWell(), w.App.Status())
	}
	require.Equal(t, pod.UID, w.Operator().Pod().UID)
}

func testServiceMesh(t *testing.T, w *harness.World) {
	mesh, crossModel, links := w.Relate("service-mesh", "beacon"), w.Relate("require-cmr-mesh", "other"), w.Relate("dashboard-links", "dashboard")
	require.Equal(t, standin.Bag{"policies": "[]"}, mesh.AppData())
	require.JSONEq(t, `{"app_name": "training-operator", "juju_model_name": "`+w.Model.Name+`"}`, crossModel.AppData()["cmr_data"])
	require.Contains(t, links.AppData()["dashboard_links"], `"location":"documentation"`)

	w.OK(mesh.SetRemoteAppData(w.Ctx, standin.Bag{"labels": meshLabels, "mesh_type": `"istio"`}))
	w.Status("blocked", "authorizationpolicies.security.istio.io")
	require.NoError(t, w.Submit("pytorchjob"))

	w.PutCRD("security.istio.io", "v1", "AuthorizationPolicy", "authorizationpolicies")
	w.Hook()
	w.Active()
	w.Quiet()
	pod := w.Operator().Pod()
	require.Equal(t, "ambient", pod.Labels["istio.io/dataplane-mode"])
	require.Equal(t, "false", pod.Annotations["sidecar.istio.io/inject"])
	require.Equal(t, "9443", pod.Annotations["traffic.sidecar.istio.io/excludeInboundPorts"])
	require.JSONEq(t, fmt.Sprintf(`{"action": "ALLOW", "selector": {"matchLabels": {"control-plane": %q}}, "rules": [{"to": [{"operation": {"ports": ["9443", "8080"]}}]}]}`, pod.Labels["control-plane"]),
		w.K("get", "authorizationpolicy", "training-operator-webhook-and-metrics", "-o=jsonpath={.spec}"))

	w.OK(mesh.SetRemoteAppData(w.Ctx, standin.Bag{"labels": `{"app.kubernetes.io/name": "training-operator"}`}))
	w.Active("invalid or reserved")
	require.Equal(t, pod.UID, w.Operator().Pod().UID, "bad labels leave the pod in the mesh")

	w.OK(mesh.Break(w.Ctx))
	w.Active()
	require.NotContains(t, w.Operator().Pod().Labels, "istio.io/dataplane-mode")
	require.Empty(t, w.K("get", "authorizationpolicies", "-o=name"))
}

func testThePythonCharmsMesh(t *testing.T, w *harness.World) {
	w.PutCRD("security.istio.io", "v1", "AuthorizationPolicy", "authorizationpolicies")
	mesh := w.Relate("service-mesh", "beacon")
	w.OK(mesh.SetRemoteAppData(w.Ctx, standin.Bag{"labels": meshLabels, "mesh_type": `"istio"`}))
	require.NoError(t, sandbox.ApplyAs(w.Ctx, w.App.RESTConfig(), "training-operator-"+w.Model.Name, fmt.Sprintf(`
{apiVersion: security.istio.io/v1, kind: AuthorizationPolicy, spec: {action: ALLOW, rules: [{}]},
 metadata: {name: training-operator-allow-all, namespace: %[1]s, labels: {app.kubernetes.io/instance: training-operator-%[1]s}}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: juju-service-mesh-training-operator-labels, namespace: %[1]s}, data: {labels: %q}}`, w.Model.Name, meshLabels)))
	w.K("patch", "service", harness.AppName, "-p", `{"metadata": {"labels": `+meshLabels+`}}`)
	w.K("patch", "statefulset", harness.AppName, "-p", `{"spec": {"template": {"metadata": {"labels": `+meshLabels+`}}}}`)

	w.Refresh(standin.RefreshOptions{})
	w.Active()
	require.Equal(t, "training-operator-manager-webhook-and-metrics training-operator-webhook-and-metrics",
		w.K("get", "authorizationpolicies", "-o=jsonpath={.items[*].metadata.name}"))
	require.Contains(t, w.K("get", "statefulset", harness.AppName, "-o=json"), "ambient", "the charm's pod is not restarted for nothing")
	w.Quiet()

	w.OK(mesh.Break(w.Ctx))
	require.NotContains(t, w.K("get", "statefulsets,services,configmaps,authorizationpolicies", "-o=json"), "istio.io/")
}
