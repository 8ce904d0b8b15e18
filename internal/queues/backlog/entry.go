package backlog

import (
	"cmp"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"example.com/training-operator/internal/queues"
)

// A Job names one in an action's results.
type Job struct{ Kind, Namespace, Name string }

// An entry is what is kept of a Workload, or of gated pods.
type entry struct {
	Job
	*shape
	workload, localQueue string
	uid                  types.UID
	priority             int32
	created              time.Time
	// requests are what the manager has asked for in each pod set. edited is set if release 0.1.0 has written to them.
	requests []queues.Request
	edited   bool
	// revisable is set if the manager can change its job, and revising while it does.
	revisable, revising bool
	// pods is nil for a Workload. goesFirst is set if they wait ahead of the jobs.
	pods      []*queues.Pod
	goesFirst bool

	// admittedBy names the ClusterQueue in which it has quota, also while it is being stopped.
	admittedBy string
	uses       []use
	// assignments are in the order of its pod sets.
	assignments []queues.Assignment
	awaitsCheck bool
	// repacks is how often it has given up its nodes for one rack.
	repacks int
	// predatesCheck is set if it was admitted before its queue had the check.
	predatesCheck bool
	// since is when it began to run or to wait, and spent for how long it has held quota in all.
	since time.Time
	spent time.Duration
	// ownLimit is its owner's on that, and deadline its owner's on one start. Either may be 0.
	ownLimit, deadline time.Duration

	inactive, protected bool
	// moving is set while it is being placed again, and failedTypes are those on which the scheduler found no node for it.
	moving      bool
	failedTypes []string
	// stop is set if it was the charm that made it inactive.
	stop    queues.Stop
	stopWhy string
	// sentBack is when it failed the check, if that is why.
	sentBack time.Time
	// reason and message are Kueue's for not admitting it, and eviction for having stopped it.
	reason, message           string
	eviction, evictionMessage string

	// These are set when the queues are arranged. position counts from 1 among the jobs that can ever start.
	queue       *queue
	recentUsage float64
	holds       []holding
	position    int
	// moved is set if it was admitted under a previous ClusterQueue or flavor, and preempted if it is among the Decisions.
	moved, preempted bool
}

// A use is what Kueue has admitted of a resource on one flavor, which is empty if it does not count that resource.
type use struct {
	resource, flavor string
	amount           int64
	// unbooked is set if Kueue does not see it at all.
	unbooked bool
}

func (b *Backlog) newEntry(w *queues.Workload) *entry {
	job := w.Job()
	e := &entry{
		Job:         Job{strings.ToLower(job.Kind.Name), w.Namespace, job.Name},
		shape:       b.shapeOf(w),
		workload:    w.Name,
		localQueue:  w.Spec.QueueName,
		uid:         w.UID,
		priority:    w.Spec.Priority,
		created:     w.CreationTimestamp.Time,
		edited:      w.EditedByCharm(),
		revisable:   w.IsTrainingJob(),
		revising:    w.AwaitsRevision(),
		since:       w.CreationTimestamp.Time,
		spent:       w.Held(b.Now),
		ownLimit:    time.Duration(w.Spec.MaximumExecutionTimeSeconds) * time.Second,
		inactive:    !w.Active(),
		protected:   w.Protected(),
		moving:      w.IsMoving(),
		failedTypes: w.Attempts().Types,
	}
	for _, p := range w.Spec.PodSets {
		e.requests = append(e.requests, p.Request)
		e.deadline = max(e.deadline, p.Deadline)
	}
	e.stop, e.stopWhy = w.Stopped()
	if e.stopWhy == SentBack {
		e.sentBack = w.StoppedAt()
	}
	// Kueue calls it an eviction when a job is set aside, and keeps that word until it admits the job.
	evicted := w.Condition("Evicted")
	if evicted.Status == metav1.ConditionTrue && (e.inactive && e.stop != queues.SetAside || evicted.Reason != "Deactivated" || w.Status.Admission != nil) {
		e.eviction = evicted.Reason
		e.evictionMessage = evicted.Message
		e.since = evicted.LastTransitionTime.Time
	}
	if w.Status.Admission == nil {
		reservation := w.Condition("QuotaReserved")
		e.reason = reservation.Reason
		e.message = reservation.Message
		return e
	}
	e.admittedBy = w.Status.Admission.ClusterQueue
	e.uses = usesOf(w)
	if w.HasPendingCheck(b.Spec.CheckName()) && e.runs() {
		e.awaitsCheck = !w.IsAdmitted()
		e.repacks = w.Repacks()
		e.predatesCheck = w.IsAdmitted()
	}
	for _, p := range w.Spec.PodSets {
		e.assignments = append(e.assignments, w.AssignmentOf(p.Name))
	}
	for _, n := range e.needs {
		if n.unbooked > 0 {
			e.uses = append(e.uses, use{resource: n.resource, amount: n.unbooked, unbooked: true})
		}
	}
	if e.runs() {
		e.since = w.Admitted()
	}
	return e
}

