package jobs_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"example.com/training-operator/tests/harness"
	"example.com/training-operator/tests/sandbox"
	"example.com/training-operator/tests/standin"
)

func TestMain(m *testing.M) {
	sandbox.Main(m, sandbox.NeedTrainer, sandbox.NeedFrameworks, sandbox.NeedQueues, sandbox.NeedWorkloadAPI)
}

var allKinds = append(slices.Clone(harness.V1Kinds), "trainjob")

// TestJobs shares one deployment, which has the whole schemas.
func TestJobs(t *testing.T) {
	w := harness.New(t)
	w.NeedTrainer()
	w.NeedFrameworks()
	w.Deploy(harness.AppName, "job-kinds="+strings.Join(allKinds, ","), "trainer-runtimes=torch-distributed,jax-distributed,xgboost-distributed,mpi-distributed")
	w.Active()

	w.Part("examples", testExamples)
	w.Part("smoke", testSmoke)
	w.Part("explain", testExplain)
	w.Part("runs", testRuns)
	w.Part("suspend", testSuspend)
	w.Part("prune", testPrune)
	w.Part("convert", testConvert)
	w.Part("upstream", testConvertUpstreamExamples)

	w.Part("training", testTrainingExamples)
	w.Part("mpi", testMPI)
	w.Part("whole-restarts", testWholeRestarts)
	w.Part("frozen-rank", testFrozenRank)
	w.Part("node-faults", testNodeFaults)
	w.Part("crash-loop", testCrashLoop)
	w.Part("first-crash", testFirstCrash)
	w.Part("pytorchjob-restarts", testPyTorchJobRestarts)
	w.Part("deadline", testDeadline)
	// Elsewhere the gates are refused, which TestOptions shows.
	if w.HasWorkloadAPI {
		w.Part("gangs", testGangs)
	}

	w.Part("draining", testDraining)
	// This one leaves other options.
	w.Part("disabled", testDisabledKinds)
}

// A row is an entry in any of the actions' lists.
type row struct {
	Kind, Namespace, Name, State, Reason, Why, Field, Status, Succeeded string
	GPUs, Jobs, Stuck                                                   int
	Passed                                                              bool
}

func rows(t testing.TB, result standin.ActionResult, key string) (all []row) {
	t.Helper()
	require.NoError(t, yaml.Unmarshal([]byte(result.Get(key)), &all), result.Get(key))
	return all
}

// names returns the names in a list of jobs, sorted.
func names(t testing.TB, result standin.ActionResult, key string) (all []string) {
	t.Helper()
	for _, r := range rows(t, result, key) {
		all = append(all, r.Name)
	}
	slices.Sort(all)
	return all
}

// named returns the smallest job of a kind, with one pod.
func named(w *harness.World, kind, name string, edits ...harness.Edit) *unstructured.Unstructured {
	return w.NewJob(kind, harness.Named(name), harness.OnePod(), harness.All(edits...))
}

var (
	// endless makes a job run until its pod is deleted.
	endless   = harness.Script(`trap "exit 1" TERM; sleep 3600 & wait`)
	suspended = harness.Suspended()
	inQueue   = harness.Label("kueue.x-k8s.io/queue-name", "team")
	never     = harness.RestartPolicy(corev1.RestartPolicyNever)
)

// awaitStates waits until list-jobs shows just these jobs, as name=state, in the namespace.
func awaitStates(w *harness.World, want ...string) {
	w.T.Helper()
	w.Until("list-jobs shows "+strings.Join(want, " "), func() error {
		var have []string
		for _, r := range rows(w.T, w.Run("list-jobs", harness.Params{"namespace": w.Jobs}), "jobs") {
			have = append(have, r.Name+"="+r.State)
		}
		return harness.Want(slices.Equal(slices.Sorted(slices.Values(have)), slices.Sorted(slices.Values(want))), have)
	})
}

// forbidPods gives the namespace a quota of no pods.
func forbidPods(w *harness.World) {
	w.K("-n", w.Jobs, "create", "quota", "none", "--hard=pods=0")
	w.K("-n", w.Jobs, "wait", "quota/none", "--for=jsonpath={.status.used.pods}=0")
}
