package queueing

import (
	"context"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/training-operator/internal/manager/control"
	"example.com/training-operator/internal/queues"
)

// limitRangeChanges has Kueue judge again the jobs that a LimitRange kept out. By itself it does so only when a job ends.
func (s *State) limitRangeChanges() control.Reconciler {
	return control.Reconciler{Name: "limit-ranges", Reconcile: s.judgeAgain, Watch: func(ctx context.Context, queue control.Queue) {
		s.limitRanges.OnChange(ctx, func(key string, _ *metav1.PartialObjectMetadata) {
			namespace, _, _ := strings.Cut(key, "/")
			queue.Add(namespace)
		})
		// One may have been deleted while no manager led.
		for w := range s.workloads.All() {
			if w.RefusedByLimitRange() {
				queue.Add(w.Namespace)
			}
		}
	}}
}

func (s *State) judgeAgain(ctx context.Context, namespace string) (time.Time, error) {
	for w := range s.workloadsIn(namespace) {
		if !w.RefusedByLimitRange() {
			continue
		}
		if _, governed := s.governs(w); !governed {
			continue
		}
		const why = "The job is set aside for a moment, so that Kueue compares it with its namespace's LimitRanges again."
		if err := s.change(ctx, w.Stop(queues.SetAside, why, s.env.Clock.Now())); err != nil {
			return time.Time{}, err
		}
	}
	return time.Time{}, nil
}
