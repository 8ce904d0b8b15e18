package backlog

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"example.com/training-operator/internal/queues"
	"example.com/training-operator/internal/resources"
)

// Kueue counts by ClusterQueue, flavor and resource. This file keeps a quota whole where that shows only part of its use.

// Adjustments returns how Kueue's objects must differ from the option.
func (b *Backlog) Adjustments() queues.Adjustments {
	adjustments := map[string]*queues.Adjustment{}
	for name, q := range b.queues {
		if q.option != nil {
			adjustments[name] = &queues.Adjustment{Unbooked: map[queues.Pool]int64{}, BorrowLimits: b.divideCaps(q)}
		}
	}
	// The check, not a lower quota, makes jobs wait for pods that are stopping. Kueue would take the queue for a borrower.
	for own, q := range b.optionQuotas() {
		if unbooked := own.hidden + own.ofPods; unbooked > 0 {
			adjustments[q.name].Unbooked[own.Pool] = unbooked
		}
	}
	retired, oldFlavors, unqueued := sets.New[string](), sets.New[string](), sets.New[string]()
	flavors := b.Spec.FlavorNames()
	for _, e := range b.ordered {
		isMember := e.queue != nil && e.queue.option != nil
		if !isMember && e.localQueue == queues.DefaultQueue && b.ownsLocalQueue(b.localQueue(e.Namespace, e.localQueue)) && b.memberOf(e.Namespace) == nil {
			unqueued.Insert(e.Namespace)
		}
		if e.admittedBy == "" {
			continue
		}
		if e.moved && isMember {
			adjustments[e.queue.name].Moving++
		}
		if !b.ownsClusterQueue(e.admittedBy) {
			continue
		}
		switch previous := adjustments[e.admittedBy]; {
		case previous == nil && (isMember || e.admittedBy != b.Spec.UnlimitedQueue()):
			retired.Insert(e.admittedBy)
		case previous != nil && (!isMember || e.queue.name != e.admittedBy):
			previous.MovedAway++
		}
		for _, u := range e.uses {
			if u.flavor != "" && !flavors.Has(u.flavor) {
				oldFlavors.Insert(u.flavor)
			}
		}
	}
	all := queues.Adjustments{
		Queues:     map[string]queues.Adjustment{},
		Retired:    sets.List(retired),
		OldFlavors: sets.List(oldFlavors),
		Unqueued:   sets.List(unqueued),
	}
	for name, a := range adjustments {
		all.Queues[name] = *a
	}
	return all
}

// divideCaps gives what is left of a cap to one type at a time, since Kueue has a limit only for each.
// The limits never add up to more than the cap, so it holds while the manager is down too.
func (b *Backlog) divideCaps(q *queue) map[queues.Pool]int64 {
	limits := map[queues.Pool]int64{}
	for name, limit := range q.option.BorrowCaps {
		if types := q.quotas[name]; len(types) > 1 {
			b.divideCap(q, types, resources.Units(name, limit), limits)
		}
	}
	return limits
}

func (b *Backlog) divideCap(q *queue, types []*quota, spare int64, limits map[queues.Pool]int64) {
	live := b.clusterQueues[q.name]
	// inForce has what Kueue may let each type borrow.
	inForce := map[*quota]int64{}
	for _, own := range types {
		borrowed := max(own.used-own.nominal, 0)
		if live != nil {
			limit, byKueue := live.Borrowing(own.flavors[0], own.Resource)
			// Kueue knows of an admission before its Workload shows it.
			borrowed = max(borrowed, resources.Units(own.Resource, byKueue))
			if limit != nil {
				inForce[own] = resources.Units(own.Resource, *limit)
			}
		}
		limits[own.Pool] = borrowed
		spare -= borrowed
	}
	next := b.typeToBorrow(q, types, max(spare, 0))
	// Kueue may use a limit until it has seen it lowered. So what another type has to spare comes free only after that.
	for own, limit := range inForce {
		if own != next {
			spare -= max(limit-limits[own.Pool], 0)
		}
	}
	if live != nil && !live.Observed() {
		spare = min(spare, inForce[next]-limits[next.Pool])
	}
	limits[next.Pool] += max(spare, 0)
}

// typeToBorrow returns the first type on which the spare would start a waiting job, or else the first that is lent.
func (b *Backlog) typeToBorrow(q *queue, types []*quota, spare int64) *quota {
	idle := map[*quota]int64{}
	for _, own := range types {
		for _, peer := range own.cohort {
			idle[own] += peer.nominal - peer.used
		}
	}
	ownFree := func(own *quota) int64 { return max(own.nominal-own.used, 0) }
	for _, e := range q.waiting {
		for _, n := range e.needs {
			if n.resource != types[0].Resource || e.inactive {
				continue
			}
			for _, own := range b.usable(q, n) {
				selected := e.selectedType() == "" || e.selectedType() == own.Type
				if selected && n.total > ownFree(own) && n.total <= min(ownFree(own)+spare, idle[own]) {
					return own
				}
			}
		}
	}
	return types[max(slices.IndexFunc(types, func(own *quota) bool { return idle[own] > ownFree(own) }), 0)]
}

// A Load is what the manager's metrics say of a queue.
type Load struct {
	// Waiting counts the jobs and pods in line, and SetAside those among them that Kueue does not count as pending.
	Waiting, SetAside int
	// Stalled is set if jobs wait, and none of those that hold its quota runs.
	Stalled bool
}

// Loads returns that of each queue of the option.
func (b *Backlog) Loads() map[string]Load {
	loads := map[string]Load{}
	for _, option := range b.Spec.Queues {
		loads[option.Name] = Load{}
	}
	works := sets.New[string]()
	for _, e := range b.ordered {
		if e.queue == nil || e.queue.option == nil {
			continue
		}
		load := loads[e.queue.name]
		if e.runs() && b.fleet.isReady(e.key()) {
			works.Insert(e.queue.name)
		}
		if e.waitsInLine() {
			load.Waiting++
		}
		if e.waitsInLine() && (e.inactive || e.pods != nil) {
			load.SetAside++
		}
		loads[e.queue.name] = load
	}
	for name, load := range loads {
		servesPods := slices.ContainsFunc(b.queues[name].holders, func(h *holder) bool { return h.Node != "" && h.Workload == "" })
		load.Stalled = load.Waiting > 0 && !works.Has(name) && !servesPods
		loads[name] = load
	}
	return loads
}

// HasEditedJobs reports whether release 0.1.0 has written to the Workload of a job that runs.
func (b *Backlog) HasEditedJobs() bool {
	return slices.ContainsFunc(b.ordered, func(e *entry) bool { return e.edited && e.admittedBy != "" })
}
