package manager_test

import (
	"fmt"
	"slices"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/queues"
	"example.com/training-operator/tests/fleet"
	"example.com/training-operator/tests/harness"
	"example.com/training-operator/tests/sandbox"
)

func gpus(count int64) corev1.ResourceList {
	return corev1.ResourceList{sandbox.GPU: *resource.NewQuantity(count, resource.DecimalSI)}
}

// withinAMinute moves the clock by up to that while a job is stuck, until it has an Event. It returns the message.
func (f rig) withinAMinute(j *fleet.Job, reason string, isStuck func(*fleet.Job) bool) string {
	f.T.Helper()
	const step = 5 * time.Second
	var passed time.Duration
	f.Until(j.GetName()+" has the Event "+reason, func() error {
		events := j.Events(reason)
		if len(events) == 0 && passed < time.Minute && isStuck(j) {
			// The manager must see the obstacle before its time counts.
			time.Sleep(150 * time.Millisecond)
			f.pass(step)
			passed += step
		}
		return harness.Want(len(events) > 0, passed)
	})
	return j.Event(reason)
}

func isUnschedulable(pod corev1.Pod) bool {
	return kube.PodCondition(&pod, corev1.PodScheduled).Reason == corev1.PodReasonUnschedulable
}

func hasUnschedulablePod(j *fleet.Job) bool {
	return slices.ContainsFunc(j.Fleet.PodsOf(j.Unstructured, 0), isUnschedulable)
}

func (f rig) deletePod(pod corev1.Pod) {
	require.NoError(f.T, f.Clientset.CoreV1().Pods(pod.Namespace).Delete(f.Ctx, pod.Name, metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))}))
}

func testMisplaced(f rig) {
	f.Configure("node", fleet.Entry("q", teamA, "{"+l4+": 8}", "max-time: 1h"))
	j := f.Start(teamA, 1, 8)
	later := f.Queue(teamA, 1, 8)
	before := j.Workload()
	first := j.Pods[0]
	release := f.occupy(first.Spec.NodeName, 1)
	f.deletePod(first)
	require.Contains(f.T, f.withinAMinute(j, "Misplaced", hasUnschedulablePod), "on node "+first.Spec.NodeName+": 0/")
	require.NotEqual(f.T, first.Spec.NodeName, j.Runs(1).Pods[0].Spec.NodeName)
	require.Equal(f.T, before.UID, j.Workload().UID)
	require.Positive(f.T, j.Workload().Status.AccumulatedPastExecutionTimeSeconds, "its max-time goes on")
	require.Zero(f.T, later.Workload().Held(time.Now()), "it has kept its turn")
	require.Empty(f.T, later.Events("Started"))
	release()
	f.Clear()

	j = f.Start(teamA, 1, 8)
	first = j.Pods[0]
	// The simulated nodes have no device plugin to report it.
	report := func(gpus int) {
		f.K("patch", "node", first.Spec.NodeName, "--subresource=status", "--type=merge", fmt.Sprintf(`-p={"status": {"allocatable": {%q: "%d"}}}`, sandbox.GPU, gpus))
	}
	report(7)
	f.deletePod(first)
	f.withinAMinute(j, "Misplaced", hasUnschedulablePod)
	require.NotEqual(f.T, first.Spec.NodeName, j.Runs(1).Pods[0].Spec.NodeName)
	report(8)
	f.Clear()

	// Kueue fails each pod that is pinned to a tainted node, and the operator makes another.
	j = f.Start(teamA, 2, 4)
	tainted := j.Pods[1].Spec.NodeName
	f.K("taint", "node", tainted, "broken=true:NoSchedule")
	defer f.K("taint", "node", tainted, "broken-")
	f.deletePod(j.Pods[1])
	var passed time.Duration
	f.Until("the job has left that node", func() error {
		if passed < time.Minute && hasUnschedulablePod(j) {
			time.Sleep(150 * time.Millisecond)
			f.pass(3 * time.Second)
			passed += 3 * time.Second
		}
		pods := slices.DeleteFunc(f.PodsOf(j.Unstructured, 0), func(pod corev1.Pod) bool { return !kube.Ready(pod) || pod.DeletionTimestamp != nil })
		return harness.Want(len(pods) == 2 && pods[1].Spec.NodeName != tainted, len(pods), passed)
	})
	f.Clear()

	// Only the scheduler knows that the job belongs beside a pod on the queue's second type.
	f.Configure("node", fleet.Entry("q", teamA, fleet.ByType(8, 8)))
	host := f.NodesIn("rack-3")[0]
	if host == tainted {
		host = f.NodesIn("rack-3")[1]
	}
	f.occupy(host, 1)
	j = f.Send("pytorchjob", teamA, 1, 2, shaped(beside(&metav1.LabelSelector{MatchLabels: map[string]string{"plain": host}}, queues.NodeLevel)))
	require.Contains(f.T, f.withinAMinute(j, "Misplaced", hasUnschedulablePod), "pod affinity")
	require.Equal(f.T, []string{host}, nodesOf(j.Runs(1)))
}

