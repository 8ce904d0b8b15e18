// Package engine runs the loop that every hook takes: observe the cluster, plan,
// take the steps or wait, and again until nothing is left; then probe admission.
// It knows nothing of Juju.
package engine

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"example.com/training-operator/internal/condition"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/observe"
	"example.com/training-operator/internal/pki"
	"example.com/training-operator/internal/plan"
	"example.com/training-operator/internal/snapshot"
)

const (
	reconcileTimeout = 5 * time.Minute
	// A wait reads the controllers at each change of a pod and at pollInterval, and plans at least at replanInterval.
	pollInterval   = 200 * time.Millisecond
	replanInterval = 500 * time.Millisecond
)

// A Reporter hears of the engine's work as it happens.
type Reporter interface {
	// Progress comes before the first write, and with each wait.
	Progress(ctx context.Context, conditions []condition.Condition)
	Changed(ctx context.Context, change kube.Change)
	Warn(ctx context.Context, message string)
}

// An Engine works on one application, for one hook or action.
type Engine struct {
	client   *kube.Client
	desired  plan.Desired
	now      func() time.Time
	reporter Reporter
	// Observer is also for the reads that only an action makes.
	Observer *observe.Observer
}

// New returns an engine. now is the clock that certificates are judged by.
func New(client *kube.Client, desired plan.Desired, now func() time.Time, reporter Reporter) *Engine {
	observer := &observe.Observer{Client: client, App: desired.App, Registry: desired.Registry, Catalog: desired.Catalog}
	return &Engine{client: client, desired: desired, now: now, reporter: reporter, Observer: observer}
}

// A View is a snapshot with the plan that was made from it.
type View struct {
	Snapshot *snapshot.Snapshot
	*plan.Plan
}

// A Result is what a reconcile did and found.
type Result struct {
	// View is the last one, or nil if the cluster could not be read after the last write.
	View       *View
	Conditions []condition.Condition
	Changes    []kube.Change
}

// A run is one pass through the loop after another. Nothing in it outlives the hook.
type run struct {
	*Engine
	plan func(plan.Desired, *snapshot.Snapshot, plan.History) *plan.Plan

	mu       sync.Mutex
	history  plan.History
	attempts map[plan.StepID]int
	changes  []kube.Change
}

func (e *Engine) newRun(planner func(plan.Desired, *snapshot.Snapshot, plan.History) *plan.Plan) *run {
	return &run{Engine: e, plan: planner, history: plan.NewHistory(time.Now()), attempts: map[plan.StepID]int{}}
}

func (e *Engine) planner(request plan.Request) func(plan.Desired, *snapshot.Snapshot, plan.History) *plan.Plan {
	return func(d plan.Desired, s *snapshot.Snapshot, h plan.History) *plan.Plan {
		d.Request = request
		return plan.Next(d, s, h, e.now())
	}
}

// Preview plans the first steps of a reconcile, and writes nothing.
func (e *Engine) Preview(ctx context.Context) (*View, error) {
	r := e.newRun(e.planner(plan.Request{}))
	view, err := r.observe(ctx)
	// A Lease that looks old takes a moment to confirm.
	for err == nil && slices.ContainsFunc(view.Waiting, func(c condition.Condition) bool { return c.Reason == condition.Checking }) {
		if err = kube.Sleep(ctx, time.Second); err == nil {
			view, err = r.observe(ctx)
		}
	}
	return view, err
}

// observe reads the cluster afresh, and plans.
func (r *run) observe(ctx context.Context) (*View, error) {
	s, err := r.Observer.Snapshot(ctx, plan.Expected(r.desired))
	if err != nil {
		return nil, err
	}
	return r.view(ctx, s), nil
}

// view plans until the snapshot has all that the plan asks for.
func (r *run) view(ctx context.Context, s *snapshot.Snapshot) *View {
	desired := r.desired
	desired.Memo = &pki.Memo{}
	for round := 0; ; round++ {
		p := r.plan(desired, s, r.history)
		if len(p.Lookups) == 0 {
			return &View{Snapshot: s, Plan: p}
		} else if round == plan.MaxLookupRounds {
			p.Steps, p.Waiting = nil, nil
			p.Conditions = append(p.Conditions, condition.Failure(fmt.Errorf("cannot finish planning: %s is looked up again and again", p.Lookups[0].Ref)))
			return &View{Snapshot: s, Plan: p}
		}
		s = r.Observer.Answer(ctx, s, p.Lookups)
	}
}

