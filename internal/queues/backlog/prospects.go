package backlog

import (
	"cmp"
	"slices"
	"time"

	"example.com/training-operator/internal/queues"
	"example.com/training-operator/internal/resources"
)

// A prospect is a waiting job's. startsBy is zero unless time limits bound what is ahead of it.
type prospect struct {
	position int
	startsBy time.Time
}

// prospectOf works out those of the whole queue, when the first is asked for.
func (b *Backlog) prospectOf(e *entry) prospect {
	q := e.queue
	if q.prospects == nil {
		q.prospects = make(map[*entry]prospect, len(q.waiting))
		order := b.admissionOrder(q)
		for i, start := range b.startTimes(q, order) {
			q.prospects[order[i]] = prospect{i + 1, start}
		}
	}
	return q.prospects[e]
}

// admissionOrder is that in which Kueue would admit the waiting jobs. With weights it takes the next from the LocalQueue
// that has used least, and charges that for it, so namespaces take turns.
func (b *Backlog) admissionOrder(q *queue) []*entry {
	if q.option == nil || !b.Spec.Weighted() {
		return q.waiting
	}
	type lane struct {
		usage   float64
		waiting []*entry
	}
	penalties := map[*shape]float64{}
	penalty := func(e *entry) float64 {
		if _, known := penalties[e.shape]; !known {
			penalties[e.shape] = b.Spec.EntryPenalty(e.covered())
		}
		return penalties[e.shape]
	}
	var lanes []*lane
	laneOf := map[*queues.LocalQueue]*lane{}
	order := make([]*entry, 0, len(q.waiting))
	for _, e := range q.waiting {
		if e.goesFirst {
			order = append(order, e)
			continue
		}
		local := b.localQueue(e.Namespace, e.localQueue)
		if laneOf[local] == nil {
			laneOf[local] = &lane{usage: b.Spec.RecentUsage(cmp.Or(local, &queues.LocalQueue{}))}
			lanes = append(lanes, laneOf[local])
		}
		laneOf[local].waiting = append(laneOf[local].waiting, e)
	}
	// A LocalQueue's status shows a charge only from the next sample on.
	for _, e := range q.admitted {
		local := b.localQueue(e.Namespace, e.localQueue)
		if local != nil && laneOf[local] != nil && !e.since.Before(local.Status.FairSharing.AdmissionFairSharingStatus.LastUpdate) {
			laneOf[local].usage += penalty(e)
		}
	}
	for len(lanes) > 0 {
		next := slices.MinFunc(lanes, func(a, b *lane) int {
			x, y := a.waiting[0], b.waiting[0]
			return cmp.Or(cmp.Compare(a.usage, b.usage), cmp.Compare(y.priority, x.priority), x.created.Compare(y.created), cmp.Compare(x.uid, y.uid))
		})
		order = append(order, next.waiting[0])
		next.usage += penalty(next.waiting[0])
		next.waiting = next.waiting[1:]
		lanes = slices.DeleteFunc(lanes, func(l *lane) bool { return len(l.waiting) == 0 })
	}
	return order
}

// covered returns what a job requests of the resources that its queue has a quota of.
func (e *entry) covered() resources.Amounts {
	amounts := resources.Amounts{}
	for _, n := range e.needs {
		if len(e.queue.quotas[n.resource]) > 0 || n.resource == "pods" {
			amounts[n.resource] += n.total - n.unbooked
		}
	}
	return amounts
}

// startTimes plays the queue forward on its own quota, with each job in its turn and running to its limit.
func (b *Backlog) startTimes(q *queue, order []*entry) []time.Time {
	type run struct {
		held []holding
		end  time.Time
	}
	var ending []run
	// Nothing bounds how long other pods hold theirs.
	used := b.usedByPods()
	start := func(job *entry, held []holding, at time.Time) {
		used.add(held)
		if left, limited := job.timeLeft(b.Now); limited {
			r := run{held, at.Add(left)}
			i, _ := slices.BinarySearchFunc(ending, r, func(a, b run) int { return a.end.Compare(b.end) })
			ending = slices.Insert(ending, i, r)
		}
	}
	for _, running := range q.admitted {
		if running.runs() {
			start(running, running.holds, b.Now)
		}
	}
	// A job that fits now starts by the next full minute, so that the times behind it do not move with each look.
	soon := b.Now.Add(time.Minute - 1).Truncate(time.Minute)
	starts := make([]time.Time, len(order))
	var at time.Time
	free := func(own *quota) int64 { return own.nominal - used[own] }
	for i, next := range order {
		// One that must borrow starts whenever it can.
		if _, borrows := b.fit(next, func(own *quota) int64 { return own.nominal - own.ofServices }); borrows != nil {
			continue
		}
		held, short := b.fit(next, free)
		for ; short != nil; held, short = b.fit(next, free) {
			if len(ending) == 0 {
				return starts
			}
			used.remove(ending[0].held)
			if end := ending[0].end; end.After(b.Now) && end.After(at) {
				at = end
			}
			ending = ending[1:]
		}
		starts[i] = at
		start(next, held, cmp.Or(at, soon))
	}
	return starts
}
