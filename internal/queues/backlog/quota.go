package backlog

import (
	"cmp"
	"iter"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/training-operator/internal/gpu"
	"example.com/training-operator/internal/queues"
	"example.com/training-operator/internal/resources"
)

// A queue is a ClusterQueue.
type queue struct {
	name string
	// option is nil for a user's own.
	option  *queues.Queue
	held    bool
	maxTime time.Duration
	// inactive says why Kueue cannot use it, if that is so.
	inactive string
	// quotas has each resource's types or flavors, in the order in which they are tried.
	quotas map[string][]*quota
	// cohort is empty unless it lends and borrows.
	cohort string

	// admitted includes the jobs that are being stopped.
	admitted, waiting []*entry
	holders           []*holder
	// neverFits remembers why a shape can never start here, or that it can.
	neverFits map[*shape]string
	// line is set by Turns.
	line *line
	// prospects are set by prospectOf.
	prospects map[*entry]prospect
}

// A quota is a queue's of one pool, in Kueue's units.
type quota struct {
	queues.Pool
	// flavors are those that have it. Kueue gives a pod one flavor for all its resources, so with placement there can be several.
	flavors                           []string
	nominal, mayBorrow, mayLend, used int64
	// These are parts of used. stopping is about to come free. Of the rest, ofPods is held by holders, and ofServices by those that
	// never end. hidden is held by jobs, and not booked here by Kueue.
	stopping, ofPods, ofServices, hidden int64
	// hidesBorrowing is set if it borrows more than Kueue knows, and hasHiddenBorrower if one of its cohort does.
	hidesBorrowing, hasHiddenBorrower bool
	// hasUnbooked is set while a job uses or awaits some of it that Kueue does not see.
	hasUnbooked bool
	// cohort has the same quota of every queue that lends to this one, and capped those that share mayBorrow. Both include this one.
	cohort, capped []*quota
}

// A holding is an amount of a quota.
type holding struct {
	*quota
	amount int64
}

// A usage is what is taken of quotas, beyond what running jobs use.
type usage map[*quota]int64

func (u usage) add(holdings []holding) {
	for _, h := range holdings {
		u[h.quota] += h.amount
	}
}

func (u usage) remove(holdings []holding) {
	for _, h := range holdings {
		u[h.quota] -= h.amount
	}
}

const unbounded = 1 << 60

func limitOf(name string, limit *resource.Quantity) int64 {
	if limit == nil {
		return unbounded
	}
	return resources.Units(name, *limit)
}

func stopped(policy string) bool { return policy != "" && policy != "None" }

func (b *Backlog) queueOfObject(cq *queues.ClusterQueue) *queue {
	q := &queue{
		name:      cq.Name,
		held:      stopped(cq.Spec.StopPolicy),
		cohort:    cq.Spec.CohortName,
		quotas:    map[string][]*quota{},
		neverFits: map[*shape]string{},
	}
	active := meta.FindStatusCondition(cq.Status.Conditions, "Active")
	if active != nil && active.Status != metav1.ConditionTrue && !q.held {
		q.inactive = active.Message
	}
	for _, group := range cq.Spec.ResourceGroups {
		for _, flavor := range group.Flavors {
			for _, r := range flavor.Resources {
				own := &quota{Pool: queues.Pool{Resource: r.Name}, flavors: []string{flavor.Name}}
				own.nominal = resources.Units(r.Name, r.NominalQuota)
				own.mayBorrow = limitOf(r.Name, r.BorrowingLimit)
				own.mayLend = min(own.nominal, limitOf(r.Name, r.LendingLimit))
				if gpu.Is(r.Name) {
					own.Type = b.flavorTypes[flavor.Name]
				}
				q.quotas[r.Name] = append(q.quotas[r.Name], own)
			}
		}
	}
	return q
}

func (b *Backlog) queueOfOption(option *queues.Queue) *queue {
	q := &queue{
		name:      option.Name,
		option:    option,
		held:      option.Hold,
		maxTime:   option.MaxTime,
		quotas:    map[string][]*quota{},
		neverFits: map[*shape]string{},
	}
	if live := b.queues[option.Name]; live != nil {
		q.inactive = live.inactive
	}
	if option.Borrow {
		q.cohort = b.Spec.App
	}
	flavors := b.Spec.Flavors(option)
	add := func(pool queues.Pool, amount resource.Quantity) {
		units := resources.Units(pool.Resource, amount)
		own := &quota{Pool: pool, flavors: flavors[pool], nominal: units, mayLend: units, mayBorrow: unbounded}
		if limit, capped := option.BorrowCaps[pool.Resource]; capped {
			own.mayBorrow = resources.Units(pool.Resource, limit)
		}
		q.quotas[pool.Resource] = append(q.quotas[pool.Resource], own)
	}
	for name, amount := range option.Quota {
		add(queues.Pool{Resource: name}, amount)
	}
	for name, types := range option.Types {
		for _, t := range types {
			add(queues.Pool{Resource: name, Type: t.Type}, t.Amount)
		}
		for _, own := range q.quotas[name] {
			own.capped = q.quotas[name]
		}
	}
	return q
}

func joinCohorts(all map[string]*queue) {
	type key struct {
		queues.Pool
		cohort, flavor string
	}
	cohorts := map[key][]*quota{}
	for _, q := range all {
		if q.cohort == "" {
			continue
		}
		for _, quotas := range q.quotas {
			for _, own := range quotas {
				k := key{Pool: own.Pool, cohort: q.cohort}
				if q.option == nil {
					k.flavor = own.flavors[0]
				}
				cohorts[k] = append(cohorts[k], own)
			}
		}
	}
	for _, cohort := range cohorts {
		for _, own := range cohort {
			own.cohort = cohort
		}
	}
}