// Reconcile brings the cluster in line, as far as it can.
func (e *Engine) Reconcile(ctx context.Context, request plan.Request) Result {
	ctx, cancel := context.WithTimeout(ctx, reconcileTimeout)
	defer cancel()
	r := e.newRun(e.planner(request))
	view, conditions, err := r.reconcile(ctx)
	if err != nil {
		conditions = append(conditions, condition.Failure(err))
	}
	return Result{View: view, Conditions: conditions, Changes: r.changes}
}

func (r *run) reconcile(ctx context.Context) (*View, []condition.Condition, error) {
	if _, err := r.client.MinorVersion(ctx); err != nil {
		return nil, nil, err
	}
	// Most hooks find nothing to do, so the probes start beside the first
	// observation. They count only if that is also the last.
	early := r.startProbes(ctx)
	view, busy, err := r.converge(ctx)
	if err != nil {
		return nil, nil, err
	}
	if !busy && early.passed(view) {
		return view, view.Conditions, nil
	}
	found := r.probeAll(ctx, view, busy)
	// A failed probe may be the first sign of something that the next observation names.
	for range 2 {
		if !slices.ContainsFunc(found, func(c condition.Condition) bool { return c.Reason != condition.ProbeRefused }) {
			break
		}
		if view, busy, err = r.converge(ctx); err != nil {
			return nil, nil, err
		} else if !busy {
			break
		}
		found = r.probeAll(ctx, view, true)
	}
	found = slices.DeleteFunc(found, func(f condition.Condition) bool {
		return !slices.ContainsFunc(view.Components, func(c *plan.Component) bool { return c.Ready && c.Component == f.Component.Component })
	})
	return view, slices.Concat(view.Conditions, view.Waiting, found), nil
}

// converge takes steps and waits until a fresh observation calls for neither.
// It reports whether the first one did.
func (r *run) converge(ctx context.Context) (_ *View, busy bool, _ error) {
	watching, stop := context.WithCancel(ctx)
	defer stop()
	podChanged := make(chan struct{}, 1)
	watch := sync.OnceFunc(func() { go r.Observer.WatchPods(watching, podChanged) })
	for {
		view, err := r.observe(ctx)
		for err == nil && len(view.Steps) > 0 {
			var stale bool
			if stale, err = r.execute(ctx, view); stale || err != nil {
				busy, view = true, nil
				break
			}
			view = r.view(ctx, view.Snapshot)
		}
		switch {
		case err != nil:
			return nil, busy, err
		case view == nil:
		case len(view.Waiting) == 0:
			return view, busy, nil
		default:
			busy = true
			watch()
			if !r.wait(ctx, view, podChanged) {
				return view, busy, nil
			}
		}
	}
}

// wait returns once the plan is no longer only to wait, or false if time has run out.
func (r *run) wait(ctx context.Context, view *View, podChanged <-chan struct{}) bool {
	for planned := time.Now(); len(view.Waiting) > 0 && len(view.Steps) == 0; {
		if deadline, _ := ctx.Deadline(); time.Until(deadline) < 2*plan.SettleTime {
			return false
		}
		if shown := slices.DeleteFunc(slices.Clone(view.Waiting), func(c condition.Condition) bool { return c.Reason == condition.Checking }); len(shown) > 0 {
			r.reporter.Progress(ctx, shown)
		}
		select {
		case <-podChanged:
		case <-time.After(pollInterval):
		}
		var components []string
		for _, c := range view.Waiting {
			components = append(components, c.Component.ID)
		}
		if s, changed := r.Observer.Refresh(ctx, view.Snapshot, components); changed || time.Since(planned) > replanInterval {
			view, planned = r.view(ctx, s), time.Now()
		}
	}
	return true
}
