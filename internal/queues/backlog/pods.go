package backlog

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/queues"
)

// Gated pods wait in line beside the jobs. They never borrow, since nothing may stop them.

// A WaitingPod is one that stays gated.
type WaitingPod struct {
	*queues.Pod
	For Reason
	Why string
}

// gangTime is longer than a job's controller takes between two of its pods, and than a timestamp is coarse.
const gangTime = 2 * time.Second

// gatedEntries returns one for each gated pod, or for all those of a training job, which start together.
func (b *Backlog) gatedEntries() (entries []*entry) {
	groups := map[[3]string][]*queues.Pod{}
	for _, pod := range b.fleet.gated {
		q := b.queueOfPod(pod)
		switch {
		case !pod.WaitsFor(b.Spec.App):
		case q == nil || q.option.PodsBypass || pod.Workload != "":
			b.Ungate = append(b.Ungate, queues.Ungating{Pod: pod, Why: "The pod no longer has to wait for a queue."})
		// It would hold quota while something else holds it back.
		case len(pod.Gate.Others) > 0:
		case pod.Gang != "":
			key := [3]string{pod.Namespace, "gang", pod.Gang}
			groups[key] = append(groups[key], pod)
		default:
			groups[[3]string{pod.Namespace, "pod", pod.Name}] = []*queues.Pod{pod}
		}
	}
	for _, pods := range groups {
		entries = append(entries, b.entryOfPods(pods))
	}
	return entries
}

func (b *Backlog) entryOfPods(pods []*queues.Pod) *entry {
	slices.SortFunc(pods, func(a, b *queues.Pod) int {
		return cmp.Or(a.Created.Compare(b.Created), strings.Compare(a.Name, b.Name))
	})
	first := pods[0]
	w := &queues.Workload{}
	for _, pod := range pods {
		w.Spec.PodSets = append(w.Spec.PodSets, pod.Gate.PodSet)
	}
	e := &entry{
		Job:        Job{"pod", first.Namespace, first.Name},
		shape:      b.shapeOf(w),
		pods:       pods,
		localQueue: queues.DefaultQueue,
		uid:        first.UID,
		priority:   b.priorities[first.Gate.Priority],
		created:    first.Created,
		since:      first.Created,
		protected:  true,
	}
	// The rest of a job waits for such a pod, with its GPUs idle.
	completesGang := first.Gang != "" && slices.ContainsFunc(b.fleet.plain, func(other *queues.Pod) bool {
		return other.Gang == first.Gang && other.Namespace == first.Namespace && !other.Terminating
	})
	e.goesFirst = first.Service && first.Gang == "" || completesGang
	return e
}

// predecessorOf returns a pod of the same owner that a new one replaces: one that is being deleted, or is of an earlier revision.
func predecessorOf(q *queue, pod *queues.Pod) (found *holder) {
	if pod.Owner == nil {
		return nil
	}
	for _, h := range q.holders {
		isSibling := h.Namespace == pod.Namespace && h.Owner != nil && *h.Owner == *pod.Owner && h.Node != ""
		// A StatefulSet's other pods are new replicas.
		if !isSibling || h.replaced || pod.Owner.Kind == "StatefulSet" && h.Name != pod.Name {
			continue
		}
		if h.stopping {
			return h
		}
		if h.Revision != pod.Revision && !h.Created.After(pod.Created) {
			found = h
		}
	}
	return found
}

// placePods starts a gated entry, or has it wait.
func (l *line) placePods(e *entry) {
	pod := e.pods[0]
	if complete := e.pods[len(e.pods)-1].Created.Add(gangTime); pod.Gang != "" && complete.After(l.Now) {
		l.due = kube.Earlier(l.due, complete)
		return
	}
	if n := e.needs[0]; len(l.queue.option.Types[n.resource]) == 0 && l.isSlice(n.resource, e.selected) {
		l.ungate(e, nil, nil, "The pod asks for slices of a GPU, which the quota of whole GPUs does not count.")
		return
	}
	var predecessor *holder
	credit := usage{}
	if len(e.pods) == 1 {
		predecessor = predecessorOf(l.queue, pod)
	}
	if predecessor != nil {
		credit.add(predecessor.holds)
	}
	holds, short := l.fitPods(e, predecessor != nil, func(own *quota) int64 { return l.starting.ownFree(own) + credit[own] })
	switch {
	case short == nil && predecessor != nil:
		l.ungate(e, holds, predecessor, fmt.Sprintf("The pod replaces pod %s, and does not wait.", predecessor.Name))
	case short == nil && !l.queue.held && e.position > 0:
		l.ungate(e, holds, nil, fmt.Sprintf("Queue %s has quota for the pod.", l.queue.name))
	default:
		l.keepGated(e)
	}
}

