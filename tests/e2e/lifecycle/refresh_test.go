package lifecycle_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/canonical/pebble/client"
	"github.com/stretchr/testify/require"

	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/migrate"
	"example.com/training-operator/internal/pki"
	"example.com/training-operator/internal/upstream"
	"example.com/training-operator/tests/harness"
	"example.com/training-operator/tests/sandbox"
	"example.com/training-operator/tests/standin"
)

func TestRefreshFromThePythonCharm(t *testing.T) {
	// One refresh sees too few submissions to judge a rate of 1% by.
	var total harness.Traffic
	defer func() { require.Less(t, len(total.Failed)*100, max(total.Sent, 1), total.Failed) }()
	for _, c := range []struct {
		track, name string
		options     standin.RefreshOptions
	}{
		{"1.9", harness.AppName, standin.RefreshOptions{}},
		{"1.8", "trainer", standin.RefreshOptions{SkipUpgradeCharm: true}},
	} {
		t.Run(c.track, func(t *testing.T) {
			w := harness.New(t)
			// One track shows that the whole schemas are taken over.
			if c.track != "1.9" {
				w.Slim()
			}
			w.InstallPython(c.name, c.track)
			job := w.StartJob("pytorchjob")
			kept := []kube.Kind{kube.Deployment, kube.Service, kube.CRD}
			before, ca := w.Metadata("", kept...), w.Operator().Secret().Data["ca.crt"]
			require.Len(t, w.Metadata("app.juju.is/created-by", kube.CRD), 6)

			traffic := w.UnderTraffic("pytorchjob", func() { w.Refresh(c.options) })
			w.Active()
			total.Sent, total.Failed = total.Sent+traffic.Sent, append(total.Failed, traffic.Failed...)
			require.Zero(t, w.Operator().Deployment().Spec.MinReadySeconds, "later rollouts would be slower")
			require.NotRegexp(t, "x509|tls:", fmt.Sprint(traffic.Failed))

			after := w.Metadata("", kept...)
			for ref, meta := range before {
				if ref.Namespace == w.Model.Name || ref.Kind == kube.CRD {
					require.Equal(t, meta.UID, after[ref].UID, ref)
				}
			}
			require.Equal(t, pki.Parse(ca), pki.Parse(w.Operator().Webhooks()[0].ClientConfig.CABundle))
			for ref, meta := range w.Metadata("", append(harness.Managed(), kube.CRD)...) {
				if (ref.Namespace == "" || ref.Namespace == w.Model.Name) && ref.Name != "mxjobs.kubeflow.org" {
					require.False(t, migrate.Applied(meta), ref)
				}
			}
			require.Zero(t, w.Operator().Pod().Spec.Containers[0].ReadinessProbe.InitialDelaySeconds)
			require.Len(t, w.Operator().Webhooks(), 5)
			require.NoError(t, w.Submit("jaxjob"))
			require.Equal(t, "training-operator", w.K("get", "clusterrolebinding", c.name, "-o=jsonpath={.roleRef.name}"))
			require.NotEmpty(t, w.K("get", "clusterrole", "kubeflow-training-admin", "-o=jsonpath={.rules}"))
			w.Quiet()

			// Juju's sweep follows the removal, and finds no CRD to take.
			w.OK(w.App.Remove(w.Ctx))
			job.Intact()
			if c.track == "1.8" {
				mx := kube.CRD.Ref("", "mxjobs.kubeflow.org")
				require.Equal(t, before[mx].Generation, w.Metadata("", kube.CRD)[mx].Generation)
				w.K("-n", w.Jobs, "get", "mxjob", "old")
			}
		})
	}
}

func TestARefreshThatBlocksStillLosesNoJob(t *testing.T) {
	w := harness.NewSlim(t)
	w.InstallPython(harness.AppName, "1.9")
	job := w.StartJob("pytorchjob")
	w.K("patch", "crd", "tfjobs.kubeflow.org", "--type=json", "-p",
		`[{"op": "add", "path": "/spec/versions/-", "value": {"name": "v1beta2", "served": true, "storage": false, "schema": {"openAPIV3Schema": {"type": "object"}}}}]`)
	w.K("patch", "crd", "tfjobs.kubeflow.org", "--subresource=status", "--type=merge", "-p", `{"status": {"storedVersions": ["v1beta2", "v1"]}}`)
	pod := w.Operator().Pod()

	w.Refresh(standin.RefreshOptions{})
	w.Status("blocked", "tfjobs.kubeflow.org", "stored version v1beta2")
	require.Equal(t, pod.UID, w.Operator().Pod().UID)

	w.OK(w.App.Remove(w.Ctx))
	job.Intact()
	require.Empty(t, w.K("get", "validatingwebhookconfigurations", "-o=name"))
}

