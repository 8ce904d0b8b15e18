package harness

import (
	"fmt"
	"slices"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"example.com/training-operator/tests/sandbox"
)

// GPUToleration lets a pod onto the simulated nodes.
var GPUToleration = corev1.Toleration{Key: sandbox.GPU, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule}

// AddNodes adds n simulated nodes like the given one, whose name is their
// prefix, and returns their names. They go when the test ends.
func (w *World) AddNodes(n int, like sandbox.Node) (names []string) {
	w.T.Helper()
	nodes := slices.Repeat([]sandbox.Node{like}, n)
	for i := range nodes {
		nodes[i].Name = Unique(like.Name)
		names = append(names, nodes[i].Name)
	}
	w.T.Cleanup(func() { w.RemoveNodes(names...) })
	require.NoError(w.T, w.Cluster.AddNodes(w.Ctx, nodes...))
	return names
}

// SilenceNode stops the nodes' kubelets, and returns the time of their last heartbeat.
func (w *World) SilenceNode(names ...string) time.Time {
	w.T.Helper()
	last, err := w.Cluster.SilenceNode(w.Ctx, names...)
	require.NoError(w.T, err)
	return last
}

// AwaitUnreachable waits until Kubernetes has given up on silent nodes.
func (w *World) AwaitUnreachable(names ...string) {
	w.T.Helper()
	for _, name := range names {
		w.until(2*time.Minute, name+" is unreachable", func() error {
			taints := Must(w.Clientset.CoreV1().Nodes().Get(w.Ctx, name, metav1.GetOptions{})).Spec.Taints
			return Want(slices.ContainsFunc(taints, func(t corev1.Taint) bool { return t.Key == corev1.TaintNodeUnreachable }), taints)
		})
	}
}

// ReviveNode starts the nodes' kubelets again, and waits until they take pods.
func (w *World) ReviveNode(names ...string) {
	w.T.Helper()
	require.NoError(w.T, w.Cluster.ReviveNode(w.Ctx, names...))
}

// RemoveNodes deletes simulated nodes.
func (w *World) RemoveNodes(names ...string) {
	w.T.Helper()
	require.NoError(w.T, w.Cluster.RemoveNodes(w.Ctx, names...))
}

// ExitPod makes the containers of a pod on a simulated node exit with a code.
func (w *World) ExitPod(pod corev1.Pod, code int) {
	w.T.Helper()
	w.annotatePod(pod, sandbox.ExitCodeAnnotation, code)
}

// TryExitPod is ExitPod for a pod that may just have been replaced. It spares a successor of the same name.
func (w *World) TryExitPod(pod corev1.Pod, code int) {
	patch := fmt.Appendf(nil, `{"metadata": {"uid": %q, "annotations": {%q: "%d"}}}`, pod.UID, sandbox.ExitCodeAnnotation, code)
	_, _ = w.Clientset.CoreV1().Pods(pod.Namespace).Patch(w.Ctx, pod.Name, types.MergePatchType, patch, metav1.PatchOptions{})
}

// SlowToStop makes a pod on a simulated node take so many seconds to exit once it is deleted.
func (w *World) SlowToStop(pod corev1.Pod, seconds int) {
	w.T.Helper()
	w.annotatePod(pod, sandbox.StopSecondsAnnotation, seconds)
}

func (w *World) annotatePod(pod corev1.Pod, key string, value int) {
	w.T.Helper()
	require.NotEqual(w.T, sandbox.NodeName, pod.Spec.NodeName, "%s is on the real node", pod.Name)
	patch := fmt.Appendf(nil, `{"metadata": {"annotations": {%q: "%d"}}}`, key, value)
	_, err := w.Clientset.CoreV1().Pods(pod.Namespace).Patch(w.Ctx, pod.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	require.NoError(w.T, err)
}

// GPUJob returns a pytorchjob or a trainjob of two or more ranks, which ask for
// GPUs and tolerate their taint.
func (w *World) GPUJob(kind string, ranks, gpus int, edits ...Edit) *unstructured.Unstructured {
	w.T.Helper()
	size := Replicas(map[string]int{"Master": 1, "Worker": ranks - 1})
	if kind == "trainjob" {
		size = Nodes(ranks)
	}
	return w.NewJob(kind, Named(Unique(kind)), size, Limit(sandbox.GPU, fmt.Sprint(gpus)), Tolerations(GPUToleration), All(edits...))
}

// ReadyPods waits until just n of a job's pods are ready and not being deleted, and returns them.
func (w *World) ReadyPods(job *unstructured.Unstructured, n int) (ready []corev1.Pod) {
	w.T.Helper()
	w.Until(fmt.Sprintf("%s has %d ready pods", job.GetName(), n), func() error {
		ready = slices.DeleteFunc(w.PodsOf(job, 0), func(pod corev1.Pod) bool {
			return pod.DeletionTimestamp != nil || !slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
				return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
			})
		})
		return Want(len(ready) == n, len(ready))
	})
	return ready
}
