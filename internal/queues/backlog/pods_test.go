package backlog_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/training-operator/internal/queues"
	"example.com/training-operator/internal/queues/queuestest"
)

const (
	eight   = "q: {namespaces: [a], quota: {nvidia.com/gpu: 8}}"
	lending = "{p: {namespaces: [a], quota: {nvidia.com/gpu: 8}, borrow: true}, q: {namespaces: [b], quota: {nvidia.com/gpu: 8}, borrow: true}}"
)

// starts describes the decisions, as in "pass a/job" or "ungate notebook node-1".
func starts(s *queuestest.Scene) (described []string) {
	b := s.Backlog()
	b.Turns()
	for _, p := range b.Preempt {
		described = append(described, "preempt "+p.Workload)
	}
	for _, u := range b.Ungate {
		text := "ungate " + u.Name + " " + u.Selector["type"]
		if len(u.Nodes) > 0 {
			text += " " + u.Nodes[0].Name
		}
		described = append(described, strings.Join(strings.Fields(text), " "))
	}
	for _, key := range b.Pass {
		described = append(described, "pass "+key)
	}
	for _, key := range b.SendBack {
		described = append(described, "send back "+key)
	}
	for _, key := range b.Repack {
		described = append(described, "repack "+key)
	}
	return described
}

func TestWhatKueueHasNotBookedComesOffTheQuota(t *testing.T) {
	s := queuestest.New(t, typed)
	s.AddNodes(1, "L4")
	s.AddNodes(1, "H100")
	s.Pod("a", "notebook", 1, "node-0")
	s.Pod("a", "orphan", 2, "node-1").Workload = "a/gone"
	s.Pod("b", "elsewhere", 4, "node-1")
	s.Pod("a", "stopping", 4, "node-0").Terminating = true
	s.Running("a", "scaled", "q", s.Flavor("h100"), role("node", 1, gpus(1)))
	for i := range 3 {
		s.Pod("a", fmt.Sprint("scaled-", i), 1, "node-1").Workload = "a/scaled"
	}
	s.Adjust()
	require.Equal(t, "l4=7 h100=28", s.Quotas("q", gpu))
}

func TestSlicesAreNoWholeGPUs(t *testing.T) {
	s := queuestest.New(t, eight)
	s.AddNodes(1, "A100-MIG-1g.10gb")
	s.Pod("a", "notebook", 7, "node-0")
	s.Adjust()
	require.Equal(t, "app=1", s.Quotas("q", gpu), "the quota can only mean slices")
	s.AddNodes(1, "A100")
	s.Adjust()
	require.Equal(t, "app=8", s.Quotas("q", gpu))
}

func TestTheCheckGoesByLivePods(t *testing.T) {
	s := queuestest.New(t, eight)
	s.AddNodes(2, "L4")
	s.Reserved("a", "first", "q", "app", role("node", 1, gpus(4)))
	s.Reserved("a", "second", "q", "app", role("node", 1, gpus(4)))
	require.Equal(t, []string{"pass a/first", "pass a/second"}, starts(s))
	pod := s.Pod("a", "leftover", 2, "node-0")
	require.Equal(t, []string{"pass a/first", "send back a/second"}, starts(s))
	pod.Terminating = true
	require.Equal(t, []string{"pass a/first"}, starts(s))
	s.Nodes[0].UnreachableSince = queuestest.Now
	require.Equal(t, []string{"pass a/first", "pass a/second"}, starts(s), "a pod on a lost node may never go")
	s.Nodes = s.Nodes[1:]
	require.Equal(t, []string{"pass a/first", "pass a/second"}, starts(s), "one on a deleted node stays for a minute")
}

func TestALenderTakesBackAsLittleAsWillDo(t *testing.T) {
	s := queuestest.New(t, lending)
	s.AddNodes(2, "L4")
	for _, job := range []struct {
		name, node string
		gpus       int
	}{{"large", "node-0", 8}, {"medium", "node-1", 6}, {"small", "node-1", 2}} {
		s.Running("a", job.name, "p", "app", role("node", 1, gpus(job.gpus)))
		s.Pod("a", job.name, job.gpus, job.node).Workload = "a/" + job.name
	}
	s.Gated("b", "notebook", 1)
	require.Equal(t, []string{"preempt a/small", "ungate notebook node-1"}, starts(s))
	s.Workloads[0].Spec.Priority = -100
	require.Equal(t, []string{"preempt a/large", "ungate notebook node-0"}, starts(s))
	s.Pods[0].Terminating = true
	require.Equal(t, []string{"preempt a/large", "ungate notebook node-0"}, starts(s), "it still has its quota")
	setAside(s.Workloads[0])
	require.Equal(t, []string{"ungate notebook node-0"}, starts(s))
}

