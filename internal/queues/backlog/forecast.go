package backlog

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/queues"
)

// maxRows bounds each list of a forecast.
const maxRows = 200

// A Forecast says what other queues would mean for the present jobs.
type Forecast struct {
	CouldStart Tally `result:"could-start"`
	WouldWait  Tally `result:"would-wait"`
	NeverStart Tally `result:"could-never-start"`
	// Borrowing are the running jobs that their queue's own quota would not cover.
	Borrowing Tally `result:"on-borrowed-quota"`
	// Stoppable are the running jobs that the queues would let be stopped.
	Stoppable Tally `result:"could-be-stopped"`
}

// A Tally counts jobs, and keeps the first few.
type Tally struct {
	Count int   `result:"count"`
	Rows  []Row `result:"jobs,omitempty"`
}

// A Row is a job in a forecast.
type Row struct {
	Job   `yaml:",inline"`
	Queue string `yaml:",omitempty"`
	GPUs  int64  `yaml:",omitempty"`
	Why   string `yaml:",omitempty"`
}

func (t *Tally) add(e *entry, why string) {
	if t.Count++; t.Count <= maxRows {
		t.Rows = append(t.Rows, Row{e.Job, cmp.Or(e.queue, &queue{}).name, e.gpus(), why})
	}
}

// Forecast goes by quota alone, and leaves the backlog as it would be with these entries of the option.
func (b *Backlog) Forecast(ctx context.Context, client *kube.Client, entries []queues.Queue) (*Forecast, error) {
	b.Spec.Queues = entries
	for _, e := range b.ordered {
		// Kueue's verdict was about the present queues.
		e.reason = ""
		e.message = ""
	}
	if err := b.readFleet(ctx, client); err != nil {
		return nil, err
	}
	f := &Forecast{Stoppable: b.stoppable()}
	// The jobs that were admitted first get their queue's own quota.
	used := b.usedByPods()
	for _, e := range b.ordered {
		switch q := e.queue; {
		case e.runs() && q != nil:
			if why := e.beyondOwnQuota(used); why != "" {
				f.Borrowing.add(e, why)
			}
		case !e.waitsInLine():
		case q == nil && b.ownsLocalQueue(b.localQueue(e.Namespace, e.localQueue)):
			f.CouldStart.add(e, "its namespace would have no quota")
		case q == nil:
			f.NeverStart.add(e, "its namespace would have no queue "+e.localQueue)
		case e.position == 0:
			f.NeverStart.add(e, "it "+b.neverFits(e))
		case q.held:
			f.WouldWait.add(e, "the queue would be on hold")
		default:
			b.forecastStart(e, f)
		}
	}
	return f, nil
}

func (b *Backlog) forecastStart(e *entry, f *Forecast) {
	taken, short := b.fit(e, (*quota).free)
	if short != nil {
		f.WouldWait.add(e, fmt.Sprintf("it asks for %s, and %s would be free", short.asks(short.total), short.number(short.best.free())))
		return
	}
	e.queue.admit(e, taken)
	f.CouldStart.add(e, "")
}

// beyondOwnQuota adds a running job to what is used, and says why its queue's own quota does not cover it, if that is so.
func (e *entry) beyondOwnQuota(used usage) (why string) {
	held := usage{}
	held.add(e.holds)
	for _, n := range e.needs {
		quotas := e.queue.quotas[n.resource]
		if len(quotas) > 0 && !slices.ContainsFunc(quotas, func(own *quota) bool { return held[own] > 0 }) {
			why = cmp.Or(why, "the queue would have no quota of its type")
		}
		for _, own := range quotas {
			if left := max(own.nominal-used[own], 0); held[own] > left {
				why = cmp.Or(why, fmt.Sprintf("it holds %s, and %s of the queue's own would be left", n.asks(held[own]), n.number(left)))
			}
		}
	}
	used.add(e.holds)
	switch {
	case why == "":
		return ""
	case e.queue.cohort == "":
		return why + "; it would run on"
	}
	return why + "; a lender could stop it"
}