// usesOf prefers Kueue's own figures, which include a LimitRange's defaults.
func usesOf(w *queues.Workload) (uses []use) {
	for _, p := range w.Spec.PodSets {
		assignment := w.AssignmentOf(p.Name)
		uses = append(uses, use{resource: "pods", flavor: assignment.BookingOf("pods").Flavor, amount: p.Count})
		for _, booked := range assignment.Bookings {
			if booked.Resource != "pods" && booked.Units != 0 {
				uses = append(uses, use{resource: booked.Resource, flavor: booked.Flavor, amount: booked.Units})
			}
		}
		for name := range p.Requests {
			booked := assignment.BookingOf(name)
			// Kueue takes a LimitRange's default for the request of a container that has only a limit.
			if missed := p.Demand(name) - booked.Units; missed > 0 {
				uses = append(uses, use{resource: name, flavor: booked.Flavor, amount: missed, unbooked: booked.Counted})
			}
		}
	}
	return uses
}

func (e *entry) key() string { return e.Namespace + "/" + e.workload }

// runs is false once it is being stopped.
func (e *entry) runs() bool { return e.admittedBy != "" && !e.inactive && e.eviction == "" }

// waitsInLine includes the jobs that the manager will queue again by itself.
func (e *entry) waitsInLine() bool {
	return !e.runs() && (!e.inactive || e.stop.IsTemporary())
}

// compare puts running jobs first, as they were admitted, and then the others as Kueue tries them.
func (e *entry) compare(other *entry) int {
	switch {
	case e.runs() && other.runs():
		return cmp.Or(e.since.Compare(other.since), e.created.Compare(other.created), cmp.Compare(e.uid, other.uid))
	case e.runs():
		return -1
	case other.runs():
		return 1
	}
	return e.compareInLine(other)
}

func (e *entry) compareInLine(other *entry) int {
	if e.goesFirst && !other.goesFirst {
		return -1
	} else if other.goesFirst && !e.goesFirst {
		return 1
	}
	if order := cmp.Or(cmp.Compare(e.recentUsage, other.recentUsage), cmp.Compare(other.priority, e.priority)); order != 0 {
		return order
	}
	if order := e.created.Compare(other.created); order != 0 {
		return order
	}
	// Timestamps have whole seconds, so a job's turn would otherwise depend on its UID.
	if e.keepsTurn() && !other.keepsTurn() {
		return -1
	} else if other.keepsTurn() && !e.keepsTurn() {
		return 1
	}
	return cmp.Compare(e.uid, other.uid)
}

func (e *entry) keepsTurn() bool { return e.moving || e.protected }

// lacksRoom goes by Kueue's message, since its reason is the same as for quota while other jobs could make room.
func (e *entry) lacksRoom() bool { return strings.Contains(e.message, "topology") }

// tried reports whether Kueue has looked at the job since it could last admit it, and has not.
func (e *entry) tried() bool {
	return !e.inactive && e.reason != "" && e.reason != "PendingEvaluation" && e.reason != "Deactivated"
}

// timeLeft is by the shortest of its limits and its queue's, if it has any.
func (e *entry) timeLeft(now time.Time) (left time.Duration, limited bool) {
	if e.pods != nil {
		return 0, false
	}
	var limits []time.Duration
	for _, limit := range []time.Duration{e.ownLimit, e.queue.maxTime} {
		if limit > 0 {
			limits = append(limits, limit-e.spent)
		}
	}
	if e.deadline > 0 && e.runs() {
		limits = append(limits, e.deadline-now.Sub(e.since))
	} else if e.deadline > 0 {
		limits = append(limits, e.deadline)
	}
	if len(limits) == 0 {
		return 0, false
	}
	return max(slices.Min(limits), 0), true
}

// selectedType returns the type that the manager has selected for the job, if any.
func (e *entry) selectedType() string { return typeIn(e.requests) }

func typeIn(requests []queues.Request) string {
	for _, request := range requests {
		if request.Type != "" {
			return request.Type
		}
	}
	return ""
}
