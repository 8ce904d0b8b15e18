package queueing

import (
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/utils/clock"

	"example.com/training-operator/internal/manager/control"
	"example.com/training-operator/internal/queues"
	"example.com/training-operator/internal/queues/queuestest"
)

func TestAWorkloadThatIsCreatedTwiceIsCountedOnce(t *testing.T) {
	cluster := queuestest.New(t, "q: {namespaces: [a], quota: {nvidia.com/gpu: 8}}")
	asks := func(name string, gpus int) *queues.Workload {
		return cluster.Waiting("a", name, queuestest.Role("node", 1, queuestest.GPUs(gpus)))
	}
	cluster.Running("a", "holder", "q", "app", queuestest.Role("node", 1, queuestest.GPUs(4)))
	large := asks("large", 8)
	large.Spec.Active = new(false)
	large.Annotations = large.StopAnnotations(queues.SetAside, "It does not fit.", large.CreationTimestamp.Time)
	v := &view{Backlog: cluster.Backlog(), settings: &control.Settings{}, arrived: map[string]*queues.Workload{}}
	v.Turns()
	s := &State{env: &control.Env{Clock: clock.RealClock{}}, view: v}
	s.env.SetSettings(v.settings)

	require.Empty(t, s.Arrive(asks("fits", 4)))
	require.Empty(t, s.Arrive(asks("fits", 4)))
	require.Contains(t, s.Arrive(asks("other", 4)), "does not overtake")
	require.Contains(t, s.Arrive(asks("fits", 8)), "does not overtake")
}
