package backlog_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/training-operator/internal/queues"
	"example.com/training-operator/internal/queues/backlog"
	"example.com/training-operator/internal/queues/queuestest"
)

func waiterOf(w *queues.Workload) backlog.Waiter {
	return backlog.Waiter{UID: w.UID, Namespace: w.Namespace, LocalQueue: queues.DefaultQueue}
}

func TestWithWeightsNamespacesTakeTurns(t *testing.T) {
	for weight, want := range map[string][]int{"": {1, 2, 3, 4, 5}, ", weight: 2": {2, 4, 5, 1, 3}} {
		s := queuestest.New(t, "q: {namespaces: [a, b], quota: {nvidia.com/gpu: 8}, borrow: true"+weight+"}")
		role := queuestest.Role("main", 1, queuestest.GPUs(8))
		s.Running("a", "holder", "q", "app", role)
		for i, namespace := range []string{"a", "a", "a", "b", "b"} {
			s.Waiting(namespace, fmt.Sprint("job-", i), role)
		}
		b := s.Backlog()
		var positions []int
		for _, w := range s.Workloads[1:] {
			positions = append(positions, b.Why(waiterOf(w)).Position)
		}
		require.Equal(t, want, positions, weight)
	}
}

func TestAStartGoesByTheShortestLimitOfEachJob(t *testing.T) {
	s := queuestest.New(t, "q: {namespaces: [a], quota: {nvidia.com/gpu: 8}, max-time: 48h}")
	role := queuestest.Role("main", 1, queuestest.GPUs(8))
	holder := s.Running("a", "holder", "q", "app", role)
	holder.Spec.PodSets[0].Deadline = 2 * time.Hour
	s.Waiting("a", "labelled", role).Spec.MaximumExecutionTimeSeconds = 600
	s.Waiting("a", "unlimited", role)
	s.Waiting("a", "last", role)
	b := s.Backlog()
	for i, after := range []time.Duration{2 * time.Hour, 2*time.Hour + 10*time.Minute, 50*time.Hour + 10*time.Minute} {
		require.Equal(t, holder.Admitted().Add(after).Format(time.RFC3339), b.Outlook(waiterOf(s.Workloads[i+1])).StartsBy)
	}
}
