package manager_test

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/queues"
	"example.com/training-operator/tests/fleet"
	"example.com/training-operator/tests/harness"
)

func testTypes(f rig) {
	// A quota of GPUs alone covers nothing that such a master requests.
	f.Configure("", fleet.Entry("q", teamA, "8"))
	f.Start(teamA, 2, 8, fleet.CPUMaster)
	f.Clear()

	f.Configure("", fleet.Entry("q", teamA, fleet.ByType(12, 16)), fleet.Entry("only-l4", teamB, "{"+l4+": 8}"))
	untolerating := f.Start(teamA, 2, 8, harness.Tolerations(), fleet.CPUMaster).IsOn("", h100)
	// The master alone would fit into what is left of the first type.
	second := f.Start(teamA, 3, 4).IsOn(l4)
	f.Send("trainjob", teamA, 2, 2, harness.Tolerations()).Runs(2).IsOn(h100)
	selecting := f.Queue(teamA, 2, 1, fleet.Selects(h100))
	untolerating.Remove()
	selecting.Runs(2).IsOn(h100)
	second.Untouched()

	f.Queue(teamB, 1, 1, fleet.Selects(h100)).WaitsFor("never-fits", "of which queue only-l4 has none")
	f.Submitted(f.NewJob("pytorchjob", harness.InNamespace(teamB), harness.OnePod())).Runs(1)
	require.Contains(f.T, f.Run("list-queues", nil).Get("queues"), "quota: {nvidia.com/gpu: \"28\"}")
	f.atRest()
	f.Clear()

	// No type has room for both roles but the second.
	f.Configure("", fleet.Entry("q", teamA, fleet.ByType(1, 4)))
	f.Start(teamA, 2, 1).IsOn(l4)
	f.Start(teamA, 2, 1).IsOn(l4)
	f.Queue(teamA, 2, 1)
	f.atRest()
}

// A waiting job follows the type that comes free, and the option placement, and keeps its Workload and so its place.
func testRevisions(f rig) {
	f.Configure("", fleet.Entry("q", teamA, fleet.ByType(4, 4)))
	f.Start(teamA, 1, 4).IsOn(h100)
	holder := f.Start(teamA, 1, 4).IsOn(l4)
	wrapped := f.Wrap(f.Manifest("pytorchjob", teamA, 2, 2))
	var waiting []*fleet.Job
	var workloads []types.UID
	for _, manifest := range []*unstructured.Unstructured{f.Manifest("pytorchjob", teamA, 2, 2), wrapped, f.Manifest("pytorchjob", teamA, 4, 1)} {
		j := f.Submitted(manifest).Queued()
		waiting = append(waiting, j)
		workloads = append(workloads, j.Workload().UID)
	}
	for i, j := range waiting {
		holder.Remove()
		holder = j.RunsQueued()
		require.Equal(f.T, workloads[i], holder.IsOn(l4).Workload().UID)
		require.Contains(f.T, j.Event("Revised"), "GPUs of type ")
	}
	require.Positive(f.T, acts("Revised"))
	require.Contains(f.T, f.logged(), "The job now asks Kueue for GPUs of type "+l4)
}

func testNotes(f rig) {
	f.Configure("", fleet.Entry("a", teamA, "{H100: 8}"), fleet.Entry("b", teamB, "800"), "c: {namespaces: [team-c], quota: {nvidia.com/gpus: 8, memory: 1.2Ti}}")
	f.Status("active", "queue a names the type H100, which no node has; they have "+h100+", "+l4,
		"queue b has a quota of 800 nvidia.com/gpu, and the nodes hold 56", "queue c names nvidia.com/gpus, which no node has; the nearest is nvidia.com/gpu")

	require.Empty(f.T, f.Writes(func() { f.Set("queues=" + fleet.Entry("a", teamA, "0.5")) }))
	f.Status("blocked", "in queue a", "give a whole number")
}

func testPatterns(f rig) {
	f.Configure("", fleet.Entry("vision", "vision-*", "8"), fleet.Entry("exact", "vision-1, "+teamA, "8"))
	for namespace, queue := range map[string]string{"vision-1": "exact", "vision-2": "vision"} {
		// The job comes with its namespace, as from one kubectl apply.
		j := f.Send("pytorchjob", f.Namespace(namespace), 1, 8)
		require.Equal(f.T, queue, j.Runs(1).Workload().Status.Admission.ClusterQueue)
	}
	f.Queue("vision-1", 1, 1)

	// New namespaces do not hold their queue up.
	holds, stop := context.WithCancel(f.Ctx)
	defer stop()
	changes := harness.Must(f.Client(queues.ClusterQueueKind, "").Watch(holds, metav1.ListOptions{}))
	for range 5 {
		f.Queue(f.Namespace(harness.Unique("vision-new")), 1, 1)
	}
	time.AfterFunc(200*time.Millisecond, stop)
	for change := range changes.ResultChan() {
		if queue, ok := change.Object.(*unstructured.Unstructured); ok {
			require.NotEqual(f.T, "Hold", kube.Field[string](queue.Object, "spec", "stopPolicy"))
		}
	}
	earlier := f.Start(teamB, 2, 4)
	require.Equal(f.T, "team-b: 8\n", f.TryRun("diagnose", nil).Get("gpus-outside-queues"))

	f.Configure("", fleet.Entry("rest", `"*"`, "8"), fleet.Entry("vision", "vision-*", "16"))
	next := f.Queue(teamC, 1, 8)
	earlier.End()
	require.Equal(f.T, "rest", next.Runs(1).Workload().Status.Admission.ClusterQueue)
	require.Empty(f.T, f.K("get", "localqueues", "-o=name"), "the model's namespace is never queued")
}
