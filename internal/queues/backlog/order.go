package backlog

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/queues"
)

// Kueue admits any waiting job that fits. This file says which ones it must not see yet: those that
// would starve an earlier job, and those that could exceed a rationed quota.

// A Turn is what a waiting job's Workload should be like. Those that are right already have none.
type Turn struct {
	// Workload is its Key.
	Workload string
	// SetAside says why Kueue must not admit it. If that is empty, the job should have Requests and be pending.
	SetAside string
	Requests []queues.Request
	// Revise is set if that takes a change of the job.
	Revise bool
	// Protect is set, to why, if later jobs may no longer overtake it and it does not say so yet.
	Protect string
	// Move is set for a running job that is misplaced, and may now give up its admission.
	Move bool
}

// A line is one queue's waiting jobs, taken in order.
type line struct {
	*Backlog
	queue *queue
	// starting has what the jobs would take that can start now.
	starting usage
	// room is its own, since Kueue decides between the queues.
	room *room
	// reservations are by the quota that is kept for a protected job.
	reservations map[*quota]*reservation
	// topPriority has, for each quota that a job waits for, the highest priority among those.
	topPriority map[*quota]int32
	// hasSetAside has the quotas that a job waits for while it is set aside.
	hasSetAside map[*quota]bool
	// lastPassedOver has, for each quota, the position of the last job that Kueue would admit by itself once that is free.
	lastPassedOver map[*quota]int
	// hasReclaimed and hasPreempted keep it to the first job for which the manager does either.
	hasReclaimed, hasPreempted bool
}

// A place is what a line has decided for one job.
type place struct {
	*entry
	Turn
	// urgent ones get the rationed quotas before the others.
	urgent bool
}

// Turns returns the changes that the waiting jobs call for, and when time alone next brings some, or zero.
func (b *Backlog) Turns() (turns []Turn, due time.Time) {
	b.claims = usage{}
	b.Startable = map[types.UID]time.Time{}
	starting := usage{}
	places := map[*entry]*place{}
	for _, name := range slices.Sorted(maps.Keys(b.queues)) {
		q := b.queues[name]
		if q.option == nil {
			continue
		}
		q.line = &line{
			lastPassedOver: map[*quota]int{},
			Backlog:        b,
			queue:          q,
			starting:       starting,
			room:           newRoom(b),
			reservations:   map[*quota]*reservation{},
			topPriority:    map[*quota]int32{},
			hasSetAside:    map[*quota]bool{},
		}
		turns = append(turns, q.line.keepForMoving()...)
		for _, p := range q.line.decide() {
			places[p.entry] = p
		}
	}
	b.judgeReserved()
	for _, e := range b.ordered {
		if e.moving && e.runs() && (e.queue == nil || e.queue.option == nil) {
			turns = append(turns, Turn{Workload: e.key(), Move: true})
		}
		if e.pods != nil && e.position == 0 {
			e.queue.line.placePods(e)
		}
		if !e.awaitsTurn() {
			continue
		}
		p := places[e]
		if p == nil {
			p = b.placeOutOfLine(e)
		}
		if p != nil && p.isChange() {
			p.Workload = e.key()
			turns = append(turns, p.Turn)
		}
	}
	return turns, b.due
}

// awaitsTurn leaves out pods, and the jobs that are still being stopped or that sit out.
func (e *entry) awaitsTurn() bool {
	return e.pods == nil && e.admittedBy == "" && (!e.inactive || e.stop == queues.SetAside)
}

func (p *place) isChange() bool {
	if p.SetAside != "" {
		return !p.inactive || p.Protect != ""
	}
	return p.inactive || p.Revise || p.Protect != ""
}

func (p *place) request(requests []queues.Request) {
	p.Requests = requests
	p.Revise = p.revisable && (p.edited || p.revising || !slices.Equal(requests, p.requests))
}

// placeOutOfLine is for a job that can never start, or has left the charm's queues. It is nil for someone else's.
func (b *Backlog) placeOutOfLine(e *entry) *place {
	p := &place{entry: e}
	if e.queue == nil || e.queue.option == nil {
		local := b.localQueue(e.Namespace, queues.DefaultQueue)
		if local != nil && !b.ownsLocalQueue(local) && kube.AppliedByCharm(queues.LocalQueueKind.Ref(e.Namespace, local.Name), &local.ObjectMeta) {
			// Another application of the charm has the namespace.
			return nil
		}
		p.request(make([]queues.Request, len(e.podSets)))
		return p
	}
	gpuType := ""
	if b.needsType(e) {
		gpuType = b.typeFor(e, nil)
	}
	p.request(b.requestsFor(e, gpuType))
	// Kueue forgets its own refusal while a job is set aside.
	if (len(rationsOf(e, "")) > 0 || e.hasUnbooked()) && !e.refusedByKueue() {
		p.SetAside = "The job can never start: it " + b.neverFits(e) + ". It is queued again when that has changed."
	}
	return p
}