func TestPodsNeverBorrowAndStopNoOwner(t *testing.T) {
	s := queuestest.New(t, lending)
	s.AddNodes(2, "L4")
	s.Running("a", "own", "p", "app", role("node", 1, gpus(8)))
	s.Gated("a", "notebook", 1)
	s.Waiting("a", "later", role("node", 1, gpus(1)))
	require.Empty(t, starts(s))
	require.Equal(t, []string{"later set-aside"}, turns(s))
}

func TestServicesHoldUpNoQueue(t *testing.T) {
	s := queuestest.New(t, eight)
	s.AddNodes(2, "L4")
	s.Pod("a", "notebook", 1, "node-0").Service = true
	s.Waiting("a", "large", role("node", 1, gpus(8))).Spec.Priority = 100
	s.Waiting("a", "small", role("node", 1, gpus(1)))
	require.Empty(t, turns(s), "no job that ends would let the large one start")
	s.Pods[0].Service = false
	require.Equal(t, []string{"large protect", "small set-aside"}, turns(s))

	s.Gated("a", "step", 1).Service = false
	s.Gated("a", "another-notebook", 1)
	require.Equal(t, []string{"ungate another-notebook node-0"}, starts(s))
}

func TestPodsArePackedAndGetAType(t *testing.T) {
	s := queuestest.New(t, "q: {namespaces: [a], quota: {nvidia.com/gpu: {L4: 3, H100: 8}}}")
	s.AddNodes(2, "L4")
	s.AddNodes(2, "H100")
	s.Pod("b", "other", 1, "node-1")
	for _, name := range []string{"first", "second"} {
		s.Gated("a", name, 2)
	}
	s.Gated("a", "third", 1)
	require.Equal(t, []string{"ungate first L4 node-1", "ungate second H100 node-2", "ungate third L4 node-1"}, starts(s))
}

func TestAPodReplacesOnlyOne(t *testing.T) {
	s := queuestest.New(t, eight)
	s.AddNodes(2, "L4")
	owner := &metav1.OwnerReference{Kind: "Deployment", Name: "server"}
	old := s.Pod("a", "old", 8, "node-0")
	old.Owner = owner
	for _, name := range []string{"new-1", "new-2"} {
		s.Gated("a", name, 8).Owner = owner
	}
	require.Empty(t, starts(s), "they are further replicas")
	old.Revision = "earlier"
	require.Equal(t, []string{"ungate new-1 node-1"}, starts(s))
}

func TestTheGPUsOfADeletedPodAreKeptForItsReplacement(t *testing.T) {
	s := queuestest.New(t, eight)
	s.AddNodes(1, "L4")
	owner := &metav1.OwnerReference{Kind: "StatefulSet", Name: "notebook"}
	old := s.Pod("a", "notebook-0", 8, "node-0")
	old.Owner = owner
	old.Service = true
	s.WereHolders = s.Backlog().Holders
	s.Pods = nil
	s.Reserved("a", "next", "q", "app", role("node", 1, gpus(8)))
	require.Empty(t, starts(s))

	s.WereHolders = s.Backlog().Holders
	s.Passed = time.Minute
	require.Equal(t, []string{"pass a/next"}, starts(s))
	s.Passed = time.Second
	s.Gated("a", "notebook-0", 8).Owner = owner
	require.Equal(t, "ungate notebook-0 node-0", starts(s)[0])
	require.NotContains(t, starts(s), "pass a/next")
}

func TestThePodsOfAJobStartTogether(t *testing.T) {
	s := queuestest.New(t, eight)
	s.Pod("a", "holder", 2, "")
	var workers []*queues.Pod
	for i := range 2 {
		workers = append(workers, s.Gated("a", fmt.Sprint("worker-", i), 4))
		workers[i].Gang = "mpi"
	}
	require.Empty(t, starts(s))
	s.Pods = workers
	require.Equal(t, []string{"ungate worker-0", "ungate worker-1"}, starts(s))
	workers[1].Created = queuestest.Now
	require.Empty(t, starts(s), "its controller may be about to create more")
}
