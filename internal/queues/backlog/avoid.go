package backlog

import (
	"slices"
	"strings"

	"example.com/training-operator/internal/queues"
)

// Packing prefers a bad node, which is always free. So with placement a waiting job tells Kueue which nodes it avoids.

// avoidedBy returns their hostnames. Without Source.Avoided, those are the ones that the job has told Kueue of.
func (b *Backlog) avoidedBy(w *queues.Workload) []string {
	if b.Avoided == nil {
		i := slices.IndexFunc(w.Spec.PodSets, func(p queues.PodSet) bool { return p.Request.Avoid != "" })
		if i < 0 {
			return nil
		}
		return w.Spec.PodSets[i].Request.Avoided()
	}
	if !b.Spec.Places() || !w.IsTrainingJob() {
		return nil
	}
	return b.Avoided(w.Job())
}

// shapeAvoiding returns a job's shape with some hosts ruled out, unless it would then wait for them.
func (b *Backlog) shapeAvoiding(w *queues.Workload, own *shape, hosts []string) *shape {
	narrowed := b.newShape(w)
	narrowed.avoid = strings.Join(hosts, " ")
	for _, p := range narrowed.podSets {
		if p.hasGPUs {
			p.constraints = p.constraints.Avoiding(hosts)
		}
	}
	if b.Avoided == nil {
		return narrowed
	}
	option := b.Spec.QueueOf(w.Namespace, false)
	for i, n := range own.needs {
		if option == nil || n.isGPU() && !b.stillFits(option, n, narrowed.needs[i]) {
			return own
		}
	}
	return narrowed
}

// stillFits wants one type that the queue's own quota covers. A job that must borrow keeps every type that it had.
func (b *Backlog) stillFits(option *queues.Queue, own, narrowed *need) bool {
	fits := func(n *need, gpuType string) bool {
		why, _ := b.fleet.typeTooSmallFor(n, gpuType)
		return why == "" && b.fleet.mayUse(n, gpuType) && b.fleet.fitsEmpty(n, gpuType)
	}
	types := option.Types[own.resource]
	if len(types) == 0 {
		return fits(narrowed, "")
	}
	losesType := false
	for _, t := range types {
		if fits(narrowed, t.Type) && t.Amount.Value() >= own.total {
			return true
		}
		losesType = losesType || fits(own, t.Type) && !fits(narrowed, t.Type)
	}
	return !losesType
}
