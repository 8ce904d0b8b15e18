package queueing

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/manager/control"
	"example.com/training-operator/internal/queues"
	"example.com/training-operator/internal/queues/backlog"
)

// An order sets waiting jobs aside, gives them back to Kueue when it is their turn, and lets jobs and pods start.
type order struct {
	*State
	throttle
	reviser *reviser
	// events are written beside the runs, since the next start would wait for them.
	events errgroup.Group
	// starts has a value while a job or a pod waits only for the next run. hurried is when that may next cut a pause short.
	starts  chan struct{}
	hurried time.Time

	writesMu sync.Mutex
	// writes are those that the cache may not show yet.
	writes []write
}

type write struct {
	isShown func() bool
	expires time.Time
}

// writeTime is how long a write whose outcome is unknown may still take effect.
const writeTime = 10 * time.Second

func newOrder(s *State, r *reviser) *order {
	o := &order{State: s, reviser: r, starts: make(chan struct{}, 1)}
	o.events.SetLimit(kube.MaxConcurrent)
	return o
}

func (o *order) reconciler() control.Reconciler {
	return control.Reconciler{Name: "order", Reconcile: o.reconcile, Watch: func(ctx context.Context, queue control.Queue) {
		o.onChange(ctx, func() { queue.Add(control.Only) })
		o.workloads.OnChange(ctx, func(_ string, w *queues.Workload) {
			if w != nil && w.HoldsQuota() && slices.ContainsFunc(w.Status.AdmissionChecks, queues.CheckState.IsPending) {
				o.noteStart()
			}
		})
		o.pods.OnChange(ctx, func(_ string, pod *queues.Pod) {
			if pod != nil && pod.Gate != nil {
				o.noteStart()
			}
		})
	}}
}

func (o *order) noteStart() {
	select {
	case o.starts <- struct{}{}:
	default:
	}
}

// rest is the throttle's pause. A start cuts that short, so that a long queue delays no other, and at most doubles the runs.
func (o *order) rest(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(time.Until(o.next)):
		return nil
	case <-o.starts:
	}
	pause := min(time.Until(o.hurried), time.Until(o.next))
	o.hurried = o.next
	return kube.Sleep(ctx, pause)
}

func (o *order) reconcile(ctx context.Context, _ string) (time.Time, error) {
	if err := o.rest(ctx); err != nil {
		return time.Time{}, nil
	}
	// A job that was released would otherwise lose its share of a quota to another.
	if o.cacheIsBehind() {
		return o.env.Clock.Now().Add(time.Second), nil
	}
	select {
	case <-o.starts:
	default:
	}
	v := o.pin()
	// These are about different jobs.
	var parts sync.WaitGroup
	var again time.Time
	var admitErr, reviseErr error
	parts.Go(func() { admitErr = o.admit(ctx, v) })
	parts.Go(func() { again, reviseErr = o.startRevisions(ctx, v) })
	err := o.takeTurns(ctx, v)
	parts.Wait()
	if len(o.writes) == 0 {
		o.mu.Lock()
		o.pinned = false
		o.mu.Unlock()
	}
	return kube.Earlier(v.due, again), errors.Join(admitErr, err, reviseErr)
}

func (o *order) takeTurns(ctx context.Context, v *view) error {
	if done, err := o.holdBack(ctx, v); !done || err != nil {
		return err
	}
	if err := o.each(v, func(turn backlog.Turn, w *queues.Workload) error { return o.move(ctx, turn, w) }); err != nil {
		return err
	}
	return o.release(ctx, v)
}

func (o *order) cacheIsBehind() bool {
	o.writes = slices.DeleteFunc(o.writes, func(w write) bool { return w.isShown() || time.Now().After(w.expires) })
	return len(o.writes) > 0
}

func (o *order) pin() *view {
	o.mu.Lock()
	defer o.mu.Unlock()
	defer o.spent(time.Now())
	o.pinned = false
	o.rebuild()
	o.pinned = len(o.view.turns) > 0
	setMetrics(o.view.Loads())
	return o.view
}

