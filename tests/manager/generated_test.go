package manager_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"example.com/training-operator/internal/gpu"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/queues"
	"example.com/training-operator/tests/fleet"
	"example.com/training-operator/tests/harness"
)

// usage has the GPUs of the pods that have a node, by namespace and type.
type usage map[[2]string]int64

// watchUsage calls check at each change of a pod, until it fails or the returned function is called.
// Kueue frees a job's quota a moment before its last pod has gone, so the Workloads whose Key is in ended do not count.
func (f rig) watchUsage(ended *sync.Map, check func(usage) bool) (stop func()) {
	events := harness.Must(f.Clientset.CoreV1().Pods("").Watch(f.Ctx, metav1.ListOptions{}))
	var watching sync.WaitGroup
	watching.Go(func() {
		pods := map[types.UID]*corev1.Pod{}
		for event := range events.ResultChan() {
			pod, ok := event.Object.(*corev1.Pod)
			if !ok {
				continue
			}
			if pods[pod.UID] = pod; event.Type == watch.Deleted || pod.DeletionTimestamp != nil || kube.Ended(pod.Status.Phase) {
				delete(pods, pod.UID)
			}
			used := usage{}
			for _, pod := range pods {
				_, over := ended.Load(queues.WorkloadKeyOf(&pod.ObjectMeta))
				if node, simulated := f.Nodes[pod.Spec.NodeName]; simulated && !over {
					used[[2]string{pod.Namespace, node.Type}] += gpu.OfPod(&pod.Spec).Whole
				}
			}
			if !check(used) {
				return
			}
		}
	})
	return func() {
		events.Stop()
		watching.Wait()
	}
}

// generate returns a job of any queued kind, often with one of the ways in which people have got past a quota.
func (f rig) generate(random *rand.Rand, namespace string, owner *unstructured.Unstructured) *unstructured.Unstructured {
	pick := func(words ...string) string { return words[random.IntN(len(words))] }
	workers, gpus := 1+random.IntN(2), 1+random.IntN(2)
	kind := pick("pytorchjob", "tfjob", "xgboostjob", "paddlejob", "jaxjob", "trainjob", "appwrapper")
	var object *unstructured.Unstructured
	switch kind {
	case "trainjob":
		object = f.Manifest(kind, namespace, workers, gpus)
	case "appwrapper":
		inner := f.WithRoles("tfjob", namespace, gpus, map[string]int{"Worker": workers + 1})
		object = f.Wrap(inner, fleet.PodSet("tfReplicaSpecs", "Worker", workers+random.IntN(2)))
	case "tfjob":
		object = f.WithRoles(kind, namespace, gpus, map[string]int{"Chief": 1, pick("Worker", "Worker", "worker", "PS"): workers, "Evaluator": 1})
	case "jaxjob":
		object = f.WithRoles(kind, namespace, gpus, map[string]int{"Worker": workers})
	default:
		object = f.WithRoles(kind, namespace, gpus, map[string]int{"Master": 1, "Worker": workers})
	}
	edits := []harness.Edit{fleet.Priority(pick("low", "normal", "high")), harness.ManagedBy(queues.MultiKueue), harness.Label(queues.NameLabel, "")}
	if owner != nil && owner.GetNamespace() == namespace {
		edits = append(edits, harness.OwnedBy(owner))
	}
	if i := random.IntN(8); i < len(edits) {
		require.NoError(f.T, edits[i](object))
	}
	return object
}

func testGeneratedJobs(f rig) {
	f.Configure("", fleet.Entry("a", teamA, fleet.ByType(6, 4), "borrow: {nvidia.com/gpu: 3}"), fleet.Entry("idle", teamC, fleet.ByType(8, 8), "borrow: true"), fleet.Entry("b", teamB, "8"))
	var mostBorrowed int64
	var ended sync.Map
	stop := f.watchUsage(&ended, func(used usage) bool {
		h100s, l4s := used[[2]string{teamA, h100}], used[[2]string{teamA, l4}]
		borrowed := max(h100s-6, 0) + max(l4s-4, 0)
		mostBorrowed = max(mostBorrowed, borrowed)
		return assert.LessOrEqual(f.T, borrowed, int64(3), "queue a has %d and %d", h100s, l4s) &&
			assert.LessOrEqual(f.T, used[[2]string{teamB, h100}]+used[[2]string{teamB, l4}], int64(8), "queue b")
	})
	defer stop()

	random, accepted := rand.New(rand.NewPCG(21, 1)), map[string]int{}
	var last *unstructured.Unstructured
	for i := range 36 {
		object := f.generate(random, []string{teamA, teamA, teamB}[i%3], last)
		created, err := f.ClientFor(object).Create(f.Ctx, object, metav1.CreateOptions{})
		if err != nil {
			require.True(f.T, kube.IsPolicyRefusal(err), err)
			continue
		}
		last = created
		accepted[created.GetKind()]++
	}
	require.Len(f.T, accepted, 7, accepted)

	// Every job gets its turn, and then goes.
	ran := map[string]bool{}
	for total := sum(accepted); len(ran) < total; {
		var next *queues.Workload
		f.Until(fmt.Sprintf("a job runs after %d of %d", len(ran), total), func() error {
			for _, w := range f.Workloads() {
				pods := slices.DeleteFunc(f.LivePods(queues.PodSetLabel), func(pod corev1.Pod) bool {
					return queues.WorkloadKeyOf(&pod.ObjectMeta) != w.Key() || pod.Spec.NodeName == ""
				})
				if w.HoldsQuota() && !ran[w.Key()] && int64(len(pods)) == w.Demand("pods") {
					if gpuTypes, _ := (&fleet.Job{Fleet: f.Fleet, Pods: pods}).On(); w.Namespace == teamA {
						require.Len(f.T, gpuTypes, 1, w.Name)
					}
					next = w
					return nil
				}
			}
			return harness.Want(false, "none has all its pods")
		})
		ran[next.Key()] = true
		ended.Store(next.Key(), true)
		owner := next.Job()
		require.NoError(f.T, f.Client(owner.Kind, owner.Namespace).Delete(f.Ctx, owner.Name, metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)}))
	}
	stop()
	require.Positive(f.T, mostBorrowed, "queue a never borrowed, so its cap was not tested")
}

func sum(counts map[string]int) (total int) {
	for _, n := range counts {
		total += n
	}
	return total
}
