package plan

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/training-operator/internal/components"
	"example.com/training-operator/internal/condition"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/migrate"
	"example.com/training-operator/internal/runtimes"
	"example.com/training-operator/internal/snapshot"
)

// planPrunes deletes what the application applied and no longer wants.
func (p *planner) planPrunes() {
	app := p.desired.App
	prunes := p.unwanted()
	maps.DeleteFunc(prunes, func(ref kube.Ref, meta *metav1.ObjectMeta) bool {
		id, attributed := meta.Labels[components.ComponentLabel]
		return slices.ContainsFunc(p.Components, func(c *Component) bool {
			// An earlier revision needs its own files to start again.
			stillNeeded := !c.Planned || ref.Kind == kube.ConfigMap && c.ExternalOwner == nil && (c.phase == rolling || c.mounts(ref.Name))
			return stillNeeded && (id == c.ID || !attributed && ref != app.PurgeMarkerRef())
		})
	})
	if !slices.ContainsFunc(p.Components, func(c *Component) bool { return !c.Planned }) {
		maps.Copy(prunes, migrate.Obsolete(app, p, migrate.Mesh{Related: p.Relations.InMeshRelation, Joined: p.Relations.Meshed}))
	}
	for _, c := range p.desired.Registry.Components {
		if migrate.Replaces(c) && p.component(c.ID) == nil {
			maps.Copy(prunes, migrate.Operator(app.Instance(c), p))
		}
	}
	p.delete(prunes)
}

// mounts reports whether the live Deployment mounts a ConfigMap.
func (c *Component) mounts(name string) bool {
	return c.Deployment != nil && slices.ContainsFunc(c.Deployment.Spec.Template.Spec.Volumes, func(v corev1.Volume) bool {
		projects := v.Projected != nil && slices.ContainsFunc(v.Projected.Sources, func(s corev1.VolumeProjection) bool {
			return s.ConfigMap != nil && s.ConfigMap.Name == name
		})
		return projects || v.ConfigMap != nil && v.ConfigMap.Name == name
	})
}

// unwanted never includes a CRD.
func (p *planner) unwanted() kube.Inventory {
	for _, kind := range p.desired.Registry.Managed() {
		if err := p.snap.Unlisted[kind]; err != nil {
			p.report(condition.Failure(err))
		}
	}
	unwanted := maps.Clone(p.owned)
	maps.DeleteFunc(unwanted, func(ref kube.Ref, _ *metav1.ObjectMeta) bool { return ref.Kind == kube.CRD || p.wanted[ref] })
	return unwanted
}

// delete plans the deletions that are safe. A webhook must not outlive its pods, so all others need those of webhooks.
func (p *planner) delete(objects kube.Inventory) {
	var webhooks []StepID
	for _, ref := range objects.DeletionOrder() {
		meta := objects[ref]
		// A queue would stay Terminating, and could not be made again, until its last job has ended.
		finalizer := p.desired.Registry.FinalizerOf(ref.Kind)
		if meta.DeletionTimestamp != nil && !slices.Contains(meta.Finalizers, finalizer) || p.history.Deleted[meta.UID] {
			continue
		}
		taken, known := p.takenOver(ref, meta)
		if !known || p.inUse(ref) {
			continue
		}
		step := Step{StepID: StepID{Delete, ref}, Stage: Prunes, Verb: kube.Deleted, Live: meta, Finalizer: finalizer}
		if taken {
			step.Op, step.Verb, step.Fields = Disown, kube.Updated, []string{"left to its other installer"}
		}
		if ref.Kind == kube.ValidatingWebhooks || ref.Kind == kube.MutatingWebhooks {
			webhooks = append(webhooks, step.StepID)
		} else {
			step.Needs = webhooks
		}
		p.Steps = append(p.Steps, step)
	}
}

// takenOver picks out a cluster-wide object that someone who now runs its
// component has applied over the charm's. The labels survive that.
func (p *planner) takenOver(ref kube.Ref, meta *metav1.ObjectMeta) (taken, known bool) {
	if ref.Namespace != "" || len(kube.Installers(meta)) == 0 || !p.desired.App.Labelled(meta) {
		return false, true
	}
	id, attributed := meta.Labels[components.ComponentLabel]
	for _, c := range p.desired.Registry.Components {
		if attributed && id != c.ID {
			continue
		}
		if owner, known := p.ownerOf(p.desired.App.Instance(c)); owner != nil || !known {
			return owner != nil, known
		}
	}
	return false, true
}

// inUse keeps a runtime from being deleted while a job names it.
func (p *planner) inUse(ref kube.Ref) bool {
	return slices.ContainsFunc(p.desired.Registry.Components, func(c *components.Component) bool {
		if c.RuntimeKind != ref.Kind {
			return false
		}
		answer, known := p.askAbout(snapshot.AllRuntimeUsers, c.Kinds[0].Ref("", ""))
		return !known || slices.ContainsFunc(answer.Users, func(u runtimes.User) bool { return u.Runtime == ref.Name })
	})
}