// fitPods prefers a type that has room, and then one that has nodes.
func (l *line) fitPods(e *entry, replaces bool, offers func(*quota) int64) (holds []holding, short *shortage) {
	for _, suits := range []func(*podSet, *quota) bool{
		func(p *podSet, own *quota) bool { return len(l.nodesWithRoom(p, own.Pool)) > 0 },
		func(p *podSet, own *quota) bool { return len(l.fleet.nodesFor(p, own.Type)) > 0 },
		func(*podSet, *quota) bool { return true },
	} {
		holds, short = l.fitWhere(e, func(n *need, own *quota) bool {
			return (replaces || e.goesFirst || !l.keepsFrom(e, own)) && suits(n.podSets[0], own)
		}, offers)
		if short == nil {
			break
		}
	}
	return holds, short
}

// ungate counts the pods at once, so that nothing later in this backlog gets their GPUs.
func (l *line) ungate(e *entry, holds []holding, predecessor *holder, why string) {
	for i, pod := range e.pods {
		u := queues.Ungating{Pod: pod, Why: why}
		p := e.podSets[i]
		for _, h := range holds {
			if p.requests[h.Resource] == 0 || u.Nodes != nil {
				continue
			}
			if h.Type != "" && p.selected == "" {
				u.Selector = map[string]string{l.Spec.TypeLabel: h.Type}
			}
			// A pod that takes over running GPUs takes nothing back.
			u.Nodes = l.pickNodes(p, h, predecessor == nil)
		}
		if predecessor != nil {
			u.Predecessor = predecessor.UID
			predecessor.replaced = true
		}
		l.Ungate = append(l.Ungate, u)
	}
	for _, h := range holds {
		if predecessor == nil {
			l.reclaim(l.queue, h, false, func(*entry) bool { return true })
		}
	}
	// Kueue is told of them only once they have started: a predecessor that has gone is still counted here.
	for _, h := range holds {
		h.used += h.amount
	}
}

// keepGated has later jobs wait behind the pods, since Kueue would give those any quota that comes free.
func (l *line) keepGated(e *entry) {
	reason, why := l.whyGated(e)
	for _, pod := range e.pods {
		l.WaitingPods = append(l.WaitingPods, WaitingPod{pod, reason, why})
	}
	if e.position > 0 {
		l.wait(&place{entry: e})
	}
}

func (l *line) whyGated(e *entry) (Reason, string) {
	q := l.queue
	subject := "The pod"
	if len(e.pods) > 1 {
		subject = "The pod's job"
	}
	_, short := l.fit(e, l.starting.ownFree)
	switch {
	case e.position == 0:
		return NeverFits, fmt.Sprintf("%s can never start: it %s. Ask for less, or have the queue changed.", subject, l.neverFits(e))
	case q.held:
		return Held, fmt.Sprintf("%s waits for queue %s, which is on hold.", subject, q.name)
	case short == nil:
		return Quota, fmt.Sprintf("%s waits for its turn: queue %s keeps its free GPUs for a job that is ahead.", subject, q.name)
	}
	best := short.best
	return Quota, fmt.Sprintf("%s waits for quota: it asks for %s, and queue %s has %s of its %s%s free. Pods never borrow.",
		subject, short.asks(short.total), q.name, short.number(l.starting.ownFree(best)), short.number(best.nominal), best.ofType())
}

// HasGatedPods reports whether any waits for this application.
func (b *Backlog) HasGatedPods() bool {
	return slices.ContainsFunc(b.fleet.gated, func(pod *queues.Pod) bool { return pod.WaitsFor(b.Spec.App) })
}