func (l *line) decide() (places []*place) {
	for _, e := range l.queue.waiting {
		if e.tried() {
			for _, own := range l.wanted(e) {
				l.lastPassedOver[own] = e.position
			}
		}
	}
	for _, e := range l.queue.waiting {
		if e.pods != nil {
			l.placePods(e)
		} else if e.awaitsTurn() {
			places = append(places, l.placeOf(e))
		}
	}
	for _, urgent := range []bool{true, false} {
		for _, p := range places {
			if p.SetAside == "" && p.urgent == urgent {
				p.SetAside = l.claim(p.entry, typeIn(p.Requests))
				l.makeRoom(p)
			}
		}
	}
	for _, p := range places {
		if p.SetAside != "" {
			for _, own := range l.wanted(p.entry) {
				l.hasSetAside[own] = true
			}
		}
	}
	return places
}

// makeRoom stops the jobs that Kueue cannot stop for a waiting one.
func (l *line) makeRoom(p *place) {
	if l.queue.held {
		return
	}
	if !l.hasReclaimed {
		holds, short := l.fit(p.entry, usage(nil).ownFree)
		l.hasReclaimed = short == nil
		l.reclaimHidden(p.entry, holds, false)
	}
	if p.SetAside != "" && l.queue.option.Preempt && !l.hasPreempted {
		l.hasPreempted = true
		l.preemptRationed(p.entry, typeIn(p.Requests))
	}
}

// sentBackTime is how long a job that has failed the check stays set aside, unless it fits.
const sentBackTime = 30 * time.Second

func (l *line) placeOf(e *entry) *place {
	now, canStart := l.fitNow(e)
	gpuType := ""
	if canStart && l.steers(e) || l.needsType(e) {
		gpuType = l.typeFor(e, now)
	}
	p := &place{entry: e, urgent: canStart}
	if r := l.blocker(e, gpuType); r != nil {
		p.SetAside = fmt.Sprintf("The job is set aside: queue %s keeps %s for an earlier job that has been overtaken. It keeps its place.", l.queue.name, r.what())
		return p
	}
	isStarting := canStart && (!e.tried() || gpuType != e.selectedType() || l.awaitsRetry(e))
	if isStarting {
		l.start(e, now)
	}
	// Kueue stops other jobs only for one that it sees.
	p.urgent = p.urgent || l.mayPreempt(e)
	isFirst := false
	if !isStarting || e.protected || e.moving {
		isFirst = l.wait(p)
	}
	// Kueue would try a released job at once, and one that it has passed over only a second later.
	followsStart := slices.ContainsFunc(l.wanted(e), func(own *quota) bool { return l.starting[own] > 0 })
	if e.inactive && !canStart && (followsStart || !isFirst && !p.urgent || l.mayStayAside(e)) {
		// It would only be set aside again, so a long queue costs few writes.
		p.SetAside = "The job is set aside until it fits. It keeps its place."
		return p
	}
	if until := e.sentBack.Add(sentBackTime); !canStart && until.After(l.Now) {
		l.due = kube.Earlier(l.due, until)
		p.SetAside = SentBack
		return p
	}
	p.request(l.requestsFor(e, gpuType))
	return p
}

func (l *line) start(e *entry, holdings []holding) {
	l.starting.add(holdings)
	l.room.take(e, holdings)
}

// steers reports whether a job that can start now is given its type, though Kueue would not mix types.
func (l *line) steers(e *entry) bool {
	if n := typedNeed(e); n == nil || n.selected != "" || !e.revisable {
		return false
	}
	// Taking a type back costs a revision, so that waits until Kueue has passed the job over.
	keepsType := e.selectedType() != "" && !e.tried()
	return keepsType || len(e.failedTypes) > 0 || l.blocker(e, "") != nil
}

// mayStayAside reports whether a job lacks quota for which Kueue would stop no job, and which it would give to no other.
func (l *line) mayStayAside(e *entry) bool {
	if l.mayPreempt(e) || l.queue.cohort != "" {
		return false
	}
	if slices.ContainsFunc(l.wanted(e), func(own *quota) bool { return l.lastPassedOver[own] > e.position }) {
		return false
	}
	soon := l.withoutStopping()
	_, short := l.fit(e, soon.free)
	return short != nil
}

// retryTime is longer than Kueue takes to look again at a job that it has passed over, once quota or room has come free.
const retryTime = 5 * time.Second

