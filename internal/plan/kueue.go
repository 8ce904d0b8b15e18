package plan

import (
	"cmp"
	"slices"

	"example.com/training-operator/internal/components"
	"example.com/training-operator/internal/condition"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/queues"
	"example.com/training-operator/internal/snapshot"
)

// checkQueues notes the ways past a quota that the options and Kueue's configuration leave open.
func (p *planner) checkQueues() {
	c, cfg := p.component(queues.ComponentID), p.Renderer.Config
	if len(cfg.Placement) > 0 && len(cfg.Queues) == 0 {
		p.report(condition.Condition{Reason: condition.PlacementWithoutQueues})
	}
	if c == nil || !c.Planned {
		return
	}
	mayBypass := len(cfg.Queues) == 0 || slices.ContainsFunc(cfg.Queues, func(q queues.Queue) bool { return q.PodsBypass && !q.Strict })
	var queued []kube.Kind
	for _, kind := range p.desired.Registry.JobKinds() {
		if kind.EnabledIn(cfg) && queues.CanQueue(kind.Kind) {
			queued = append(queued, kind.Kind)
		} else if kind.EnabledIn(cfg) && mayBypass {
			p.report(condition.Condition{Reason: condition.KindNotQueued, Component: c.Instance, Kind: kind})
		}
	}
	if c.ExternalOwner == nil {
		return
	}
	var theirs *queues.ExternalConfiguration
	allRead := true
	for _, ref := range c.ExternalOwner.ConfigMaps {
		answer, read := p.askAbout(snapshot.KueueConfiguration, ref)
		theirs = cmp.Or(theirs, answer.Configuration)
		allRead = allRead && read
	}
	if theirs == nil {
		if allRead {
			p.report(c.condition(condition.ExternalUnread))
		}
		return
	}
	p.notIntegrated = slices.DeleteFunc(slices.Clone(queued), theirs.Integrates)
	for _, missing := range theirs.Missing(queued, p.desired.App.QueueSpec(cfg)) {
		p.report(condition.Condition{Reason: condition.ExternalLacks, Component: c.Instance, Missing: missing})
	}
}

// kueueImage holds back one that would stop the jobs which release 0.1.0 packed.
func (p *planner) kueueImage(c *Component) string {
	wanted := c.ImageIn(p.Renderer.Config)
	running := c.runningImage()
	if running == "" || running == wanted || queues.ToleratesEdits(components.Version(wanted)) {
		return wanted
	}
	answer, known := p.askAbout(snapshot.EditedWorkloads, kube.Ref{})
	if known && len(answer.Workloads) == 0 {
		return wanted
	}
	if known {
		p.report(condition.Condition{Reason: condition.ImageHeldBack, Component: c.Instance, Image: wanted, Count: len(answer.Workloads)})
	}
	return running
}

// findLocalQueues tells the policy that guards queued jobs whether there can be any.
func (p *planner) findLocalQueues() {
	for _, meta := range p.snap.LocalQueues {
		if !p.history.Deleted[meta.UID] {
			p.Renderer.Cluster.HasLocalQueues = true
		}
	}
	// What could not be read is no reason to drop a guard.
	if p.snap.Unlisted[queues.LocalQueueKind] != nil {
		p.Renderer.Cluster.HasLocalQueues = true
	}
}