// each leaves out the Workloads that are not in the cache yet.
func (o *order) each(v *view, do func(backlog.Turn, *queues.Workload) error) error {
	return kube.InParallel(v.turns, func(turn backlog.Turn) error {
		if w := v.workloads[turn.Workload]; w != nil {
			return do(turn, w)
		}
		return nil
	})
}

// maxHoldBacks bounds one run, so that no start waits until thousands of jobs are set aside. Their writes bring the next run.
const maxHoldBacks = 128

func (o *order) holdBack(ctx context.Context, v *view) (done bool, err error) {
	turns := slices.DeleteFunc(slices.Clone(v.turns), func(turn backlog.Turn) bool {
		w := v.workloads[turn.Workload]
		return w == nil || turn.Protect == "" && (turn.SetAside == "" || !w.Active())
	})
	err = kube.InParallel(turns[:min(len(turns), maxHoldBacks)], func(turn backlog.Turn) error {
		w := v.workloads[turn.Workload]
		if turn.SetAside != "" && w.Active() {
			return o.apply(ctx, w, w.Stop(queues.SetAside, turn.SetAside, o.env.Clock.Now()))
		}
		return o.apply(ctx, w, w.Protect(turn.Protect))
	})
	return len(turns) <= maxHoldBacks, err
}

// move comes after the other jobs are set aside, so that none of them gets the quota that a misplaced job gives up.
func (o *order) move(ctx context.Context, turn backlog.Turn, w *queues.Workload) error {
	if !turn.Move {
		return nil
	}
	return o.stopJob(ctx, w, w.Move(o.env.Clock.Now()))
}

func (o *order) stopJob(ctx context.Context, w *queues.Workload, change queues.Change) error {
	return o.noteWrite(w, change, o.stop(ctx, change))
}

// releaseTime is how long releases may keep a start waiting. Their writes bring the next run.
const releaseTime = 200 * time.Millisecond

// release goes in the queue's order, since Kueue admits a job as soon as it sees it.
func (o *order) release(ctx context.Context, v *view) error {
	for _, turn := range v.turns {
		w := v.workloads[turn.Workload]
		// One that is not in the cache yet is pending, and has the quota that this would hand out.
		if w == nil && turn.SetAside != "" {
			return nil
		}
	}
	began := time.Now()
	for _, turn := range v.turns {
		w := v.workloads[turn.Workload]
		if w == nil || w.Active() || turn.SetAside != "" || turn.Revise || o.holds.of(w) != "" {
			continue
		}
		if turn.Protect != "" {
			// Its annotations have just changed. The next run goes on from here.
			return nil
		}
		if err := o.apply(ctx, w, w.Resume("It is the job's turn, and Kueue may admit it.")); err != nil {
			return err
		}
		if len(o.starts) > 0 && time.Since(began) > releaseTime {
			return nil
		}
	}
	return nil
}

func (o *order) apply(ctx context.Context, w *queues.Workload, change queues.Change) error {
	err := change.Apply(ctx, o.env.Client)
	if apierrors.IsNotFound(err) {
		return nil
	}
	if err == nil {
		o.events.Go(func() error {
			o.env.Record(ctx, change.Event)
			return nil
		})
	}
	return o.noteWrite(w, change, err)
}

// noteWrite remembers a change of spec.active until the cache has it.
func (o *order) noteWrite(w *queues.Workload, change queues.Change, err error) error {
	if !change.Toggles {
		return err
	}
	return o.noteUnshown(err, func() bool {
		cached := o.workloads.Get(w.Key())
		return cached == nil || cached.UID != w.UID || cached.Generation > w.Generation
	})
}

// noteUnshown remembers a write that may have taken effect, given its error, which it returns.
func (o *order) noteUnshown(err error, isShown func() bool) error {
	if err == nil || kube.IsUnavailable(err) && !kube.IsWebhookFailure(err) {
		o.writesMu.Lock()
		defer o.writesMu.Unlock()
		o.writes = append(o.writes, write{isShown, time.Now().Add(writeTime)})
	}
	return err
}
