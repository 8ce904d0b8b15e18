package reconcile

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"training-operator/internal/juju"
	"training-operator/internal/kube"
	"training-operator/internal/relations"
	"training-operator/internal/workload"
)

const (
	hookTimeout = 5 * time.Minute
	// A CA rotation of three components whose images are all new takes about twenty.
	maxPasses = 50
)

// A Request is what an action wants beyond an ordinary reconcile.
type Request struct {
	// Restart replaces the pods.
	Restart bool
	// Retire has the fingerprints of certificates to replace.
	Retire []string
	// Reinstall overrides an earlier purge.
	Reinstall bool
}

// An Outcome is what a reconcile did and found.
type Outcome struct {
	Status  juju.Status
	Changes []kube.Change

	version  string
	workload *relations.Workload
}

// A run is one reconcile. Nothing in it needs to outlive the hook.
type run struct {
	*Session
	request Request
	dryRun  bool
	began   time.Time

	components map[*workload.Component]*componentState
	// deleted hides from the plan what the cached inventory may still list.
	deleted map[types.UID]bool
	// merged holds the UIDs of the pods whose log targets are known to be right.
	merged    sync.Map
	announced juju.Status

	mu         sync.Mutex
	changes    []kube.Change
	lastChange time.Time
}

type componentState struct {
	// launch is what a pod showed about its image.
	launch workload.Launch
	// failure is why the rollout was given up.
	failure error
	// rolledOut is when this run first saw old pods draining.
	rolledOut time.Time
	// replacedPod is set once a crashed pod has had its second chance.
	replacedPod bool
}

func (s *Session) newRun(request Request) *run {
	r := &run{Session: s, request: request, began: time.Now(), deleted: map[types.UID]bool{}, components: map[*workload.Component]*componentState{}}
	for _, component := range workload.Components {
		r.components[component] = &componentState{}
	}
	return r
}

func (r *run) state(live *Live) *componentState { return r.components[live.Component] }

func (s *Session) converge(ctx context.Context, request Request) Outcome {
	ctx, cancel := context.WithTimeout(ctx, hookTimeout)
	defer cancel()
	r := s.newRun(request)
	outcome, err := r.converge(ctx)
	if err != nil {
		outcome.Status = s.StatusOf(err)
	}
	outcome.Changes = r.changes
	return outcome
}

func (r *run) converge(ctx context.Context) (Outcome, error) {
	if err := r.Prepare(ctx); err != nil {
		if r.Kube != nil {
			changes, _ := shieldOnly(ctx, r.Kube, r.Site())
			r.record(ctx, changes...)
		}
		return Outcome{}, err
	}
	if err := r.greet(ctx); err != nil {
		return Outcome{}, err
	}
	// Most hooks find nothing to do, so the probes start beside the first
	// observation. They count only if that is also the last.
	early := make(chan error, 1)
	go func() { early <- r.probeAll(ctx, r.enabled(), 0) }()
	for pass := range maxPasses {
		o, plan, err := r.pass(ctx)
		switch {
		case apierrors.IsConflict(err):
			// Whoever came between is part of the next observation.
			if err := kube.Sleep(ctx, pollInterval); err != nil {
				return Outcome{}, err
			}
		case err != nil:
			return Outcome{}, err
		case plan != nil:
			return r.conclude(ctx, plan, func() error {
				if pass > 0 {
					return r.probeAll(ctx, o.Components, settleTime)
				} else if err := <-early; !mayPass(err) {
					return err
				}
				return r.probeAll(ctx, o.Components, blipTime)
			}), nil
		}
	}
	if len(r.changes) == 0 {
		return Outcome{}, waiting("the cluster keeps changing under the charm; the next hook tries again")
	}
	return Outcome{}, waiting("something keeps undoing the charm's work, most recently: %s", r.changes[len(r.changes)-1])
}

// pass takes one step: it writes, or waits for pods. It returns a plan only
// when there is nothing left to do.
func (r *run) pass(ctx context.Context) (*Observation, *Plan, error) {
	o, err := r.Observe(ctx)
	if err != nil {
		return nil, nil, err
	}
	if len(o.sweepable) > 0 {
		changes, err := shieldAll(ctx, r.Kube, o.sweepable)
		if r.record(ctx, changes...); err != nil {
			return nil, nil, err
		}
	}
	plan, err := r.plan(ctx, o)
	if err != nil {
		return nil, nil, err
	}
	if len(plan.Writes)+len(plan.Prunes) > 0 {
		return nil, nil, r.apply(ctx, plan)
	}
	pending := slices.DeleteFunc(slices.Clone(plan.components), func(c *componentPlan) bool {
		return !c.unfinished() || r.state(c.Live).failure != nil
	})
	if len(pending) > 0 {
		return nil, nil, r.await(ctx, pending)
	}
	return o, plan, nil
}

// conclude judges a cluster in which nothing more can be done.
func (r *run) conclude(ctx context.Context, plan *Plan, probe func() error) Outcome {
	var outcome Outcome
	var failures []error
	for _, c := range plan.components {
		if c.phase == rolling {
			failures = append(failures, r.state(c.Live).failure)
		} else if outcome.version == "" && c.Component != workload.JobSet {
			outcome.version = workload.Version(c.ImageIn(r.Config))
		}
	}
	if len(failures) == 0 {
		failures = append(failures, probe())
	}
	var err error
	outcome.workload, err = r.describe(ctx, plan)

	var statuses []juju.Status
	for _, failure := range append(failures, err) {
		if failure != nil {
			statuses = append(statuses, r.StatusOf(failure))
		}
	}
	outcome.Status = combine(append(statuses, plan.notes...))
	return outcome
}

// record logs changes and keeps them for the outcome.
func (r *run) record(ctx context.Context, changes ...kube.Change) {
	for _, change := range changes {
		r.mu.Lock()
		r.changes, r.lastChange = append(r.changes, change), time.Now()
		r.mu.Unlock()
		r.Juju.Log(ctx, juju.Info, change.String())
	}
}

// announce shows progress. It also takes back "active" before anything changes,
// in case the hook is cut off.
func (r *run) announce(ctx context.Context, status juju.Status) {
	if status == r.announced {
		return
	}
	r.announced = status
	if r.Env.Action != "" {
		r.Juju.Progress(ctx, status.Message)
	}
	if err := r.report(ctx, status); err != nil {
		r.Juju.Log(ctx, juju.Warning, err.Error())
	}
}

// persist repeats try while it fails in a way that may pass, for at most patience.
func persist(ctx context.Context, patience time.Duration, passing func(error) bool, try func() error) error {
	deadline := time.Now().Add(patience)
	for {
		err := try()
		if err == nil || !passing(err) || time.Now().After(deadline) {
			return err
		}
		if slept := kube.Sleep(ctx, pollInterval); slept != nil {
			return errors.Join(err, slept)
		}
	}
}
