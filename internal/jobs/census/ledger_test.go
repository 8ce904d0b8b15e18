package census

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/training-operator/internal/components"
	"example.com/training-operator/internal/jobs"
)

type scene struct {
	*ledger
	t *testing.T
}

func newScene(t *testing.T, o Options) scene {
	c := &jobs.Cluster{App: components.App{Name: "app"}}
	c.Config.GPUTypeLabel = "type"
	var err error
	c.Kinds, err = jobs.Kinds(components.Builtin())
	require.NoError(t, err)
	l, err := newLedger(c, o)
	require.NoError(t, err)
	return scene{l, t}
}

func amount(name string, n int64) corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceName(name): *resource.NewQuantity(n, resource.DecimalSI)}
}

func (s scene) node(name, model, resource string, gpus int64, edits ...func(*corev1.Node)) {
	n := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{s.Config.GPUTypeLabel: model}}}
	n.Status.Capacity, n.Status.Allocatable = amount(resource, gpus), amount(resource, gpus)
	n.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	for _, edit := range edits {
		edit(n)
	}
	require.NoError(s.t, s.addNode(n))
}

func lost(n *corev1.Node)     { n.Status.Conditions[0].Status = corev1.ConditionUnknown }
func cordoned(n *corev1.Node) { n.Spec.Unschedulable = true }

// pod adds one of a PyTorchJob, unless job is empty.
func (s scene) pod(job, node, resource string, gpus int64) {
	p := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Labels: map[string]string{
		"training.kubeflow.org/job-name": job, "training.kubeflow.org/operator-name": "pytorchjob-controller",
	}}}
	p.Spec = corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Limits: amount(resource, gpus)}}}}
	if p.Status.Phase = corev1.PodRunning; node == "" {
		p.Status.Phase = corev1.PodPending
	}
	require.NoError(s.t, s.addPod(p))
}

func (s scene) job(j jobs.Job) {
	j.Namespace, j.Kind = "team", s.Kinds[slices.IndexFunc(s.Kinds, func(k *jobs.Kind) bool { return k.Option == "pytorchjob" })]
	require.NoError(s.t, s.addJob(j))
}

const nvidia = "nvidia.com/gpu"

func TestEachGPUIsUnderOneHeading(t *testing.T) {
	s := newScene(t, Options{})
	for _, name := range []string{"a", "b", "c", "d"} {
		s.node(name, "H100", nvidia, 8)
	}
	s.node("lost", "H100", nvidia, 8, lost)
	s.node("cordoned", "H100", nvidia, 8, cordoned)
	s.node("sick", "", "amd.com/gpu", 4, func(n *corev1.Node) { n.Status.Allocatable = amount("amd.com/gpu", 3) })
	s.node("sliced", "A100", "nvidia.com/mig-1g.5gb", 7)
	s.node("network", "", "rdma/ib", 1)

	s.pod("whole", "a", nvidia, 2)
	s.pod("whole", "cordoned", nvidia, 2)
	s.pod("unplaced", "a", nvidia, 3)
	s.pod("unplaced", "", nvidia, 3)
	s.pod("bereft", "b", nvidia, 4)
	s.pod("bereft", "lost", nvidia, 4)
	s.pod("elastic", "b", nvidia, 1)
	s.pod("elastic", "", nvidia, 1)
	s.pod("failed", "a", nvidia, 1)
	s.pod("", "b", nvidia, 1)
	s.pod("deleted", "b", nvidia, 1)
	s.pod("", "sliced", "nvidia.com/mig-1g.5gb", 2)
	for _, name := range []string{"whole", "unplaced", "bereft"} {
		s.job(jobs.Job{Name: name, Pods: 2})
	}
	s.job(jobs.Job{Name: "elastic", Pods: 2, MinPods: 1})
	s.job(jobs.Job{Name: "failed", Pods: 2, Reported: jobs.Failed})

	c := s.close()
	held := Held{Working: 5, Incomplete: 7, Finished: 1, Other: 2}
	assert.Equal(t, Balance{Total: 52, Held: held, Unavailable: 15, Free: 22}, c.Balance)
	assert.Equal(t, []*Namespace{{"team", "H100", held}}, c.Namespaces)
	assert.Equal(t, []string{"H100", "2 x 8", "amd.com/gpu", "1 x 3"}, []string{c.Types[0].Type, c.Types[0].LargestJob, c.Types[1].Type, c.Types[1].LargestJob})
	assert.Equal(t, Balance{Total: 7, Held: Held{Other: 2}, Free: 5}, c.Slices[0].Balance)
	assert.Contains(t, c.Message, "rdma/ib")
	var wastes []string
	for _, w := range c.Wastes {
		wastes = append(wastes, fmt.Sprint(w.GPUs, " ", w.Object))
	}
	assert.Equal(t, []string{"8 node lost", "6 node cordoned", "4 pytorchjob team/bereft", "3 pytorchjob team/unplaced", "1 node sick", "1 pytorchjob team/failed"}, wastes)
}

func TestSlicesUnderTheNameOfWholeGPUs(t *testing.T) {
	s := newScene(t, Options{})
	s.node("whole", "A100", nvidia, 8)
	s.node("mig", "A100-MIG-1g.10gb", nvidia, 56)
	s.node("shared", "L4-SHARED", nvidia, 32)
	s.pod("", "mig", nvidia, 3)
	c := s.close()
	assert.Equal(t, Balance{Total: 8, Free: 8}, c.Balance)
	assert.Equal(t, []Balance{{Total: 56, Held: Held{Other: 3}, Free: 53}, {Total: 32, Free: 32}}, []Balance{c.Slices[0].Balance, c.Slices[1].Balance})
}

func TestAnyResourceCanBeCounted(t *testing.T) {
	s := newScene(t, Options{Resources: " Example.com/NPU, "})
	s.node("a", "", "example.com/npu", 4)
	require.EqualValues(t, 4, s.close().Free)
	_, err := newLedger(s.Cluster, Options{Resources: "cpu"})
	require.ErrorContains(t, err, `invalid resource "cpu"`)
}

func TestTheHeadingsAddUp(t *testing.T) {
	for seed := range uint64(20) {
		random, s := rand.New(rand.NewPCG(seed, 0)), newScene(t, Options{})
		name := func() string { return fmt.Sprint(random.IntN(30)) }
		for i := range 25 {
			s.node(fmt.Sprint(i), fmt.Sprint(i%3), nvidia, 8, []func(*corev1.Node){lost, cordoned, func(*corev1.Node) {}}[min(random.IntN(8), 2)])
		}
		for range 60 {
			s.pod(name(), name(), nvidia, random.Int64N(6))
		}
		for range 25 {
			s.job(jobs.Job{Name: name(), Pods: random.Int64N(4), Reported: []jobs.State{jobs.Running, jobs.Failed}[random.IntN(2)]})
		}
		c := s.close()
		require.EqualValues(t, 200, c.Total)
		require.LessOrEqual(t, len(c.Wastes), maxWastes)
		for _, b := range c.Types {
			require.Equal(t, b.Total, b.Working+b.Incomplete+b.Finished+b.Other+b.Unavailable+b.Free, seed)
			require.GreaterOrEqual(t, min(b.Free, b.Unavailable), int64(0), seed)
		}
	}
}
