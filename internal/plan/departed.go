package plan

import (
	"slices"

	"example.com/training-operator/internal/components"
	"example.com/training-operator/internal/condition"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/queues"
	"example.com/training-operator/internal/snapshot"
)

// planDeparted clears up after a controller that the charm no longer runs: it
// removes the finalizers that nobody else would, and counts the jobs that were
// still queued. Once neither is left, no hook looks again.
func (p *planner) planDeparted(in components.Instance) {
	if in.Finalizer.Name == "" {
		return
	}
	// A pod that is shutting down could add finalizers for as long as it has its rights.
	if p.hasRights(in) {
		return
	}
	if slices.Contains(p.stored.Departed, in.ID) {
		p.state.Departed = append(p.state.Departed, in.ID)
		return
	}
	held, done := p.askOf(snapshot.WithFinalizer, in)
	for _, ref := range held.Refs {
		done = false
		p.Steps = append(p.Steps, Step{
			StepID: StepID{RemoveFinalizer, ref}, Stage: Pods, Verb: kube.Updated, Fields: []string{"metadata.finalizers"}, Finalizer: in.Finalizer.Name,
		})
	}
	if in.ID == queues.ComponentID {
		queued, known := p.askOf(snapshot.Queued, in)
		if done = done && known && queued.Count == 0; queued.Count > 0 {
			p.report(condition.Condition{Reason: condition.QueuedJobs, Component: in, Count: queued.Count})
		}
	}
	if done {
		p.state.Departed = append(p.state.Departed, in.ID)
	}
}

func (p *planner) hasRights(in components.Instance) bool {
	binding := p.owned[kube.ClusterRoleBinding.Ref("", in.Binding)]
	return binding != nil && !p.history.Deleted[binding.UID]
}
