package queueing

import (
	"context"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/manager/control"
	"example.com/training-operator/internal/queues"
	"example.com/training-operator/internal/queues/backlog"
)

// A placement keeps a job from holding quota while it cannot get all its pods. It has the job placed again, or back off.
type placement struct {
	*State

	mu sync.Mutex
	// spells are by the Key of a Workload. A new leader starts them afresh.
	spells map[string]spell
}

// A spell is a time in which a job has had some obstacle. It outlasts single pods, which a controller may replace again and again.
type spell struct {
	admitted, began time.Time
	// paused is zero while the obstacle shows.
	paused time.Time
}

const (
	// spellGap is longer than a controller takes to replace a pod.
	spellGap = 10 * time.Second

	firstPause   = 30 * time.Second
	longestPause = 20 * time.Minute
)

func newPlacement(s *State) *placement { return &placement{State: s, spells: map[string]spell{}} }

func (p *placement) reconciler() control.Reconciler {
	return control.Reconciler{Name: "placement", Workers: kube.MaxConcurrent, Reconcile: p.reconcile, Watch: func(ctx context.Context, queue control.Queue) {
		p.watchWorkloads(ctx, queue)
		p.watchPods(ctx, queue)
		for _, refusals := range p.refusals {
			refusals.OnChange(ctx, func(_ string, r *refusal) {
				if r == nil {
					return
				}
				for w := range p.workloadsIn(r.namespace) {
					if r.concerns(w) {
						queue.Add(w.Key())
					}
				}
			})
		}
	}}
}

// watchPods queues a Workload when one of its pods changes.
func (s *State) watchPods(ctx context.Context, queue control.Queue) {
	s.pods.OnChange(ctx, func(_ string, pod *queues.Pod) {
		if pod != nil && pod.Workload != "" {
			queue.Add(pod.Workload)
		}
	})
}

func (p *placement) reconcile(ctx context.Context, key string) (time.Time, error) {
	w := p.workloads.Get(key)
	if w == nil || !w.HoldsQuota() {
		p.endSpell(key)
	}
	if w == nil {
		return time.Time{}, nil
	}
	now := p.env.Clock.Now()
	stop, _ := w.Stopped()
	switch {
	case stop == queues.PartlyPlaced && w.RetryAt().After(now):
		return w.RetryAt(), nil
	case stop == queues.PartlyPlaced:
		return time.Time{}, p.change(ctx, w.Stop(queues.SetAside, "The job's pause is over, and it waits for its turn.", now))
	case w.HasStaleStop():
		return time.Time{}, p.change(ctx, w.Resume("Someone has made the job's Workload active again."))
	case !w.HoldsQuota() || !w.IsAdmitted() || w.IsMoving():
		return time.Time{}, nil
	}
	pods := slices.DeleteFunc(slices.Collect(p.podsOf(key)), func(pod *queues.Pod) bool { return pod.Terminating })
	found := p.obstacleOf(w, pods)
	began := p.noteSpell(w, found != nil, now)
	if found == nil {
		return time.Time{}, nil
	}
	if !found.since.IsZero() {
		began = found.since
	}
	if due := began.Add(found.patience); due.After(now) {
		return due, nil
	}
	if _, governed := p.governs(w); !governed {
		return time.Time{}, nil
	}
	if canRun, err := p.canRun(ctx, w); canRun || err != nil {
		return now.Add(time.Minute), err
	}
	return time.Time{}, p.giveUp(ctx, w, found, now)
}

// noteSpell returns when the present one began.
func (p *placement) noteSpell(w *queues.Workload, hasObstacle bool, now time.Time) time.Time {
	p.mu.Lock()
	defer p.mu.Unlock()
	s, known := p.spells[w.Key()]
	switch {
	case !hasObstacle && !known:
		return time.Time{}
	case !hasObstacle:
		s.paused = kube.Earlier(s.paused, now)
	case !known || !s.admitted.Equal(w.Admitted()) || !s.paused.IsZero() && now.Sub(s.paused) > spellGap:
		s = spell{admitted: w.Admitted(), began: now}
	default:
		s.paused = time.Time{}
	}
	p.spells[w.Key()] = s
	return s.began
}

func (p *placement) endSpell(key string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.spells, key)
}

// canRun reads a job's pods afresh, with those that have succeeded. An elastic job needs only its minReplicas.
func (p *placement) canRun(ctx context.Context, w *queues.Workload) (bool, error) {
	var scheduled int64
	selector := kube.Selector{Namespace: w.Namespace, Labels: queues.PodSetLabel, Fields: "status.phase!=" + string(corev1.PodFailed)}
	err := kube.Search(ctx, p.env.Client, kube.Pod, selector, func(stored *queues.StoredPod) error {
		if pod := stored.Pod(); pod != nil && pod.Workload == w.Key() && pod.Node != "" && !pod.Terminating {
			scheduled++
		}
		return nil
	})
	if err != nil || scheduled >= w.Demand("pods") || !w.IsTrainingJob() {
		return scheduled >= w.Demand("pods"), err
	}
	job, err := kube.Get[struct {
		Spec struct{ ElasticPolicy struct{ MinReplicas int64 } }
	}](ctx, p.env.Client, w.Job().Ref)
	if job == nil {
		return false, err
	}
	least := job.Spec.ElasticPolicy.MinReplicas
	return least > 0 && scheduled >= least, nil
}

// giveUp has a job placed again at once the first time that its nodes are at fault. Otherwise it pauses, for longer each time.
func (p *placement) giveUp(ctx context.Context, w *queues.Workload, found *obstacle, now time.Time) error {
	failedType := ""
	if found.ofType {
		p.With(func(b *backlog.Backlog) { failedType = b.TypeOf(w) })
	}
	attempts := w.NextAttempts(failedType, now)
	if found.ofNodes && attempts.Failed == 1 {
		return w.MarkMisplaced(attempts, found.text).Apply(ctx, p.env.Client)
	}
	pause := found.pause
	if pause == 0 {
		pause = min(firstPause<<min(attempts.Failed-1, 10), longestPause)
	}
	return p.stop(ctx, w.BackOff(attempts, found.text, pause, now))
}

func (s *State) change(ctx context.Context, change queues.Change) error {
	err := change.Apply(ctx, s.env.Client)
	if err == nil {
		s.env.Record(ctx, change.Event)
	}
	return err
}
