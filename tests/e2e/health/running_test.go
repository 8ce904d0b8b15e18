package health_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"example.com/training-operator/tests/harness"
	"example.com/training-operator/tests/standin"
)

// storeUnchecked stores a job as it could be before the charm's rules were there.
func storeUnchecked(w *harness.World, job *unstructured.Unstructured) {
	w.T.Helper()
	w.DropJobRules()
	w.Create(job)
}

// statusesDuring returns the unit's statuses in the order that they are set.
func statusesDuring(w *harness.World, do func()) (seen []standin.Status) {
	before := len(w.App.StatusHistory())
	do()
	for _, change := range w.App.StatusHistory()[before:] {
		seen = append(seen, change.Status)
	}
	return seen
}

func TestActiveMeansThatJobsRun(t *testing.T) {
	world := harness.DeployedSlim(t)
	job := world.StartJob("pytorchjob")
	run := func(name string, test func(t *testing.T, w *harness.World)) {
		t.Run(name, func(t *testing.T) {
			w := world.In(t)
			test(t, w)
			w.Until("all is well again", func() error { w.Hook(); return harness.Want(w.App.Status() == w.AllWell(), w.App.Status()) })
		})
	}

	run("the new pod leads as soon as the unit is active", func(t *testing.T, w *harness.World) {
		w.Set("log-level=debug")
		holder := w.K("get", "leases", "-o=jsonpath={.items[*].spec.holderIdentity}")
		w.Active()
		require.True(t, strings.HasPrefix(holder, w.Operator().Pod().Name), holder)
		require.Empty(t, w.K("get", "pytorchjobs", "-o=name"), "the test job is gone")
	})

	run("a stored job that cannot be decoded", func(t *testing.T, w *harness.World) {
		storeUnchecked(w, w.Example("mpijob", `command: [sleep`, `resources: {limits: {memory: "1e1.5"}}`+"\n              command: [sleep"))
		w.Reset("log-level")
		w.Status("blocked", "hello-mpi", "lose that job")
		require.Contains(t, w.TryRun("diagnose", nil).Get("checks.jobs"), "hello-mpi")
		w.K("-n", w.Jobs, "delete", "mpijob", "hello-mpi")
	})

	run("a stored job that crashes the controller", func(t *testing.T, w *harness.World) {
		storeUnchecked(w, w.Example("paddlejob", "Worker:", "Master:", "  paddleReplicaSpecs:", "  elasticPolicy: {}\n  paddleReplicaSpecs:"))
		w.K("wait", "pods", "-l", "app.kubernetes.io/component=operator", "--for=jsonpath={.status.containerStatuses[0].lastState.terminated.exitCode}", "--timeout=60s")
		seen := statusesDuring(w, func() {
			for range 4 {
				w.Hook()
				w.Status("blocked", "crashed", "nil pointer dereference", "hello-paddle")
			}
		})
		for _, status := range seen {
			require.NotEqual(t, "active", status.State)
		}
		w.K("-n", w.Jobs, "delete", "paddlejob", "hello-paddle")
		w.Run("restart", nil)
	})

	run("nobody may take the Lease", func(_ *testing.T, w *harness.World) {
		w.K("create", "quota", "leases", "--hard=count/leases.coordination.k8s.io=0")
		w.K("wait", "quota/leases", "--for=jsonpath={.status.used}")
		w.K("delete", "leases", "--all")
		w.Hook()
		w.Status("blocked", "holds Lease", "quotas")
		w.K("delete", "quota", "leases")
	})

	run("a frozen controller", func(_ *testing.T, w *harness.World) {
		pid := strings.Fields(w.Operator().Exec("pidof", "manager"))[0]
		w.Operator().Exec("kill", "-STOP", pid)
		w.Until("it shows", func() error {
			w.Hook()
			return harness.Want(strings.Contains(w.App.Status().Message, "unresponsive"), w.App.Status())
		})
		w.Run("restart", nil)
	})

	run("unfinished jobs of a disabled kind", func(t *testing.T, w *harness.World) {
		w.Set("job-kinds=tfjob")
		w.Active("1 unfinished pytorchjobs have no controller")
		require.Contains(t, w.TryRun("diagnose", nil).Get("checks.jobs"), "pytorchjobs")
		check := w.TryRun("pre-upgrade-check", nil)
		require.Equal(t, "1", check.Get("unfinished-jobs"))
		require.Contains(t, check.Get("risks"), "pytorchjob")
		w.Reset("job-kinds")
	})
	job.Finish()
}
