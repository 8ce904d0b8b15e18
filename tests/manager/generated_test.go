package manager_test

import (
	"errors"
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
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"

	"example.com/training-operator/internal/gpu"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/queues"
	"example.com/training-operator/tests/fleet"
	"example.com/training-operator/tests/harness"
)

// usage has the GPUs of the pods that have a node, by namespace and type.
type usage map[[2]string]int64

func (u usage) atMost(namespace string, quota int64) error {
	h100s, l4s := u[[2]string{namespace, h100}], u[[2]string{namespace, l4}]
	return harness.Want(h100s+l4s <= quota, fmt.Sprintf("%s has %d H100 and %d L4", namespace, h100s, l4s))
}

// watchUsage calls check at each change of a pod, until it fails or the returned function is called. Pods count until they have ended.
func (f rig) watchUsage(check func(usage) error) (stop func()) {
	events := harness.Must(f.Clientset.CoreV1().Pods("").Watch(f.Ctx, metav1.ListOptions{}))
	var watching sync.WaitGroup
	watching.Go(func() {
		pods := map[types.UID]*corev1.Pod{}
		for event := range events.ResultChan() {
			pod, ok := event.Object.(*corev1.Pod)
			if !ok {
				continue
			}
			pods[pod.UID] = pod
			if event.Type == watch.Deleted || kube.Ended(pod.Status.Phase) {
				delete(pods, pod.UID)
			}
			used := usage{}
			for _, pod := range pods {
				if node, simulated := f.Nodes[pod.Spec.NodeName]; simulated {
					used[[2]string{pod.Namespace, node.Type}] += gpu.OfPod(&pod.Spec).Whole
				}
			}
			if !assert.NoError(f.T, check(used), "after pod %s", pod.Name) {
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
func (f rig) generate(random *rand.Rand, namespace string) *unstructured.Unstructured {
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
	if i := random.IntN(8); i < len(edits) {
		require.NoError(f.T, edits[i](object))
	}
	return object
}

// Jobs, notebooks and batch Jobs come and go, while a LimitRange and the queues change under them.
func testGeneratedJobs(f rig) {
	configure := func(placement, suffix string) {
		f.Configure(placement, fleet.Entry("a"+suffix, teamA, fleet.ByType(6, 4), "borrow: {nvidia.com/gpu: 3}"),
			fleet.Entry("idle", teamC, fleet.ByType(8, 8), "borrow: true"), fleet.Entry("b"+suffix, teamB, "8", "preempt: true"))
	}
	configure("", "")
	var mostBorrowed int64
	stop := f.watchUsage(func(used usage) error {
		h100s, l4s := used[[2]string{teamA, h100}], used[[2]string{teamA, l4}]
		borrowed := max(h100s-6, 0) + max(l4s-4, 0)
		mostBorrowed = max(mostBorrowed, borrowed)
		return errors.Join(harness.Want(borrowed <= 3, fmt.Sprintf("team A has %d H100 and %d L4", h100s, l4s)), used.atMost(teamB, 8))
	})
	defer stop()

	random := rand.New(rand.NewPCG(21, 1))
	kinds := sets.New[string]()
	waiting := map[types.UID]*unstructured.Unstructured{}
	submit := func(count int) {
		for i := range count {
			namespace := []string{teamA, teamA, teamB}[i%3]
			object := f.generate(random, namespace)
			if i%4 == 3 {
				object = fleet.AppManifest([]string{"StatefulSet", "Job"}[i/4%2], namespace, 1, 1+random.IntN(2))
			}
			created, err := f.ClientFor(object).Create(f.Ctx, object, metav1.CreateOptions{})
			if err != nil {
				require.True(f.T, kube.IsPolicyRefusal(err), err)
				continue
			}
			waiting[created.GetUID()] = created
			kinds.Insert(created.GetKind())
		}
	}
	submit(28)
	changes := map[int]func(){
		4: func() {
			f.Put(fmt.Sprintf(noGPUsByDefault, teamA))
			f.Put(fmt.Sprintf(noGPUsByDefault, teamB))
			submit(12)
		},
		9:  func() { configure("", "-renamed") },
		16: func() { configure("node", "-renamed") },
	}
	// Everything gets its turn, and then goes.
	for ran := 0; len(waiting) > 0; ran++ {
		if change := changes[ran]; change != nil {
			change()
		}
		next, pods := f.nextToRun(waiting)
		if random.IntN(4) == 0 {
			f.SlowToStop(pods[0], 1)
		}
		delete(waiting, next.GetUID())
		require.NoError(f.T, f.ClientFor(next).Delete(f.Ctx, next.GetName(), metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)}))
	}
	stop()
	require.Len(f.T, kinds, 9, kinds)
	require.Positive(f.T, mostBorrowed, "queue a never borrowed, so its cap was not tested")
}

// nextToRun waits until one of the objects has a node for each of its pods.
func (f rig) nextToRun(waiting map[types.UID]*unstructured.Unstructured) (next *unstructured.Unstructured, pods []corev1.Pod) {
	f.Until(fmt.Sprintf("one of %d runs", len(waiting)), func() error {
		scheduled := slices.DeleteFunc(f.LivePods(""), func(pod corev1.Pod) bool { return pod.Spec.NodeName == "" })
		for _, pod := range scheduled {
			if owner := metav1.GetControllerOf(&pod); pod.Labels[fleet.AppLabel] != "" && waiting[owner.UID] != nil {
				next, pods = waiting[owner.UID], []corev1.Pod{pod}
				return nil
			}
		}
		for _, w := range f.Workloads() {
			pods = slices.DeleteFunc(slices.Clone(scheduled), func(pod corev1.Pod) bool { return queues.WorkloadKeyOf(&pod.ObjectMeta) != w.Key() })
			if next = waiting[w.Job().UID]; next != nil && w.HoldsQuota() && int64(len(pods)) == w.Demand("pods") {
				if gpuTypes, _ := (&fleet.Job{Fleet: f.Fleet, Pods: pods}).On(); w.Namespace == teamA {
					require.Len(f.T, gpuTypes, 1, w.Name)
				}
				return nil
			}
		}
		return harness.Want(false, "none has all its pods")
	})
	return next, pods
}