func TestRefreshFromTheSidecarCharm(t *testing.T) {
	w := harness.NewSlim(t)
	w.InstallPython(harness.AppName, "1.7")
	w.Until("the old charm's CRD is served", func() error { return w.Submit("pytorchjob") })
	stored := w.Create(w.NewJob("pytorchjob"))
	w.Refresh(standin.RefreshOptions{})
	w.Active()
	require.Empty(t, w.K("get", "clusterrole", w.Model.Name+"-training-operator-charm", "--ignore-not-found"))
	w.Await(stored, "Succeeded")
	w.K("-n", w.Jobs, "get", "mxjob", "old")

	sidecar := startSidecar(w)
	w.Hook()
	w.Active("kubectl -n " + w.Model.Name + " patch statefulset training-operator")
	require.Equal(t, client.StatusInactive, harness.Must(sidecar.Services(&client.ServicesOptions{}))[0].Current)

	// The command in the status does drop such a container.
	w.K("patch", "statefulset", harness.AppName, "-p", `{"spec":{"template":{"spec":{"containers":[{"name":"training-operator","image":"old"}]}}}}`)
	_, patch, _ := strings.Cut(w.App.Status().Message, " -p ")
	w.K("patch", "statefulset", harness.AppName, "-p", strings.Trim(patch, "'"))
	require.NotContains(t, w.K("get", "statefulset", harness.AppName, "-o=jsonpath={..containers[*].name}"), "training-operator")
}

// startSidecar runs a real Pebble, with a running service, where Juju mounts a sidecar's socket.
func startSidecar(w *harness.World) *client.Client {
	dir := filepath.Join(w.App.Leader().Root, "charm/containers/training-operator")
	require.NoError(w.T, os.MkdirAll(dir, 0o755))
	// A socket's path must be short.
	short := filepath.Join(w.WorkDir, "sidecar")
	require.NoError(w.T, os.Symlink(dir, short))
	identities := filepath.Join(dir, "identities.yaml")
	require.NoError(w.T, os.WriteFile(identities, []byte("identities: {charm: {access: admin, local: {user-id: 170}}}"), 0o600))
	pebble := exec.Command(harness.Must(w.Program(sandbox.ProgramPebble)), "run", "--identities", identities)
	pebble.Env = []string{"PEBBLE=" + short, "PEBBLE_SOCKET=" + short + "/pebble.socket"}
	require.NoError(w.T, pebble.Start())
	w.T.Cleanup(func() {
		require.NoError(w.T, pebble.Process.Signal(syscall.SIGTERM))
		require.NoError(w.T, pebble.Wait())
	})
	api := harness.Must(client.New(&client.Config{Socket: short + "/pebble.socket"}))
	layer := "services: {training-operator: {override: replace, command: " + harness.Must(w.Program("busybox")) + " sleep 600}}"
	w.Until("Pebble is up", func() error {
		return api.AddLayer(&client.AddLayerOptions{Label: "training-operator", LayerData: []byte(layer)})
	})
	change := harness.Must(api.Start(&client.ServiceOptions{Names: []string{"training-operator"}}))
	require.Empty(w.T, harness.Must(api.WaitChange(change, nil)).Err)
	return api
}

func TestRefreshBetweenOurRevisions(t *testing.T) {
	w := harness.DeployedSlim(t)
	job, pod := w.StartJob("pytorchjob"), w.Operator().Pod()

	require.Empty(t, w.Writes(func() { w.OK(w.App.Leader().Reschedule(w.Ctx)) }), "a rescheduled charm pod")

	// An earlier revision had objects that this one does not want.
	labels := fmt.Sprintf(`labels: {%sapplication: %s, %[1]smodel: %[3]s}`, kube.Prefix, w.App.Name, w.Model.Name)
	require.NoError(t, sandbox.ApplyAs(w.Ctx, w.Config, kube.FieldManager, fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: stale, namespace: %s, %s}}", w.Model.Name, labels)))
	w.Put(w.Replace(harness.LooseCRD("kubeflow.org", "v1", "OldJob", "oldjobs"), "metadata:", "metadata:\n  "+labels))
	newer := w.Revision(func(_ *upstream.CRD, manifest string) string {
		return w.Replace(manifest, `"description":"`, `"description":"Newer. `)
	})
	w.OK(w.App.Refresh(w.Ctx, newer, standin.RefreshOptions{SkipUpgradeCharm: true}))
	w.Active()
	require.Contains(t, w.K("get", "crd", "tfjobs.kubeflow.org", "-o=json"), "Newer. ")
	require.Empty(t, w.K("get", "configmap", "stale", "--ignore-not-found"))
	w.K("get", "crd", "oldjobs.kubeflow.org")

	dropping := w.Revision(func(crd *upstream.CRD, manifest string) string {
		if crd.Name != "pytorchjobs.kubeflow.org" {
			return manifest
		}
		crd.Versions = []string{"v2"}
		return w.Replace(manifest, `"name":"v1"`, `"name":"v2"`)
	})
	for _, write := range w.Writes(func() { w.OK(w.App.Refresh(w.Ctx, dropping, standin.RefreshOptions{})) }) {
		require.Equal(t, kube.CRD.Resource, write.Resource, "only the other CRDs follow the revision")
		require.NotEqual(t, "pytorchjobs.kubeflow.org", write.Name)
	}
	w.Status("blocked", "pytorchjobs.kubeflow.org", "stored version v1", "would drop")

	w.Refresh(standin.RefreshOptions{})
	w.Active()
	require.Equal(t, pod.UID, w.Operator().Pod().UID)
	job.Finish()
}
