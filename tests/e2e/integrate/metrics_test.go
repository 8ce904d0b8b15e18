package integrate_test

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/ulikunitz/xz"

	"example.com/training-operator/tests/harness"
	"example.com/training-operator/tests/standin"
)

// One deployment and one Prometheus see every fault in turn.
func TestMetricsOfRealFaults(t *testing.T) {
	w := harness.NewSlim(t)
	w.NeedTrainer()
	w.Deploy(harness.AppName, "job-kinds=pytorchjob,tfjob,jaxjob,trainjob", "watcher=false")
	relation := w.Relate("metrics-endpoint", "collector")
	w.Active()
	prometheus := w.StartScraper(relation, harness.Collector)
	prometheus.Query("up == 1", 3)
	putRuntime(w)

	for _, step := range []struct {
		name string
		run  func(*harness.World, harness.Prometheus)
	}{
		{"each Prometheus charm scrapes beside the collector", otherScrapers},
		{"jobs fail", jobsFail},
		{"every panel has data", panelsHaveData},
		{"a health tool marks a node", nodeIsMarked},
		{"a webhook panics", webhookPanics},
		{"a webhook is slow", webhookIsSlow},
		{"another project's webhook holds up the controllers", controllersFallBehind},
		{"the operator is down", operatorIsDown},
	} {
		t.Run(step.name, func(t *testing.T) { step.run(w.In(t), prometheus.In(w.In(t))) })
	}

	var rules struct {
		Groups []struct {
			Rules []struct{ Alert, Expr string }
		}
	}
	require.NoError(t, json.Unmarshal([]byte(relation.AppData()["alert_rules"]), &rules))
	for _, group := range rules.Groups {
		for _, rule := range group.Rules {
			if !aboutQueues(rule.Expr) {
				require.Contains(t, caused, rule.Alert, "each alert needs a step that causes its fault")
			}
		}
	}
	require.NotContains(t, relation.AppData()["scrape_jobs"], "ca_file", "another scraper's answer is no concern of this one")
}

// aboutQueues picks out what tests/e2e/queues covers.
func aboutQueues(expression string) bool { return strings.Contains(expression, "kueue_") }

func otherScrapers(w *harness.World, _ harness.Prometheus) {
	const complaint = "rejects the scrape jobs"
	var relation *standin.Relation
	for _, scraper := range []harness.Scraper{harness.PrometheusK8s, harness.OldPrometheusK8s} {
		relation = w.Relate("metrics-endpoint", string(scraper))
		w.StartScraper(relation, scraper).Query("process_resident_memory_bytes", 3)
		w.Active()
		require.NotContains(w.T, w.App.Status().Message, complaint)
	}
	require.Contains(w.T, relation.AppData()["scrape_jobs"], "ca_file")
	w.Quiet()

	for range 2 {
		w.RejectScrapeJobs(relation)
		w.Active(complaint)
		w.Hook()
	}
	// The error is still in the scraper's data, but was not repeated.
	w.Quiet()
	require.NotContains(w.T, w.App.Status().Message, complaint)
}

func panelsHaveData(w *harness.World, p harness.Prometheus) {
	restarting := w.Create(w.NewJob("jaxjob", harness.Script("exit 130"), harness.RestartPolicy("ExitCode")))
	defer w.Delete(restarting)

	// This is how Grafana's charm unpacks the dashboard.
	var data struct {
		Templates map[string]struct{ Content []byte }
	}
	require.NoError(w.T, json.Unmarshal([]byte(w.Relate("grafana-dashboard", "grafana").AppData()["dashboards"]), &data))
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	content := bytes.NewReader(data.Templates["file:training-operator"].Content)
	require.NoError(w.T, json.NewDecoder(harness.Must(xz.NewReader(content))).Decode(&dashboard))
	require.Len(w.T, dashboard.Panels, 20)
	// tests/e2e/queues and tests/e2e/usage cover the rows for queues and teams.
	for _, panel := range dashboard.Panels[:8] {
		require.NotEmpty(w.T, panel.Targets)
		for _, target := range panel.Targets {
			p.Query(target.Expr, 1)
		}
	}
}
