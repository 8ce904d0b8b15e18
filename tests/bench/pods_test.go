package bench_test

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/tools/cache"

	"example.com/training-operator/tests/fleet"
	"example.com/training-operator/tests/harness"
)

// watchPods returns a function that gives the pods of each job and notebook, in order of name, without a request.
func watchPods(w *harness.World) (byOwner func() map[string][]*corev1.Pod, stop func()) {
	pods, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ObjectType: &corev1.Pod{}, Handler: cache.ResourceEventHandlerFuncs{},
		ListerWatcher: cache.NewListWatchFromClient(w.Clientset.CoreV1().RESTClient(), "pods", "", fields.Everything()),
	})
	done := make(chan struct{})
	go informer.Run(done)
	return func() map[string][]*corev1.Pod {
		found := map[string][]*corev1.Pod{}
		for _, item := range pods.List() {
			pod := item.(*corev1.Pod)
			if name := pod.Labels["training.kubeflow.org/job-name"] + pod.Labels["jobset.sigs.k8s.io/jobset-name"] + pod.Labels[fleet.AppLabel]; name != "" {
				found[name] = append(found[name], pod)
			}
		}
		for _, own := range found {
			slices.SortFunc(own, func(a, b *corev1.Pod) int { return strings.Compare(a.Name, b.Name) })
		}
		return found
	}, func() { close(done) }
}
