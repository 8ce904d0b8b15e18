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
	awaited, startsBy := b.Awaited(j, b.Why(j))
	if awaited == nil {
		return o
	}
	o.SetStart(startsBy)
	for _, other := range b.ordered {
		if !other.runs() || other.queue == nil {
			continue
		}
		if a := b.admissionOf(other); awaited.Overlaps(a.Share) {
			o.AddHolder(other.Job, *a, b.Now)
		}
	}
	return o
}

// SetStart takes a zero time for none.
func (o *Outlook) SetStart(by time.Time) {
	if !by.IsZero() {
		o.StartsBy = by.UTC().Format(time.RFC3339)
	}
}

// AddHolder keeps it if it is among the largest. Of equal ones, those that were added first stay.
func (o *Outlook) AddHolder(job Job, a Admission, now time.Time) {
	holder := Holder{Job: job, GPUs: a.GPUs, For: duration.HumanDuration(max(now.Sub(a.Since), 0))}
	if !a.EndsBy.IsZero() {
		holder.EndsIn = duration.HumanDuration(max(a.EndsBy.Sub(now), 0))
	}
	o.Holders = append(o.Holders, holder)
	slices.SortStableFunc(o.Holders, func(a, b Holder) int { return cmp.Compare(b.GPUs, a.GPUs) })
	o.Holders = o.Holders[:min(len(o.Holders), maxHolders)]
}
