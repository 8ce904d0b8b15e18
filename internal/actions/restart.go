package actions

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"training-operator/internal/engine"
	"training-operator/internal/hook"
	"training-operator/internal/juju"
	"training-operator/internal/plan"
)

func restart(ctx context.Context, s *hook.Session, results juju.Results) error {
	view, err := observe(ctx, s)
	if err != nil {
		return err
	}
	before := readyPods(view)
	s.Juju.Progress(ctx, "replacing the pods")
	status, err := reconcileAndList(ctx, s, plan.Request{Restart: true}, results)
	if err != nil {
		return err
	}
	if view, err = observe(ctx, s); err != nil {
		return err
	}
	after := readyPods(view)
	results["pods"] = strings.Join(after, ", ")
	// The status may be unhappy about something else; the pods are the judge.
	if len(after) < view.Renderer.Config.Replicas*len(view.Running()) || slices.ContainsFunc(after, func(pod string) bool { return slices.Contains(before, pod) }) {
		return fmt.Errorf("cannot replace every pod: %s", status)
	}
	return nil
}

func readyPods(view *engine.View) []string {
	var names []string
	for _, c := range view.Running() {
		for _, pod := range c.ReadyPods() {
			names = append(names, pod.Name)
		}
	}
	return names
}
