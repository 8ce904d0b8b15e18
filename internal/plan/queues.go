package plan

import (
	"maps"
	"slices"

	"example.com/training-operator/internal/components"
	"example.com/training-operator/internal/condition"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/manager/api"
	"example.com/training-operator/internal/queues"
	"example.com/training-operator/internal/snapshot"
)

// The manager writes the queues. A hook only deletes them, once Kueue is turned off or the application is removed.

func (p *planner) ownedQueueObjects() (refs []kube.Ref) {
	for ref, meta := range p.owned {
		if slices.Contains(queues.Applied, ref.Kind) && !p.history.Deleted[meta.UID] {
			refs = append(refs, ref)
		}
	}
	return refs
}

// managesQueues reports whether the manager has queues to make, or to take down.
func (p *planner) managesQueues() bool {
	hasKueue := p.component(queues.ComponentID) != nil && p.snap.Served[queues.ClusterQueueKind]
	return hasKueue && (len(p.Renderer.Config.Queues) > 0 || len(p.ownedQueueObjects()) > 0)
}

// planQueueObjects keeps them from being pruned while Kueue is on, and until the manager has let go of them.
func (p *planner) planQueueObjects(managerStopped bool) {
	if len(p.Renderer.Config.Queues) > 0 && !p.hasManagerWebhook(queueWebhook) {
		p.keepPolicies(queues.ComponentID, "trainer")
	}
	objects := p.ownedQueueObjects()
	if len(objects) > 0 && (p.component(queues.ComponentID) != nil || !managerStopped || !p.planReleases()) {
		for _, ref := range objects {
			p.wanted[ref] = true
		}
	}
}

// keepPolicies is for those with which release 0.1.0 guarded the quotas, until the manager's webhooks do.
func (p *planner) keepPolicies(ids ...string) {
	for ref, meta := range p.owned {
		id := meta.Labels[components.ComponentLabel]
		if (ref.Kind == kube.Policy || ref.Kind == kube.PolicyBinding) && slices.Contains(ids, id) && p.component(id) != nil {
			p.wanted[ref] = true
		}
	}
}

// planReleases lets go of the jobs and pods that only the manager would have started. It reports whether none is left.
func (p *planner) planReleases() (done bool) {
	requeued := p.planRequeues()
	answer, done := p.askAbout(snapshot.GatedPods, kube.Ref{})
	for _, pod := range answer.Pods {
		id := StepID{Ungate, pod.Ref()}
		ungating := queues.Ungating{Pod: pod, Why: "The pod starts, as its queue is being removed."}
		p.Steps = append(p.Steps, Step{StepID: id, Stage: Jobs, Verb: kube.Updated, Fields: []string{"spec.schedulingGates"}, Ungating: ungating})
		done = done && p.history.Failed[id] != nil
	}
	return done && requeued
}

// planRequeues undoes the stops that only the manager would have ended. It reports whether none is left.
func (p *planner) planRequeues() (done bool) {
	answer, done := p.askAbout(snapshot.SetAsideWorkloads, kube.Ref{})
	for _, w := range answer.Workloads {
		change := w.Resume("The job is queued again, as the queue that had set it aside is being removed.")
		id := StepID{ChangeWorkload, change.Workload}
		if p.owned[queues.LocalQueueKind.Ref(w.Namespace, queues.DefaultQueue)] != nil {
			p.Steps = append(p.Steps, Step{StepID: id, Stage: Jobs, Verb: kube.Updated, Fields: []string{"spec.active"}, WorkloadChange: change})
			done = done && p.history.Failed[id] != nil
		}
	}
	return done
}

func (p *planner) reportQueues(report api.QueueReport) {
	moving := condition.Condition{Reason: condition.QueueMoving, Names: slices.Sorted(maps.Keys(report.Moving))}
	for _, count := range report.Moving {
		moving.Count += count
	}
	onHold := condition.Condition{Reason: condition.QueueOnHold}
	for _, q := range p.Renderer.Config.Queues {
		if q.Hold {
			onHold.Names = append(onHold.Names, q.Name)
		}
	}
	for _, found := range []condition.Condition{
		moving,
		{Reason: condition.QueueRetired, Names: report.Retired},
		{Reason: condition.NamespaceUnqueued, Names: report.Unqueued},
		onHold,
		{Reason: condition.AwaitingNamespace, Names: report.Awaited},
	} {
		if len(found.Names) > 0 {
			p.report(found)
		}
	}
	for _, ref := range report.Foreign {
		p.report(condition.Condition{Reason: condition.UsersObject, Object: ref})
	}
	for _, m := range report.Mismatches {
		p.report(condition.Condition{Reason: condition.NodesMismatch, Mismatch: m})
	}
}
