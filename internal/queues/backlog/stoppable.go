package backlog

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/duration"

	"example.com/training-operator/internal/queues"
)

// stoppable names each running job that the queues let be stopped, and why.
func (b *Backlog) stoppable() (t Tally) {
	var top int32
	for _, class := range queues.Priorities() {
		top = max(top, class.Value)
	}
	for _, value := range b.priorities {
		top = max(top, value)
	}
	for _, e := range b.ordered {
		if !e.runs() || e.queue == nil || e.queue.option == nil {
			continue
		}
		if reasons := b.whyStoppable(e, top); reasons != nil {
			t.add(e, strings.Join(reasons, "; "))
		}
	}
	return t
}

func (b *Backlog) whyStoppable(e *entry, topPriority int32) (reasons []string) {
	option := e.queue.option
	if left := option.MaxTime - e.spent; option.MaxTime > 0 && left <= 0 {
		reasons = append(reasons, "it is past max-time, and would be stopped at once")
	} else if option.MaxTime > 0 {
		reasons = append(reasons, "max-time would stop it in "+duration.HumanDuration(left))
	}
	if option.Preempt && e.priority < topPriority {
		reasons = append(reasons, "a job of higher priority could stop it")
	}
	// Kueue may pick any job of a queue that borrows.
	if slices.ContainsFunc(e.holds, func(h holding) bool { return len(h.cohort) > 1 && h.used > h.nominal }) {
		who := "a lender"
		if b.Spec.Weighted() {
			who = "a lender, or a borrower with less than its share,"
		}
		reasons = append(reasons, fmt.Sprintf("queue %s would be borrowing, so %s could stop it", option.Name, who))
	}
	return reasons
}
