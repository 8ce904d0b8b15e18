package engine

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"example.com/training-operator/internal/components"
	"example.com/training-operator/internal/condition"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/plan"
	"example.com/training-operator/internal/upstream"
)

// blipTime covers a pod that was replaced just before the hook.
const blipTime = 2 * time.Second

// earlyProbes are sent before it is known whether they will count.
type earlyProbes <-chan bool

func (r *run) startProbes(ctx context.Context) earlyProbes {
	result := make(chan bool, 1)
	d := r.desired
	if d.Invalid != nil {
		result <- false
		return result
	}
	go func() {
		guess := &plan.Plan{Renderer: components.Renderer{App: d.App, Registry: d.Registry, Catalog: d.Catalog, Config: d.Config}}
		for _, component := range d.Registry.Enabled(d.Config) {
			guess.Components = append(guess.Components, &plan.Component{Instance: d.App.Instance(component), Ready: true})
		}
		result <- len(r.probe(ctx, guess, 0)) == 0
	}()
	return result
}

// passed reports whether they stand for the probes of a final plan, and found nothing.
func (early earlyProbes) passed(view *View) bool {
	return view.Accepted && !view.Fallback && len(view.Components) > 0 &&
		!slices.ContainsFunc(view.Components, func(c *plan.Component) bool { return !c.Ready }) && <-early
}

func (r *run) probeAll(ctx context.Context, view *View, afterChange bool) []condition.Condition {
	if afterChange {
		return r.probe(ctx, view.Plan, plan.SettleTime)
	}
	return r.probe(ctx, view.Plan, blipTime)
}

// Probe sends a dry-run job of every enabled kind through the API server and the webhooks, once.
func (e *Engine) Probe(ctx context.Context, view *View) []condition.Condition {
	all := *view.Plan
	all.Components = nil
	for _, c := range view.Components {
		ready := *c
		ready.Ready = c.Planned
		all.Components = append(all.Components, &ready)
	}
	return e.probe(ctx, &all, 0)
}

// probe returns what the probes of the ready components found.
func (e *Engine) probe(ctx context.Context, p *plan.Plan, patience time.Duration) []condition.Condition {
	var group sync.WaitGroup
	var results []*condition.Condition
	start := func(c *plan.Component, try func() error) {
		found := &condition.Condition{}
		results = append(results, found)
		group.Go(func() {
			if err := kube.Retry(ctx, patience, mayBeSettling, try); err != nil {
				if !errors.As(err, found) {
					*found = condition.Failure(err)
				}
				found.Component = c.Instance
			}
		})
	}
	for _, c := range p.Components {
		if !c.Ready {
			continue
		}
		if c.IsManager() {
			start(c, func() error { return e.probeManager(ctx, p.Renderer, c) })
		}
		for _, kind := range c.EnabledKinds(p.Renderer.Config) {
			start(c, func() error { return e.probeKind(ctx, p.Renderer, c, kind) })
		}
	}
	group.Wait()
	var conditions []condition.Condition
	for _, found := range results {
		// One refused probe is note enough.
		repeated := found.Reason == condition.ProbeRefused && slices.ContainsFunc(conditions, func(c condition.Condition) bool { return c.Reason == found.Reason })
		if found.Reason.Name != "" && !repeated {
			conditions = append(conditions, *found)
		}
	}
	return conditions
}

func isCRDTerminating(err error) bool {
	return err != nil && strings.Contains(err.Error(), "while custom resource definition is terminating")
}

func isCondition(err error) bool { return errors.As(err, new(condition.Condition)) }

// mayBeSettling leaves out the errors that the client has already retried.
func mayBeSettling(err error) bool {
	var found condition.Condition
	return errors.As(err, &found) && found.Reason != condition.ProbeRefused || kube.IsWebhookFailure(err)
}

// probeManager only asks whether the API server reaches its webhook. A policy or quota on ConfigMaps says nothing about jobs.
func (e *Engine) probeManager(ctx context.Context, r components.Renderer, c *plan.Component) error {
	if err := e.client.TryCreate(ctx, kube.ConfigMap, c.Model, r.ManagerProbe(c.Instance)); kube.IsWebhookFailure(err) {
		return err
	}
	return nil
}

func (e *Engine) probeKind(ctx context.Context, r components.Renderer, c *plan.Component, kind components.JobKind) error {
	manifest, err := e.probeJob(ctx, r, c, kind, "")
	if manifest == nil {
		return err
	}
	err = e.judge(c, kind, e.client.TryCreate(ctx, kind.Kind, c.ProbeNamespace(r.Config), manifest))
	var refused condition.Condition
	if !errors.As(err, &refused) || refused.Reason != condition.ProbeRefused || c.ExternalOwner != nil {
		return err
	}
	// The API server's proxy takes the same path to the pod as a webhook call.
	for _, hook := range e.desired.Catalog.Webhooks[c.ID] {
		if hook.Resource() != kind.CRDName() {
			continue
		}
		if failure := e.client.ReachService(ctx, c.Ref(kube.Service, c.Service), hook.Path); failure != nil {
			return condition.Condition{Reason: condition.WebhookUnreachable, Webhook: hook.Name, Err: failure}
		}
	}
	return err
}

// probeJob returns nil for a component without one.
func (e *Engine) probeJob(ctx context.Context, r components.Renderer, c *plan.Component, kind components.JobKind, serial string) ([]byte, error) {
	runtime := ""
	if c.HasRuntimes() && len(r.Config.Runtimes) > 0 {
		runtime = r.Config.Runtimes[0]
	} else if c.HasRuntimes() {
		all, err := e.client.ListMeta(ctx, c.RuntimeKind, "", "")
		if err != nil {
			return nil, err
		}
		if len(all) == 0 {
			return nil, condition.Condition{Reason: condition.NoRuntime, Object: c.RuntimeKind.Ref("", ""), Kind: kind}
		}
		runtime = all.DeletionOrder()[0].Name
	}
	return r.Probe(c.Instance, kind, serial, runtime)
}

// judge tells a refusal that every job would meet from one by a policy or quota
// that users' jobs may well satisfy.
func (e *Engine) judge(c *plan.Component, kind components.JobKind, err error) error {
	switch {
	// A request that is sent again after a lost reply meets its own job.
	case err == nil || apierrors.IsAlreadyExists(err):
		return nil
	// The plan reports that.
	case isCRDTerminating(err) && c.ExternalOwner == nil:
		return nil
	case !kube.IsPolicyRefusal(err) && (kube.IsUnavailable(err) || kube.IsUnauthorized(err) || kube.IsWebhookFailure(err) || apierrors.IsConflict(err)):
		return err
	}
	found := condition.Condition{Reason: condition.JobRefused, Component: c.Instance, Kind: kind, Err: errors.Unwrap(err)}
	byCharm := strings.Contains(err.Error(), "'"+e.desired.App.PolicyPrefix()) || slices.ContainsFunc(e.desired.Catalog.Webhooks[c.ID], func(hook upstream.Webhook) bool {
		return strings.Contains(err.Error(), `webhook "`+hook.Name+`"`)
	})
	if kube.IsPolicyRefusal(err) && !byCharm {
		found.Reason = condition.ProbeRefused
	} else if found.Err == nil {
		return err
	}
	return found
}
