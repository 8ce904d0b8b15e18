package lifecycle_test

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/pki"
	"example.com/training-operator/tests/harness"
	"example.com/training-operator/tests/sandbox"
	"example.com/training-operator/tests/standin"
)

func TestRefreshFromTheFirstFormat(t *testing.T) {
	w := harness.New(t)
	old := w.Release(sandbox.FirstFormat)
	w.NeedTrainer()
	w.App = harness.Must(w.Model.Deploy(w.Ctx, harness.AppName, old, standin.DeployOptions{
		Trust: true, Config: harness.Options("job-kinds=pytorchjob,trainjob", "replicas=2"),
	}))
	loki := w.StartLoki()
	w.OK(w.Relate("logging", "loki").AddRemoteUnit(w.Ctx, "loki/0", loki.Bag()))
	metrics, links := w.Relate("metrics-endpoint", "prometheus"), w.Relate("dashboard-links", "dashboard")
	w.Active()
	jobs, linked := []harness.Job{w.StartJob("pytorchjob"), w.StartJob("trainjob")}, links.AppData()
	kept := []kube.Kind{kube.CRD, harness.ClusterRuntime, kube.Deployment, kube.Service}
	before := w.Metadata("", kept...)
	authorities := func() (cas []string) {
		for _, c := range []harness.Controller{w.Operator(), w.Trainer(), w.JobSet()} {
			cas = append(cas, pki.Fingerprint(pki.Parse(c.Secret().Data["ca.crt"])[0]))
		}
		return cas
	}
	cas := authorities()

	var v1 harness.Traffic
	v2 := w.UnderTraffic("trainjob", func() {
		v1 = w.UnderTraffic("pytorchjob", func() { w.OK(w.App.Refresh(w.Ctx, w.Charm, standin.RefreshOptions{})) })
	})
	w.Active()
	require.Empty(t, append(v1.Failed, v2.Failed...))
	require.Equal(t, cas, authorities())
	after := w.Metadata("", kept...)
	for ref, meta := range before {
		require.Contains(t, after, ref)
		require.Equal(t, meta.UID, after[ref].UID, ref)
	}
	require.Len(t, w.Operator().Pods(), 2)
	require.Equal(t, linked, links.AppData())
	require.NotEmpty(t, metrics.AppData()["scrape_jobs"])
	w.Hook()
	w.Quiet()
	require.NotContains(t, w.K("get", "configmaps", "-o=yaml"), "hunter2")
	for _, job := range jobs {
		job.Finish()
	}
	loki.Await(w.Create(w.LongJob("pytorchjob")).GetName())
}

func TestAComponentIsOnlyADirectory(t *testing.T) {
	w := harness.New(t)
	dir := filepath.Join(w.WorkDir, "with-widget")
	require.NoError(t, w.Shell(`mkdir "$1"; tar -c --exclude=.git --exclude=dist . | tar -xC "$1"; cp -r tests/e2e/lifecycle/testdata/widget "$1/manifests/"`, dir))
	w.App = harness.Must(w.Model.Deploy(w.Ctx, harness.AppName, w.PackTree(dir), standin.DeployOptions{Trust: true, Config: harness.Options("job-kinds=widgetjob")}))
	if !w.HasPolicies() {
		// Its note would hide the kinds.
		w.Set("protect-crds=false")
	}
	w.Status("active", "running WidgetJob")
	require.Equal(t, "widgets for "+w.Model.Name, w.K("logs", "deployment/training-operator-widget"))
	w.Put("{apiVersion: example.test/v1, kind: WidgetJob, metadata: {name: mine, namespace: " + w.Jobs + "}}")
	w.Quiet()

	w.K("delete", "deployment", "training-operator-widget")
	w.Hook()
	w.Status("active")
	w.Run("diagnose", nil)
	require.Contains(t, w.Run("list-jobs", nil).Get("jobs"), "mine")
	w.OK(w.App.Remove(w.Ctx))
	require.Empty(t, w.Owned())
	w.K("-n", w.Jobs, "get", "widgetjob", "mine")
}
