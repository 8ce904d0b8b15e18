package queueing

import (
	"context"
	"fmt"
	"time"

	"example.com/training-operator/internal/manager/control"
	"example.com/training-operator/internal/queues"
)

// timeLimits stops a job that has held quota for its queue's max-time.
func (s *State) timeLimits() control.Reconciler {
	return control.Reconciler{Name: "time-limits", Workers: maxConcurrent, Reconcile: s.limitTime, Watch: s.watchWorkloads}
}

// watchWorkloads queues each Workload when it changes, and all of them when they may belong to other queues.
func (s *State) watchWorkloads(ctx context.Context, queue control.Queue) {
	control.Each(s.workloads)(ctx, queue)
	s.env.OnSettings(ctx, func() {
		for _, key := range s.workloads.Keys() {
			queue.Add(key)
		}
	})
}

func (s *State) limitTime(ctx context.Context, key string) (time.Time, error) {
	w := s.workloads.Get(key)
	if w == nil || !w.HoldsQuota() {
		return time.Time{}, nil
	}
	q, _ := s.governs(w)
	if q == nil || q.MaxTime == 0 {
		return time.Time{}, nil
	}
	now := s.env.Clock.Now()
	if left := q.MaxTime - w.Held(now); left > 0 {
		return now.Add(left), nil
	}
	why := fmt.Sprintf("The job has held quota for %s, the max-time of queue %s. To run it again: %s", q.MaxTime, q.Name, queues.RequeueCommand(w.Namespace, w.Name))
	return time.Time{}, s.stop(ctx, w.Stop(queues.OverTime, why, now))
}

// stop leaves the Event first, so that no job loses its pods without one if the manager is cut off.
func (s *State) stop(ctx context.Context, change queues.Change) error {
	s.env.Record(ctx, change.Event)
	return change.Apply(ctx, s.env.Client)
}