// awaitsRetry is false once Kueue must have a reason against a job that this model does not know. Later jobs then get their chance.
func (l *line) awaitsRetry(e *entry) bool {
	since := cmp.Or(l.WasStartable[e.uid], l.Now)
	l.Startable[e.uid] = since
	if until := since.Add(retryTime); until.After(l.Now) {
		l.due = kube.Earlier(l.due, until)
		return true
	}
	return false
}

// fitNow returns what a job would hold if it started now. It prefers the type that is selected already, unless the job has failed on it.
func (l *line) fitNow(e *entry) (holdings []holding, fits bool) {
	selected := e.selectedType()
	isUntried := func(gpuType string) bool { return !slices.Contains(e.failedTypes, gpuType) }
	var preferences []func(gpuType string) bool
	if selected != "" && isUntried(selected) {
		preferences = append(preferences, func(gpuType string) bool { return gpuType == selected })
	}
	if len(e.failedTypes) > 0 {
		preferences = append(preferences, isUntried)
	}
	for _, prefers := range append(preferences, func(string) bool { return true }) {
		holdings, short := l.fitWhere(e, func(n *need, own *quota) bool {
			return (own.Type == "" || prefers(own.Type)) && l.room.holds(n, own) && !l.keepsFrom(e, own)
		}, l.starting.free)
		if short == nil {
			return holdings, true
		}
	}
	return nil, false
}

// wanted returns the quotas for which a job competes: those of its GPUs, or else all that it needs.
func (b *Backlog) wanted(e *entry) (quotas []*quota) {
	for _, n := range e.needs {
		if !n.isGPU() && len(quotas) > 0 && quotas[0].isGPU() {
			break
		}
		quotas = append(quotas, b.usable(e.queue, n)...)
	}
	return quotas
}

// rationsOf returns what a job could take of the rationed quotas, if the manager selects that type for it or none.
func rationsOf(e *entry, gpuType string) (holdings []holding) {
	for _, n := range e.needs {
		only := cmp.Or(n.selected, gpuType)
		for _, own := range e.queue.quotas[n.resource] {
			if own.isRationed() && (own.Type == "" || only == "" || own.Type == only) {
				holdings = append(holdings, holding{own, n.total})
			}
		}
	}
	return holdings
}

// Rations reports whether a Workload needs a share of a rationed quota.
func (b *Backlog) Rations(w *queues.Workload) bool {
	e := b.arrival(w)
	return e.queue != nil && e.queue.option != nil && len(rationsOf(e, "")) > 0
}

// claim takes a job's share of the rationed quotas, or says why it cannot. The running
// jobs and all that Kueue may admit then fit together, whatever it does and whenever.
func (b *Backlog) claim(e *entry, gpuType string) (refusal string) {
	needed := rationsOf(e, gpuType)
	for _, h := range needed {
		free := b.claims.free(h.quota)
		if e.hasUnbooked() && h.hasUnbooked {
			free = min(free, h.nominal-h.used-b.claims[h.quota])
		}
		if h.amount > free {
			return fmt.Sprintf("The job is set aside until queue %s has enough %s free. It keeps its place.", e.queue.name, h.Resource)
		}
	}
	b.claims.add(needed)
	return ""
}

// Arrive says why a new Workload must start out set aside, if it must. Otherwise it claims its share of the
// rationed quotas, which only the process that called Turns may do.
func (b *Backlog) Arrive(w *queues.Workload, mayClaim bool) (setAside string) {
	e := b.arrival(w)
	q := e.queue
	if q == nil || q.line == nil {
		return ""
	}
	const judged = "The job is set aside for a moment, until the manager has given it its place."
	isRationed := len(rationsOf(e, "")) > 0
	now, canStart := q.line.fitNow(e)
	gpuType := ""
	if b.needsType(e) {
		gpuType = e.selectedType()
	} else if canStart && q.line.steers(e) {
		gpuType = b.typeFor(e, now)
	}
	if e.hasUnbooked() || b.needsType(e) && gpuType == "" || e.revisable && !slices.Equal(e.requests, b.requestsFor(e, gpuType)) {
		return judged
	}
	if b.neverFits(e) != "" && !isRationed {
		return ""
	}
	if q.line.blocker(e, gpuType) != nil || q.line.isBehindOthers(e, canStart) {
		return fmt.Sprintf("The job is set aside, so that it does not overtake the jobs that wait in queue %s.", q.name)
	}
	if isRationed && !mayClaim {
		return judged
	}
	refusal := b.claim(e, gpuType)
	if refusal == "" {
		q.line.start(e, now)
	}
	return refusal
}

// isBehindOthers lets a job that can start now pass those that are set aside, as it would pass any that do not fit.
func (l *line) isBehindOthers(e *entry, canStart bool) bool {
	return slices.ContainsFunc(l.wanted(e), func(own *quota) bool {
		top, awaited := l.topPriority[own]
		return l.hasSetAside[own] && !canStart || awaited && e.priority < top
	})
}
