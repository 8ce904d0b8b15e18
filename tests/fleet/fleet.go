// Package fleet has words for tests in which the real Kueue shares out simulated GPUs of two types in three racks.
package fleet

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"example.com/training-operator/internal/components"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/queues"
	"example.com/training-operator/tests/harness"
	"example.com/training-operator/tests/sandbox"
)

// The types of GPU, the teams' namespaces, and a value for the option placement.
const (
	H100, L4            = "NVIDIA-H100-80GB-HBM3", "NVIDIA-L4"
	TeamA, TeamB, TeamC = "team-a", "team-b", "team-c"
	InRacks             = sandbox.RackLabel + ",node"
)

// A Fleet is a world with those nodes.
type Fleet struct {
	*harness.World
	Nodes map[string]sandbox.Node
}

// New adds the teams' namespaces, and nodes of 8 GPUs: two H100 in rack-1, three in rack-2, and two L4 in rack-3.
func New(w *harness.World) Fleet {
	f := Fleet{w, map[string]sandbox.Node{}}
	f.AddGPUNodes(2, H100, "rack-1")
	f.AddGPUNodes(3, H100, "rack-2")
	f.AddGPUNodes(2, L4, "rack-3")
	for _, namespace := range []string{TeamA, TeamB, TeamC} {
		w.Namespace(namespace)
	}
	return f
}

// AddGPUNodes adds more, until the test ends.
func (f Fleet) AddGPUNodes(count int, gpuType, rack string) []string {
	like := sandbox.Node{Name: rack, Type: gpuType, Rack: rack, GPUs: 8}
	names := f.AddNodes(count, like)
	for _, name := range names {
		f.Nodes[name] = like
	}
	return names
}

// NodesIn returns the names of a rack's, in order.
func (f Fleet) NodesIn(rack string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(f.Nodes)), func(name string) bool { return f.Nodes[name].Rack != rack })
}

// In returns the same fleet, failing a subtest.
func (f Fleet) In(tb testing.TB) Fleet { return Fleet{f.World.In(tb), maps.Clone(f.Nodes)} }

// Entry is one of the option queues. gpus is a number or types, and more are further keys.
func Entry(name, namespaces, gpus string, more ...string) string {
	return fmt.Sprintf("%s: {namespaces: [%s], quota: {%s: %s}, %s}\n", name, namespaces, sandbox.GPU, gpus, strings.Join(more, ", "))
}

func ByType(h100s, l4s int) string { return fmt.Sprintf("{%s: %d, %s: %d}", H100, h100s, L4, l4s) }

// Configure sets the options, and waits until Kueue has seen every queue.
func (f Fleet) Configure(placement string, entries ...string) {
	f.T.Helper()
	f.Set("placement="+placement, "queues="+strings.Join(entries, ""))
	f.Status("active")
	f.Until("Kueue has seen the queues", func() error {
		for _, kind := range []kube.Kind{queues.ClusterQueueKind, queues.LocalQueueKind} {
			for _, queue := range harness.Must(f.Client(kind, "").List(f.Ctx, metav1.ListOptions{})).Items {
				if conditions, _, _ := unstructured.NestedSlice(queue.Object, "status", "conditions"); len(conditions) == 0 {
					return harness.Want(false, queue.GetName())
				}
			}
		}
		return nil
	})
}

func (f Fleet) Workloads() []*queues.Workload {
	return harness.Must(queues.ReadWorkloads(f.Ctx, harness.Must(kube.NewClient(f.Config)), func(*queues.Workload) bool { return true }))
}

func (f Fleet) LivePods(selector string) []corev1.Pod {
	pods := harness.Must(f.Clientset.CoreV1().Pods("").List(f.Ctx, metav1.ListOptions{LabelSelector: selector})).Items
	return slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil || kube.Ended(pod.Status.Phase) })
}

