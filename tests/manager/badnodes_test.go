package manager_test

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/runs"
	"example.com/training-operator/internal/runs/suspects"
	"example.com/training-operator/tests/fleet"
	"example.com/training-operator/tests/harness"
	"example.com/training-operator/tests/sandbox"
)

// ownType is that of the nodes which a test adds for itself, so that no evidence against them outlasts it.
const ownType = "OWN"

func (f rig) addOwnNodes(count int, prefix string) []string {
	return f.AddNodes(count, sandbox.Node{Name: prefix, Type: ownType, Rack: "rack-own", GPUs: 8})
}

func (f rig) sendToOwn(kind, namespace string, ranks, gpus int, edits ...harness.Edit) *fleet.Job {
	return f.Send(kind, namespace, ranks, gpus, harness.All(edits...), harness.Pod(func(pod *corev1.PodSpec) {
		pod.NodeSelector = map[string]string{sandbox.TypeLabel: ownType}
		pod.Tolerations = []corev1.Toleration{harness.GPUToleration}
	}))
}

// replaced waits until a job runs with so many pods, and without one that it had.
func (f rig) replaced(j *fleet.Job, old corev1.Pod, pods int) {
	f.T.Helper()
	f.Until(old.Name+" is replaced", func() error {
		ready := slices.DeleteFunc(f.PodsOf(j.Unstructured, 0), func(pod corev1.Pod) bool { return !kube.Ready(pod) || pod.DeletionTimestamp != nil })
		j.Pods = ready
		return harness.Want(len(ready) == pods && !slices.ContainsFunc(ready, func(pod corev1.Pod) bool { return pod.UID == old.UID }), len(ready))
	})
}

// crash has a job's last rank fail, and returns its node once the job runs again. A run tells attempts apart by the second.
func (f rig) crash(j *fleet.Job) (node string) {
	f.T.Helper()
	pod := j.Pods[len(j.Pods)-1]
	time.Sleep(time.Until(pod.CreationTimestamp.Add(2 * time.Second)))
	f.ExitPod(pod, 139)
	f.replaced(j, pod, len(j.Pods))
	return pod.Spec.NodeName
}

func nodesOfPods(pods []corev1.Pod) (nodes []string) {
	for _, pod := range pods {
		nodes = append(nodes, pod.Spec.NodeName)
	}
	return nodes
}

// suspects waits until list-gpus names just these, as NAMESPACE/NODE.
func (f rig) suspects(want ...string) {
	f.T.Helper()
	f.Until(fmt.Sprint("the suspects are ", want), func() error {
		var have []string
		for _, s := range harness.Must(suspects.Read(f.Ctx, harness.Must(kube.NewClient(f.Config)), "", f.now())).All() {
			have = append(have, s.Namespace+"/"+s.Node)
		}
		return harness.Want(slices.Equal(have, want), have)
	})
}

