package backlog

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
)

// Kueue preempts for the jobs that it sees, among the jobs that it has booked. This file does so in the three other
// cases: for a pod, from a borrower whose use Kueue does not see, and for a job whose quota is rationed.

// candidates returns the running jobs that match, in Kueue's order: the lowest priority first, and then the newest.
func (b *Backlog) candidates(match func(*entry) bool) (found []*entry) {
	for _, e := range slices.Backward(b.ordered) {
		if e.runs() && e.revisable && !e.preempted && match(e) {
			found = append(found, e)
		}
	}
	slices.SortStableFunc(found, func(a, b *entry) int { return cmp.Compare(a.priority, b.priority) })
	return found
}

// fewest takes the candidates that may be stopped until that is enough, and then spares each that is not needed after all.
func fewest(candidates []*entry, mayStop func(e *entry, victims []*entry) bool, enough func(victims []*entry) bool) (victims []*entry, found bool) {
	for _, e := range candidates {
		if enough(victims) {
			break
		}
		if mayStop(e, victims) {
			victims = append(victims, e)
		}
	}
	if !enough(victims) {
		return victims, false
	}
	for i := len(victims) - 1; i >= 0; i-- {
		if rest := slices.Delete(slices.Clone(victims), i, i+1); enough(rest) {
			victims = rest
		}
	}
	return victims, true
}

// without returns this usage after some jobs have stopped.
func (u usage) without(victims []*entry) usage {
	u = maps.Clone(u)
	for _, e := range victims {
		u.remove(e.holds)
	}
	return u
}

// borrowsFrom returns a test for whether a job's queue still borrows from a quota's cohort after others have stopped.
func (u usage) borrowsFrom(lender *quota) func(e *entry, victims []*entry) bool {
	return func(e *entry, victims []*entry) bool {
		after := u.without(victims)
		return slices.ContainsFunc(e.holds, func(h holding) bool {
			return h.quota != lender && slices.Contains(lender.cohort, h.quota) && h.used+after[h.quota] > h.nominal
		})
	}
}

func (b *Backlog) preempt(victims []*entry, why string) {
	for _, e := range victims {
		e.preempted = true
		for _, h := range e.holds {
			h.stopping += h.amount
		}
		b.Preempt = append(b.Preempt, Preemption{e.key(), why})
	}
}

// reclaim stops borrowers until a cohort has room for a lender's holding. isCounted is set if its use has that already.
func (b *Backlog) reclaim(lender *queue, h holding, isCounted bool, match func(*entry) bool) {
	soon := b.withoutStopping()
	if !isCounted {
		soon[h.quota] += h.amount
	}
	overdraft := soon.overdraft(h.quota)
	if overdraft <= 0 || h.used+soon[h.quota] > h.nominal {
		return
	}
	// What others have overdrawn is not this lender's to take back.
	tolerated := max(overdraft-h.amount, 0)
	victims, _ := fewest(b.candidates(match), soon.borrowsFrom(h.quota), func(victims []*entry) bool {
		return soon.without(victims).overdraft(h.quota) <= tolerated
	})
	b.preempt(victims, takesBack(lender))
}

func takesBack(lender *queue) string {
	return fmt.Sprintf("Queue %s takes back the quota that it has lent.", lender.name)
}

// reclaimHidden is reclaim for a job, from the borrowers that Kueue does not see.
func (b *Backlog) reclaimHidden(e *entry, holds []holding, isCounted bool) {
	for _, h := range holds {
		if !h.hasHiddenBorrower {
			continue
		}
		b.reclaim(e.queue, h, isCounted, func(other *entry) bool {
			hides := func(held holding) bool { return held.hidesBorrowing }
			return slices.ContainsFunc(other.holds, hides) && (other.moved || other.queue.held)
		})
	}
}

// reclaimRoom stops borrowers so that one node can take a lender's pod, and returns that node. It picks the one that costs least.
func (b *Backlog) reclaimRoom(lender *queue, p *podSet, h holding) (best *node) {
	borrows := b.withoutStopping().borrowsFrom(h.quota)
	onNode := map[*node][]*entry{}
	for _, e := range b.candidates(func(e *entry) bool { return borrows(e, nil) }) {
		for _, pod := range b.fleet.pods[e.key()] {
			if on := b.fleet.byName[pod.Node]; on != nil && !slices.Contains(onNode[on], e) {
				onNode[on] = append(onNode[on], e)
			}
		}
	}
	var cheapest []*entry
	for _, on := range b.fleet.nodesFor(p, h.Type) {
		victims, found := fewest(onNode[on], borrows, func(victims []*entry) bool {
			return b.freeSoon(on, h.Resource)+heldOn(on, h.Resource, victims) >= p.requests[h.Resource]
		})
		if found && (best == nil || compareCost(victims, cheapest) < 0) {
			best = on
			cheapest = victims
		}
	}
	b.preempt(cheapest, takesBack(lender))
	return best
}

// compareCost orders sets of victims by their highest priority, and then by their GPUs.
func compareCost(a, b []*entry) int {
	cost := func(victims []*entry) (priority, gpus int64) {
		priority = -unbounded
		for _, e := range victims {
			priority = max(priority, int64(e.priority))
			gpus += e.gpus()
		}
		return priority, gpus
	}
	priorityA, gpusA := cost(a)
	priorityB, gpusB := cost(b)
	return cmp.Or(cmp.Compare(priorityA, priorityB), cmp.Compare(gpusA, gpusB))
}

// preemptible is what jobs of lower priority hold of a quota, if the queue lets a job stop those.
func preemptible(e *entry, own *quota) (amount int64) {
	if e.queue.option == nil || !e.queue.option.Preempt || e.pods != nil {
		return 0
	}
	for _, other := range e.queue.admitted {
		for _, h := range other.holds {
			if h.quota == own && other.priority < e.priority {
				amount += h.amount
			}
		}
	}
	return amount
}

// mayPreempt reports whether a job would fit if those of lower priority were stopped.
func (l *line) mayPreempt(e *entry) bool {
	if !l.queue.option.Preempt || !slices.ContainsFunc(l.queue.admitted, func(other *entry) bool { return other.priority < e.priority }) {
		return false
	}
	_, short := l.fit(e, func(own *quota) int64 { return own.nominal - own.used - l.starting[own] + preemptible(e, own) })
	return short == nil
}

// preemptRationed stops jobs of lower priority for one that Kueue may not see until it fits.
func (l *line) preemptRationed(e *entry, gpuType string) {
	soon := l.withoutStopping()
	lower := l.candidates(func(other *entry) bool { return other.queue == l.queue && other.priority < e.priority })
	ofType := func(_ *need, own *quota) bool { return own.Type == "" || gpuType == "" || own.Type == gpuType }
	victims, found := fewest(lower, func(*entry, []*entry) bool { return true }, func(victims []*entry) bool {
		after := soon.without(victims)
		_, short := l.fitWhere(e, ofType, after.ownFree)
		return short == nil
	})
	if found {
		l.preempt(victims, fmt.Sprintf("A job of higher priority in queue %s needs its quota.", l.queue.name))
	}
}
