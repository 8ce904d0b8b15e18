package queueing

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/manager/api"
	"example.com/training-operator/internal/manager/control"
	"example.com/training-operator/internal/queues"
)

// quotas keeps Kueue's objects as the option, the namespaces and the running jobs call for.
type quotas struct {
	*State
	throttle
	// failingSince is zero while its writes succeed.
	failingSince time.Time
}

const (
	quotasPause = 100 * time.Millisecond
	// retryInterval is short, as a hook may be waiting for Kueue's webhook to come up.
	retryInterval = 500 * time.Millisecond
	// reportAfter keeps a rollout of Kueue out of the status.
	reportAfter = 10 * time.Second
)

func newQuotas(s *State) *quotas { return &quotas{State: s} }

func (q *quotas) reconciler() control.Reconciler {
	return control.Reconciler{Name: "quotas", Reconcile: q.reconcile, Watch: func(ctx context.Context, queue control.Queue) {
		enqueue := func() { queue.Add(control.Only) }
		q.onChange(ctx, enqueue)
		follow(ctx, q.namespaces, enqueue)
		follow(ctx, q.topologies, enqueue)
		follow(ctx, q.checks, enqueue)
	}}
}

// A target is what the objects should be like at one time.
type target struct {
	settings      *control.Settings
	spec          queues.Spec
	members       queues.Members
	adjustments   queues.Adjustments
	hasEditedJobs bool
	// keepsQueues is set while pods wait, since the manager stops looking at those once the queues are gone.
	keepsQueues bool
	// due is when time alone next changes it.
	due time.Time
	// behind is set if the jobs may have changed since they were counted.
	behind bool
}

func (q *quotas) reconcile(ctx context.Context, _ string) (again time.Time, err error) {
	if err := q.wait(ctx); err != nil {
		return time.Time{}, nil
	}
	began := time.Now()
	live := q.inventory()
	t := q.target(live)
	changes, err := q.plan(t, live)
	// Every change of a job brings a run, and few bring a change of a quota.
	q.pause(quotasPause + pauseAfter(time.Since(began)))
	if err == nil {
		err = q.write(ctx, changes)
	}
	now := q.env.Clock.Now()
	if err != nil {
		return now.Add(q.fail(ctx, err)), nil
	}
	q.failingSince = time.Time{}
	if changes.any() {
		// The cache shows a write in less, and that brings the next run.
		return now.Add(retryInterval), nil
	}
	report := q.reportOf(t, changes.foreign)
	q.env.Report.Update(func(r *api.Report, _ bool) {
		r.Settings = t.settings.Digest
		r.Failure = ""
		r.Queues = report
	})
	if t.behind {
		return now.Add(retryInterval), nil
	}
	return t.due, nil
}

// fail returns how soon to try again.
func (q *quotas) fail(ctx context.Context, err error) time.Duration {
	now := q.env.Clock.Now()
	if q.failingSince.IsZero() && ctx.Err() == nil {
		q.failingSince = now
		q.env.Log.Error(err, "The manager cannot apply the queues, and keeps trying.")
	}
	lasting := now.Sub(q.failingSince) > reportAfter
	if lasting || kube.IsPolicyRefusal(err) {
		q.env.Report.Update(func(r *api.Report, _ bool) { r.Failure = cmp.Or(r.Failure, err.Error()) })
	}
	if lasting {
		return 4 * retryInterval
	}
	return retryInterval
}

func (q *quotas) target(live kube.Inventory) (t target) {
	q.mu.Lock()
	v := q.current()
	t.settings = v.settings
	t.spec = v.Spec
	t.adjustments = v.Adjustments()
	t.hasEditedJobs = v.HasEditedJobs()
	t.behind = q.pinned
	t.keepsQueues = len(v.Spec.Queues) == 0 && v.HasGatedPods()
	t.due = v.due
	q.mu.Unlock()

	var withOwnQueue []string
	for ref, meta := range live {
		if ref.Kind == queues.LocalQueueKind && ref.Name == queues.DefaultQueue && !q.mayWrite(ref, meta) {
			withOwnQueue = append(withOwnQueue, ref.Namespace)
		}
	}
	t.members = t.spec.Members(q.namespaces.Keys(), withOwnQueue)
	return t
}

func (q *quotas) reportOf(t target, foreign []kube.Ref) *api.QueueReport {
	report := &api.QueueReport{
		Moving:     map[string]int{},
		Retired:    t.adjustments.Retired,
		Unqueued:   t.adjustments.Unqueued,
		Awaited:    t.spec.Awaited(t.members),
		Foreign:    foreign,
		EditedJobs: t.hasEditedJobs,
	}
	for name, a := range t.adjustments.Queues {
		if a.Moving > 0 {
			report.Moving[name] = a.Moving
		}
	}
	nodes := slices.SortedFunc(q.env.Nodes.All(), func(a, b *queues.Node) int { return strings.Compare(a.Name, b.Name) })
	if len(nodes) > 0 && len(t.spec.Queues) > 0 {
		report.Mismatches = t.spec.Mismatches(nodes)
	}
	return report
}