// E1: packing prefers the bad node.
func testBadNode(f rig) {
	nodes := f.addOwnNodes(2, "own")
	f.Configure("node", fleet.Entry("q", teamA+", "+teamB, "{"+ownType+": 64}"))
	j := f.sendToOwn("trainjob", teamA, 2, 4).Runs(2)
	bad := f.crash(j)
	require.NotContains(f.T, nodesOfPods(j.Pods), bad)
	require.Contains(f.T, j.Event("AvoidsNodes"), bad)
	require.Equal(f.T, "5", f.explain(j).Get("restarts-left"))
	f.suspects()

	f.pass(30 * time.Second)
	f.suspects(teamA + "/" + bad)
	j.Event("RestartsRefunded")
	require.Equal(f.T, "6", f.explain(j).Get("restarts-left"))
	require.Contains(f.T, f.agrees(j, "running", "").Remedy, "check node "+bad)
	diagnosed := f.TryRun("diagnose", nil)
	require.Contains(f.T, diagnosed.Get("checks.nodes"), "node "+bad+" is suspect")
	require.Contains(f.T, diagnosed.Get("suspect-nodes"), "TrainJob "+j.GetName()+" crashed there")
	require.Contains(f.T, f.Run("list-gpus", nil).Get("wastes"), "clear-nodes nodes="+bad)
	require.Equal(f.T, "8", f.Run("list-gpus", nil).Get("unavailable"))
	require.Contains(f.T, f.K("get", "node", bad, "-o=jsonpath={.spec}"), `{"taints":[{"effect":"NoSchedule","key":"nvidia.com/gpu","value":"present"}]}`)
	j.Remove()
	f.rewind()

	// Its team's jobs now wait for the other node. Another team's do not, nor does a job that needs both.
	holder := f.sendToOwn("pytorchjob", teamA, 1, 8).Runs(1)
	require.NotEqual(f.T, bad, holder.Pods[0].Spec.NodeName)
	waiting := []*fleet.Job{f.sendToOwn("trainjob", teamA, 1, 4).Queued(), f.sendToOwn("pytorchjob", teamA, 1, 4).Queued()}
	waiting[0].WaitsFor("room", "")
	other := f.sendToOwn("pytorchjob", teamB, 1, 8).Runs(1)
	require.Equal(f.T, bad, other.Pods[0].Spec.NodeName)
	other.Remove()

	require.Contains(f.T, f.TryRun("clear-nodes", harness.Params{"nodes": bad + ",absent"}).Failure, `no node "absent"`)
	f.suspects(teamA + "/" + bad)
	f.Run("clear-nodes", harness.Params{"nodes": " " + strings.ToUpper(bad) + ",\n"})
	for _, j := range waiting {
		require.Equal(f.T, bad, j.Runs(1).Pods[0].Spec.NodeName)
		j.Remove()
	}
	holder.Remove()

	f.K("label", "node", nodes[0], "autopilot.ibm.com/gpuhealth=EVICT")
	f.K("annotate", "node", nodes[0], "charm.training-operator/cleared-")
	f.Until("the mark is seen", func() error {
		return harness.Want(strings.Contains(f.Run("list-gpus", nil).Get("suspect-nodes"), "EVICT"))
	})
	require.ElementsMatch(f.T, nodes, nodesOfPods(f.sendToOwn("trainjob", teamB, 2, 8).Runs(2).Pods))
}

// Each way in which a v1 job restarts, outside the queues.
func testNextAttempt(f rig) {
	f.addOwnNodes(4, "own")
	f.Configure("")
	onFailure := harness.RestartPolicy(corev1.RestartPolicyOnFailure)
	for _, j := range []*fleet.Job{
		f.sendToOwn("pytorchjob", teamC, 1, 1, harness.RestartPolicy("ExitCode")),
		f.sendToOwn("tfjob", teamC, 1, 1, onFailure),
	} {
		bad := f.crash(j.Runs(1))
		require.NotEqual(f.T, bad, j.Pods[0].Spec.NodeName, j.GetKind())
		require.NotContains(f.T, f.Field(j.Unstructured, "{.status.conditions[*].type}"), "Failed")
		j.Remove()
	}

	// Without a back-off, each crash comes before the blame for the last has settled.
	looping := f.sendToOwn("pytorchjob", teamC, 2, 8, onFailure, harness.BackoffLimit(100)).Runs(2)
	worker := looping.Pods[1]
	f.Until("the worker is moved", func() error {
		time.Sleep(2 * time.Second)
		f.TryExitPod(worker, 1)
		return harness.Want(!slices.Contains(nodesOfPods(f.PodsOf(looping.Unstructured, 0)), worker.Spec.NodeName))
	})
	f.replaced(looping, worker, 2)
	looping.Remove()

	// One that crashes everywhere blames no node, and its backoffLimit still ends it.
	broken := f.sendToOwn("pytorchjob", teamC, 1, 1, onFailure, harness.BackoffLimit(2)).Runs(1)
	tried := []string{f.crash(broken), f.crash(broken), broken.Pods[0].Spec.NodeName}
	require.Len(f.T, slices.Compact(slices.Sorted(slices.Values(tried))), 3)
	time.Sleep(2 * time.Second)
	f.ExitPod(broken.Pods[0], 1)
	f.AwaitRun(broken.Unstructured, "has three crashes", func(s runs.Status) bool { return len(runs.Failures(s.Attempts)) == 3 })
	f.pass(time.Hour)
	f.atRest()
	f.suspects()
	require.Equal(f.T, broken.Pods[0].UID, f.PodsOf(broken.Unstructured, 1)[0].UID)
	f.ExitPod(broken.Pods[0], 1)
	f.Await(broken.Unstructured, "Failed")
}

