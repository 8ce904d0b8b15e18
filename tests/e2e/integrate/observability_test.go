package integrate_test

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/training-operator/tests/harness"
	"example.com/training-operator/tests/sandbox"
)

func TestAlertRulesPassPromtool(t *testing.T) {
	cluster := sandbox.Get(t)
	for _, args := range [][]string{
		{"check", "rules", filepath.Join(cluster.RepoRoot, "manifests/cos/alerts.yaml")},
		{"test", "rules", "testdata/alerts.yaml"},
	} {
		out, err := exec.Command(harness.Must(cluster.Program("promtool")), args...).CombinedOutput()
		require.NoError(t, err, string(out))
	}
}

func testPrometheus(t *testing.T, w *harness.World) {
	// A pod that is on its way out would be scraped too.
	w.Drained()
	metrics := w.Relate("metrics-endpoint", "prometheus")
	require.JSONEq(t, fmt.Sprintf(`[{"metrics_path": "/metrics", "static_configs": [{"targets": ["training-operator-workload.%[1]s.svc:8080"]}]},
		{"job_name": "manager", "metrics_path": "/metrics", "static_configs": [{"targets": ["training-operator-manager-workload.%[1]s.svc:8080"]}]}]`, w.Model.Name),
		metrics.AppData()["scrape_jobs"])
	require.Equal(t, "training-operator/0", metrics.UnitData(w.App.Leader())["prometheus_scrape_unit_name"])
	require.NotEmpty(t, metrics.UnitData(w.App.Leader())["prometheus_scrape_unit_address"])
	w.Quiet()

	prometheus := w.StartPrometheus(metrics)
	prometheus.Query("up == 1", 2)
	w.Create(w.NewJob("pytorchjob"))
	prometheus.Query("training_operator_jobs_successful_total", 1)

	t.Run("with several replicas no figure jumps", func(t *testing.T) {
		w := w.In(t)
		w.Set("replicas=2")
		prometheus := w.StartPrometheus(metrics)
		prometheus.Query(`count_over_time(up[1m]) >= 5 and up == 1`, 6)
		// A series that alternated between pods would see its start time change.
		starts := prometheus.Query("changes(process_start_time_seconds[1m])", 4)
		require.Len(t, starts, 4)
		for _, sample := range starts {
			require.Equal(t, "0", sample.Value[1].String())
			require.NotEmpty(t, sample.Metric["pod"])
		}
		require.Equal(t, "1", prometheus.Query(`sum(training_operator_jobs_successful_total{framework="pytorch"})`, 1)[0].Value[1].String())
		w.Quiet()
	})
}

// mark makes the operator log a line, and returns a word of it.
func mark(w *harness.World) string {
	name := harness.Unique("mark") + "-x"
	w.Create(w.NewJob("pytorchjob", harness.Named(name)))
	return name
}

func TestLogsReachLokiWithoutARestart(t *testing.T) {
	w := harness.NewSlim(t)
	w.Load(sandbox.ImageRock)
	w.Deploy(harness.AppName, "training-operator-image="+sandbox.ImageRock)
	pod, first, second := w.Operator().Pod(), w.StartLoki(), w.StartLoki()
	relation := w.Relate("logging", "loki")
	w.OK(relation.AddRemoteUnit(w.Ctx, "loki/0", first.Bag()))
	w.OK(relation.AddRemoteUnit(w.Ctx, "loki/1", second.Bag()))
	w.Active()
	w.Quiet()

	line := mark(w)
	second.Await(line)
	require.Equal(t, map[string]string{
		"product": "Juju", "charm": "training-operator", "pebble_service": "training-operator",
		"juju_model": w.Model.Name, "juju_model_uuid": w.Model.UUID, "juju_application": "training-operator", "juju_unit": "training-operator/0",
		"job": "juju_" + w.Model.Name + "_" + w.Model.UUID[:8] + "_training-operator",
	}, first.Await(line))
	require.Equal(t, w.Model.Name, second.Await("The settings are in effect")["juju_model"], "the manager sends its own")
	plan := w.Run("show-pebble-plan", nil).Get("operator.plan")
	require.Contains(t, plan, "loki-1")
	require.NotContains(t, plan+w.Logged(), "hunter2")

	w.OK(relation.RemoveRemoteUnit(w.Ctx, "loki/1"))
	line = mark(w)
	first.Await(line)
	require.False(t, second.Has(line))
	require.Equal(t, pod.UID, w.Operator().Pod().UID)
	require.Zero(t, w.Operator().Pod().Status.ContainerStatuses[0].RestartCount)

	// No hook runs for the new pod.
	w.K("delete", "pod", pod.Name)
	w.K("rollout", "status", "deployment", harness.AppName)
	w.Lead()
	pod = w.Operator().Pod()
	first.Await(pod.Name)
	require.False(t, second.Has(pod.Name))

	w.OK(relation.Break(w.Ctx))
	require.Equal(t, pod.UID, w.Operator().Pod().UID)
	require.NotContains(t, w.Run("show-pebble-plan", nil).Get("operator.plan"), "- all")
	w.Quiet()
}

func TestLogsFromOtherImages(t *testing.T) {
	w := harness.DeployedSlim(t)
	pod, loki := w.Operator().Pod(), w.StartLoki()
	relation := w.Relate("logging", "loki")
	w.OK(relation.AddRemoteUnit(w.Ctx, "loki/0", loki.Bag()))
	w.Active()
	require.NotEqual(t, pod.UID, w.Operator().Pod().UID, "an older Pebble needs a new pod")
	loki.Await("starting manager")
	for _, request := range w.Requests(w.Quiet) {
		require.NotEqual(t, "portforward", request.Subresource, "its age is remembered")
	}

	w.Load(sandbox.ImageDistroless)
	w.Set("training-operator-image=" + sandbox.ImageDistroless)
	w.Active("not forwarded", "no Pebble")
	pod = w.Operator().Pod()
	w.OK(relation.Break(w.Ctx))
	require.Equal(t, w.AllWell(), w.App.Status())
	require.Equal(t, pod.UID, w.Operator().Pod().UID)
}
