package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"example.com/training-operator/internal/components"
	"example.com/training-operator/internal/condition"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/migrate"
	"example.com/training-operator/internal/plan"
)

// maxAttempts bounds how often one hook takes the same step. A CA rotation of
// an image that is also new writes one object about eight times.
const maxAttempts = 20

// maxConcurrent is more than an installation has in a stage, and keeps the Workloads of a removed queue from flooding the API server.
const maxConcurrent = 100

// execute takes a plan's steps, stage by stage, and notes how each went. It
// reports whether the snapshot is now stale, and fails only if it may not write at all.
func (r *run) execute(ctx context.Context, view *View) (stale bool, err error) {
	if err := r.mayWrite(ctx); err != nil {
		return true, err
	}
	if slices.ContainsFunc(view.Steps, r.changesInstallation) {
		// This takes back "active" before anything changes, in case the hook is cut off.
		r.reporter.Progress(ctx, []condition.Condition{{Reason: condition.Applying}})
	}
	var undone sync.Map
	take := func(step plan.Step) {
		if slices.ContainsFunc(step.Needs, func(id plan.StepID) bool { _, skip := undone.Load(id); return skip }) || !r.take(ctx, view, step) {
			undone.Store(step.StepID, true)
		}
	}
	var group errgroup.Group
	group.SetLimit(maxConcurrent)
	for i, step := range view.Steps {
		if last := view.Steps[max(i-1, 0)]; last.Stage != step.Stage || step.Stage == plan.Prunes && last.Ref.Kind != step.Ref.Kind {
			_ = group.Wait()
		}
		stale = stale || step.Op != plan.SyncLogs
		group.Go(func() error { take(step); return nil })
	}
	_ = group.Wait()
	if err := ctx.Err(); err != nil {
		return stale, err
	}
	return stale, r.mayWrite(ctx)
}

func (r *run) mayWrite(ctx context.Context) error {
	if r.client.BeforeWrite == nil {
		return nil
	}
	return r.client.BeforeWrite(ctx)
}

func (r *run) changesInstallation(step plan.Step) bool {
	return (step.Op == plan.Apply || step.Op == plan.Delete) && step.Ref != r.desired.App.StateRef()
}

// take reports whether the step was done.
func (r *run) take(ctx context.Context, view *View, step plan.Step) bool {
	changed, err := r.do(ctx, view, step)
	if changed {
		r.reporter.Changed(ctx, step.Change())
	}
	if apierrors.IsConflict(err) {
		// Whoever came between is part of the next observation.
		_ = kube.Sleep(ctx, 100*time.Millisecond)
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	if changed {
		r.changes = append(r.changes, step.Change())
	}
	if changed && r.changesInstallation(step) {
		r.history.LastRepair = time.Now()
	}
	r.attempts[step.StepID]++
	switch exhausted := r.attempts[step.StepID] >= maxAttempts; {
	case step.Op == plan.SyncLogs:
		r.history.Synced[step.Pod.UID] = err
	case err != nil && (exhausted || !apierrors.IsConflict(err)):
		r.history.Failed[step.StepID] = err
	case exhausted:
		r.history.Failed[step.StepID] = condition.Condition{Reason: condition.Contested, Object: step.Ref}
	case err == nil && step.Op == plan.Verify:
		r.history.Verified[step.Component.ID] = step.Component.Holder()
	case err == nil && (step.Op == plan.Delete || step.Op == plan.Disown):
		if r.history.Deleted[step.Live.UID] = true; step.Ref.Kind == kube.Pod {
			r.history.ReplacedPod[step.Component.ID] = true
		}
	}
	return err == nil
}

func (r *run) do(ctx context.Context, view *View, step plan.Step) (changed bool, err error) {
	switch step.Op {
	case plan.Apply:
		return r.apply(ctx, step)
	case plan.Delete:
		if err := migrate.BeforeDelete(ctx, r.client, r.desired.App, step.Ref); err != nil {
			return false, err
		}
		if changed, err = r.client.Delete(ctx, step.Ref, step.Live); changed && step.Finalizer != "" {
			err = r.client.RemoveFinalizer(ctx, step.Ref, step.Finalizer)
		}
		return changed, err
	case plan.RemoveFinalizer:
		err = r.client.RemoveFinalizer(ctx, step.Ref, step.Finalizer)
	case plan.Disown:
		// Juju would otherwise delete it along with the application.
		if err = r.removeJujuLabels(ctx, step); err == nil || errors.Is(err, plan.ErrLabelsReturn) {
			err = r.client.Disown(ctx, step.Ref, step.Live)
		}
	case plan.RemoveJujuLabels:
		err = r.removeJujuLabels(ctx, step)
	case plan.ReleaseLease:
		err = r.client.ReleaseLease(ctx, step.Ref, step.Live)
	case plan.SyncLogs:
		return r.syncLogs(ctx, view, step)
	case plan.Verify:
		return false, r.verify(ctx, view, step.Component)
	case plan.ChangeWorkload:
		return r.release(ctx, step.WorkloadChange.Apply, step.WorkloadChange.Event)
	case plan.Ungate:
		return r.release(ctx, step.Ungating.Apply, step.Ungating.Event())
	default:
		err = fmt.Errorf("cannot take a step of kind %d", step.Op)
	}
	return err == nil, err
}

func (r *run) apply(ctx context.Context, step plan.Step) (changed bool, err error) {
	if step.Stage == plan.CRDs && step.Verb == kube.Created {
		return r.createCRD(ctx, step)
	}
	// A controller's pod is ready a moment before its Service leads to it.
	retriable := func(err error) bool { return step.Stage == plan.Resources && kube.IsWebhookFailure(err) }
	options := kube.ApplyOptions{Live: step.Live, Exclusive: step.Exclusive(), Inherit: step.Inherit}
	err = kube.Retry(ctx, plan.SettleTime, retriable, func() error { return r.client.Apply(ctx, step.Object, options) })
	return err == nil, err
}

// release changes a Workload or a pod that the queues have held back.
func (r *run) release(ctx context.Context, apply func(context.Context, *kube.Client) error, event kube.JobEvent) (changed bool, err error) {
	// The API server calls Kueue's webhook for a moment after that was deleted.
	err = kube.Retry(ctx, plan.SettleTime, kube.IsWebhookFailure, func() error { return apply(ctx, r.client) })
	if apierrors.IsNotFound(err) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	if err := r.client.Record(ctx, event); err != nil {
		r.reporter.Warn(ctx, fmt.Sprintf("%s gets no Event: %v", event.Job.Ref, err))
	}
	return true, nil
}

// removeJujuLabels takes two patches: Juju's webhook still sees, and labels,
// the one that opts the CRD out of it.
func (r *run) removeJujuLabels(ctx context.Context, step plan.Step) error {
	keep, removal := map[string]*string{}, map[string]*string{}
	for key, value := range components.KeepLabels {
		keep[key] = &value
	}
	for _, key := range components.JujuLabels {
		removal[key] = nil
	}
	if !components.HasKeepLabels(step.Live) {
		if _, err := r.client.Relabel(ctx, step.Ref, keep); err != nil {
			return err
		}
	} else if crd, err := r.client.TryRelabel(ctx, step.Ref, removal); err == nil && crd.Labels[components.JujuCreatedBy] != "" {
		// The dry run spares each hook a write where the webhook ignores the opt-out.
		return plan.ErrLabelsReturn
	}
	crd, err := r.client.Relabel(ctx, step.Ref, removal)
	if err == nil && crd.Labels[components.JujuCreatedBy] != "" {
		return plan.ErrLabelsReturn
	}
	return err
}