// Clear deletes every job, and the teams' Apps and LimitRanges, and waits until Kueue and the nodes have let go of them.
func (f Fleet) Clear() {
	if f.T.Failed() {
		lines := strings.Split(f.Logged(), "\n")
		f.T.Log(f.App.Status(), "\n", strings.Join(lines[max(0, len(lines)-20):], "\n"))
		// Not every fleet serves both.
		for _, kind := range []string{"pytorchjobs", "trainjobs"} {
			f.T.Log(f.TryK("get", kind, "-A", "--show-labels"))
		}
		f.T.Log(f.K("get", "workloads", "-A", `-o=jsonpath={range .items[*]}{.metadata.name} {.spec.active} {.metadata.annotations} {.spec.podSets[*].template.metadata.annotations} {.status.admission} {.status.conditions[*].message}{"\n"}{end}`))
		f.T.Log(f.K("get", "pods", "-A", "-o=wide"), "\n", f.K("get", "clusterqueues", `-o=jsonpath={range .items[*]}{.metadata.name} {.spec}{"\n"}{end}`))
	}
	for _, kind := range slices.Backward(components.Builtin().JobKinds()) {
		for ref := range f.Metadata("", kind.Kind) {
			_ = f.Client(kind.Kind, ref.Namespace).Delete(f.Ctx, ref.Name, metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)})
		}
	}
	for _, namespace := range []string{TeamA, TeamB, TeamC} {
		background := metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)}
		require.NoError(f.T, errors.Join(
			f.Clientset.AppsV1().StatefulSets(namespace).DeleteCollection(f.Ctx, background, metav1.ListOptions{}),
			f.Clientset.AppsV1().Deployments(namespace).DeleteCollection(f.Ctx, background, metav1.ListOptions{}),
			f.Clientset.BatchV1().Jobs(namespace).DeleteCollection(f.Ctx, background, metav1.ListOptions{LabelSelector: AppLabel}),
			f.Clientset.CoreV1().LimitRanges(namespace).DeleteCollection(f.Ctx, background, metav1.ListOptions{}),
		))
	}
	f.UntilCollected("the jobs are gone", func() error {
		left := len(f.Workloads()) + len(f.LivePods(queues.PodSetLabel)) + len(f.LivePods(AppLabel))
		return harness.Want(left == 0, left)
	})
}

// A Job has been submitted.
type Job struct {
	*unstructured.Unstructured
	Fleet Fleet
	// Pods are those that it was last seen to run with.
	Pods []corev1.Pod
}

// Manifest has so many ranks, each with so many GPUs.
func (f Fleet) Manifest(kind, namespace string, ranks, gpus int, edits ...harness.Edit) *unstructured.Unstructured {
	f.T.Helper()
	edits = append([]harness.Edit{harness.InNamespace(namespace), harness.Script("trap exit TERM; sleep 3600 & wait")}, edits...)
	if ranks > 1 || kind == "trainjob" {
		return f.GPUJob(kind, ranks, gpus, edits...)
	}
	return f.NewJob(kind, harness.Named(harness.Unique(kind)), harness.Limit(sandbox.GPU, fmt.Sprint(gpus)), harness.Tolerations(harness.GPUToleration), harness.All(edits...))
}

func (f Fleet) Send(kind, namespace string, ranks, gpus int, edits ...harness.Edit) *Job {
	f.T.Helper()
	return f.Submitted(f.Manifest(kind, namespace, ranks, gpus, edits...))
}

// Submitted creates any job.
func (f Fleet) Submitted(manifest *unstructured.Unstructured) *Job {
	f.T.Helper()
	return &Job{Unstructured: f.Create(manifest), Fleet: f}
}

// Start submits a PyTorchJob, and waits until it runs.
func (f Fleet) Start(namespace string, ranks, gpus int, edits ...harness.Edit) *Job {
	f.T.Helper()
	return f.Send("pytorchjob", namespace, ranks, gpus, edits...).Runs(ranks)
}

// Queue submits a PyTorchJob, and waits until Kueue has found that it must wait. A later job is behind it.
func (f Fleet) Queue(namespace string, ranks, gpus int, edits ...harness.Edit) *Job {
	f.T.Helper()
	return f.Send("pytorchjob", namespace, ranks, gpus, edits...).Queued()
}

// Queued is Waits, and lets so much time pass that a later job is behind this one.
func (j *Job) Queued() *Job {
	j.Fleet.T.Helper()
	j.Waits()
	// Kueue orders the Workloads of one second by their UIDs.
	time.Sleep(time.Until(j.Workload().CreationTimestamp.Add(time.Second)))
	return j
}

func (j *Job) Runs(pods int) *Job {
	j.Fleet.T.Helper()
	j.Pods = j.Fleet.ReadyPods(j.Unstructured, pods)
	return j
}

// RunsQueued is Runs for a job of any kind, with as many pods as its Workload has.
func (j *Job) RunsQueued() *Job {
	j.Fleet.T.Helper()
	j.Fleet.Until(j.GetName()+" runs", func() error {
		w := j.Workload()
		j.Pods = slices.DeleteFunc(j.Fleet.LivePods(queues.PodSetLabel), func(pod corev1.Pod) bool {
			return queues.WorkloadKeyOf(&pod.ObjectMeta) != w.Key() || !kube.Ready(pod)
		})
		return harness.Want(int64(len(j.Pods)) == w.Demand("pods"), len(j.Pods))
	})
	return j
}

func (j *Job) Workload() (w *queues.Workload) {
	j.Fleet.T.Helper()
	j.Fleet.Until(j.GetName()+" has a Workload", func() error {
		all := j.Fleet.Workloads()
		i := slices.IndexFunc(all, func(w *queues.Workload) bool { return w.Job().UID == j.GetUID() })
		if i >= 0 {
			w = all[i]
		}
		return harness.Want(i >= 0, len(all))
	})
	return w
}

