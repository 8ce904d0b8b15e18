package operate_test

import (
	"encoding/base64"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"gopkg.in/yaml.v3"

	"training-operator/internal/kube"
	"training-operator/internal/pki"
	"training-operator/tests/harness"
	"training-operator/tests/sandbox"
	"training-operator/tests/standin"
)

func TestActions(t *testing.T) {
	w := harness.Deployed(t)
	job := w.StartJob("pytorchjob")

	t.Run("get-certificates", func(t *testing.T) {
		w := w.In(t)
		result, served := w.Run("get-certificates", nil), w.Operator().Served()
		require.Equal(t, pki.Fingerprint(served), result.Get("operator.serving.sha256"))
		require.Equal(t, w.Operator().DNSName(), result.Get("operator.serving.names"))
		require.Equal(t, served.NotAfter.Format("2006-01-02T15:04:05Z"), result.Get("operator.serving.expires"))
		require.NoError(t, served.CheckSignatureFrom(pki.Parse([]byte(result.Get("operator.ca.pem")))[0]))
	})
	t.Run("diff, pre-upgrade-check and reconcile", func(t *testing.T) {
		w := w.In(t)
		require.Equal(t, "0", w.Run("diff", nil).Get("count"))
		check := w.Run("pre-upgrade-check", nil)
		require.Equal(t, []string{"true", "ok", "1"}, []string{check.Get("safe"), check.Get("health"), check.Get("running-jobs")})
		require.Contains(t, check.Get("stored-versions"), "tfjobs.kubeflow.org:\n    - v1")

		w.K("patch", "deployment", harness.AppName, "-p", `{"spec": {"revisionHistoryLimit": 7}}`)
		w.K("delete", "clusterrole", "kubeflow-training-view")
		key := w.Operator().Secret().Data["pebble.key"]
		w.Operator().EditSecret(func(data map[string][]byte) { data["pebble.crt"] = []byte("lost") })
		var diff standin.ActionResult
		require.Empty(t, w.Writes(func() { diff = w.Run("diff", nil) }))
		for _, line := range []string{"spec.revisionHistoryLimit: 7 -> 3", "ClusterRole kubeflow-training-view\n  would-be: created", "data.pebble.key: (hidden)"} {
			require.Contains(t, diff.Get("changes"), line)
		}
		require.NotContains(t, diff.Get("changes"), base64.StdEncoding.EncodeToString(key)[:60])
		require.Contains(t, w.TryRun("pre-upgrade-check", nil).Failure, "not safe")

		result := w.Run("reconcile", nil)
		require.Contains(t, result.Get("changes"), "created ClusterRole kubeflow-training-view")
		require.NotEmpty(t, result.Logs)
		require.Equal(t, "0", w.Run("reconcile", nil).Get("count"))
	})
	t.Run("restart", func(t *testing.T) {
		w := w.In(t)
		old := w.Operator().Pod()
		var result standin.ActionResult
		require.Empty(t, w.UnderTraffic("pytorchjob", func() { result = w.Run("restart", nil) }).Failed)
		require.NotEqual(t, old.Name, result.Get("pods"))
		require.Equal(t, w.Operator().Pod().Name, result.Get("pods"))
		w.Quiet()
	})
	t.Run("show-pebble-plan", func(t *testing.T) {
		w := w.In(t)
		for _, c := range []struct{ image, source string }{
			{sandbox.ImageDefault, "mounted layer"}, {sandbox.ImageDistroless, "no Pebble"}, {sandbox.ImageRock, "live"},
		} {
			w.Load(c.image)
			w.Set("training-operator-image=" + c.image)
			require.Contains(t, w.Run("show-pebble-plan", nil).Get("operator.source"), c.source)
		}
		result := w.Run("show-pebble-plan", nil)
		require.Contains(t, result.Get("operator.plan"), "command: /manager --leader-elect")
		require.NotContains(t, result.Get("operator.plan"), sandbox.ImageService)
		require.Equal(t, "training-operator: active\n", result.Get("operator.services"))
		require.Regexp(t, `127\.0\.0\.1:38813 +\S+ +LISTEN`, w.Operator().Exec("netstat", "-ltn"))
	})
	t.Run("unknown parameters are refused", func(t *testing.T) {
		_, err := w.App.Leader().RunAction(w.Ctx, "purge-crds", harness.Params{"force": true})
		require.Error(t, err)
	})
	job.Intact()
}

func TestListJobs(t *testing.T) {
	w := harness.New(t)
	w.Deploy(harness.AppName, "watch-namespace="+w.Jobs)
	w.Fill(harness.Crowd{}, harness.Crowd{Jobs: 600, Namespaces: 3})
	w.Await(w.Create(w.Example("tfjob")), "Succeeded")
	running := w.StartJob("pytorchjob")
	w.Await(running.Unstructured, "Running")

	var result standin.ActionResult
	pages := 0
	for _, request := range w.Requests(func() { result = w.Run("list-jobs", nil) }) {
		if request.Resource == "mpijobs" {
			pages++
		}
	}
	require.Equal(t, 3, pages)
	require.Equal(t, "602 50", result.Get("total")+" "+result.Get("shown"))
	require.Equal(t, map[string]any{"mpijob": "600", "tfjob": "1", "pytorchjob": "1"}, result.Results["by-kind"])
	require.Equal(t, map[string]any{"created": "600", "succeeded": "1", "running": "1"}, result.Results["by-state"])
	var rows []struct{ Kind, Namespace, Name, State, Age string }
	require.NoError(t, yaml.Unmarshal([]byte(result.Get("jobs")), &rows))
	require.Len(t, rows, 50)
	require.Regexp(t, fmt.Sprintf(`^{pytorchjob %s %s running \d+s}$`, w.Jobs, running.GetName()), fmt.Sprint(rows[0]))

	for total, params := range map[string]harness.Params{
		"2": {"namespace": w.Jobs}, "1": {"state": "Succeeded"}, "600": {"kind": " MPIJob", "limit": 500}, "0": {"kind": "trainjob"},
	} {
		require.Equal(t, total, w.Run("list-jobs", params).Get("total"), params)
	}
	require.Contains(t, w.TryRun("list-jobs", harness.Params{"state": "done"}).Failure, "want one of failed, succeeded")
	require.Contains(t, w.TryRun("list-jobs", harness.Params{"namespace": "../secrets"}).Failure, "invalid namespace")
}

func TestPurgeCRDs(t *testing.T) {
	w := harness.Deployed(t)
	job := w.StartJob("pytorchjob")
	require.Empty(t, w.Writes(func() {
		require.Contains(t, w.TryRun("purge-crds", nil).Failure, "pytorchjobs: 1); delete them first, or run again with delete-jobs=true")
	}))
	job.Intact()

	require.Equal(t, "1", w.Run("purge-crds", harness.Params{"delete-jobs": true}).Get("deleted-jobs"))
	w.Quiet()
	w.Status("blocked", "purged")
	require.Empty(t, w.Metadata("", kube.CRD))

	w.Run("reconcile", nil)
	w.Active()

	w.Relate("dashboard-links", "kubeflow-dashboard")
	w.Run("purge-crds", nil)
	w.OK(w.App.Remove(w.Ctx))
	require.Empty(t, w.Metadata("", kube.CRD), "the relation's last hooks brought nothing back")
	require.Empty(t, w.Owned())
}
