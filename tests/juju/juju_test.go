package juju_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"gopkg.in/yaml.v3"

	"example.com/training-operator/tests/harness"
)

// TestLife takes one application from deploy to destroy-model, with a job running throughout.
func TestLife(t *testing.T) {
	m := newModel(t)
	m.deploy()
	require.Contains(t, m.settle(app, 1, "blocked"), "juju trust")
	m.juju("trust", app, "--scope=cluster")
	m.settle(app, 1, "active")
	intact := m.startJob()

	for _, step := range []struct {
		name string
		run  func(model)
	}{
		{"a cluster with training CRDs is refused", func(m model) { require.ErrorContains(m.t, checkCluster(), "pytorchjobs.kubeflow.org") }},
		{"Juju leaves the CRDs unlabelled", model.requireUnlabelledCRDs},
		{"the default image has Pebble", model.checkPebble},
		{"the manager runs on the unit's image", model.checkManager},
		{"the watcher wakes the charm", model.checkWatcher},
		{"an action has its defaults", model.checkDefaults},
		{"the example trains a model", model.checkTraining},
		{"a long result arrives whole", model.checkLongResult},
		{"units come and go", model.checkUnits},
		{"other charms take the relation data", model.checkRelations},
		{"remove-application", func(m model) { m.remove(); m.requireNoWebhook() }},
		{"remove-application --force", func(m model) { m.redeploy(); m.remove("--force"); m.requireNoWebhook() }},
		{"destroy-model", func(m model) { m.redeploy(); m.destroy(); m.requireNoWebhook() }},
	} {
		t.Run(step.name, func(t *testing.T) {
			step.run(m.in(t))
			intact(m.in(t))
		})
	}
}

func (m model) redeploy() {
	m.deploy("--trust")
	m.settle(app, 1, "active")
}

func (m model) checkPebble() {
	var results struct{ Operator struct{ Source, Plan string } }
	m.run(&results, "show-pebble-plan")
	require.Contains(m.t, results.Operator.Plan, "/manager", results.Operator.Source)
	m.run(new(struct{}), "diagnose")
}

func (m model) checkManager() {
	unit := m.kubectl("get", "statefulset", app, `-o=jsonpath={.spec.template.spec.containers[?(@.name=="charm")].image}`)
	manager := m.kubectl("get", "deployment", app+"-manager", "-o=jsonpath={.status.readyReplicas} {.spec.template.spec.containers[0].image}")
	require.Equal(m.t, "1 "+unit, manager)
}

func (m model) checkWatcher() {
	m.kubectl("delete", "service", app+"-workload", "--wait=false")
	m.until("the Service is back", func() error {
		_, err := m.tryKubectl("get", "service", app+"-workload")
		return err
	})
	m.settle(app, 1, "active")
	require.Contains(m.t, m.juju("debug-log", "--replay", "--no-tail"), "watcher: ")
}

func (m model) checkDefaults() {
	var results struct {
		Count  string
		DryRun string `json:"dry-run"`
	}
	m.run(&results, "suspend-jobs")
	require.Equal(m.t, []string{"true", "1"}, []string{results.DryRun, results.Count})
}

func (m model) checkTraining() {
	const example = "../../examples/train-pytorchjob.yaml"
	m.kubectl("-n", m.jobs, "apply", "-f", example)
	m.kubectl("-n", m.jobs, "wait", "pytorchjob/train-pytorch", "--for=condition=Succeeded", "--timeout="+pace.patience.String())
	require.Regexp(m.t, `step 20 loss 0\.[0-4]`, m.kubectl("-n", m.jobs, "logs", "train-pytorch-master-0"))
	m.kubectl("-n", m.jobs, "delete", "-f", example, "--wait=false")
}

func (m model) checkLongResult() {
	const count = 500
	var jobs strings.Builder
	for i := range count {
		// A job that names another manager costs the operator nothing.
		jobs.WriteString(m.example(fmt.Sprintf("one-of-many-jobs-with-a-name-of-some-length-%d", i), harness.ManagedBy("kueue.x-k8s.io/multikueue")))
	}
	require.NoError(m.t, m.create(jobs.String(), "--validate=false"))
	var results struct{ Total, Shown, Jobs string }
	m.run(&results, "list-jobs", fmt.Sprint("limit=", count))
	var rows []map[string]string
	require.NoError(m.t, yaml.Unmarshal([]byte(results.Jobs), &rows))
	require.Equal(m.t, fmt.Sprint(count+1), results.Total)
	require.Equal(m.t, fmt.Sprint(len(rows)), results.Shown)
	require.Greater(m.t, len(results.Jobs), 32<<10)
}

func (m model) checkUnits() {
	pods := m.operatorPods()
	for _, units := range []int{2, 1} {
		m.juju("scale-application", app, fmt.Sprint(units))
		m.settle(app, units, "active")
	}
	// A refresh replaces the charm's pod, as an eviction does.
	before := m.applications()[app].Revision
	m.juju("refresh", app, "--path", *charm)
	m.until("Juju has the new revision", func() error { return want(m.applications()[app].Revision != before, before) })
	m.settle(app, 1, "active")
	require.Equal(m.t, pods, m.operatorPods())
}

func (m model) checkRelations() {
	trusted := func() string {
		return m.kubectl("get", "validatingwebhookconfiguration", "validator.training-operator.kubeflow.org", "-o", "jsonpath={.webhooks[0].clientConfig.caBundle}")
	}
	ownCA := trusted()
	others := []struct{ endpoint, charm, channel string }{
		{"metrics-endpoint", "prometheus-k8s", "2/stable"},
		{"grafana-dashboard", "grafana-k8s", "2/stable"},
		{"logging", "loki-k8s", "2/stable"},
		{"certificates", "self-signed-certificates", "1/stable"},
	}
	for _, other := range others {
		m.juju("deploy", other.charm, "--channel", other.channel, "--trust", "--constraints", "arch="+*arch)
		m.juju("integrate", app+":"+other.endpoint, other.charm)
	}
	for _, other := range others {
		m.settle(other.charm, 1, "active")
	}
	m.until("the API server trusts the provider's CA", func() error { return want(trusted() != ownCA, "the charm's own") })
	m.settle(app, 1, "active")
	require.NoError(m.t, m.create(m.example("dry"), "--dry-run=server"))
}

func TestRefreshFromThePythonCharm(t *testing.T) {
	if *tracks == "" {
		t.Skip("-tracks names none")
	}
	for track := range strings.SplitSeq(*tracks, ",") {
		t.Run(track, func(t *testing.T) {
			m := newModel(t)
			m.juju("deploy", app, "--channel", track+"/stable", "--trust")
			m.settle(app, 1, "active")
			intact := m.startJob()

			m.juju("refresh", app, "--path", *charm)
			m.until("the charm has taken over", func() error {
				found := m.kubectl("get", "deployments", "-l", m.selector(), "-o", "name")
				return want(found != "", found)
			})
			t.Log(m.settle(app, 1, "active"))
			m.requireUnlabelledCRDs()
			m.runJob("after-refresh")
			intact(m)

			m.remove()
			m.requireNoWebhook()
			intact(m)
		})
	}
}
