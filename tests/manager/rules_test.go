package manager_test

import (
	"fmt"
	"slices"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/queues"
	"example.com/training-operator/tests/fleet"
	"example.com/training-operator/tests/harness"
	"example.com/training-operator/tests/sandbox"
)

// twoNodes gives team A the two L4 nodes, with placement, and returns them.
func (f rig) twoNodes() []string {
	f.Configure("node", fleet.Entry("q", teamA, "{"+l4+": 16}"))
	return f.NodesIn("rack-3")
}

// neighbours is a namespace in no queue.
const neighbours = "neighbours"

// occupy runs a pod of no job and no queue on a node, until the returned function is called or the test ends.
func (f rig) occupy(node string, gpus int) (release func()) {
	name := harness.Unique("plain")
	f.Put(fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: %s, namespace: %s, labels: {plain: %s}},
		spec: {nodeName: %[3]s, containers: [{name: main, image: %[4]q, resources: {limits: {nvidia.com/gpu: %[5]d}}}]}}`, name, neighbours, node, sandbox.ImageBusybox, gpus))
	release = func() {
		_ = f.Clientset.CoreV1().Pods(neighbours).Delete(f.Ctx, name, metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))})
	}
	f.T.Cleanup(release)
	return release
}

// volumeOn returns the name of a bound claim on a volume that only one node has.
func (f rig) volumeOn(namespace, node string) string {
	name := harness.Unique("local")
	f.Put(fmt.Sprintf(`
{apiVersion: v1, kind: PersistentVolume, metadata: {name: %[1]s}, spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], storageClassName: local,
 local: {path: /data}, claimRef: {namespace: %[2]s, name: %[1]s},
 nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [%[3]s]}]}]}}}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: %[1]s, namespace: %[2]s},
 spec: {accessModes: [ReadWriteOnce], storageClassName: local, volumeName: %[1]s, resources: {requests: {storage: 1Gi}}}}`, name, namespace, node))
	f.Until("the claim is bound", func() error {
		phase := harness.Must(f.Clientset.CoreV1().PersistentVolumeClaims(namespace).Get(f.Ctx, name, metav1.GetOptions{})).Status.Phase
		return harness.Want(phase == corev1.ClaimBound, phase)
	})
	return name
}

// shaped is an edit of every pod template. It keeps the toleration that a TrainJob's patch would lose.
func shaped(edits ...func(*corev1.PodSpec)) harness.Edit {
	return harness.Pod(func(pod *corev1.PodSpec) {
		pod.Tolerations = []corev1.Toleration{harness.GPUToleration}
		for _, edit := range edits {
			edit(pod)
		}
	})
}

func hostNetwork(pod *corev1.PodSpec) {
	pod.HostNetwork = true
	// The whole CRDs would fill in the protocol.
	pod.Containers[0].Ports = []corev1.ContainerPort{{Name: "rendezvous", ContainerPort: 29500, Protocol: corev1.ProtocolTCP}}
}

func mounts(claim string) func(*corev1.PodSpec) {
	return func(pod *corev1.PodSpec) {
		source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim}}
		pod.Volumes = append(pod.Volumes, corev1.Volume{Name: "data", VolumeSource: source})
	}
}

func podsOfJob(kind, name string) *metav1.LabelSelector {
	label := "training.kubeflow.org/job-name"
	if kind == "trainjob" {
		label = "jobset.sigs.k8s.io/jobset-name"
	}
	return &metav1.LabelSelector{MatchLabels: map[string]string{label: name}}
}

func apartFrom(pods *metav1.LabelSelector, level string) func(*corev1.PodSpec) {
	return func(pod *corev1.PodSpec) {
		terms := []corev1.PodAffinityTerm{{LabelSelector: pods, TopologyKey: level}}
		pod.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: terms}}
	}
}

func beside(pods *metav1.LabelSelector, level string) func(*corev1.PodSpec) {
	return func(pod *corev1.PodSpec) {
		terms := []corev1.PodAffinityTerm{{LabelSelector: pods, NamespaceSelector: &metav1.LabelSelector{}, TopologyKey: level}}
		pod.Affinity = &corev1.Affinity{PodAffinity: &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: terms}}
	}
}

func nodesOf(j *fleet.Job) (nodes []string) {
	for _, pod := range j.Pods {
		nodes = append(nodes, pod.Spec.NodeName)
	}
	slices.Sort(nodes)
	return slices.Compact(nodes)
}

// The clock stands still, so none of these jobs can have been placed again.
func testSchedulerRules(f rig) {
	nodes := f.twoNodes()
	onHostNetwork := f.Start(teamA, 2, 1, shaped(hostNetwork))
	require.Equal(f.T, nodes, nodesOf(onHostNetwork))
	require.Contains(f.T, onHostNetwork.Event("Unpinned"), "host ports")
	f.Until("Kueue counts the pod that is off its node", func() error {
		return harness.Want(slices.ContainsFunc(f.PodsOf(onHostNetwork.Unstructured, 2), func(pod corev1.Pod) bool {
			return pod.Annotations[queues.PreferredTopologyAnnotation] == ""
		}))
	})
	f.Queue(teamA, 1, 8).WaitsFor("room", "")
	f.Clear()

	apart := f.Send("trainjob", teamA, 2, 1, harness.Named("apart"), shaped(apartFrom(podsOfJob("trainjob", "apart"), queues.NodeLevel)))
	require.Equal(f.T, nodes, nodesOf(apart.Runs(2)))
	claim := f.volumeOn(teamA, nodes[1])
	for _, kind := range []string{"pytorchjob", "trainjob"} {
		require.Equal(f.T, nodes[1:], nodesOf(f.Send(kind, teamA, 2, 1, shaped(mounts(claim))).Runs(2)))
	}
	named := f.Start(teamA, 1, 1, shaped(func(pod *corev1.PodSpec) { pod.NodeName = nodes[0] }))
	require.Equal(f.T, nodes[:1], nodesOf(named))
	f.Clear()

	f.Start(teamA, 1, 6)
	together := f.Start(teamA, 4, 1, harness.Named("together"), shaped(beside(podsOfJob("pytorchjob", "together"), queues.NodeLevel)))
	require.Len(f.T, nodesOf(together), 1)
	f.Clear()

	healthy := []types.UID{f.Start(teamA, 1, 1).GetUID(), f.Start(teamA, 3, 4).GetUID()}
	f.Clear()
	// The manager leaves it to Kueue to pin a pod to a node that it may not stay on.
	f.K("taint", "node", nodes[0], nodes[1], "maintenance=true:NoExecute")
	gated := f.Start(teamA, 4, 4, shaped(func(pod *corev1.PodSpec) {
		forAnHour := corev1.Toleration{Key: "maintenance", Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute, TolerationSeconds: new(int64(3600))}
		pod.Tolerations = append(pod.Tolerations, forAnHour)
	}))
	f.K("taint", "node", nodes[0], nodes[1], "maintenance-")
	for _, pod := range gated.Pods {
		require.Equal(f.T, pod.Spec.NodeName, pod.Spec.NodeSelector[queues.NodeLevel], pod.Name)
		require.NotContains(f.T, pod.Annotations, queues.PinnedAnnotation, pod.Name)
	}
	require.Contains(f.T, gated.Event("SchedulingGated"), "Kueue does that")
	for _, event := range harness.Must(f.Clientset.CoreV1().Events(teamA).List(f.Ctx, metav1.ListOptions{FieldSelector: "type=Warning"})).Items {
		require.NotContains(f.T, append(healthy, gated.GetUID()), event.InvolvedObject.UID, event.Message)
	}
	f.Clear()

	requestsNothing := func(job *unstructured.Unstructured) error {
		server := fleet.Part(job, "spec", "tfReplicaSpecs", "PS", "template", "spec")
		delete(kube.Items(server, "containers")[0], "resources")
		return nil
	}
	threeRoles := f.Submitted(f.Manifest("tfjob", teamA, 1, 8, harness.Replicas(map[string]int{"Master": 1, "PS": 1, "Worker": 1}), requestsNothing))
	require.Subset(f.T, nodesOf(threeRoles.Runs(3)), nodes)
}

// A job keeps its own tolerations, its runtime's and its RuntimeClass's, and a node affinity chooses its type.
func testTolerationsAndAffinity(f rig) {
	nodes := f.NodesIn("rack-3")
	f.K(append([]string{"taint", "node"}, append(nodes, "reserved=true:NoSchedule")...)...)
	defer f.K(append([]string{"taint", "node"}, append(nodes, "reserved-")...)...)
	f.Put(`{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: reserved}, handler: runc,
		scheduling: {nodeSelector: {example.com/rack: rack-3}, tolerations: [{key: reserved, operator: Exists}]}}`)
	f.Set("runtime-patch={all: {spec: {template: {spec: {replicatedJobs: [{name: node, template: {spec: {template: {spec: " +
		"{tolerations: [{key: reserved, operator: Exists}]}}}}}]}}}}}")
	defer f.Reset("runtime-patch")
	inRack3 := func(pod *corev1.PodSpec) {
		in := corev1.NodeSelectorRequirement{Key: sandbox.RackLabel, Operator: corev1.NodeSelectorOpIn, Values: []string{"rack-3"}}
		required := &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{in}}}}
		pod.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: required}}
	}
	tolerates := func(pod *corev1.PodSpec) {
		pod.Tolerations = append(pod.Tolerations, corev1.Toleration{Key: "reserved", Operator: corev1.TolerationOpExists})
	}
	for _, placement := range []string{"", "node"} {
		f.Configure(placement, fleet.Entry("q", teamA, fleet.ByType(8, 8)))
		for _, j := range []*fleet.Job{
			f.Send("pytorchjob", teamA, 2, 1, shaped(inRack3, tolerates)),
			f.Send("trainjob", teamA, 2, 1, shaped(inRack3, tolerates)),
			f.Send("trainjob", teamA, 2, 1, harness.Pod(inRack3)),
			f.Send("pytorchjob", teamA, 2, 1, shaped(func(pod *corev1.PodSpec) { pod.RuntimeClassName = new("reserved") })),
		} {
			j.Runs(2).IsOn(l4)
		}
		f.Clear()
	}
}

// Kueue is built against an older Trainer, and rewrites a TrainJob each time that it starts or stops it.
func testNewerFields(f rig) {
	f.twoNodes()
	patched := shaped(func(pod *corev1.PodSpec) {
		pod.TerminationGracePeriodSeconds = new(int64(7))
		pod.SchedulerName = corev1.DefaultSchedulerName
		pod.Containers = []corev1.Container{{Name: "node", Resources: corev1.ResourceRequirements{Limits: gpus(8)}}}
	})
	first := f.Submitted(f.NewJob("trainjob", harness.Named("patched"), harness.InNamespace(teamA), patched)).Runs(2).IsOn(l4)
	// Kueue does not see those GPUs, and they still count.
	next := f.Queue(teamA, 1, 1)
	next.WaitsFor("quota", "has 0 of its 16")
	next.Remove()

	params := harness.Params{"namespace": teamA, "dry-run": false}
	f.Run("suspend-jobs", params)
	first.Stopped("SuspendedByAction")
	f.Run("resume-jobs", params)
	pod := first.Runs(2).Pods[0].Spec
	require.EqualValues(f.T, 7, *pod.TerminationGracePeriodSeconds)
	require.EqualValues(f.T, 8, pod.Containers[0].Resources.Limits.Name(sandbox.GPU, "").Value())
}

// Kueue gives each of these jobs one node of the first rack, which has only two.
func testApartInOneRack(f rig) {
	f.Configure(inRacks, fleet.Entry("q", teamA, fleet.ByType(40, 0)))
	for _, kind := range []string{"pytorchjob", "trainjob"} {
		name := harness.Unique("apart")
		f.Send(kind, teamA, 3, 1, harness.Named(name), shaped(apartFrom(podsOfJob(kind, name), queues.NodeLevel))).Runs(3).IsIn("rack-2")
		f.Clear()
	}
	f.Start(teamA, 3, 1, shaped(hostNetwork)).IsIn("rack-2")
}
