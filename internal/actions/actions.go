// Package actions implements `juju run`, a file to an action.
package actions

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"gopkg.in/yaml.v3"

	"training-operator/internal/engine"
	"training-operator/internal/hook"
	"training-operator/internal/juju"
	"training-operator/internal/kube"
	"training-operator/internal/plan"
)

// An action holds up the unit's hooks, so none may run for ever.
const timeout = 8 * time.Minute

type action struct {
	// run adds to the results, which are reported even if it fails.
	run    func(ctx context.Context, s *hook.Session, results juju.Results) error
	writes bool
}

var actions = map[string]action{
	"diagnose":            {run: diagnose},
	"diff":                {run: diff},
	"get-certificates":    {run: getCertificates},
	"list-queues":         {run: listQueues},
	"pre-upgrade-check":   {run: preUpgradeCheck},
	"show-pebble-plan":    {run: showPebblePlan},
	"purge-crds":          {run: purgeCRDs, writes: true},
	"reconcile":           {run: reconcileNow, writes: true},
	"restart":             {run: restart, writes: true},
	"rotate-certificates": {run: rotateCertificates, writes: true},
}

func init() { maps.Copy(actions, jobActions) }

// Names lists the actions.
func Names() []string { return slices.Sorted(maps.Keys(actions)) }

// Run runs the action that Juju asked for. It returns an error only if it
// cannot tell Juju how that went.
func Run(ctx context.Context, unit hook.Unit) error {
	results := juju.Results{}
	failure := run(ctx, unit, results)
	err := unit.Juju.SetResults(ctx, results)
	if failure != nil {
		err = errors.Join(err, unit.Juju.FailAction(ctx, unit.Status().OfError(failure).Message))
	}
	return err
}

func run(ctx context.Context, unit hook.Unit, results juju.Results) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	a, known := actions[unit.Env.Action]
	if !known {
		return fmt.Errorf("cannot run %q: the actions are %s", unit.Env.Action, strings.Join(Names(), ", "))
	}
	s, err := unit.Open(ctx)
	if err != nil {
		return err
	}
	if a.writes && !s.Leader() {
		return fmt.Errorf("%s needs the leader; run: juju run %s/leader %[1]s", unit.Env.Action, unit.Env.App)
	}
	return a.run(ctx, s, results)
}

// preview reads the cluster and plans, with the last accepted options if the present ones are bad.
func preview(ctx context.Context, s *hook.Session) (*engine.View, error) {
	e, err := s.Engine(ctx)
	if err != nil {
		return nil, err
	}
	return e.Preview(ctx)
}

// observe is preview for an action that is about the running controllers, and fails if there are none to be about.
func observe(ctx context.Context, s *hook.Session) (*engine.View, error) {
	view, err := preview(ctx, s)
	if err != nil {
		return nil, err
	}
	if len(view.Running()) == 0 || slices.ContainsFunc(view.Components, func(c *plan.Component) bool { return c.Workload == nil }) {
		return nil, errors.New(s.Status().Of(view.Conditions...).Message)
	}
	return view, nil
}

// reconcileAndList runs the path, and adds the status and the changes to the results.
func reconcileAndList(ctx context.Context, s *hook.Session, request plan.Request, results juju.Results) (juju.Status, error) {
	outcome, err := s.Reconcile(ctx, request)
	results["status"] = outcome.Status.String()
	listChanges(results, outcome.Changes)
	return outcome.Status, err
}

func listChanges(results juju.Results, changes []kube.Change) {
	var lines []string
	for _, change := range changes {
		if line := change.String(); !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
	}
	results["count"] = fmt.Sprint(len(lines))
	setYAML(results, "changes", lines)
}

// setYAML stores a list or a map, which Juju cannot hold in any other form.
func setYAML[T any](results juju.Results, key string, value T) {
	text, err := yaml.Marshal(value)
	if err != nil {
		text = []byte(err.Error())
	}
	results[key] = string(text)
}
