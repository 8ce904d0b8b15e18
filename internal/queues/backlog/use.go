package backlog

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"example.com/training-operator/internal/gpu"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/queues"
)

// A team's use is the GPUs of its live pods. This file counts those that Kueue has not booked.

// A holder is such a pod.
type holder struct {
	*queues.Pod
	holds []holding
	// seen is when it became one. gone is when it was first missed, or zero while it exists.
	seen, gone time.Time
	// stopping is set if its GPUs are about to come free, and replaced once another pod has taken them over.
	stopping, replaced bool
}

// Holders are those of one backlog, for the next to go on from.
type Holders map[types.UID]*holder

const (
	// cleanUpTime is longer than a controller takes to delete the pods of a job that has ended.
	cleanUpTime = 3 * time.Second
	// replaceTime is longer than a controller takes to replace a pod that has gone. After an eviction, a Job backs off first.
	replaceTime        = 5 * time.Second
	replaceEvictedTime = 30 * time.Second
)

// countPods adds the holders to their queues' use.
func (b *Backlog) countPods() {
	b.Holders = Holders{}
	sharedClaims := map[claimKey]bool{}
	for key, pods := range b.fleet.pods {
		q := b.memberOf(pods[0].Namespace)
		if q == nil || q.option == nil {
			continue
		}
		// A job that awaits the check has only the pods of its last start.
		if e := b.byKey[key]; e != nil && e.admittedBy != "" && !e.awaitsCheck {
			b.countExcess(q, e, pods)
			continue
		}
		for _, pod := range pods {
			b.countPod(q, pod, b.gpusOf(pod, sharedClaims))
		}
	}
	for _, pod := range b.fleet.plain {
		if q := b.queueOfPod(pod); q != nil {
			b.countPod(q, pod, b.gpusOf(pod, sharedClaims))
		}
	}
	b.countDeparted()
}

// queueOfPod returns nil for a pod that no quota of the option covers.
func (b *Backlog) queueOfPod(pod *queues.Pod) *queue {
	q := b.memberOf(pod.Namespace)
	if q == nil || q.option == nil || queues.IsSystemNamespace(pod.Namespace) {
		return nil
	}
	return q
}

// gpusOf adds to a pod's requests what it claims. shared has the claims that are counted already.
func (b *Backlog) gpusOf(pod *queues.Pod, shared map[claimKey]bool) []queues.Amount {
	gpus := slices.Clip(pod.GPUs)
	for _, ref := range pod.Claims {
		key := claimKey{pod.Namespace, ref}
		if shared[key] {
			continue
		}
		shared[key] = ref.Shared != ""
		claimed, _ := b.devices.gpusOf(pod.Namespace, ref)
		for resource, count := range claimed {
			gpus = append(gpus, queues.Amount{Resource: resource, Units: count})
		}
	}
	return gpus
}

// countExcess counts what an admitted job's pods have beyond its admission. Those that are stopping are taken to be the surplus.
func (b *Backlog) countExcess(q *queue, e *entry, pods []*queues.Pod) {
	left := map[string]int64{}
	for _, u := range e.uses {
		left[u.resource] += u.amount
	}
	for _, terminating := range []bool{false, true} {
		for _, pod := range pods {
			if pod.Terminating != terminating {
				continue
			}
			var excess []queues.Amount
			for _, held := range pod.GPUs {
				left[held.Resource] -= held.Units
				if over := min(-left[held.Resource], held.Units); over > 0 {
					excess = append(excess, queues.Amount{Resource: held.Resource, Units: over})
				}
			}
			b.countPod(q, pod, excess)
		}
	}
}

func (b *Backlog) countPod(q *queue, pod *queues.Pod, gpus []queues.Amount) {
	on := b.fleet.byName[pod.Node]
	// Such a pod may never go, and its GPUs are of no use to anyone.
	isLost := pod.Terminating && pod.Node != "" && (on == nil || !on.UnreachableSince.IsZero())
	if len(gpus) == 0 || pod.Gated || isLost {
		return
	}
	h := &holder{Pod: pod, holds: b.holdingsOfPod(q, pod, gpus), stopping: pod.Terminating}
	if before := b.WereHolders[pod.UID]; before != nil {
		h.seen = before.seen
	} else if b.WereHolders != nil {
		h.seen = b.Now
	}
	if deadline := h.seen.Add(cleanUpTime); pod.Workload != "" && deadline.After(b.Now) && !h.stopping {
		h.stopping = true
		b.due = kube.Earlier(b.due, deadline)
	}
	b.Holders[pod.UID] = h
	b.hold(q, h)
}

// holdingsOfPod takes a pod whose type is not known yet for one of every type.
func (b *Backlog) holdingsOfPod(q *queue, pod *queues.Pod, gpus []queues.Amount) (holds []holding) {
	gpuType, known := pod.NodeSelector[b.Spec.TypeLabel]
	if on := b.fleet.byName[pod.Node]; on != nil {
		gpuType, known = on.gpuType, true
	}
	for _, held := range gpus {
		for _, own := range q.quotas[held.Resource] {
			if own.Type == "" && !b.isSlice(held.Resource, gpuType) || own.Type != "" && (own.Type == gpuType || !known) {
				holds = append(holds, holding{own, held.Units})
			}
		}
	}
	return holds
}

// isSlice reports whether a resource means whole GPUs on other nodes, and slices on those of a type.
func (b *Backlog) isSlice(resource, gpuType string) bool {
	return gpu.IsSlicedType(gpuType) && slices.ContainsFunc(b.fleet.nodes, func(n *node) bool {
		return n.Allocatable[resource] > 0 && !gpu.IsSlicedType(n.gpuType)
	})
}

func (b *Backlog) hold(q *queue, h *holder) {
	q.holders = append(q.holders, h)
	for _, held := range h.holds {
		held.used += held.amount
		switch {
		case h.stopping:
			held.stopping += held.amount
		case h.Service:
			held.ofServices += held.amount
			fallthrough
		default:
			held.ofPods += held.amount
		}
	}
}

// countDeparted keeps the GPUs of a deleted pod for its replacement, which a StatefulSet creates only after it has gone.
func (b *Backlog) countDeparted() {
	replaced := map[types.UID]bool{}
	for _, h := range b.Holders {
		replaced[h.Replaces] = true
	}
	for uid, h := range b.Holders {
		h.replaced = replaced[uid]
	}
	for uid, before := range b.WereHolders {
		wasDeleted := before.Service || before.Terminating
		if b.Holders[uid] != nil || replaced[uid] || !wasDeleted || before.Owner == nil || before.Node == "" || before.Workload != "" {
			continue
		}
		h := &holder{Pod: before.Pod, gone: cmp.Or(before.gone, b.Now), stopping: true}
		deadline := h.gone.Add(replaceTime)
		if h.Evicted {
			deadline = h.gone.Add(replaceEvictedTime)
		}
		if q := b.queueOfPod(h.Pod); q != nil && deadline.After(b.Now) {
			h.holds = b.holdingsOfPod(q, h.Pod, h.GPUs)
			b.Holders[uid] = h
			b.hold(q, h)
			b.due = kube.Earlier(b.due, deadline)
		}
	}
}

// usedByPods is the part of each quota's use that is the holders'.
func (b *Backlog) usedByPods() usage {
	used := usage{}
	for own := range b.optionQuotas() {
		used[own] = own.ofPods
	}
	return used
}
