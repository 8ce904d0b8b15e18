// Package actions implements `juju run`.
package actions

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"example.com/training-operator/internal/engine"
	"example.com/training-operator/internal/hook"
	"example.com/training-operator/internal/jobs"
	"example.com/training-operator/internal/jobs/census"
	"example.com/training-operator/internal/jobs/change"
	"example.com/training-operator/internal/jobs/explain"
	"example.com/training-operator/internal/jobs/smoke"
	"example.com/training-operator/internal/plan"
	"example.com/training-operator/internal/runs/usage"
)

// An action holds up the unit's hooks, so none may run for ever.
const timeout = 8 * time.Minute

type action struct {
	// run returns a struct for resultsOf, which is reported even if it fails.
	run    func(context.Context, *hook.Session) (any, error)
	writes bool
}

func onAnyUnit[Result any](run func(context.Context, *hook.Session) (Result, error)) action {
	return action{run: func(ctx context.Context, s *hook.Session) (any, error) { return run(ctx, s) }}
}

func onLeader[Result any](run func(context.Context, *hook.Session) (Result, error)) action {
	return action{run: onAnyUnit(run).run, writes: true}
}

var actions = map[string]action{
	"diagnose":            onAnyUnit(diagnose),
	"diff":                onAnyUnit(diff),
	"get-certificates":    onAnyUnit(getCertificates),
	"pre-upgrade-check":   onAnyUnit(preUpgradeCheck),
	"show-pebble-plan":    onAnyUnit(showPebblePlan),
	"purge-crds":          onLeader(purgeCRDs),
	"reconcile":           onLeader(reconcileNow),
	"restart":             onLeader(restart),
	"rotate-certificates": onLeader(rotateCertificates),
	"clear-nodes":         jobAction(clearNodes, clearParams{}),
	"convert-job":         jobAction(convertJob, jobs.Filter{}),
	"explain-job":         jobAction(explain.Named, jobs.Filter{}),
	"list-gpus":           jobAction(census.Take, census.Options{}),
	"list-jobs":           jobAction(listJobs, listParams{Limit: 50}),
	"list-queues":         jobAction(listQueues, struct{}{}),
	"prune-jobs":          jobAction(change.Prune, change.Params{DryRun: true}),
	"resume-jobs":         jobAction(change.Resume, change.Params{}),
	"smoke-test":          jobAction(smoke.Test, smoke.Options{Timeout: 180}),
	"suspend-jobs":        jobAction(change.Suspend, change.Params{DryRun: true}),
	"usage":               jobAction(reportUsage, usage.Params{}),
}

// Names lists the actions.
func Names() []string { return slices.Sorted(maps.Keys(actions)) }

// Run runs the action that Juju asked for. It returns an error only if it
// cannot tell Juju how that went.
func Run(ctx context.Context, unit hook.Unit) error {
	result, failure := run(ctx, unit)
	err := unit.Juju.SetResults(ctx, resultsOf(result))
	if failure != nil {
		err = errors.Join(err, unit.Juju.FailAction(ctx, unit.Status().OfError(failure).Message))
	}
	return err
}

func run(ctx context.Context, unit hook.Unit) (any, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	a, known := actions[unit.Env.Action]
	if !known {
		return nil, fmt.Errorf("cannot run %q: the actions are %s", unit.Env.Action, strings.Join(Names(), ", "))
	}
	s, err := unit.Open(ctx)
	if err != nil {
		return nil, err
	}
	if a.writes && !s.Leader() {
		return nil, fmt.Errorf("%s needs the leader; run: juju run %s/leader %[1]s", unit.Env.Action, unit.Env.App)
	}
	return a.run(ctx, s)
}

// observe reads the cluster and plans, with the last accepted options if the present ones are bad. It fails if no controller runs.
func observe(ctx context.Context, s *hook.Session) (*engine.View, error) {
	e, err := s.Engine(ctx)
	if err != nil {
		return nil, err
	}
	view, err := e.Preview(ctx)
	if err != nil {
		return nil, err
	}
	if len(view.Running()) == 0 || slices.ContainsFunc(view.Components, func(c *plan.Component) bool { return c.Controller == nil }) {
		return nil, errors.New(s.Status().Of(view.Conditions...).Message)
	}
	return view, nil
}
