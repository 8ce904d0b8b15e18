package manager_test

import (
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/training-operator/internal/components"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/queues"
	"example.com/training-operator/tests/fleet"
	"example.com/training-operator/tests/harness"
	"example.com/training-operator/tests/sandbox"
)

func testManagerDown(f rig) {
	f.Configure("", fleet.Entry("q", teamA, "8"))
	running, next := f.Start(teamA, 1, 8), f.Queue(teamA, 1, 8)
	setAside := f.Queue(teamA, 1, 8, fleet.Priority("low"))
	setAside.Event("SetAside")
	f.setDown(true)

	running.Untouched()
	f.Start(f.Jobs, 2, 1)
	require.NoError(f.T, f.Submit("mpijob"))
	require.NoError(f.T, f.Try(f.NewJob("mpijob", harness.InNamespace(teamA))))
	require.True(f.T, kube.IsWebhookFailure(f.Try(f.Manifest("pytorchjob", teamA, 1, 1))))
	// Jobs can be deleted. The next one keeps its turn until the manager has counted the pods.
	running.Remove()
	f.Until("Kueue has reserved the quota", func() error { return harness.Want(next.Workload().HoldsQuota()) })
	require.False(f.T, next.Workload().IsAdmitted())

	f.setDown(false)
	next.Runs(1).End()
	setAside.Runs(1)

	f.atRest()
	before := f.writeCount()
	f.restart()
	f.atRest()
	require.Equal(f.T, before, f.writeCount(), "a new manager finds nothing to do")
}

// The pods of every kind are pinned, though no template has its gate. So a pod that is replaced needs no manager.
func testPins(f rig) {
	f.Configure(inRacks, fleet.Entry("q", teamA, "24"))
	v1 := f.Send("pytorchjob", teamA, 2, 1, harness.RestartPolicy(corev1.RestartPolicyOnFailure))
	for _, j := range []*fleet.Job{v1, f.Send("trainjob", teamA, 2, 1), f.Submitted(f.Wrap(f.Manifest("pytorchjob", teamA, 2, 1)))} {
		for _, pod := range j.RunsQueued().Pods {
			require.Equal(f.T, pod.Spec.NodeName, pod.Spec.NodeSelector[queues.NodeLevel], pod.Name)
			require.Contains(f.T, pod.Annotations, queues.PinnedAnnotation, pod.Name)
			require.NotContains(f.T, pod.Annotations, queues.UnpinnedAnnotation, pod.Name)
		}
	}
	onTwoNodes := f.Send("trainjob", teamA, 2, 8).RunsQueued()
	for _, pod := range onTwoNodes.Pods {
		require.Equal(f.T, onTwoNodes.Workload().HostsByRank("node")[queues.RankOf(&pod.ObjectMeta)], pod.Spec.NodeName, pod.Name)
		require.Contains(f.T, pod.Annotations, queues.PinnedAnnotation, pod.Name)
	}
	require.NotContains(f.T, f.K("get", "pytorchjobs,trainjobs,appwrappers,jobsets,jobs", "-n", teamA, "-o=jsonpath={.items[*].spec}"), queues.TopologyGate+`"`)

	f.setDown(true)
	defer f.setDown(false)
	worker := f.PodsOf(v1.Unstructured, 2)[1]
	f.deletePod(worker)
	f.Until("the replaced pod runs", func() error { return harness.Want(f.ReadyPods(v1.Unstructured, 2)[1].UID != worker.UID) })
	require.Contains(f.T, f.ReadyPods(v1.Unstructured, 2)[1].Annotations, queues.UnpinnedAnnotation)
}

// dieAfterEachWrite lets no manager make more than one.
func (f rig) dieAfterEachWrite() { f.dieAt(func(*http.Request) bool { return true }) }

// Every write of the manager is its last, and each kind of change is still finished. testLostNode and testDeadlines have theirs.
func testKilledMidChange(f rig) {
	f.Configure(inRacks, fleet.Entry("q", teamA, fleet.ByType(8, 8), "max-time: 1h"), fleet.Entry("new", "killed-*", "8"))
	onH100 := f.Start(teamA, 1, 8).IsOn(h100)
	onL4 := f.Start(teamA, 1, 8).IsOn(l4)
	threeRoles := f.Submitted(f.WithRoles("tfjob", teamA, 2, map[string]int{"Chief": 1, "PS": 1, "Worker": 2})).Queued()
	low := f.Queue(teamA, 1, 8, fleet.Priority("low"), fleet.Selects(h100))
	low.Event("SetAside")
	workload := threeRoles.Workload().UID

	f.dieAfterEachWrite()
	onL4.Remove()
	require.Equal(f.T, workload, threeRoles.Runs(4).IsOn(l4).Workload().UID, "the job has another type, and has kept its place")

	queue := queues.LocalQueueKind.Ref(f.Namespace("killed-1"), queues.DefaultQueue)
	f.AwaitRepair(queue)
	f.Until("its queue takes the namespace", func() error {
		selected := f.K("get", "clusterqueue", "new", "-o=jsonpath={.spec.namespaceSelector}")
		return harness.Want(strings.Contains(selected, queue.Namespace), selected)
	})

	// An Event comes before a stop, so the manager must get two writes in.
	f.dieAt(nil)
	f.awaitManager(true)
	f.dieOnce(func(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, "/events") })
	f.pass(time.Hour)
	onH100.Stopped("MaxTimeExceeded")
	require.Len(f.T, onH100.Events("MaxTimeExceeded"), 1)
	// By the manager's clock, it is over its time as soon as it starts.
	low.Stopped("MaxTimeExceeded")
	f.Clear()
	f.rewind()

	f.Configure(inRacks, fleet.Entry("q", teamA, "8"))
	running, waiting := f.Start(teamA, 1, 8), f.Queue(teamA, 1, 8)
	f.dieAt(func(r *http.Request) bool { return strings.Contains(r.URL.Path, "queues/") })
	f.Configure(inRacks, fleet.Entry("renamed", teamA, "8"))
	f.Status("active", "moving queue renamed: 1 running job(s)")
	running.Untouched()
	waiting.Waits()
	running.End()
	waiting.Runs(1)
}

