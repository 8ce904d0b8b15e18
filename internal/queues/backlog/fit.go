package backlog

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// A shortage is a resource of which a job asks for more than it can get.
type shortage struct {
	*need
	// usable are the quotas that the job could have, and best the one that offers most, if there is one.
	usable []*quota
	best   *quota
}

// usable returns those of its queue's quotas from which a need could be met.
func (b *Backlog) usable(q *queue, n *need) []*quota {
	quotas := q.quotas[n.resource]
	if len(quotas) == 0 || quotas[0].Type == "" && len(quotas) == 1 {
		return quotas
	}
	return slices.DeleteFunc(slices.Clone(quotas), func(own *quota) bool { return !b.fleet.mayUse(n, own.Type) })
}

// fit returns what a job would get of quotas that each offer so much, or else what it is short of.
// Kueue chooses for each pod set, and this for the whole job: the charm's queues give a job one type of GPU.
func (b *Backlog) fit(e *entry, offers func(*quota) int64) (taken []holding, short *shortage) {
	return b.fitWhere(e, func(*need, *quota) bool { return true }, offers)
}

// fitWhere is fit among the quotas that suit a need.
func (b *Backlog) fitWhere(e *entry, suits func(*need, *quota) bool, offers func(*quota) int64) (taken []holding, short *shortage) {
	for _, n := range e.needs {
		if len(e.queue.quotas[n.resource]) == 0 {
			continue
		}
		usable := b.usable(e.queue, n)
		if len(usable) == 0 {
			return nil, &shortage{need: n}
		}
		i := slices.IndexFunc(usable, func(own *quota) bool { return n.total <= min(offers(own), n.bound(own)) && suits(n, own) })
		if i < 0 {
			best := slices.MaxFunc(usable, func(a, b *quota) int { return cmp.Compare(offers(a), offers(b)) })
			return nil, &shortage{n, usable, best}
		}
		taken = append(taken, holding{usable[i], n.total})
	}
	return taken, nil
}

// bound keeps a need that Kueue does not see within its queue's own quota, since no lender could take it back.
func (n *need) bound(own *quota) int64 {
	if n.unbooked > 0 || n.podSets[0].plain {
		return own.nominal
	}
	return unbounded
}

// awaitsPlacement reports whether a waiting job has its quota, so that it may lack room.
func (b *Backlog) awaitsPlacement(e *entry) bool {
	if !b.Spec.Places() || e.position == 0 || e.queue.option == nil {
		return false
	}
	_, short := b.fit(e, (*quota).free)
	return short == nil
}

// findsNoRoom goes by the nodes, since Kueue's message may be about another flavor that it tried later.
func (b *Backlog) findsNoRoom(e *entry) bool {
	_, short := b.fitWhere(e, b.room.holds, (*quota).free)
	return short != nil && b.awaitsPlacement(e)
}

// neverFits says why a job could not start even alone, if that is so.
func (b *Backlog) neverFits(e *entry) string {
	q := e.queue
	why, known := q.neverFits[e.shape]
	if !known {
		why = cmp.Or(e.unknownDevices, b.exceedsQuota(e), b.exceedsPlacement(e))
		q.neverFits[e.shape] = why
	}
	switch {
	case why != "":
		return why
	case e.refusedByKueue():
		return "is refused by Kueue: " + e.message
	case q.option == nil && e.lacksRoom():
		return b.exceedsNodes(e)
	}
	return ""
}

// refusedByKueue goes by Kueue's reason. In the charm's queues most reasons prove nothing: Kueue may give
// that of the last flavor that it tried, and its view of a quota may be lowered for a while.
func (e *entry) refusedByKueue() bool {
	switch e.reason {
	case "Misconfigured":
		return !strings.Contains(e.message, "doesn't exist") && !strings.Contains(e.message, "inactive") && !strings.Contains(e.message, "selector")
	case "ExceedsMaxQuota", "NoMatchingFlavor":
		return e.queue.option == nil && !e.lacksRoom()
	}
	return false
}

func (b *Backlog) exceedsQuota(e *entry) string {
	_, short := b.fit(e, (*quota).most)
	switch {
	case short == nil:
		return ""
	case short.best == nil && short.selected != "":
		return fmt.Sprintf("selects the type %s, of which queue %s has none", short.selected, e.queue.name)
	case short.best == nil:
		return fmt.Sprintf("has a node affinity that none of the types of queue %s satisfies", e.queue.name)
	}
	best := short.best
	return fmt.Sprintf("asks for %s; queue %s has %s%s%s",
		short.asks(short.total), e.queue.name, short.number(best.nominal), best.ofType(), short.borrowing(min(best.most(), short.bound(best))-best.nominal))
}

// exceedsPlacement is empty without placement, where an autoscaler may add nodes.
func (b *Backlog) exceedsPlacement(e *entry) string {
	if e.queue.option == nil || !b.Spec.Places() {
		return ""
	}
	return b.exceedsNodes(e)
}

// exceedsNodes says why no type's nodes could hold the job if they were empty.
func (b *Backlog) exceedsNodes(e *entry) string {
	if len(b.fleet.nodes) == 0 {
		return ""
	}
	for _, n := range e.needs {
		if n.unbooked > 0 {
			continue
		}
		types := []string{n.selected}
		if usable := b.usable(e.queue, n); len(usable) > 0 && usable[0].Type != "" {
			types = nil
			for _, own := range usable {
				if n.total <= own.most() {
					types = append(types, own.Type)
				}
			}
		}
		if why := b.fleet.tooSmallFor(n, types); why != "" {
			return why
		}
	}
	return ""
}
