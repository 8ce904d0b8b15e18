package backlog

import (
	"cmp"
	"fmt"
	"slices"
	"sync"
	"time"

	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/queues"
)

// Kueue lets a job that fits overtake one that does not, for as long as small jobs keep coming. Its strict order
// would idle every other type instead. So a job that has been overtaken enough has the quota that it lacks kept for it.

// A reservation keeps a quota for a protected job.
type reservation struct {
	*quota
	// start says how soon time limits let that job start, if they bound it.
	start func() (time.Duration, bool)
}

func (r *reservation) what() string {
	if r.isGPU() {
		return "its GPUs" + r.ofType()
	}
	return "its " + r.Resource
}

// keepForMoving reserves what misplaced jobs hold, until each is back in line.
func (l *line) keepForMoving() (moves []Turn) {
	for _, e := range l.queue.admitted {
		if !e.moving {
			continue
		}
		for _, own := range l.wanted(e) {
			if slices.ContainsFunc(e.holds, func(h holding) bool { return h.quota == own }) {
				l.reservations[own] = &reservation{own, func() (time.Duration, bool) { return 0, false }}
			}
		}
		if e.runs() {
			moves = append(moves, Turn{Workload: e.key(), Move: true})
		}
	}
	return moves
}

// wait notes that a job cannot start now, and protects it if that is due. It reports whether no earlier job waits for the same.
func (l *line) wait(p *place) (isFirst bool) {
	e := p.entry
	awaited := l.awaited(e)
	for _, h := range awaited {
		top, known := l.topPriority[h.quota]
		isFirst = isFirst || !known
		if !known || e.priority > top {
			l.topPriority[h.quota] = e.priority
		}
	}
	if len(awaited) == 0 {
		return true
	}
	if l.queue.held {
		return isFirst
	}
	if !e.protected && isFirst && slices.ContainsFunc(awaited, func(h holding) bool { return l.overtaken(e, h) }) {
		p.Protect = fmt.Sprintf("Later jobs in queue %s no longer overtake this one, unless their time limit ends before it could start.", l.queue.name)
	}
	if !e.protected && e.moving {
		p.Protect = fmt.Sprintf("The job was misplaced, so later jobs in queue %s do not overtake it.", l.queue.name)
	}
	if !e.protected && p.Protect == "" {
		return isFirst
	}
	p.urgent = true
	start := sync.OnceValues(func() (time.Duration, bool) { return l.startByLimits(e) })
	for _, h := range awaited {
		l.reservations[h.quota] = cmp.Or(l.reservations[h.quota], &reservation{h.quota, start})
	}
	return isFirst
}

// awaited returns the quotas that a job waits for: one type of its GPUs, and what else it lacks once it could have those.
// It returns none while too many nodes are down for the job, or services hold too much, as keeping quota would not help.
func (l *line) awaited(e *entry) (awaited []holding) {
	needsDomain := e.ownTopology || slices.ContainsFunc(e.requests, func(r queues.Request) bool { return r.Within != "" })
	if needsDomain && e.reason == "TopologyPlacementFailed" {
		return nil
	}
	lacksGPUs := false
	for _, n := range e.needs {
		own := l.quotaToAwait(e, n)
		if own == nil {
			continue
		}
		if n.total > own.attainable(n) || !l.fitsEmptyNodes(n, own) {
			return nil
		}
		lacks := n.total > l.starting.free(own)
		if n.isGPU() || lacks && !lacksGPUs {
			awaited = append(awaited, holding{own, n.total})
		}
		lacksGPUs = lacksGPUs || lacks && n.isGPU()
	}
	return awaited
}

// overtaken is true once a job of lower priority wants the same quota, or later jobs run on as much of it as this one needs.
func (l *line) overtaken(first *entry, awaited holding) bool {
	for _, other := range l.queue.waiting[first.position:] {
		if other.priority < first.priority && l.mayTake(other, "", awaited.quota) {
			return true
		}
	}
	var taken int64
	for _, pod := range l.queue.holders {
		// What a job leaves behind has overtaken nobody, though its pods were made after this job came.
		isLater := pod.Workload == "" && !pod.stopping && pod.Created.After(first.created)
		if i := slices.IndexFunc(pod.holds, func(h holding) bool { return h.quota == awaited.quota }); i >= 0 && isLater {
			taken += pod.holds[i].amount
		}
	}
	for _, other := range l.queue.admitted {
		if !other.runs() || other.compareInLine(first) < 0 || !other.since.After(first.created) {
			continue
		}
		for _, h := range other.holds {
			if h.quota != awaited.quota {
				continue
			}
			taken += h.amount
			if other.priority < first.priority {
				return true
			}
		}
	}
	return taken >= awaited.amount
}

// mayTake reports whether Kueue could give a job some of a quota, if the manager selects that type for it or none.
func (l *line) mayTake(e *entry, gpuType string, own *quota) bool {
	if gpuType != "" && own.Type != "" && own.Type != gpuType {
		return false
	}
	return slices.ContainsFunc(e.needs, func(n *need) bool {
		return n.resource == own.Resource && n.total <= own.most() && l.fleet.mayUse(n, own.Type)
	})
}

// blocker returns a reservation that a job could take from, if the manager selects that type for it or none.
func (l *line) blocker(e *entry, gpuType string) *reservation {
	for _, n := range e.needs {
		for _, own := range l.queue.quotas[n.resource] {
			if l.reservations[own] != nil && l.mayTake(e, gpuType, own) && l.keepsFrom(e, own) {
				return l.reservations[own]
			}
		}
	}
	return nil
}

// keepsFrom reports whether a quota is kept from a job. It is not if the job's time limit ends before the protected one could start.
func (l *line) keepsFrom(e *entry, own *quota) bool {
	r := l.reservations[own]
	if r == nil {
		return false
	}
	limit, limited := e.timeLeft(l.Now)
	if !limited {
		return true
	}
	start, bounded := r.start()
	if !bounded || limit >= start {
		return true
	}
	l.due = kube.Earlier(l.due, l.Now.Add(start-limit))
	return false
}

// startByLimits returns how soon a job would fit if each running job ran to its time limit.
func (l *line) startByLimits(e *entry) (wait time.Duration, bounded bool) {
	type end struct {
		*entry
		after time.Duration
	}
	var ends []end
	for _, other := range l.ordered {
		if other.admittedBy == "" || other.queue == nil {
			continue
		}
		if left, limited := other.timeLeft(l.Now); limited {
			ends = append(ends, end{other, left})
		}
	}
	slices.SortStableFunc(ends, func(a, b end) int { return cmp.Compare(a.after, b.after) })

	ended := usage{}
	freed := map[*node]int64{}
	hasRoom := func(n *need, own *quota) bool {
		return !l.Spec.Places() || l.fleet.holds(n, own.Type, func(on *node) int64 { return on.free(n.resource) + freed[on] })
	}
	for _, next := range append([]end{{}}, ends...) {
		if next.entry != nil {
			ended.remove(next.holds)
			for _, pod := range l.fleet.pods[next.key()] {
				for _, held := range pod.GPUs {
					freed[l.fleet.byName[pod.Node]] += held.Units
				}
			}
		}
		if _, short := l.fitWhere(e, hasRoom, ended.free); short == nil {
			return next.after, true
		}
	}
	return 0, false
}
