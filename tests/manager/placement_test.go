package manager_test

import (
	"net/http"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/queues"
	"example.com/training-operator/internal/runs"
	"example.com/training-operator/tests/fleet"
	"example.com/training-operator/tests/harness"
)

func testRacks(f rig) {
	f.Configure(inRacks, "q: {namespaces: [team-a], quota: {cpu: 400, nvidia.com/gpu: "+fleet.ByType(48, 16)+"}}")
	// By the order of their names, the first rack's last node would be taken first.
	f.Start(teamA, 2, 8, fleet.CPUMaster).IsIn("", "rack-1")
	for _, kind := range []string{"pytorchjob", "trainjob"} {
		f.Send(kind, teamA, 3, 8).Runs(3).IsIn("rack-2").Remove()
		f.Until("its nodes are free", func() error { return harness.Want(len(f.Workloads()) == 1 && len(f.LivePods(queues.PodSetLabel)) == 2) })
	}
	twoRacks := f.Start(teamA, 4, 8).IsIn("rack-1", "rack-2")

	// There is quota for one more H100, and no node.
	f.Start(teamA, 1, 8).IsOn(l4)
	noRoom := f.Queue(teamA, 2, 8)
	require.Empty(f.T, f.PodsOf(noRoom.Unstructured, 0))
	for _, kind := range []string{"pytorchjob", "trainjob"} {
		// These request nothing.
		f.Submitted(f.NewJob(kind, harness.InNamespace(teamA))).RunsQueued()
	}
	twoRacks.Remove()
	noRoom.Runs(2).IsIn("rack-2")

	threeRoles := &fleet.Job{Unstructured: f.Create(f.WithRoles("tfjob", teamA, 2, map[string]int{"Chief": 1, "PS": 2, "Worker": 2})), Fleet: f.Fleet}
	gpuTypes, _ := threeRoles.Runs(5).On()
	require.Len(f.T, gpuTypes, 1)
	f.Clear()

	requestsNothing := func(job *unstructured.Unstructured) error {
		err := fleet.CPUMaster(job)
		delete(kube.Items(job.Object, "spec", "pytorchReplicaSpecs", "Master", "template", "spec", "containers")[0], "resources")
		return err
	}
	f.Start(teamA, 3, 8, requestsNothing).IsIn("", "rack-1")
	wrapped := f.Submitted(f.Wrap(f.Manifest("pytorchjob", teamA, 3, 8))).RunsQueued().IsIn("rack-2")
	wrapped.Remove()

	// Kueue 0.20 compares these with the job's.
	for _, w := range f.Workloads() {
		require.False(f.T, w.EditedByCharm(), w.Name)
	}
	for _, w := range harness.Must(f.Client(queues.WorkloadKind, "").List(f.Ctx, metav1.ListOptions{})).Items {
		for _, entry := range w.GetManagedFields() {
			if strings.HasPrefix(entry.Manager, kube.FieldManager) {
				require.NotContains(f.T, entry.FieldsV1.GetRawString(), "podSets")
			}
		}
	}
}

// The manager's outage stands for the moment in which Kueue has not yet seen a job end.
func testRepack(f rig) {
	f.Configure(inRacks, fleet.Entry("q", teamA, fleet.ByType(48, 0)))
	inFirstRack := f.Start(teamA, 1, 8).IsIn("rack-1")
	f.Start(teamA, 2, 8).IsIn("rack-2")
	filler := f.Start(teamA, 1, 8)
	j := f.Queue(teamA, 2, 8)
	f.setDown(true)
	filler.Remove()
	f.Until("Kueue has split the job", func() error { return harness.Want(j.Workload().HoldsQuota()) })
	inFirstRack.Remove()
	f.Until("the first rack has room", func() error { return harness.Want(len(f.PodsOf(inFirstRack.Unstructured, 0)) == 0) })
	f.setDown(false)
	j.Runs(2).IsIn("rack-1")
	require.Contains(f.T, j.Event("SetAside"), "one rack has room")
}

func testLostNode(f rig) {
	f.Configure(inRacks, fleet.Entry("q", teamA, fleet.ByType(32, 0)))
	f.Set("lost-node-timeout=5s")
	defer f.Reset("lost-node-timeout")
	jobs := []*fleet.Job{f.Start(teamA, 2, 4, harness.RestartPolicy(corev1.RestartPolicyNever)), f.Send("trainjob", teamA, 2, 4).Runs(2)}
	lost := []string{jobs[0].Pods[1].Spec.NodeName, jobs[1].Pods[1].Spec.NodeName}
	f.SilenceNode(lost...)
	defer f.ReviveNode(lost...)
	// It is cut off between marking a pod and deleting it.
	f.dieOnce(func(r *http.Request) bool {
		return strings.Contains(r.URL.Path, "/pods/") && strings.HasSuffix(r.URL.Path, "/status")
	})
	f.AwaitUnreachable(lost...)
	for _, j := range jobs {
		f.Until(j.GetName()+" has moved", func() error {
			pods := slices.DeleteFunc(f.PodsOf(j.Unstructured, 0), func(pod corev1.Pod) bool {
				return slices.Contains(lost, pod.Spec.NodeName) || pod.Status.Phase != corev1.PodRunning
			})
			return harness.Want(len(pods) == 2, len(pods), f.Field(j.Unstructured, "{.status.conditions[*].message}"))
		})
		require.Contains(f.T, j.Event(kube.NodeLost), "option lost-node-timeout")
		f.AwaitRun(j.Unstructured, "blames the node", func(s runs.Status) bool { return len(s.Attempts) > 1 && s.Attempts[0].Reason == "node-lost" })
		j.Runs(2).IsOn(h100)
	}
}

// There is quota for three pods, and room for two.
func testPartlyPlaced(f rig) {
	f.Configure("", fleet.Entry("q", teamA, "{"+l4+": 24}"))
	partly := f.Send("pytorchjob", teamA, 3, 8).Runs(2)
	next := f.Queue(teamA, 1, 8, fleet.Selects(l4))
	f.pass(queues.PartlyPlacedTime - time.Minute)
	f.atRest()
	partly.Untouched()

	f.pass(time.Minute)
	require.Contains(f.T, partly.Stopped("PartlyPlaced"), "1 of its pods found no node")
	next.Runs(1).Remove()

	f.AddGPUNodes(1, l4, "rack-3")
	f.atRest()
	require.False(f.T, partly.Workload().Active())

	// By a clock that is ahead, new pods look overdue at once. So the job waits for quota until the clock is back.
	blocker := f.Start(teamA, 1, 8, fleet.Selects(l4))
	f.pass(queues.PartlyPlacedTime)
	require.Contains(f.T, partly.Event("SetAside"), "pause is over")
	f.rewind()
	blocker.Remove()
	partly.Runs(3)
}
