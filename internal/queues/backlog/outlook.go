package backlog

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"
)

const maxHolders = 20

// An Outlook is what stands between a waiting job and its start.
type Outlook struct {
	// Holders are the largest few.
	Holders []Holder `result:"holders,omitempty"`
	// StartsBy is empty unless time limits bound what is ahead of the job.
	StartsBy string `result:"starts-by,omitempty"`
}

// A Holder is a running job that has some of what another needs.
type Holder struct {
	Job    `yaml:",inline"`
	GPUs   int64
	For    string
	EndsIn string `yaml:"ends-in,omitempty"`
}

// Outlook is empty unless the job waits for quota or room.
func (b *Backlog) Outlook(j Waiter) (o Outlook) {
	w := b.Why(j)
	if w.Stuck || w.For == Kueue {
		return o
	}
	e := b.entries[j.UID]
	needed := b.neededBy(e, w.For)
	for _, other := range b.ordered {
		if !other.runs() || other.queue == nil || !slices.ContainsFunc(other.holds, needed) {
			continue
		}
		holder := Holder{Job: other.Job, GPUs: other.gpus(), For: duration.HumanDuration(max(b.Now.Sub(other.since), 0))}
		if left, limited := other.timeLeft(b.Now); limited {
			holder.EndsIn = duration.HumanDuration(left)
		}
		o.Holders = append(o.Holders, holder)
	}
	slices.SortStableFunc(o.Holders, func(a, b Holder) int { return cmp.Compare(b.GPUs, a.GPUs) })
	o.Holders = o.Holders[:min(len(o.Holders), maxHolders)]
	if wait, bounded := b.longestWait(e); bounded && w.For != Room {
		o.StartsBy = b.Now.Add(wait).UTC().Format(time.RFC3339)
	}
	return o
}

// neededBy returns a test for what other jobs hold of what this one waits for.
func (b *Backlog) neededBy(e *entry, reason Reason) func(holding) bool {
	if _, short := b.fit(e, (*quota).free); short != nil {
		return func(h holding) bool {
			return slices.ContainsFunc(short.usable, func(own *quota) bool { return own == h.quota || slices.Contains(own.cohort, h.quota) })
		}
	}
	// Without a shortage of quota, it is the nodes that are taken, by any queue's jobs.
	return func(h holding) bool {
		if reason != Room && !slices.Contains(e.queue.quotas[h.Resource], h.quota) {
			return false
		}
		return slices.ContainsFunc(e.needs, func(n *need) bool {
			return n.resource == h.Resource && (n.isGPU() || e.gpus() == 0) && b.fleet.mayUse(n, h.Type)
		})
	}
}

// longestWait plays the queue forward on its own quota, with each job in its turn and running to its limit.
func (b *Backlog) longestWait(e *entry) (wait time.Duration, bounded bool) {
	type run struct {
		held []holding
		end  time.Duration
	}
	var ending []run
	used := usage{}
	start := func(job *entry, held []holding) {
		used.add(held)
		if left, limited := job.timeLeft(b.Now); limited {
			r := run{held, wait + left}
			at, _ := slices.BinarySearchFunc(ending, r, func(a, b run) int { return cmp.Compare(a.end, b.end) })
			ending = slices.Insert(ending, at, r)
		}
	}
	for _, running := range e.queue.admitted {
		if running.runs() {
			start(running, running.holds)
		}
	}
	for _, next := range e.queue.waiting[:e.position] {
		// One that must borrow starts whenever it can.
		if _, borrows := b.fit(next, (*quota).own); borrows != nil && next != e {
			continue
		}
		for {
			held, short := b.fit(next, func(own *quota) int64 { return own.nominal - used[own] })
			if short == nil {
				start(next, held)
				break
			}
			if len(ending) == 0 {
				return 0, false
			}
			used.remove(ending[0].held)
			wait = max(wait, ending[0].end)
			ending = ending[1:]
		}
	}
	return wait, wait > 0
}
