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
	// lastSwitch is when it last held a queue or moved a namespace, or else when it started.
	lastSwitch time.Time
	// failingSince is zero while its writes succeed.
	failingSince time.Time
}

const (
	// switchTime lets Kueue finish an admission under a queue's previous names, and that reach the cache.
	switchTime = 1500 * time.Millisecond
	// retryInterval is short, as a hook may be waiting for Kueue's webhook to come up.
	retryInterval = 500 * time.Millisecond
	// reportAfter keeps a rollout of Kueue out of the status.
	reportAfter = 10 * time.Second
)

func newQuotas(s *State) *quotas { return &quotas{State: s} }

func (q *quotas) reconciler() control.Reconciler {
	return control.Reconciler{Name: "quotas", Reconcile: q.reconcile, Watch: func(ctx context.Context, queue control.Queue) {
		q.lastSwitch = q.env.Clock.Now()
		enqueue := func() { queue.Add(control.Only) }
		q.onChange(ctx, enqueue)
		follow(ctx, q.namespaces, enqueue)
		follow(ctx, q.topologies, enqueue)
	}}
}

// A target is what the objects should be like at one time.
type target struct {
	settings    *control.Settings
	spec        queues.Spec
	members     queues.Members
	adjustments queues.Adjustments
	// switching are the queues that are held while their jobs are counted, and beginning those among them that are not held yet.
	switching, beginning []string
	hasEditedJobs        bool
	// behind is set if the jobs have changed since they were counted.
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
	q.spent(began)
	if err == nil {
		err = q.write(ctx, changes)
	}
	now := q.env.Clock.Now()
	if len(t.beginning) > 0 {
		q.lastSwitch = now
	}
	if err != nil {
		return now.Add(q.fail(ctx, err)), nil
	}
	q.failingSince = time.Time{}
	if len(t.switching) > 0 || changes.any() {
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
	return time.Time{}, nil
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
	t.behind = q.pinned && q.jobsChanged.Load()
	hasJobs := v.HasJobs()
	q.mu.Unlock()

	var owned, withOwnQueue []string
	for ref, meta := range live {
		switch ours := q.env.App.Owns(ref, meta); {
		case ref.Kind == queues.ClusterQueueKind && ours:
			owned = append(owned, ref.Name)
		case ref.Kind == queues.LocalQueueKind && ref.Name == queues.DefaultQueue && !ours && !kube.Adopted(meta):
			withOwnQueue = append(withOwnQueue, ref.Namespace)
		}
	}
	t.members = t.spec.Members(q.namespaces.Keys(), withOwnQueue)
	if hasJobs {
		q.findSwitching(&t)
	}
	// A queue that is about to go must not lend its quota beside the one that replaces it.
	if len(t.switching) > 0 {
		t.adjustments.Retired = t.spec.Obsolete(owned)
	}
	return t
}

// findSwitching is needed because Kueue may admit a job under a queue's previous names after the jobs were counted.
// So a queue whose names change is held, and its jobs are counted again once Kueue has seen that.
func (q *quotas) findSwitching(t *target) {
	gains := map[string]bool{}
	for namespace, name := range t.members {
		local := q.localQueues.Get(namespace + "/" + queues.DefaultQueue)
		if local != nil && local.Spec.ClusterQueue != name && q.env.App.Owns(queues.LocalQueueKind.Ref(namespace, local.Name), &local.ObjectMeta) {
			gains[name] = true
		}
	}
	recently := q.env.Clock.Since(q.lastSwitch) < switchTime
	for i := range t.spec.Queues {
		entry := &t.spec.Queues[i]
		live := q.clusterQueues.Get(entry.Name)
		switch {
		case live != nil && !q.mayWrite(queues.ClusterQueueKind.Ref("", entry.Name), &live.ObjectMeta):
		case live == nil || live.Annotations[queues.LayoutAnnotation] != t.spec.LayoutDigest(entry) || gains[entry.Name]:
			t.beginning = append(t.beginning, entry.Name)
			t.switching = append(t.switching, entry.Name)
		case live.Annotations[queues.SwitchingAnnotation] != "" && (recently || t.behind || !live.Observed()):
			t.switching = append(t.switching, entry.Name)
		}
	}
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
