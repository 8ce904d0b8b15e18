package queueing

import (
	"context"
	"fmt"
	"slices"
	"time"

	"example.com/training-operator/internal/manager/control"
	"example.com/training-operator/internal/queues"
)

// partlyPlaced has a job give its GPUs back while a pod of it finds no node, and queues it again later.
func (s *State) partlyPlaced() control.Reconciler {
	return control.Reconciler{Name: "partly-placed", Workers: maxConcurrent, Reconcile: s.checkPlacement, Watch: func(ctx context.Context, queue control.Queue) {
		s.watchWorkloads(ctx, queue)
		s.pods.OnChange(ctx, func(_ string, pod *queues.Pod) {
			if pod != nil && pod.Workload != "" {
				queue.Add(pod.Workload)
			}
		})
	}}
}

func (s *State) checkPlacement(ctx context.Context, key string) (time.Time, error) {
	w := s.workloads.Get(key)
	if w == nil {
		return time.Time{}, nil
	}
	now := s.env.Clock.Now()
	stop, _ := w.Stopped()
	switch {
	case stop == queues.PartlyPlaced:
		if again := w.StoppedAt().Add(queues.PartlyPlacedTime); again.After(now) {
			return again, nil
		}
		return time.Time{}, s.change(ctx, w.Stop(queues.SetAside, "The job's pause is over, and it waits for its turn.", now))
	case w.HasStaleStop():
		return time.Time{}, s.change(ctx, w.Resume("Someone has made the job's Workload active again."))
	case !w.HoldsQuota():
		return time.Time{}, nil
	}
	unscheduled := slices.DeleteFunc(slices.Collect(s.podsOf(key)), func(pod *queues.Pod) bool { return pod.Node != "" })
	if !isPartlyPlaced(w, unscheduled) {
		return time.Time{}, nil
	}
	oldest := slices.MinFunc(unscheduled, func(a, b *queues.Pod) int { return a.Created.Compare(b.Created) })
	if due := oldest.Created.Add(queues.PartlyPlacedTime); due.After(now) {
		return due, nil
	}
	if _, governed := s.governs(w); !governed {
		return time.Time{}, nil
	}
	why := fmt.Sprintf("%d of its pods found no node in 5 minutes, so the job gives the others' back. It is queued again in 5 minutes.", len(unscheduled))
	return time.Time{}, s.stop(ctx, w.Stop(queues.PartlyPlaced, why, now))
}

// isPartlyPlaced is false while none of its GPU pods has a node: it then wastes nothing, and an autoscaler needs to see them.
func isPartlyPlaced(w *queues.Workload, unscheduled []*queues.Pod) bool {
	var pods, gpuPods, withoutNode int64
	for _, p := range w.Spec.PodSets {
		pods += p.Count
		if !p.HasGPUs() {
			continue
		}
		gpuPods += p.Count
		for _, pod := range unscheduled {
			if pod.PodSet == p.Name {
				withoutNode++
			}
		}
	}
	return len(unscheduled) > 0 && (withoutNode < gpuPods || gpuPods == 0 && int64(len(unscheduled)) < pods)
}

func (s *State) change(ctx context.Context, change queues.Change) error {
	err := change.Apply(ctx, s.env.Client)
	if err == nil {
		s.env.Record(ctx, change.Event)
	}
	return err
}
