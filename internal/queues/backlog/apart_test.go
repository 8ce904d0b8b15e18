package backlog_test

import (
	"testing"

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
}
