package hook

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/training-operator/internal/components"
	"example.com/training-operator/internal/condition"
	"example.com/training-operator/internal/config"
	"example.com/training-operator/internal/juju"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/queues"
	"example.com/training-operator/internal/snapshot"
	"example.com/training-operator/internal/watcher"
)

// BesideWatcher runs a hook or action while the watcher waits. woken is set if
// the watcher asked for the hook. No trouble with the watcher fails either.
func (u Unit) BesideWatcher(ctx context.Context, pod watcher.Pod, woken bool, run func(Unit) error) error {
	var err error
	u.watcher, err = watcher.Begin(pod)
	defer u.watcher.End()
	u.warnOf(ctx, err)
	for _, message := range u.watcher.Messages() {
		level := juju.Warning
		if watcher.IsRoutine(message) {
			level = juju.Info
		}
		u.Juju.Log(ctx, level, "watcher: "+message)
	}
	switch {
	// Juju runs a queued command even after stop.
	case woken && !u.watcher.Wanted():
		return nil
	case slices.Contains([]string{"stop", "remove", "upgrade-charm"}, u.Env.Hook):
		u.warnOf(ctx, u.watcher.Stop())
	}
	return run(u)
}

func (u Unit) warnOf(ctx context.Context, err error) {
	if err != nil {
		u.Juju.Log(ctx, juju.Warning, err.Error())
	}
}

// passing are the reasons that may go away though no watched object changes.
var passing = []condition.Reason{
	condition.Failed, condition.Contested, condition.CRDNotServed, condition.AwaitingToken, condition.RollingOut, condition.Checking,
	condition.AwaitingLease, condition.NotReady, condition.NotReconciling, condition.InvalidJobs, condition.ProbeRefused,
	condition.AwaitingManager, condition.ManagerBehind,
}

// updateWatcher hands the watcher what a reconcile last saw, or stops it.
func (s *Session) updateWatcher(ctx context.Context, outcome Outcome) {
	switch {
	case s.watcher == nil:
	case !s.wantsWatcher(ctx):
		s.warnOf(ctx, s.watcher.Stop())
	case outcome.View == nil:
		s.warnOf(ctx, s.watcher.Retry(s.Env.Model))
	default:
		unsettled := slices.ContainsFunc(outcome.Conditions, func(c condition.Condition) bool { return slices.Contains(passing, c.Reason) })
		observation := observationOf(outcome.View.Snapshot, s.App(), s.Registry)
		maps.Copy(observation.Needed, outcome.View.Needed)
		s.warnOf(ctx, s.watcher.Watch(observation, unsettled))
	}
}

func (s *Session) wantsWatcher(ctx context.Context) bool {
	wanted := s.Config.Watcher
	if s.Invalid != nil && !errors.As(s.Invalid, new(config.Errors)) {
		// The options could not be read.
		wanted = s.watcher.Wanted()
	}
	// A leaving unit's first sign is one of these hooks.
	parting := strings.HasSuffix(s.Env.Hook, "-relation-departed") || strings.HasSuffix(s.Env.Hook, "-relation-broken")
	return wanted && s.Leader() && (!parting || !s.isLeaving(ctx))
}

func observationOf(snap *snapshot.Snapshot, app components.App, registry *components.Registry) watcher.Observation {
	o := watcher.Observation{
		Time: snap.Time, Namespace: app.Model, Owned: snap.Owned(app), OwnedLabels: app.OwnerSelector(),
		Leases: map[string]*coordinationv1.Lease{}, Needed: maps.Clone(snap.Exact),
	}
	// The manager repairs those.
	maps.DeleteFunc(o.Owned, func(ref kube.Ref, _ *metav1.ObjectMeta) bool { return slices.Contains(queues.Applied, ref.Kind) })
	var selectors []string
	var webhooks []kube.Ref
	for _, c := range registry.Components {
		in := app.Instance(c)
		webhooks = append(webhooks, in.WebhookRefs()...)
		if w := snap.Controller(c.ID); w != nil {
			selectors, o.Pods = append(selectors, in.Selector), append(o.Pods, w.Listed...)
			if in.LeaseName != "" {
				o.Leases[in.LeaseName] = w.Lease
			}
		}
	}
	if len(selectors) > 0 {
		o.PodLabels = components.PodLabel + " in (" + strings.Join(selectors, ",") + ")"
	}
	// The snapshot has everyone's webhook configurations, and nil for kinds that are not served.
	for ref := range o.Needed {
		served, listed := snap.Served[ref.Kind]
		if o.Owned[ref] != nil || listed && !served || snap.WebhookConfigs[ref] != nil && !slices.Contains(webhooks, ref) {
			delete(o.Needed, ref)
		}
	}
	return o
}
