package backlog_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/training-operator/internal/queues"
	"example.com/training-operator/internal/queues/queuestest"
)

const (
	gpu   = queuestest.GPU
	typed = "q: {namespaces: [a], quota: {cpu: 10, nvidia.com/gpu: {L4: 8, H100: 32}}}"
)

var role, gpus = queuestest.Role, queuestest.GPUs

func TestJobsUnderPreviousNamesStillCount(t *testing.T) {
	t.Run("a renamed queue", func(t *testing.T) {
		s := queuestest.New(t, "new: {namespaces: [a], quota: {nvidia.com/gpu: 8}, borrow: true}")
		s.Previous = map[string][]string{"old": nil, "empty": nil, "their-own": nil}
		s.Running("a", "one", "old", "app", role("node", 3, gpus(2)))
		s.Running("a", "users", "their-own", "theirs", role("node", 1, gpus(2)))
		require.Equal(t, []string{"old"}, s.Adjust().Retired)
		require.Equal(t, "app=2", s.Quotas("new", gpu))
		require.Empty(t, s.ClusterQueue("old").Spec.ResourceGroups)
		require.Empty(t, s.ClusterQueue("old").Spec.CohortName)

		s.Running("a", "borrowing", "old", "app", role("node", 1, gpus(4)))
		s.Adjust()
		require.Equal(t, "app=0+0", s.Quotas("new", gpu))

		s.Workloads = nil
		require.Empty(t, s.Adjust().Retired)
		require.Equal(t, "app=8", s.Quotas("new", gpu))
	})
	t.Run("a moved namespace", func(t *testing.T) {
		s := queuestest.New(t, "{p: {namespaces: [a], quota: {nvidia.com/gpu: 8}}, q: {namespaces: [b], quota: {nvidia.com/gpu: 8}}}")
		before := s.ClusterQueue("p").Spec
		s.Running("b", "moved", "p", "app", role("node", 1, gpus(2)))
		s.Adjust()
		require.Equal(t, []string{"app=8", "app=6"}, []string{s.Quotas("p", gpu), s.Quotas("q", gpu)})
		require.NotEqual(t, before, s.ClusterQueue("p").Spec, "only a change has Kueue look at p again when the job ends")
	})
	t.Run("a new resource", func(t *testing.T) {
		s := queuestest.New(t, "q: {namespaces: [a], quota: {cpu: 8, memory: 4Gi}}")
		s.Running("a", "one", "q", "app", role("node", 2, `"cpu": 1, "memory": "1Gi"`))
		require.Equal(t, 1, s.Adjust().Queues["q"].Moving)
		require.Equal(t, []string{"app=8", "app=2Gi"}, []string{s.Quotas("q", "cpu"), s.Quotas("q", "memory")})
	})
	t.Run("from one number to types", func(t *testing.T) {
		s := queuestest.New(t, typed)
		s.Running("a", "one", "q", "app", role("node", 1, gpus(4)))
		s.Adjust()
		require.Equal(t, "l4=4 h100=28", s.Quotas("q", gpu), "its type is not known yet")
		s.AddNodes(1, "H100")
		s.Pods = []*queues.Pod{{Workload: "a/one", Node: "node-0", GPUs: []queues.Amount{{Resource: gpu, Units: 4}}}}
		s.Adjust()
		require.Equal(t, "l4=8 h100=28", s.Quotas("q", gpu))
	})
	t.Run("back to one number", func(t *testing.T) {
		old := queuestest.New(t, typed).Flavor("l4")
		s := queuestest.New(t, "q: {namespaces: [a], quota: {nvidia.com/gpu: 8}}")
		s.Running("a", "one", "q", old, role("node", 1, gpus(4)))
		require.Equal(t, []string{old}, s.Adjust().OldFlavors)
		require.Equal(t, "app=4", s.Quotas("q", gpu))
	})
	t.Run("a removed queue", func(t *testing.T) {
		s := queuestest.New(t, typed)
		s.Previous = map[string][]string{"old": {"b", "c"}}
		s.Waiting("b", "waits", role("node", 1, gpus(4)))
		require.Equal(t, []string{"b"}, s.Adjust().Unqueued)
		require.JSONEq(t, `{"clusterQueue": "app.no-quota"}`, s.JSON(s.Objects()["LocalQueue b/default"].Object["spec"]))
		require.Equal(t, "app=1G", s.Quotas("app.no-quota", "pods"))
	})
}

func TestACapHoldsForAllTypesTogether(t *testing.T) {
	s := queuestest.New(t, `{q: {namespaces: [a], quota: {nvidia.com/gpu: {L4: 2, H100: 2}}, borrow: {nvidia.com/gpu: 6}},
		owner: {namespaces: [b], quota: {nvidia.com/gpu: {L4: 8, H100: 8}}, borrow: true}}`)
	s.Adjust()
	require.Equal(t, "l4=2+0 h100=2+0", s.Quotas("q", gpu), "no limit is raised until Kueue has seen the others lowered")
	s.Adjust()
	require.Equal(t, "l4=2+6 h100=2+0", s.Quotas("q", gpu))
	s.Running("a", "borrows", "q", s.Flavor("l4"), role("node", 1, gpus(4)))
	s.Waiting("a", "selects", role("node", 1, gpus(6), `"nodeSelector": {"type": "H100"}`))
	s.Adjust()
	require.Equal(t, "l4=2+2 h100=2+0", s.Quotas("q", gpu))
	s.Adjust()
	require.Equal(t, "l4=2+2 h100=2+4", s.Quotas("q", gpu))
	require.Equal(t, "l4=8 h100=8", s.Quotas("owner", gpu))
}

func TestAQueueStallsBehindJobsThatDoNotRun(t *testing.T) {
	s := queuestest.New(t, "q: {namespaces: [a], quota: {nvidia.com/gpu: 8}}")
	stalled := func() bool { return s.Backlog().Loads()["q"].Stalled }
	s.Running("a", "job", "q", "app", role("node", 1, gpus(8)))
	pod := &queues.Pod{Workload: "a/job", PodSet: "node"}
	s.Pods = []*queues.Pod{pod}
	require.False(t, stalled(), "no job waits")
	s.Waiting("a", "waits", role("node", 1, gpus(8)))
	require.True(t, stalled())
	pod.Node = "node-0"
	require.True(t, stalled(), "its pod does not start")
	pod.Ready = true
	require.False(t, stalled())
	s.Pods = nil
	require.True(t, stalled(), "it has no pod")
}