// holdingsOf returns what an admitted job holds of its present queue.
func (b *Backlog) holdingsOf(e *entry) (held []holding) {
	for _, u := range e.uses {
		for _, own := range e.queue.quotas[u.resource] {
			if b.countsTowards(e, u, own) {
				held = append(held, holding{own, u.amount})
			}
		}
	}
	return held
}

// countsTowards takes a job whose type is not known for one of every type.
func (b *Backlog) countsTowards(e *entry, u use, own *quota) bool {
	switch {
	case slices.Contains(own.flavors, u.flavor):
		return true
	case e.queue.option == nil:
		return false
	case own.Type == "":
		return true
	case b.flavorTypes[u.flavor] != "":
		return b.flavorTypes[u.flavor] == own.Type
	}
	if selected := cmp.Or(e.selectedType(), e.selected); u.unbooked && selected != "" {
		return selected == own.Type
	}
	types := b.fleet.typesInUse(e.key())
	return len(types) == 0 || slices.Contains(types, own.Type)
}

// hasUnknownType reports whether only its pods can tell which of its queue's types a job uses.
func (b *Backlog) hasUnknownType(e *entry) bool {
	return e.queue != nil && e.queue.option != nil && slices.ContainsFunc(e.uses, func(u use) bool {
		return len(e.queue.option.Types[u.resource]) > 0 && b.flavorTypes[u.flavor] == ""
	})
}

func (q *queue) admit(e *entry, held []holding) {
	q.admitted = append(q.admitted, e)
	e.holds = held
	for _, h := range held {
		h.used += h.amount
		if !e.runs() {
			h.stopping += h.amount
		}
	}
}

// noteHidden adds up what Kueue does not count of an admitted job against its present queue.
func (b *Backlog) noteHidden(e *entry) {
	e.moved = false
	for _, u := range e.uses {
		quotas := e.queue.quotas[u.resource]
		hasFlavor := slices.ContainsFunc(quotas, func(own *quota) bool { return slices.Contains(own.flavors, u.flavor) })
		if e.admittedBy == e.queue.name && hasFlavor && !u.unbooked || e.queue.option == nil || len(quotas) == 0 || u.amount == 0 {
			continue
		}
		e.moved = e.moved || !u.unbooked
		for _, own := range quotas {
			if b.countsTowards(e, u, own) {
				own.hidden += u.amount
			}
		}
	}
}

// findHiddenBorrowers goes by the fact that a quota cannot be lowered below zero, and that Kueue leaves a held queue out of its cohort.
func (b *Backlog) findHiddenBorrowers() {
	for own, q := range b.optionQuotas() {
		own.hidesBorrowing = own.hidden+own.ofPods > own.nominal || q.held && own.used > own.nominal
		for _, peer := range own.cohort {
			peer.hasHiddenBorrower = peer.hasHiddenBorrower || own.hidesBorrowing
		}
	}
}

// optionQuotas yields those of the option's queues, each with its queue.
func (b *Backlog) optionQuotas() iter.Seq2[*quota, *queue] {
	return func(yield func(*quota, *queue) bool) {
		for _, q := range b.queues {
			for _, quotas := range q.quotas {
				for _, own := range quotas {
					if q.option != nil && !yield(own, q) {
						return
					}
				}
			}
		}
	}
}

// isRationed reports whether the manager must hand it out. Kueue would give it once on each of several flavors, or miss some of its use.
func (q *quota) isRationed() bool { return len(q.flavors) > 1 || q.hasUnbooked || q.hasHiddenBorrower }

func (q *queue) noteUnbooked(e *entry) {
	for _, n := range e.needs {
		for _, own := range q.quotas[n.resource] {
			own.hasUnbooked = own.hasUnbooked || n.unbooked > 0 && q.option != nil
		}
	}
}

// most is what a job could have if no other ran.
func (q *quota) most() int64 {
	var lent int64
	for _, peer := range q.cohort {
		if peer != q {
			lent += peer.mayLend
		}
	}
	return q.nominal + min(q.mayBorrow, lent)
}

// free is what a job could have now. A queue takes back what it has lent.
func (q *quota) free() int64 { return usage(nil).free(q) }

// free is what a job could have beside this usage.
func (u usage) free(q *quota) int64 {
	var spare int64
	for _, peer := range q.cohort {
		if peer != q {
			spare += min(peer.nominal-peer.used-u[peer], peer.mayLend)
		}
	}
	mayBorrow := q.mayBorrow
	for _, other := range q.capped {
		if other != q {
			mayBorrow -= max(other.used+u[other]-other.nominal, 0)
		}
	}
	borrowable := max(min(mayBorrow, spare), 0)
	return max(q.nominal+borrowable-q.used-u[q], 0)
}

// ownFree is what is left of a quota beside this usage, without borrowing.
func (u usage) ownFree(q *quota) int64 { return max(q.nominal-q.used-u[q], 0) }

// attainable is what a need could have once every job has ended. Services do not end.
func (q *quota) attainable(n *need) int64 {
	amount := min(q.most(), n.bound(q)) - q.ofServices
	if n.bound(q) > q.nominal {
		var left int64
		for _, peer := range q.cohort {
			left += peer.nominal - peer.ofServices
		}
		amount = min(amount, max(left, q.nominal-q.ofServices))
	}
	return amount
}

// ofType is a suffix for a figure.
func (q *quota) ofType() string {
	if q.Type == "" {
		return ""
	}
	return " of type " + q.Type
}

func (q *quota) isGPU() bool { return gpu.Is(q.Resource) }