// No job stays set aside, and no pod gated, once the queues are gone.
func testReset(f rig) {
	setAside := func() *fleet.Job {
		f.Queue(teamA, 2, 4)
		j := f.Queue(teamA, 2, 4, fleet.Priority("low"))
		j.Event("SetAside")
		return j
	}
	f.Configure(inRacks, fleet.Entry("q", teamA, "8"))
	f.Start(teamA, 2, 4)
	low := setAside()
	notebook := f.Notebook(teamA, 1)
	notebook.Waits()
	f.Reset("queues")
	low.Runs(2)
	notebook.Has(1, 0)
	f.Clear()

	f.Configure(inRacks, fleet.Entry("q", teamA, "8"))
	placed := f.Start(teamA, 2, 4, harness.RestartPolicy(corev1.RestartPolicyOnFailure))
	low = setAside()
	trainJob := f.Send("trainjob", teamA, 2, 4).Waits()
	notebook = f.Notebook(teamA, 1)
	notebook.Waits()
	f.Set("queues=", "placement=", "kueue=false")
	f.Status("active", "3 suspended job(s) still wait for Kueue", "resume-jobs")
	require.Empty(f.T, notebook.Has(1, 0)[0].Finalizers)
	require.True(f.T, low.Workload().Active())
	require.Empty(f.T, f.K("get", "clusterqueues,localqueues,resourceflavors,topologies,admissionchecks", "-A", "-o=name"))
	require.NoError(f.T, f.Clientset.CoreV1().Pods(teamA).Delete(f.Ctx, placed.Pods[1].Name, metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))}))
	f.Until("the replaced pod is scheduled", func() error {
		return harness.Want(f.ReadyPods(placed.Unstructured, 2)[1].UID != placed.Pods[1].UID)
	})
	require.Equal(f.T, "3", f.Run("resume-jobs", nil).Get("count"))
	low.Runs(2)
	trainJob.Runs(2)
	f.Hook()
	require.NotContains(f.T, f.App.Status().Message, "suspended")
	f.Set("kueue=true")
}

// No hook runs here. Kubernetes alone moves the manager off a node that is unreachable.
func testFailover(f rig) {
	f.Configure("", fleet.Entry("q", teamA, "8"))
	running, next := f.Start(teamA, 1, 8), f.Queue(teamA, 1, 8)
	pod := f.Manager().Pod()
	home, lost := pod.Spec.NodeName, f.AddNodes(1, sandbox.Node{Name: "spare"})[0]
	isOn := func(node string) {
		f.Until("the manager is on "+node, func() error {
			pods := f.LivePods(components.ComponentLabel + "=" + components.ManagerID)
			return harness.Want(len(pods) == 1 && pods[0].Spec.NodeName == node, len(pods))
		})
		f.awaitManager(true)
	}
	f.K("cordon", home)
	f.deletePod(pod)
	isOn(lost)
	f.K("uncordon", home)

	f.SilenceNode(lost)
	defer f.ReviveNode(lost)
	f.setDown(true)
	running.Remove()
	f.AwaitUnreachable(lost)
	f.Until("its pod is evicted", func() error {
		return harness.Want(!slices.ContainsFunc(f.LivePods(components.PodLabel), func(pod corev1.Pod) bool { return pod.Spec.NodeName == lost }))
	})
	f.setDown(false)
	isOn(home)
	next.Runs(1)
}

// It ends the deployment that the parts share.
func testRemoval(f rig) {
	f.Configure(inRacks, fleet.Entry("q", teamA, "1"), fleet.Entry("placed", teamB, "8"))
	// Kubernetes itself replaces this job's pods.
	wrapped := f.Submitted(f.Wrap(fleet.AppManifest("Job", teamB, 2, 1))).RunsQueued()
	for _, pod := range wrapped.Pods {
		require.Equal(f.T, pod.Spec.NodeName, pod.Spec.NodeSelector[queues.NodeLevel])
	}
	running := f.Notebook(teamA, 1)
	pods := running.Has(1, 0)
	waiting := f.StartApp("Job", teamA, 2, 1)
	waiting.Has(0, 2)
	f.remove()
	for _, pod := range waiting.Has(2, 0) {
		require.Equal(f.T, []string{"batch.kubernetes.io/job-tracking"}, pod.Finalizers)
		require.NotContains(f.T, pod.Labels, queues.GatedLabel)
	}
	require.Equal(f.T, podUIDs(pods), podUIDs(running.Has(1, 0)))

	f.deletePod(wrapped.Pods[0])
	f.Until("the replaced pod of a placed job runs", func() error {
		live := slices.DeleteFunc(f.LivePods(queues.PodSetLabel), func(pod corev1.Pod) bool { return !kube.Ready(pod) || pod.UID == wrapped.Pods[0].UID })
		return harness.Want(len(live) == 2, len(live))
	})
}
