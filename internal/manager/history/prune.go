package history

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/manager/control"
	"example.com/training-operator/internal/runs"
)

const (
	// Bound is on the size of all runs together, as JSON.
	Bound = 150 << 20
	// LeastSize is what a smaller run counts as, which bounds their number and so the cache.
	LeastSize = 3 << 10

	// maxBatch is how many runs are summed up in one write.
	maxBatch = 200
	// maxSumBytes is the size from which a day gets another sum.
	maxSumBytes = 64 << 10
	pruneDelay  = 2 * time.Second
)

// A Pruner deletes runs, and nothing else.
type Pruner struct {
	Client *kube.Client
	Runs   *Stored
	Bound  int64
	// full is set while the runs that cannot be dropped reach the bound. No new one is made then.
	full atomic.Bool
}

func (r *recorder) pruning() control.Reconciler {
	return control.Reconciler{
		Name: "run-retention",
		Watch: func(ctx context.Context, queue control.Queue) {
			r.env.OnSettings(ctx, func() { queue.Add(control.Only) })
			r.runs.OnChange(ctx, func(string, *storedRun) { queue.AddAfter(control.Only, pruneDelay) })
		},
		Reconcile: func(ctx context.Context, _ string) (time.Time, error) {
			wasFull := r.pruner.full.Load()
			again, err := r.pruner.Prune(ctx, r.env.Clock.Now(), r.env.Settings().RunRetention)
			if !wasFull && r.pruner.full.Load() {
				r.env.Log.Info("The runs of unfinished jobs have reached the bound on the history. New jobs get theirs when there is room.")
			}
			return again, err
		},
	}
}

func (r *storedRun) weight() int64 { return max(int64(r.size), LeastSize) }

// Prune deletes the runs that have expired, and then those that exceed the bound. It returns when the next one expires.
func (p *Pruner) Prune(ctx context.Context, now time.Time, retention time.Duration) (next time.Time, err error) {
	var expired []*storedRun
	var total int64
	sizes := map[string]int64{}
	closed := map[string][]*storedRun{}
	for run := range p.Runs.All() {
		if run.sum != nil && run.sum.pending {
			if err := p.finish(ctx, run.ref()); err != nil {
				return next, err
			}
			// The cache may still have the runs that it counts.
			return next, control.ErrNotYet
		}
		if run.ended != 0 {
			expiry := time.Unix(run.ended, 0).Add(retention + time.Second)
			if !expiry.After(now) {
				expired = append(expired, run)
				continue
			}
			next = kube.Earlier(next, expiry)
		}
		total += run.weight()
		sizes[run.namespace] += run.weight()
		if run.ended != 0 && run.sum == nil {
			closed[run.namespace] = append(closed[run.namespace], run)
		}
	}
	if err := kube.InParallel(expired, func(run *storedRun) error { return p.expire(ctx, run, now.Add(-retention)) }); err != nil {
		return next, err
	}
	var excess []*storedRun
	if total > p.Bound {
		// Going a little below makes the batches worth their sums.
		excess, total = oldestOfLargest(closed, sizes, total, p.Bound-p.Bound/50)
	}
	p.full.Store(total > p.Bound)
	return next, p.drop(ctx, excess)
}

// oldestOfLargest picks runs until the total is down to the goal, and returns what is then left.
func oldestOfLargest(closed map[string][]*storedRun, sizes map[string]int64, total, goal int64) (picked []*storedRun, left int64) {
	for _, all := range closed {
		slices.SortFunc(all, func(a, b *storedRun) int {
			return cmp.Or(cmp.Compare(a.ended, b.ended), strings.Compare(a.name, b.name))
		})
	}
	namespaces := slices.Sorted(maps.Keys(closed))
	for total > goal && len(namespaces) > 0 {
		largest := slices.MaxFunc(namespaces, func(a, b string) int { return cmp.Compare(sizes[a], sizes[b]) })
		run := closed[largest][0]
		picked = append(picked, run)
		total -= run.weight()
		sizes[largest] -= run.weight()
		if closed[largest] = closed[largest][1:]; len(closed[largest]) == 0 {
			namespaces = slices.DeleteFunc(namespaces, func(name string) bool { return name == largest })
		}
	}
	return picked, total
}

