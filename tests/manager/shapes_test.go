package manager_test

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/queues"
	"example.com/training-operator/tests/fleet"
	"example.com/training-operator/tests/harness"
	"example.com/training-operator/tests/sandbox"
)

var shapeCount = flag.Int("shapes", 7, "how many generated jobs run outside a queue, and then inside")

var queuedKinds = []string{"pytorchjob", "trainjob", "tfjob", "appwrapper", "xgboostjob", "jaxjob", "paddlejob"}

// A shape is a job that can be submitted to any namespace.
type shape struct {
	kind, name, gpuType string
	pods, gpus          int
	// trait is what the scheduler must heed, and node the one that it is about.
	trait, node string
}

func (f rig) drawShape(random *rand.Rand, kind string) shape {
	traits := []string{"apart", "together", "in one rack", "volume", "host network", "spread"}
	if kind == "trainjob" {
		// A runtime patch cannot say the others.
		traits = traits[:4]
	}
	nodes := slices.Sorted(maps.Keys(f.Nodes))
	node := nodes[random.IntN(len(nodes))]
	return shape{
		kind: kind, name: harness.Unique("shape"), gpuType: f.Nodes[node].Type, node: node,
		pods: 2 + random.IntN(2), gpus: 1 + random.IntN(2), trait: traits[random.IntN(len(traits))],
	}
}

func (f rig) manifestOf(s shape, namespace string) *unstructured.Unstructured {
	own := podsOfJob(s.kind, s.name)
	var trait func(*corev1.PodSpec)
	switch s.trait {
	case "apart":
		trait = apartFrom(own, queues.NodeLevel)
	case "together":
		trait = beside(own, queues.NodeLevel)
	case "in one rack":
		trait = beside(own, sandbox.RackLabel)
	case "volume":
		trait = mounts(f.volumeOn(namespace, s.node))
	case "host network":
		trait = hostNetwork
	default:
		trait = func(pod *corev1.PodSpec) {
			spread := corev1.TopologySpreadConstraint{MaxSkew: 1, TopologyKey: queues.NodeLevel, WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: own}
			pod.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{spread}
		}
	}
	edit := harness.All(harness.Named(s.name), shaped(trait, func(pod *corev1.PodSpec) { pod.NodeSelector = map[string]string{sandbox.TypeLabel: s.gpuType} }))
	switch s.kind {
	case "trainjob":
		return f.Manifest(s.kind, namespace, s.pods, s.gpus, edit)
	case "appwrapper":
		return f.Wrap(f.Manifest("pytorchjob", namespace, s.pods, s.gpus, edit))
	case "jaxjob":
		return f.Manifest(s.kind, namespace, 1, s.gpus, harness.Replicas(map[string]int{"Worker": s.pods}), edit)
	}
	return f.Manifest(s.kind, namespace, 1, s.gpus, harness.Replicas(map[string]int{"Master": 1, "Worker": s.pods - 1}), edit)
}

// count returns how many of a shape's pods are ready, and how many the scheduler has refused.
func (f rig) count(s shape, namespace string) (ready, refused int) {
	selector := metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(podsOfJob(s.kind, s.name))}
	for _, pod := range harness.Must(f.Clientset.CoreV1().Pods(namespace).List(f.Ctx, selector)).Items {
		switch {
		case pod.DeletionTimestamp != nil:
		case kube.Ready(pod):
			ready++
		case isUnschedulable(pod):
			refused++
		}
	}
	return ready, refused
}

// Whatever runs outside a queue runs inside, on nodes that other pods fill in part.
func testShapes(f rig) {
	random := rand.New(rand.NewPCG(28, 1))
	ran := 0
	for i := range *shapeCount {
		if i%4 == 0 {
			f.rewind()
			f.Configure([]string{inRacks, "node", ""}[i/4%3], fleet.Entry("q", teamA, fleet.ByType(40, 16)))
		}
		var releases []func()
		for _, node := range slices.Sorted(maps.Keys(f.Nodes)) {
			if taken := []int{0, 0, 3, 6}[random.IntN(4)]; taken > 0 {
				releases = append(releases, f.occupy(node, taken))
			}
		}
		s := f.drawShape(random, queuedKinds[i%len(queuedKinds)])
		if f.runsOutside(s) {
			f.requireRunsInside(s)
			ran++
		}
		for _, release := range releases {
			release()
		}
	}
	require.Greater(f.T, ran, *shapeCount/2, "too few jobs ran outside a queue")
}

func (f rig) runsOutside(s shape) bool {
	f.Submitted(f.manifestOf(s, f.Jobs))
	var ready, refused int
	f.Until(fmt.Sprintf("the scheduler has judged %+v", s), func() error {
		ready, refused = f.count(s, f.Jobs)
		return harness.Want(ready+refused == s.pods, ready, refused)
	})
	f.Clear()
	f.Until("its pods are gone", func() error {
		left := harness.Must(f.Clientset.CoreV1().Pods(f.Jobs).List(f.Ctx, metav1.ListOptions{})).Items
		return harness.Want(len(left) == 0, len(left))
	})
	return refused == 0
}

// requireRunsInside gives each admission a minute of the clock. A job that stays stuck for longer fails the test.
func (f rig) requireRunsInside(s shape) {
	j := f.Submitted(f.manifestOf(s, teamA))
	passed := map[int]time.Duration{}
	f.Until(fmt.Sprintf("%+v runs in the queue", s), func() error {
		ready, refused := f.count(s, teamA)
		w := j.Workload()
		if stop, _ := w.Stopped(); stop == queues.PartlyPlaced && w.Status.Admission == nil {
			f.pass(max(w.RetryAt().Sub(f.now()), 0))
		} else if attempt := w.Attempts().Failed; refused > 0 && w.HoldsQuota() && passed[attempt] < time.Minute {
			time.Sleep(150 * time.Millisecond)
			f.pass(5 * time.Second)
			passed[attempt] += 5 * time.Second
		}
		return harness.Want(ready == s.pods, ready, refused, w.Attempts(), w.Status.Conditions)
	})
	f.Clear()
}
