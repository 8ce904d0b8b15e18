package watcher

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"example.com/training-operator/internal/kube"
)

const (
	// batchWindow lets one wake-up serve all that one command has changed.
	batchWindow = 25 * time.Millisecond
	// An unsettled outcome is checked again after 5, 10, 20, 40 and 80 seconds,
	// and then left to update-status.
	firstRecheck = 5 * time.Second
	maxRechecks  = 5
)

const (
	waking    = "waking the charm: "
	contested = "it keeps changing"
)

// IsRoutine reports whether one of the watcher's messages needs no attention.
func IsRoutine(message string) bool {
	return strings.HasPrefix(message, waking) && !strings.Contains(message, contested)
}

// A loop compares the cluster with the last hook's record, and wakes the charm when they differ.
type loop struct {
	cluster cluster
	// load waits for any hook to end. It returns nil when the watcher is to stop.
	load func() (*record, error)
	wake func(context.Context) error
	log  func(string)
	// changed gets a signal when the cluster or the record may have changed.
	changed chan struct{}

	backoff  backoff
	rechecks int
	// failures counts the reads or wake-ups that have failed in a row.
	failures  int
	notBefore time.Time
}

func (l *loop) run(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	l.backoff = backoff{}
	live := &cache{cluster: l.cluster, changed: l.changed, feeds: map[kube.Selection]*feed{}}
	var followed time.Time
	for {
		r, err := l.load()
		if r == nil {
			return err
		}
		if !r.Written.Equal(followed) {
			live.follow(ctx, r.Selections)
			followed = r.Written
		}
		var alarm <-chan time.Time
		items, ok := live.items()
		if !ok {
			l.rechecks = 0
		} else if next := l.step(ctx, *r, items); !next.IsZero() {
			alarm = time.After(time.Until(next))
		}
		select {
		case <-ctx.Done():
			return nil
		case <-alarm:
		case <-l.changed:
			time.Sleep(batchWindow)
		}
	}
}

func flatten(items map[kube.Selection][]item) []item {
	return slices.Concat(slices.Collect(maps.Values(items))...)
}

// step wakes the charm if that is due. It returns when to look again even if nothing changes.
func (l *loop) step(ctx context.Context, r record, items map[kube.Selection][]item) time.Time {
	now := time.Now()
	if now.Before(l.notBefore) {
		return l.notBefore
	}
	if !r.Unsettled {
		l.rechecks = 0
	}
	var times []time.Time
	for _, it := range flatten(items) {
		if !it.overdue.Before(now) {
			times = append(times, it.overdue.Add(time.Millisecond))
		}
	}
	differences := r.differences(flatten(items), now)
	for _, d := range differences {
		if due := l.backoff.due(d); due.After(now) {
			times = append(times, due)
		} else {
			return l.attempt(l.wakeForChanges(ctx, r, items, differences))
		}
	}
	if r.Unsettled && l.rechecks < maxRechecks {
		due := r.Written.Add(doubled(firstRecheck, l.rechecks, maxRepairDelay))
		if !due.After(now) {
			l.rechecks++
			return l.attempt(l.wakeFor(ctx, r, "the last outcome was not final"))
		}
		times = append(times, due)
	}
	if len(times) == 0 {
		return time.Time{}
	}
	return slices.MinFunc(times, time.Time.Compare)
}

var errWatchLags = errors.New("a watch is behind the API server")

// attempt slows down after a failure, and returns when to look again.
func (l *loop) attempt(err error) time.Time {
	switch {
	case errors.Is(err, errWatchLags):
		return time.Now().Add(time.Second)
	case err == nil:
		l.failures = 0
	default:
		if l.failures == 0 {
			l.log(err.Error())
		}
		l.notBefore = time.Now().Add(doubled(time.Second, l.failures, time.Minute))
		l.failures++
	}
	return time.Now()
}

// wakeForChanges first reads the kinds that differ again: a watch may not yet
// have delivered what the hook wrote.
func (l *loop) wakeForChanges(ctx context.Context, r record, items map[kube.Selection][]item, suspected []difference) error {
	for s := range items {
		if !slices.ContainsFunc(suspected, func(d difference) bool { return d.is(s.Kind) || d.is(kube.Lease) && s.Kind == kube.Pod }) {
			continue
		}
		objects, _, err := l.cluster.list(ctx, s)
		if err != nil {
			return err
		}
		items[s] = nil
		for _, o := range objects {
			items[s] = append(items[s], o.item(s))
		}
	}
	now := time.Now()
	due := slices.DeleteFunc(r.differences(flatten(items), now), func(d difference) bool { return l.backoff.due(d).After(now) })
	if len(due) == 0 {
		return errWatchLags
	}
	// A hook that has begun meanwhile may be the author.
	if current, err := l.load(); current == nil || !current.Written.Equal(r.Written) {
		return err
	}
	var reasons []string
	for _, d := range due {
		reason := d.String()
		if delay := l.backoff.note(d, now); delay > 0 {
			reason += fmt.Sprintf(" (%s, so the next wake-up for it waits %s)", contested, delay)
		}
		reasons = append(reasons, reason)
	}
	l.rechecks = 0
	return l.wakeFor(ctx, r, strings.Join(reasons, "; "))
}

func (l *loop) wakeFor(ctx context.Context, r record, reason string) error {
	if l.failures == 0 {
		l.log(waking + reason)
	}
	if err := l.wake(ctx); err != nil {
		return err
	}
	current, err := l.load()
	if current != nil && current.Written.Equal(r.Written) {
		return errors.New("cannot wake the charm: it ran but did not reconcile")
	}
	return err
}