// expire looks at the run itself, since the cache may be behind.
func (p *Pruner) expire(ctx context.Context, stored *storedRun, before time.Time) error {
	run, err := kube.Get[runs.Run](ctx, p.Client, stored.ref())
	if run == nil || !run.Status.Closed() || run.Status.EndTime.After(before) {
		return err
	}
	_, err = p.Client.Delete(ctx, stored.ref(), &run.ObjectMeta)
	return err
}

// drop takes them by namespace, and by the day on which they ended.
func (p *Pruner) drop(ctx context.Context, excess []*storedRun) error {
	type day struct {
		namespace, date string
	}
	days := map[day][]*storedRun{}
	for _, run := range excess {
		key := day{run.namespace, time.Unix(run.ended, 0).UTC().Format(time.DateOnly)}
		days[key] = append(days[key], run)
	}
	for key, all := range days {
		for batch := range slices.Chunk(all, maxBatch) {
			if err := p.sumUp(ctx, key.namespace, key.date, batch); err != nil {
				return err
			}
		}
	}
	return nil
}

// sumUp counts runs in a sum, and then deletes them. The sum names them meanwhile, so none counts twice if the manager is cut off.
func (p *Pruner) sumUp(ctx context.Context, namespace, date string, batch []*storedRun) error {
	total, err := p.sumOf(ctx, namespace, date)
	if err != nil {
		return err
	}
	status := &total.Status
	for _, stored := range batch {
		run, err := kube.Get[runs.Run](ctx, p.Client, stored.ref())
		if err != nil {
			return err
		}
		if run != nil && run.Status.Closed() {
			status.Dropped.Add(run)
			status.EndTime = runs.Later(status.EndTime, run.Status.EndTime)
		}
	}
	if len(status.Dropped.Pending) == 0 {
		return nil
	}
	status.Message = fmt.Sprintf("%d run(s) that ended on %s were dropped, to keep the history within its bound. They still count in the totals.", status.Dropped.Runs, date)
	if err := write(ctx, p.Client, total); err != nil {
		return err
	}
	return p.finish(ctx, runs.Kind.Ref(namespace, total.Name))
}

// sumOf returns the first of a day's that has room, which may be a new one.
func (p *Pruner) sumOf(ctx context.Context, namespace, date string) (*runs.Run, error) {
	for i := 1; ; i++ {
		name := fmt.Sprintf("dropped-%s-%d", date, i)
		total, err := kube.Get[runs.Run](ctx, p.Client, runs.Kind.Ref(namespace, name))
		switch {
		case err != nil:
			return nil, err
		case total == nil:
			total = newRun(namespace, name)
			total.Labels = map[string]string{runs.StateLabel: runs.Summed}
			total.Status = runs.Status{State: runs.Summed, Dropped: &runs.Dropped{}}
			return total, nil
		case total.Status.Dropped != nil && (len(total.Status.Dropped.Pending) > 0 || len(encode(total)) < maxSumBytes):
			return total, nil
		}
	}
}

// finish deletes the runs that a sum has counted.
func (p *Pruner) finish(ctx context.Context, ref kube.Ref) error {
	total, err := kube.Get[runs.Run](ctx, p.Client, ref)
	if total == nil || total.Status.Dropped == nil || len(total.Status.Dropped.Pending) == 0 {
		return err
	}
	for _, name := range total.Status.Dropped.Pending {
		counted := runs.Kind.Ref(ref.Namespace, name)
		live, err := p.Client.Meta(ctx, counted)
		if live != nil {
			_, err = p.Client.Delete(ctx, counted, live)
		}
		if err != nil {
			return err
		}
	}
	total.Status.Dropped.Pending = nil
	return write(ctx, p.Client, total)
}
