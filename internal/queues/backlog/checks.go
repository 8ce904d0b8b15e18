package backlog

import (
	"maps"
	"slices"

	"example.com/training-operator/internal/queues"
)

// Decisions are what the manager should do about starts, beside the turns. Workloads are named by their Key.
type Decisions struct {
	// Pass are the jobs that may start, and SendBack those that must give up the quota which Kueue has reserved.
	Pass, SendBack []string
	// Repack are those that must give up their nodes, so that Kueue puts them in one rack.
	Repack      []string
	Preempt     []Preemption
	Ungate      []queues.Ungating
	WaitingPods []WaitingPod
}

// A Preemption stops a job that Kueue would not stop.
type Preemption struct{ Workload, Why string }

// SentBack is why such a job is set aside.
const SentBack = "The job is set aside: pods that Kueue does not count hold the GPUs of its queue. It keeps its place."

// judgeReserved decides for each job that awaits the check, in the order in which Kueue reserved their quota.
func (b *Backlog) judgeReserved() {
	for _, e := range b.ordered {
		// Kueue would stop it when it replaces one of its nodes.
		if e.predatesCheck && !e.preempted {
			b.Pass = append(b.Pass, e.key())
		}
	}
	reserved := slices.DeleteFunc(slices.Clone(b.ordered), func(e *entry) bool { return !e.awaitsCheck || e.preempted })
	if len(reserved) == 0 {
		return
	}
	now := usage{}
	for _, e := range reserved {
		now.remove(e.holds)
	}
	soon := b.withoutStopping()
	for own, amount := range now {
		soon[own] += amount
	}
	for _, e := range reserved {
		if !soon.covers(e.holds) {
			b.SendBack = append(b.SendBack, e.key())
			continue
		}
		b.reclaimHidden(e, e.holds, true)
		if now.covers(e.holds) && !slices.ContainsFunc(e.holds, now.awaitsBorrower) && !b.awaitsRack(e) {
			b.Pass = append(b.Pass, e.key())
		}
		now.add(e.holds)
		soon.add(e.holds)
	}
}

// withoutStopping is the usage once all that is being stopped has gone.
func (b *Backlog) withoutStopping() usage {
	gone := usage{}
	for own := range b.optionQuotas() {
		if own.stopping > 0 {
			gone[own] = -own.stopping
		}
	}
	return gone
}

// covers reports whether the holdings fit beside this usage.
func (u usage) covers(holdings []holding) bool {
	u = maps.Clone(u)
	for _, h := range holdings {
		if h.amount > u.free(h.quota) {
			return false
		}
		u[h.quota] += h.amount
	}
	return true
}

// overdraft is by how much a quota's cohort exceeds all its members' quotas, beside this usage.
func (u usage) overdraft(own *quota) (amount int64) {
	for _, peer := range own.cohort {
		amount += peer.used + u[peer] - peer.nominal
	}
	return amount
}

// awaitsBorrower reports whether the GPUs that a lender takes back are still held by pods that are stopping.
func (u usage) awaitsBorrower(h holding) bool {
	return u.overdraft(h.quota)+h.amount > 0 && slices.ContainsFunc(h.cohort, func(peer *quota) bool {
		return peer != h.quota && peer.stopping > 0 && peer.used+u[peer] > peer.nominal
	})
}