// A copy of a runtime keeps its labels, and may replace just the pod that has failed.
func testOwnFailurePolicy(f rig) {
	f.addOwnNodes(2, "own")
	f.Configure("")
	const ignore = `{"action":"Ignore","onExitCodes":{"operator":"In","values":[42]}},`
	before, after, _ := strings.Cut(f.K("get", "clustertrainingruntime", "torch-distributed", "-o=jsonpath={.spec}"), `"podFailurePolicy":{"rules":[`)
	f.Put(fmt.Sprintf(`{apiVersion: trainer.kubeflow.org/v1alpha1, kind: TrainingRuntime, metadata: {name: lenient, namespace: %s}, spec: %s"podFailurePolicy":{"rules":[%s%s}`,
		teamC, before, ignore, after))
	lenient := harness.RuntimeOfKind("TrainingRuntime", "lenient")
	f.Until("Trainer has seen the runtime", func() error { return f.Try(f.Manifest("trainjob", teamC, 2, 1, lenient)) })
	j := f.sendToOwn("trainjob", teamC, 2, 1, lenient).Runs(2)
	failing, survivor := j.Pods[0], j.Pods[1]
	f.ExitPod(failing, 42)
	f.replaced(j, failing, 2)
	require.True(f.T, slices.ContainsFunc(j.Pods, func(pod corev1.Pod) bool { return pod.UID == survivor.UID }), "the other rank runs on")

	whole := f.sendToOwn("trainjob", teamC, 2, 1).Runs(2)
	f.crash(whole)
	hurried := f.K("-n", teamC, "get", "events", "--field-selector=reason=StoppingRanks", "-o=jsonpath={.items[*].involvedObject.name}")
	require.Contains(f.T, strings.Fields(hurried), whole.GetName())
	require.NotContains(f.T, strings.Fields(hurried), j.GetName())
}

// E2 and E3.
func testRejectingNodes(f rig) {
	f.Configure("")
	rejecting := f.addOwnNodes(1, sandbox.Rejecting)[0]
	alone := f.sendToOwn("trainjob", teamA, 1, 1)
	status := f.RunSays(alone.Unstructured, "created", "node-fault")
	require.Contains(f.T, status.Remedy, "of node "+rejecting)
	f.suspects(teamA + "/" + rejecting)
	sound := f.addOwnNodes(1, "own")[0]
	require.Equal(f.T, sound, alone.Runs(1).Pods[0].Spec.NodeName)
	require.Equal(f.T, "6", f.explain(alone).Get("restarts-left"))

	// A pod waits for the sound node, until the suspicion has expired.
	waiting := f.sendToOwn("pytorchjob", teamA, 1, 8, harness.RestartPolicy(corev1.RestartPolicyNever))
	f.RunSays(waiting.Unstructured, "created", "unschedulable")
	f.pass(suspects.Lifetime)
	waiting.Event("AvoidanceLifted")
	require.Contains(f.T, f.RunSays(waiting.Unstructured, "failed", "node-fault").Message, "rejected pod")
	f.rewind()

	// The scheduler prefers the empty nodes.
	runtimeless := f.addOwnNodes(1, sandbox.Runtimeless)[0]
	j := f.sendToOwn("pytorchjob", teamB, 1, 7, harness.RestartPolicy(corev1.RestartPolicyOnFailure), harness.Pod(func(pod *corev1.PodSpec) {
		others := corev1.NodeSelectorRequirement{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpNotIn, Values: []string{sound}}
		preferred := corev1.PreferredSchedulingTerm{Weight: 100, Preference: corev1.NodeSelectorTerm{MatchFields: []corev1.NodeSelectorRequirement{others}}}
		pod.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{PreferredDuringSchedulingIgnoredDuringExecution: []corev1.PreferredSchedulingTerm{preferred}}}
	}))
	require.Equal(f.T, sound, j.Runs(1).Pods[0].Spec.NodeName)
	require.Contains(f.T, j.Event(kube.NodeFault), runtimeless)
	require.Less(f.T, len(j.Events("SuccessfulCreatePod")), 3)

	// Of its two suspects, a namespace may avoid only one of ten nodes.
	f.Until("diagnose doubts the evidence", func() error {
		found := f.TryRun("diagnose", nil).Get("checks.nodes")
		return harness.Want(strings.Contains(found, teamB+" blame 2 nodes and may avoid only 1, so the fault is probably not the nodes'"), found)
	})
	f.Set("avoid-bad-nodes=false")
	defer f.Reset("avoid-bad-nodes")
	require.Empty(f.T, f.Run("list-gpus", nil).Get("suspect-nodes"))
	f.RunSays(f.sendToOwn("pytorchjob", teamA, 2, 8, harness.RestartPolicy(corev1.RestartPolicyNever)).Unstructured, "failed", "node-fault")
}
