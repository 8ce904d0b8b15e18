package reconcile

import (
	"context"
	"errors"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"training-operator/internal/juju"
	"training-operator/internal/relations"
)

var unitHooks = []string{
	"install", "start", "config-changed", "upgrade-charm", "update-status", "leader-elected", "leader-settings-changed",
}

// Hook handles any hook. It fails only if it cannot tell Juju the status:
// every other trouble is a status.
func (u Unit) Hook(ctx context.Context) error {
	endpoint, _, _ := strings.Cut(u.Env.Hook, "-relation-")
	switch {
	case u.Env.Hook == "remove":
		u.remove(ctx)
		return nil
	// stop is among those ignored: it also comes when the pod is merely replaced.
	case !slices.Contains(unitHooks, u.Env.Hook) && !slices.Contains(relations.Endpoints(), endpoint):
		return nil
	}
	s, err := u.Open(ctx)
	if err != nil {
		// Leadership may be what could not be read, and only a leader's word is taken anyway.
		s.Leader = true
		return s.report(ctx, u.StatusOf(err))
	}
	_, err = s.Reconcile(ctx, Request{})
	return err
}

// Reconcile brings the cluster in line if this unit leads, then publishes the
// relation data and the status.
func (s *Session) Reconcile(ctx context.Context, request Request) (Outcome, error) {
	notes := s.stopSidecar(ctx)
	var outcome Outcome
	if s.Leader {
		outcome = s.converge(ctx, request)
	}
	// Leadership can be lost on the way.
	if !s.Leader {
		outcome = Outcome{Status: juju.Status{State: juju.Active}, Changes: outcome.Changes}
		notes = append(notes, note(juju.Active, "standby"))
	}

	var group errgroup.Group
	group.Go(func() error { return s.relations.Publish(ctx, s.Leader, outcome.workload) })
	if outcome.version != "" {
		group.Go(func() error { return s.Juju.SetVersion(ctx, outcome.version) })
	}
	if err := group.Wait(); err != nil {
		notes = append(notes, s.StatusOf(err))
	}
	for _, complaint := range s.wishes.Complaints {
		s.Juju.Log(ctx, juju.Warning, complaint)
		notes = append(notes, note(outcome.Status.State, "%s", complaint))
	}
	outcome.Status = combine(append([]juju.Status{outcome.Status}, notes...))
	if outcome.Status.State != juju.Active {
		s.Juju.Log(ctx, juju.Warning, outcome.Status.String())
	}
	return outcome, s.report(ctx, outcome.Status)
}

// report sets the unit's status and, on the leader, the application's.
func (s *Session) report(ctx context.Context, status juju.Status) error {
	setters := []func(context.Context, juju.Status) error{s.Juju.SetUnitStatus}
	if s.Leader {
		setters = append(setters, s.Juju.SetAppStatus)
	}
	var group errgroup.Group
	for _, set := range setters {
		group.Go(func() error {
			// One more try is cheaper than the error state that a failed hook brings.
			if err := set(ctx, status); err != nil && set(ctx, status) != nil {
				return errors.Join(errors.New("cannot report the status"), err)
			}
			return nil
		})
	}
	return group.Wait()
}