func testObstacles(f rig) {
	f.twoNodes()
	f.Put(`{apiVersion: v1, kind: ResourceQuota, metadata: {name: profile, namespace: team-a}, spec: {hard: {requests.nvidia.com/gpu: 8}}}`)
	f.K("-n", teamA, "wait", "resourcequota/profile", "--for=jsonpath={.status.used}")
	defer f.K("-n", teamA, "delete", "resourcequota", "profile", "--ignore-not-found")
	hasOnePod := func(j *fleet.Job) bool { return len(f.PodsOf(j.Unstructured, 0)) == 1 }
	var j *fleet.Job
	for _, kind := range []string{"trainjob", "pytorchjob"} {
		f.Clear()
		j = f.Send(kind, teamA, 2, 8)
		message := f.withinAMinute(j, "PartlyPlaced", hasOnePod)
		require.Contains(f.T, message, "exceeded quota: profile")
		require.Contains(f.T, message, "queued again in 30 seconds")
		j.Stopped("PartlyPlaced")
	}
	j.WaitsFor("room", "exceeded quota: profile")
	f.K("-n", teamA, "delete", "resourcequota", "profile")
	f.pass(30 * time.Second)
	j.Runs(2)
	f.Clear()

	j = f.Send("pytorchjob", teamA, 1, 8, shaped(func(pod *corev1.PodSpec) { pod.SchedulerName = "absent" }))
	require.Contains(f.T, f.withinAMinute(j, "PartlyPlaced", hasOnePod), "The scheduler absent has not placed pod")
	j.Stopped("PartlyPlaced")
	f.Clear()
	f.rewind()

	// No node will do, so each pause is longer than the last.
	j = f.Send("pytorchjob", teamA, 3, 1, shaped(hostNetwork))
	require.Contains(f.T, f.withinAMinute(j, "Misplaced", hasUnschedulablePod), "free ports")
	f.Until("it is placed again", func() error { return harness.Want(j.Workload().HoldsQuota() && !j.Workload().IsMoving()) })
	require.Contains(f.T, f.withinAMinute(j, "PartlyPlaced", hasUnschedulablePod), "queued again in 60 seconds")
	j.Stopped("PartlyPlaced")
}

// There is quota for three pods, and room for two.
func testElastic(f rig) {
	f.Configure("", fleet.Entry("q", teamA, "{"+l4+": 48}"))
	elastic := func(job *unstructured.Unstructured) error {
		fleet.Part(job, "spec")["elasticPolicy"] = map[string]any{"minReplicas": int64(2), "maxReplicas": int64(3), "rdzvBackend": "c10d"}
		return harness.Replicas(map[string]int{"Worker": 3})(job)
	}
	j := f.Send("pytorchjob", teamA, 1, 8, elastic).Runs(2)
	pending := f.Send("pytorchjob", teamA, 2, 8)
	f.Until("the other job has no node at all", func() error { return harness.Want(hasUnschedulablePod(pending)) })
	f.pass(2 * queues.PartlyPlacedTime)
	f.atRest()
	j.Untouched()
	require.True(f.T, pending.Workload().HoldsQuota(), "an autoscaler needs to see its pods")
}

func testTerminating(f rig) {
	f.twoNodes()
	f.occupy(f.NodesIn("rack-3")[0], 1)
	slow := f.Start(teamA, 1, 8, shaped(func(pod *corev1.PodSpec) { pod.TerminationGracePeriodSeconds = new(int64(600)) }))
	pod := slow.Pods[0]
	f.SlowToStop(pod, 600)
	defer f.deletePod(pod)
	f.Run("suspend-jobs", harness.Params{"namespace": teamA, "dry-run": false})
	f.Until("the pod is Terminating", func() error { return harness.Want(f.PodsOf(slow.Unstructured, 1)[0].DeletionTimestamp != nil) })
	f.pass(time.Minute)

	listed := f.Run("list-jobs", harness.Params{"namespace": teamA})
	require.Equal(f.T, []string{"8", "8"}, []string{listed.Get("gpus-in-use"), listed.Get("gpus-idle")})
	require.Contains(f.T, listed.Get("jobs"), "terminating: "+pod.Name)
	require.Contains(f.T, f.Run("list-gpus", nil).Get("wastes"), "pod "+teamA+"/"+pod.Name)
	next := f.Send("pytorchjob", teamA, 1, 8)
	f.Until("the next job is told", func() error {
		summary := f.Run("explain-job", harness.Params{"namespace": teamA, "name": next.GetName()}).Get("summary")
		return harness.Want(kube.ContainsAny(summary, pod.Name+" is Terminating"), summary)
	})
}
