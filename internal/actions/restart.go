package actions

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"training-operator/internal/juju"
	"training-operator/internal/reconcile"
)

func restart(ctx context.Context, s *reconcile.Session, results juju.Results) error {
	o, err := observe(ctx, s)
	if err != nil {
		return err
	}
	before := readyPods(o)
	s.Juju.Progress(ctx, "replacing the pods")
	status, err := reconcileAndList(ctx, s, reconcile.Request{Restart: true}, results)
	if err != nil {
		return err
	}
	if o, err = observe(ctx, s); err != nil {
		return err
	}
	after := readyPods(o)
	results["pods"] = strings.Join(after, ", ")
	// The status may be unhappy about something else; the pods are the judge.
	if len(after) < s.Config.Replicas*len(o.Running()) || slices.ContainsFunc(after, func(pod string) bool { return slices.Contains(before, pod) }) {
		return fmt.Errorf("cannot replace every pod: %s", status)
	}
	return nil
}

func readyPods(o *reconcile.Observation) []string {
	var names []string
	for _, live := range o.Running() {
		for _, pod := range live.ReadyPods() {
			names = append(names, pod.Name)
		}
	}
	return names
}
