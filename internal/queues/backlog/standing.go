package backlog

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

// This file has what a job's run says of the queues, so that an action can find the holders without reading every Workload.

// A Share is a part of the quotas.
type Share struct {
	// Scope is a queue's name, or its cohort's. It is empty for all.
	Scope string
	// Pools are resources, each followed by its type if it has one.
	Pools []string
}

// Overlaps reports whether an awaited share has any of one that is held.
func (s Share) Overlaps(held Share) bool {
	return (s.Scope == "" || s.Scope == held.Scope) && slices.ContainsFunc(s.Pools, func(awaited string) bool {
		return slices.ContainsFunc(held.Pools, func(pool string) bool {
			return pool == awaited || strings.HasPrefix(pool, awaited+" ") || strings.HasPrefix(awaited, pool+" ")
		})
	})
}

func (s *Share) add(resource, gpuType string) {
	pool := strings.TrimSpace(resource + " " + gpuType)
	if i, known := slices.BinarySearch(s.Pools, pool); !known {
		s.Pools = slices.Insert(s.Pools, i, pool)
	}
}

func (q *queue) scope() string {
	if q.cohort != "" {
		return "cohort " + q.cohort
	}
	return q.name
}

// GPUsOf returns those that a job's Workload asks for.
func (b *Backlog) GPUsOf(j Waiter) int64 {
	if e := b.entries[j.UID]; e != nil {
		return e.gpus()
	}
	return 0
}

// An Admission is what a running job holds. EndsBy is zero if it has no time limit.
type Admission struct {
	Share
	GPUs          int64
	Since, EndsBy time.Time
}

// AdmissionOf returns a job's queue, which is empty if it reaches none, and its admission if it runs.
func (b *Backlog) AdmissionOf(j Waiter) (queue string, admission *Admission) {
	e := b.entries[j.UID]
	if e == nil || e.queue == nil {
		if local := b.localQueue(j.Namespace, j.LocalQueue); local != nil {
			return local.Spec.ClusterQueue, nil
		}
		return "", nil
	}
	if !e.runs() || e.awaitsCheck {
		return e.queue.name, nil
	}
	return e.queue.name, b.admissionOf(e)
}

func (b *Backlog) admissionOf(e *entry) *Admission {
	a := &Admission{Share: Share{Scope: e.queue.scope()}, GPUs: e.gpus(), Since: e.since}
	for _, h := range e.holds {
		a.add(h.Resource, h.Type)
	}
	if left, limited := e.timeLeft(b.Now); limited {
		a.EndsBy = b.Now.Add(left)
	}
	return a
}

// Awaited returns the share that a job with that Wait needs others to give up, and by when they must have.
// The share is nil unless it waits for quota or room.
func (b *Backlog) Awaited(j Waiter, w *Wait) (share *Share, startsBy time.Time) {
	e := b.entries[j.UID]
	if w.Stuck || w.For == Kueue || e == nil || e.queue == nil {
		return nil, startsBy
	}
	if w.For != Room {
		startsBy = b.prospectOf(e).startsBy
	}
	share = &Share{Scope: e.queue.scope()}
	if _, short := b.fit(e, (*quota).free); short != nil {
		for _, own := range short.usable {
			share.add(own.Resource, own.Type)
		}
		return share, startsBy
	}
	// Without a shortage of quota, it is the nodes that are taken, by any queue's jobs.
	if w.For == Room {
		share.Scope = ""
	}
	for _, n := range e.needs {
		if !n.isGPU() && e.gpus() > 0 {
			continue
		}
		usable := b.usable(e.queue, n)
		for _, own := range usable {
			share.add(n.resource, cmp.Or(own.Type, n.selected))
		}
		if len(usable) == 0 {
			share.add(n.resource, n.selected)
		}
	}
	return share, startsBy
}
