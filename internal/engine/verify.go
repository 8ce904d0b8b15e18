package engine

import (
	"cmp"
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"training-operator/internal/condition"
	"training-operator/internal/kube"
	"training-operator/internal/plan"
	"training-operator/internal/snapshot"
	"training-operator/internal/workload"
)

// verifyTime allows for a controller to fill its caches.
const verifyTime = 20 * time.Second

// verify proves that a controller reconciles: it creates a suspended job, waits
// for it to get a status, and deletes it.
func (r *run) verify(ctx context.Context, view *View, c *plan.Component) error {
	for _, kind := range c.EnabledKinds(view.Renderer.Config) {
		ref := kind.Ref(c.ProbeNamespace(), c.ProbeName())
		err := kube.Retry(ctx, plan.SettleTime, mayBeSettling, func() error { return r.createProbe(ctx, view, c, kind, ref) })
		if err == nil {
			err = r.awaitStatus(ctx, c, ref)
			if cleanup := r.deleteProbe(ctx, ref); err == nil {
				return cleanup
			}
			return err
		}
		var refused condition.Condition
		if !errors.Is(err, errNoProbe) && (!errors.As(err, &refused) || refused.Reason != condition.ProbeRefused) {
			return err
		}
	}
	// No such job is let in, which the probes put in the status. The Lease must do.
	return nil
}

var errNoProbe = errors.New("the kind cannot be probed")

func (r *run) createProbe(ctx context.Context, view *View, c *plan.Component, kind workload.JobKind, ref kube.Ref) error {
	manifest, err := r.probeJob(ctx, view.Renderer, c, kind)
	if err != nil {
		return err
	} else if manifest == nil {
		return errNoProbe
	}
	if _, err = r.client.Create(ctx, ref.Kind, ref.Namespace, manifest); isCRDTerminating(err) {
		return errNoProbe
	} else if awaitsCollection(err) {
		// The webhook answers first, also if the job that an earlier hook left is still there.
		return cmp.Or(r.deleteProbe(ctx, ref), errNoProbe)
	} else if !apierrors.IsAlreadyExists(err) {
		return r.judge(c, kind, err)
	}
	// One that an earlier hook left has the status that an earlier controller gave it.
	if err := r.deleteProbe(ctx, ref); err != nil {
		return err
	}
	return condition.Condition{Reason: condition.Terminating, Object: ref}
}

func (r *run) awaitStatus(ctx context.Context, c *plan.Component, ref kube.Ref) error {
	return kube.Retry(ctx, verifyTime, isCondition, func() error {
		job, err := kube.Get[struct {
			Status struct {
				Phase      string
				Conditions []struct{ Type string }
			}
		}](ctx, r.client, ref)
		// Only another unit that also believes it leads would delete it, having seen its status.
		if err == nil && job != nil && len(job.Status.Conditions) == 0 && job.Status.Phase == "" {
			return condition.Condition{Reason: condition.NotReconciling, Component: c.Instance}
		}
		return err
	})
}

// deleteProbe deletes the job only if it is the charm's own.
func (e *Engine) deleteProbe(ctx context.Context, ref kube.Ref) error {
	meta, err := e.client.Meta(ctx, ref)
	if err != nil || !e.desired.App.Owns(ref, meta) {
		return err
	}
	_, err = e.client.Delete(ctx, ref, meta)
	return err
}

// InvalidJobs finds the stored jobs that would crash or stall a component.
func (e *Engine) InvalidJobs(ctx context.Context, c *workload.Component) ([]snapshot.InvalidJob, error) {
	return e.observer.InvalidJobs(ctx, c)
}

// Unfinished counts the jobs of a kind that have neither succeeded nor failed.
func (e *Engine) Unfinished(ctx context.Context, kind kube.Kind) (int, error) {
	return e.observer.Unfinished(ctx, kind)
}
