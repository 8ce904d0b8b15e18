package backlog_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/training-operator/internal/queues"
	"example.com/training-operator/internal/queues/queuestest"
)

func TestPodsThatCannotShareANodeGetARackWithEnoughNodes(t *testing.T) {
	s := queuestest.New(t, "q: {namespaces: [a], quota: {nvidia.com/gpu: 64}}", "rack")
	s.AddNodes(9, "H100")
	s.AddNodes(5, "L4")
	for i, rack := range "11222333344444" {
		s.Nodes[i].Labels["rack"] = string(rack)
	}
	w := s.Running("a", "apart", "q", "app", role("node", 2, gpus(2)))
	w.Status.Admission.PodSetAssignments[0].Hosts = queues.Hosts{"node-0": 2}
	nodes := func() (names []string) {
		for _, node := range s.Backlog().NodesApart(w) {
			names = append(names, node.Name)
		}
		return names
	}
	require.Equal(t, []string{"node-0", "node-1"}, nodes(), "Kueue's rack has a second node")

	w.Status.Admission.PodSetAssignments[0].Hosts = queues.Hosts{"node-3": 2}
	s.Pod("b", "some", 1, "node-4")
	require.Equal(t, []string{"node-3", "node-4"}, nodes(), "Kueue's node, and the fullest beside it")
	w.Status.Admission.PodSetAssignments[0].Hosts = queues.Hosts{"node-0": 2}
	s.Pods = nil

	s.Pod("b", "fills", 7, "node-1")
	s.Pod("b", "half", 4, "node-7")
	require.Equal(t, []string{"node-7", "node-5"}, nodes(), "the fullest of the rack that has most, of the same type")

	own := s.Pod("a", "first", 2, "node-3")
	own.Workload = w.Key()
	require.Equal(t, []string{"node-3", "node-2"}, nodes(), "the rack in which its first pod is")

	s.Pods = s.Pods[:1]
	for _, node := range s.Nodes[3:8] {
		s.Pod("b", node.Name, 8, node.Name)
	}
	require.Empty(t, nodes(), "no rack has two")

	s.Pods = s.Pods[1:]
	other := s.Running("a", "unpinned", "q", "app", role("node", 1, gpus(8)))
	other.Status.Admission.PodSetAssignments[0].Hosts = queues.Hosts{"node-1": 1}
	require.Empty(t, nodes(), "another job's pod is on its way to the second")
	s.Pod("a", "elsewhere", 8, "node-9").Workload = other.Key()
	require.Equal(t, []string{"node-0", "node-1"}, nodes(), "that pod has gone elsewhere")
}

func TestASplitJobWaitsAMomentForARackThatHasRoom(t *testing.T) {
	s := queuestest.New(t, "q: {namespaces: [a], quota: {nvidia.com/gpu: 64}}", "rack")
	s.AddNodes(3, "H100")
	s.Nodes[2].Labels["rack"] = "2"
	s.Reserved("a", "split", "q", s.Flavor("any"), role("node", 2, gpus(8)))
	w := s.Workloads[0]
	w.Spec.PodSets[0].Request.Pack = true
	w.Status.Admission.PodSetAssignments[0].Hosts = queues.Hosts{"node-0": 1, "node-2": 1}
	w.Status.Conditions[0].LastTransitionTime.Time = queuestest.Now
	require.Equal(t, []string{"repack a/split"}, starts(s))

	ended := s.Running("a", "ended", "q", s.Flavor("any"), role("node", 1, gpus(8)))
	ended.Status.Admission.PodSetAssignments[0].Hosts = queues.Hosts{"node-1": 1}
	require.Empty(t, starts(s), "Kueue has yet to free the rack's second node")
	s.Passed = 5 * time.Second
	require.Equal(t, []string{"repack a/split"}, starts(s))
	w.Annotations = map[string]string{"charm.training-operator/repacks": "3"}
	require.Equal(t, []string{"pass a/split"}, starts(s), "it has tried enough")

	w.Annotations = nil
	s.Pod("a", "runs", 8, "node-1").Workload = ended.Key()
	require.Equal(t, []string{"pass a/split"}, starts(s), "no rack has room")
}
