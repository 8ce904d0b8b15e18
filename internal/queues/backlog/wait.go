package backlog

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/duration"

	"example.com/training-operator/internal/queues"
)

// A Reason is what a queued job waits for.
type Reason string

// The reasons.
const (
	Quota           Reason = "quota"
	Room            Reason = "room"
	NeverFits       Reason = "never-fits"
	Held            Reason = "held"
	TimeLimit       Reason = "time-limit"
	Preempted       Reason = "preempted"
	UnknownQueue    Reason = "unknown-queue"
	UnknownPriority Reason = "unknown-priority"
	Kueue           Reason = "kueue"
)

// A Waiter is a suspended job with a queue's label.
type Waiter struct {
	UID                             types.UID
	Namespace, LocalQueue, Priority string
	Created                         time.Time
}

// A Wait says why a job has not started.
type Wait struct {
	// Queue is the ClusterQueue or, if the job reaches none, the name that it gives.
	Queue string `result:"queue"`
	For   Reason `result:"waiting-for"`
	// Position is 0 for a job that cannot start as things are.
	Position int `result:"position,omitempty"`
	// Stuck is set if waiting will not help, and ByAction if resume-jobs will.
	Stuck, ByAction bool
	// Why and Advice are for people.
	Why, Advice string
}

// kueuePatience is far longer than Kueue needs to notice a job.
const kueuePatience = time.Minute

// Why says what a job waits for.
func (b *Backlog) Why(j Waiter) *Wait {
	local := cmp.Or(b.localQueue(j.Namespace, j.LocalQueue), &queues.LocalQueue{})
	known := local.Name != ""
	e := b.entries[j.UID]
	w := &Wait{Queue: cmp.Or(local.Spec.ClusterQueue, j.LocalQueue), Stuck: true}
	switch {
	case !b.installed:
		return w.say(Kueue, "Set the option queues, or submit the job again without the label "+queues.NameLabel+" and not suspended.",
			"the job waits for Kueue to admit it from the queue %q, and Kueue is not installed", j.LocalQueue)
	case e != nil && e.inactive && !e.waitsInLine():
		return w.inactive(e)
	case !known && j.LocalQueue == queues.DefaultQueue && b.memberOf(j.Namespace) != nil:
		w.Stuck = b.Now.Sub(j.Created) > kueuePatience
		return w.say(Kueue, managerRemedy, "the manager has yet to give namespace %s its LocalQueue", j.Namespace)
	case !known:
		return w.say(UnknownQueue, b.queueRemedy(j.Namespace), "the job names the queue %q, which namespace %s does not have", j.LocalQueue, j.Namespace)
	case b.queues[local.Spec.ClusterQueue] == nil:
		return w.say(UnknownQueue, "Add that queue to the option queues, or point the LocalQueue at one that exists.",
			"the job's LocalQueue %q leads to the queue %s, which does not exist", j.LocalQueue, local.Spec.ClusterQueue)
	case e == nil && j.Priority != "" && !slices.Contains(b.Priorities(), j.Priority):
		return w.say(UnknownPriority, fmt.Sprintf("Submit the job again with the label %s set to one of: %s.", queues.PriorityLabel, strings.Join(b.Priorities(), ", ")),
			"the job names the priority %q, which does not exist", j.Priority)
	case e == nil || e.queue == nil:
		w.Stuck = b.Now.Sub(j.Created) > kueuePatience
		return w.say(Kueue, kueueRemedy, "Kueue has not looked at the job, which has no Workload")
	case e.awaitsCheck && e.awaitsStoppingPod():
		w.Stuck = false
		return w.say(Quota, "Wait: it starts when they have gone.", "the job is next in queue %s, and waits for the GPUs of pods that are still stopping", e.queue.name)
	case e.awaitsCheck:
		w.Stuck = b.Now.Sub(e.since) > kueuePatience
		return w.say(Kueue, managerRemedy, "Kueue has reserved quota for the job, and the manager has yet to compare that with the live pods")
	case e.runs():
		w.Stuck = b.Now.Sub(e.since) > kueuePatience
		return w.say(Kueue, kueueRemedy, "the job has its quota, and Kueue has yet to start it")
	}
	if never := b.neverFits(e); never != "" {
		return w.say(NeverFits, "Waiting will not help. Submit a job that fits, or have the queue or the nodes changed: the job is then judged again.", "the job can never start: it %s", never)
	}
	w.Position = b.prospectOf(e).position
	switch q := e.queue; {
	case q.held || stopped(local.Spec.StopPolicy):
		return w.say(Held, "Ask the platform's engineers to lift the hold. The job keeps its place.", "queue %s is on hold, and admits no job", q.name)
	case q.inactive != "":
		return w.say(Held, "Correct what the message names; list-queues shows it too.", "queue %s is inactive: %s", q.name, q.inactive)
	}
	w.Stuck = false
	return b.whyInLine(w, e)
}

