package reconcile

import (
	"context"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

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
