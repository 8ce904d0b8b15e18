package plan

import (
	"errors"
	"fmt"

	"example.com/training-operator/internal/components"
	"example.com/training-operator/internal/condition"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/pebble"
)

// planLogs gets the log targets to the pods that already run; new pods read
// them from a Secret. Where Pebble cannot be told, the pods are replaced.
func (p *planner) planLogs(c *Component) []Step {
	// The manager has them in its settings.
	if c.IsManager() {
		return nil
	}
	targets, digest := p.Relations.LogTargets, ""
	if len(targets) > 0 {
		digest = kube.Digest(fmt.Sprint(targets))
	}
	traits, changed := c.traits(), c.Spec.LogTargets != digest && c.Deployment != nil
	if !traits.Launch.HasPebble() {
		if c.Spec.LogTargets = digest; len(targets) > 0 {
			p.report(c.condition(condition.NoPebble))
		}
		return nil
	}
	var syncs []Step
	inPlace := traits.Launch == components.LivePebble
	for i, pod := range c.Running {
		// Those that are left out are on their way out.
		if traits.Launch != components.LivePebble || !changed && len(targets) == 0 || pod.DeletionTimestamp != nil || components.ImageOf(pod) != traits.Image {
			continue
		}
		switch err, tried := p.history.Synced[pod.UID]; {
		case errors.Is(err, pebble.ErrTooOld):
			c.Spec.Record(components.ImageTraits{Image: traits.Image, Launch: components.ClosedPebble, NoRateFlags: traits.NoRateFlags})
			inPlace = false
		case tried:
			inPlace = inPlace && err == nil
		case kube.Ready(pod):
			syncs = append(syncs, Step{
				StepID: StepID{SyncLogs, c.Ref(kube.Pod, pod.Name)}, Stage: Pods, Verb: kube.Updated, Fields: []string{"Pebble log targets"}, Component: c, Pod: &c.Running[i],
			})
		default:
			// It may have read the old targets already, and cannot be asked yet.
			inPlace = false
		}
	}
	// The record changes only once every pod has the targets, or will be replaced.
	if changed && !inPlace {
		p.restart(c)
	}
	if !changed || !inPlace || len(syncs) == 0 {
		c.Spec.LogTargets = digest
	}
	return syncs
}