func (w *Wait) say(reason Reason, remedy, format string, args ...any) *Wait {
	w.For = reason
	w.Advice = remedy
	w.Why = fmt.Sprintf(format, args...)
	return w
}

func (w *Wait) inactive(e *entry) *Wait {
	requeue := queues.RequeueCommand(e.Namespace, e.workload)
	if e.stop == queues.OverTime || strings.Contains(e.eviction, "MaximumExecutionTimeExceeded") {
		return w.say(TimeLimit, "This runs it again from its command, with a fresh allowance: "+requeue,
			"the job has used up its time, and has given its quota back after %s", duration.HumanDuration(e.spent))
	}
	if e.stop == queues.OnHold {
		return w.say(Held, "Set its suspend to false, or take off its annotation "+queues.HoldAnnotation+". It keeps its place.", "the job's owner holds it")
	}
	if w.ByAction = e.stop == queues.Suspended; w.ByAction {
		return w.say(Held, "", "the suspend-jobs action took the job out of its queue")
	}
	return w.say(Held, "Ask whoever stopped it. This queues it again: "+requeue, "the job's Workload has active: false, so Kueue passes it over")
}

// whyInLine is for a job that will start if it waits.
func (b *Backlog) whyInLine(w *Wait, e *entry) *Wait {
	q := e.queue
	switch _, short := b.fit(e, (*quota).free); {
	case e.stop == queues.PartlyPlaced:
		return w.say(Room, "It is tried again, and starts once that obstacle is gone. list-gpus shows what holds the nodes.", "%s", e.stopWhy)
	case e.eviction == "Preempted":
		return w.say(Preempted, "Wait: Kueue starts it again when there is quota. What it has not saved in a checkpoint is done again.",
			"Kueue preempted the job, which is no fault of it, and it waits again in the queue %q: %s", q.name, e.evictionMessage)
	case short != nil:
		own := max(short.best.nominal-short.best.used, 0)
		w.say(Quota, "Wait for the holders to end. A smaller job, or one of higher priority, may start sooner.", "the job asks for %s; queue %s has %s of its %s%s free%s",
			short.asks(short.total), q.name, short.number(own), short.number(short.best.nominal), short.best.ofType(), short.borrowing(short.best.free()-own))
		if short.best.ofPods > 0 {
			w.Why += fmt.Sprintf("; other pods, such as notebooks, hold %s", short.number(short.best.ofPods))
		}
		return w
	case e.lacksRoom() || b.findsNoRoom(e):
		w.say(Room, "Wait for room, or add nodes. list-gpus shows what holds them, and the largest job that fits now.",
			"queue %s has quota for the job, but the nodes have no room for all its pods at once", q.name)
		if e.lacksRoom() {
			w.Why += ": " + e.message
		}
		if holder := b.fleet.nameTerminating(func(on *node) bool { return b.fleet.mayUse(e.needs[0], on.gpuType) }); holder != "" {
			w.Why = holder + ". Meanwhile " + w.Why
		}
		return w
	case e.position > 1:
		return w.say(Quota, "Wait for the jobs ahead of it.", "queue %s keeps its free quota for a job that is ahead", q.name)
	case e.stop == queues.SetAside:
		return w.say(Kueue, managerRemedy, "queue %s has quota for the job, and the manager has yet to let Kueue admit it", q.name)
	case e.reason == "WaitingForQuota" || e.reason == "WaitingForPreemptedWorkloads":
		return w.say(Quota, "Wait for the quota to come free.", "the job is next in queue %s: %s", q.name, e.message)
	}
	return w.say(Kueue, kueueRemedy, "queue %s has quota for the job, and Kueue has not admitted it yet: %s", q.name, cmp.Or(e.message, "it gives no reason"))
}

const (
	kueueRemedy   = "That takes seconds. If it lasts, read the job's warnings, and run the diagnose action to check Kueue."
	managerRemedy = "That takes seconds. If it lasts, run the diagnose action to check the manager."
)

func (b *Backlog) queueRemedy(namespace string) string {
	names := b.LocalQueues(namespace)
	if len(names) == 0 {
		return "Add the namespace to the option queues, or submit the job again without the label " + queues.NameLabel + "."
	}
	return fmt.Sprintf("Set the job's label %s to one of: %s.", queues.NameLabel, strings.Join(names, ", "))
}

// awaitsStoppingPod reports whether one holds GPUs of the job's queue, or of one that borrows from it.
func (e *entry) awaitsStoppingPod() bool {
	isStopping := func(own *quota) bool { return own.stopping > 0 }
	return slices.ContainsFunc(e.holds, func(h holding) bool { return isStopping(h.quota) || slices.ContainsFunc(h.cohort, isStopping) })
}
