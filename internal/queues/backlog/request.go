package backlog

import (
	"slices"

	"example.com/training-operator/internal/queues"
)

// Kueue gives each pod set its own flavor, and packs only a job that asks. This file says what to ask for.

// Requests returns what to add to each pod template of a new job, given the Workload that Kueue would make of it.
func (b *Backlog) Requests(w *queues.Workload) []queues.Request {
	e := b.arrival(w)
	if e.queue == nil || e.queue.option == nil {
		return make([]queues.Request, len(e.podSets))
	}
	gpuType := ""
	if b.needsType(e) {
		now, _ := b.fitWhere(e, b.room.holds, (*quota).free)
		gpuType = b.typeFor(e, now)
	} else if l := e.queue.line; l != nil && l.steers(e) {
		if now, canStart := l.fitNow(e); canStart {
			gpuType = b.typeFor(e, now)
		}
	}
	return b.requestsFor(e, gpuType)
}

// NeverFits says why such a job could not start even alone, if that is so.
func (b *Backlog) NeverFits(w *queues.Workload) string {
	if e := b.arrival(w); e.queue != nil {
		return b.neverFits(e)
	}
	return ""
}

// arrival returns the entry of a Workload that the backlog does not have yet.
func (b *Backlog) arrival(w *queues.Workload) *entry {
	e := b.newEntry(w)
	e.queue = b.queueOf(e)
	return e
}

// typedNeed returns the job's first need for which its queue has types, or nil.
func typedNeed(e *entry) *need {
	for _, n := range e.needs {
		if len(e.queue.option.Types[n.resource]) > 0 {
			return n
		}
	}
	return nil
}

// placedPodSets returns the indexes of the pod sets whose GPUs the quota names. Only those get a flavor with racks.
func placedPodSets(e *entry) (indexes []int) {
	for i, p := range e.podSets {
		counted := slices.ContainsFunc(e.needs, func(n *need) bool {
			return len(e.queue.quotas[n.resource]) > 0 && n.isGPU() && slices.Contains(n.podSets, p)
		})
		if counted {
			indexes = append(indexes, i)
		}
	}
	return indexes
}

// groups reports whether Kueue can place the job's GPU pods as one group. That takes two pod sets, one of them a single pod.
// It reads only the larger one's constraints, and the v1 kinds apply its assignments by index, so the two must be alike and adjacent.
func (b *Backlog) groups(e *entry) bool {
	indexes := placedPodSets(e)
	if !b.Spec.Places() || e.ownTopology || e.hasUnbooked() || len(indexes) != 2 || indexes[1] != indexes[0]+1 {
		return false
	}
	first, second := e.podSets[indexes[0]], e.podSets[indexes[1]]
	return min(first.count, second.count) == 1 && first.constraints == second.constraints && first.together == second.together
}

// needsType reports whether Kueue, left to itself, could give the job several types, or one that it cannot run on.
func (b *Backlog) needsType(e *entry) bool {
	n := typedNeed(e)
	if n == nil || !e.revisable {
		return false
	}
	if !slices.ContainsFunc(n.podSets, func(p *podSet) bool { return p.selected == "" }) {
		return false
	}
	// Kueue picks no flavor for what it does not see.
	if n.unbooked > 0 {
		return true
	}
	quotas := e.queue.quotas[n.resource]
	if len(quotas) == 1 {
		return false
	}
	mayMix := len(n.podSets) > 1 && !b.groups(e)
	// With placement, Kueue looks at the nodes itself.
	rulesOutTypes := !b.Spec.Places() && len(b.usable(e.queue, n)) < len(quotas)
	return mayMix || rulesOutTypes || quotas[0].isRationed()
}

// typeFor returns the type among the holdings with which a job could start now. Without any, it returns the one to wait for.
func (b *Backlog) typeFor(e *entry, now []holding) string {
	n := typedNeed(e)
	if i := slices.IndexFunc(now, func(h holding) bool { return h.Resource == n.resource }); i >= 0 {
		return now[i].Type
	}
	if own := b.quotaToAwait(e, n); own != nil {
		return own.Type
	}
	return n.selected
}

// quotaToAwait keeps to the selected type while that could hold the need. Otherwise it prefers one that needs no borrowing.
func (b *Backlog) quotaToAwait(e *entry, n *need) *quota {
	usable := b.usable(e.queue, n)
	possible := func(own *quota) bool { return n.total <= own.attainable(n) && b.fitsEmptyNodes(n, own) }
	byPreempting := func(own *quota) bool {
		amount := preemptible(e, own)
		return amount > 0 && n.total <= own.nominal-own.used+amount && possible(own)
	}
	for _, suits := range []func(*quota) bool{
		func(own *quota) bool { return own.Type == e.selectedType() && byPreempting(own) },
		byPreempting,
		func(own *quota) bool { return own.Type == e.selectedType() && possible(own) },
		func(own *quota) bool { return n.total <= own.nominal && possible(own) },
		possible,
		func(own *quota) bool { return own.Type == e.selectedType() },
		func(*quota) bool { return true },
	} {
		if i := slices.IndexFunc(usable, suits); i >= 0 {
			return usable[i]
		}
	}
	return nil
}

// fitsEmptyNodes is false while too many of the nodes are cordoned, not ready, or held by services.
func (b *Backlog) fitsEmptyNodes(n *need, own *quota) bool {
	return !b.Spec.Places() || b.fleet.fitsEmpty(n, own.Type)
}

// requestsFor returns each pod set's, with a type unless that is empty.
func (b *Backlog) requestsFor(e *entry, gpuType string) []queues.Request {
	requests := make([]queues.Request, len(e.podSets))
	placed := placedPodSets(e)
	var pods int64
	for _, i := range placed {
		pods += e.podSets[i].count
	}
	group := b.groups(e)
	for _, i := range placed {
		requests[i].Group = group
		requests[i].Avoid = e.avoid
		if level := e.podSets[i].together; pods > 1 && !e.ownTopology && b.canRequire(e, level) {
			requests[i].Within = level
		}
		// A group needs a topology.
		requests[i].Pack = group || requests[i].Within != "" || b.Spec.Packs() && pods > 1 && !e.ownTopology && !e.hasUnbooked()
		if gpuType != "" && e.podSets[i].selected == "" && slices.Contains(typedNeed(e).podSets, e.podSets[i]) {
			requests[i].TypeLabel = b.Spec.TypeLabel
			requests[i].Type = gpuType
		}
	}
	for i, p := range e.podSets {
		requests[i].Place = b.Spec.Places() && !requests[i].Pack && !p.ownTopology && len(p.requests) > 0
	}
	return requests
}

// canRequire reports whether the flavors of a job's GPUs have a level.
func (b *Backlog) canRequire(e *entry, level string) bool {
	return slices.Contains(b.Spec.Levels, level) && !e.hasUnbooked()
}
