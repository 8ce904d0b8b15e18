package jobs

import (
	"context"
	"errors"
	"slices"
)

// A Census counts jobs, and keeps only the newest few.
type Census struct {
	Totals
	ByKind      map[string]int
	ByState     map[State]int
	ByCause     map[Cause]int
	ByNamespace map[string]Totals
	// Unfinished counts by kind the jobs that still need a controller.
	Unfinished map[string]int
	Newest     []Job
	// Message says why there are no jobs.
	Message string
}

// Totals sum up some jobs.
type Totals struct {
	Jobs, Running, Stuck int
	// GPUs are asked for by unfinished jobs, and GPUsInUse held by pods.
	GPUs, GPUsInUse int64
}

// Stuck reports whether the job should be running, and something keeps it from that.
func (j Job) Stuck() bool {
	return j.Cause != "" && slices.Contains([]State{Created, Running, Restarting}, j.State)
}

func (t Totals) plus(j Job) Totals {
	t.Jobs++
	t.GPUsInUse += j.GPUsInUse
	if !j.State.Finished() {
		t.GPUs += j.GPUs
	}
	if j.State == Running {
		t.Running++
	}
	if j.Stuck() {
		t.Stuck++
	}
	return t
}

// TakeCensus counts the jobs that match, and keeps at most limit of them.
func (c *Cluster) TakeCensus(ctx context.Context, f Filter, limit int) (*Census, error) {
	q, err := c.parse(f)
	if err != nil {
		return nil, err
	}
	census := &Census{
		ByKind: map[string]int{}, ByState: map[State]int{}, ByCause: map[Cause]int{}, ByNamespace: map[string]Totals{}, Unfinished: map[string]int{},
	}
	err = c.eachMatch(ctx, q, func(j Job) error {
		census.add(j, limit)
		return nil
	})
	if err != nil || census.Jobs > 0 {
		return census, err
	}
	census.Message = noMatch("job", f)
	err = c.requireNamespace(ctx, q.Namespace)
	if missing, ok := errors.AsType[noNamespaceError](err); ok {
		census.Message, err = missing.Error(), nil
	}
	return census, err
}

func (c *Census) add(j Job, limit int) {
	c.Totals = c.plus(j)
	c.ByNamespace[j.Namespace] = c.ByNamespace[j.Namespace].plus(j)
	c.ByKind[j.Kind.Option]++
	c.ByState[j.State]++
	if j.Stuck() {
		c.ByCause[j.Cause]++
	}
	if !j.State.Finished() {
		c.Unfinished[j.Kind.Option]++
	}
	at, _ := slices.BinarySearchFunc(c.Newest, j, func(kept, j Job) int {
		if kept.Created.Before(j.Created) {
			return 1
		}
		return -1
	})
	c.Newest = slices.Insert(c.Newest, at, j)
	c.Newest = c.Newest[:min(len(c.Newest), limit)]
}