// Waits requires that Kueue or the manager has judged the job, and that it is not admitted.
func (j *Job) Waits() *Job {
	j.Fleet.T.Helper()
	j.Fleet.Until(j.GetName()+" is judged", func() error {
		w := j.Workload()
		require.Nil(j.Fleet.T, w.Status.Admission, "%s was admitted", j.GetName())
		return harness.Want(w.IsSetAside() && !w.AwaitsRevision() || slices.ContainsFunc(w.Status.Conditions, func(c metav1.Condition) bool {
			return c.Type == "QuotaReserved" && c.Reason != "PendingEvaluation"
		}), w.Status.Conditions)
	})
	return j
}

// Stopped waits until the job is suspended with no pods, and returns the message of an Event on it.
func (j *Job) Stopped(reason string) (message string) {
	j.Fleet.T.Helper()
	message = j.Event(reason)
	j.Fleet.Until(j.GetName()+" is stopped", func() error {
		pods := j.Fleet.PodsOf(j.Unstructured, 0)
		return harness.Want(len(pods) == 0 && j.Workload().Status.Admission == nil, len(pods))
	})
	return message
}

func uids(pods []corev1.Pod) (all []types.UID) {
	for _, pod := range pods {
		all = append(all, pod.UID)
	}
	return all
}

// Untouched requires that the job has the pods that it started with.
func (j *Job) Untouched() {
	j.Fleet.T.Helper()
	require.True(j.Fleet.T, j.Workload().HoldsQuota(), j.GetName())
	require.ElementsMatch(j.Fleet.T, uids(j.Pods), uids(j.Fleet.ReadyPods(j.Unstructured, len(j.Pods))), j.GetName())
}

// End lets it succeed.
func (j *Job) End() {
	for _, pod := range j.Pods {
		j.Fleet.ExitPod(pod, 0)
	}
}

func (j *Job) Remove() { j.Fleet.Delete(j.Unstructured) }

// On returns the distinct types, and racks, of the nodes of its pods. The real node has neither.
func (j *Job) On() (gpuTypes, racks []string) {
	for _, pod := range j.Pods {
		node := j.Fleet.Nodes[pod.Spec.NodeName]
		gpuTypes, racks = append(gpuTypes, node.Type), append(racks, node.Rack)
	}
	slices.Sort(gpuTypes)
	slices.Sort(racks)
	return slices.Compact(gpuTypes), slices.Compact(racks)
}

func (j *Job) IsOn(want ...string) *Job {
	j.Fleet.T.Helper()
	gpuTypes, _ := j.On()
	require.Equal(j.Fleet.T, want, gpuTypes, j.GetName())
	return j
}

func Selects(gpuType string) harness.Edit {
	return harness.Pod(func(pod *corev1.PodSpec) { pod.NodeSelector = map[string]string{sandbox.TypeLabel: gpuType} })
}

func Priority(class string) harness.Edit {
	return harness.Label("kueue.x-k8s.io/priority-class", class)
}

// CPUMaster takes the GPUs and their toleration off a PyTorchJob's master.
func CPUMaster(job *unstructured.Unstructured) error {
	master := Part(job, "spec", "pytorchReplicaSpecs", "Master", "template", "spec")
	delete(master, "tolerations")
	master["containers"].([]any)[0].(map[string]any)["resources"] = map[string]any{"requests": map[string]any{"cpu": "10m"}}
	return nil
}

func Part(job *unstructured.Unstructured, path ...string) map[string]any {
	return kube.Field[map[string]any](job.Object, path...)
}

// IsIn requires that its pods are in just these racks.
func (j *Job) IsIn(want ...string) *Job {
	j.Fleet.T.Helper()
	_, racks := j.On()
	require.Equal(j.Fleet.T, want, racks, j.GetName())
	return j
}

// Event waits for one on the job, and returns its message.
func (j *Job) Event(reason string) (message string) {
	j.Fleet.T.Helper()
	j.Fleet.Until(j.GetName()+" has the Event "+reason, func() error {
		events := j.Events(reason)
		if len(events) > 0 {
			message = events[0].Message
		}
		return harness.Want(len(events) > 0, "none")
	})
	return message
}

// Events returns those on the job that have a reason.
func (j *Job) Events(reason string) []corev1.Event {
	selector := metav1.ListOptions{FieldSelector: "reason=" + reason + ",involvedObject.uid=" + string(j.GetUID())}
	return harness.Must(j.Fleet.Clientset.CoreV1().Events(j.GetNamespace()).List(j.Fleet.Ctx, selector)).Items
}
