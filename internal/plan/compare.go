package plan

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/training-operator/internal/components"
	"example.com/training-operator/internal/condition"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/migrate"
)

// A verdict is the outcome of comparing a wanted object with the live one.
type verdict int

const (
	upToDate verdict = iota
	differs
	// unknown is an object that has not been read, or could not be.
	unknown
	terminating
	// foreign is someone else's object with the same name.
	foreign
)

// compare returns the step that would make an object right. The cached
// inventory can only clear an object: one that seems to differ is read again.
func (p *planner) compare(object kube.Object, stage Stage) (Step, verdict) {
	p.wanted[object.Ref] = true
	step := Step{StepID: StepID{Apply, object.Ref}, Stage: stage, Object: object}
	live, known := p.snap.Exact[object.Ref]
	if cached := p.snap.Labelled[object.Ref]; !known && cached != nil && cached.DeletionTimestamp == nil && !p.history.Deleted[cached.UID] && drift(object, cached) == nil {
		return step, upToDate
	}
	if !known {
		if live, known = p.askMetadata(object.Ref); !known {
			return step, unknown
		}
	}
	step.Live = live
	inherit, ours := p.claim(object.Ref, live)
	switch change := drift(object, live); {
	case !ours:
		return step, foreign
	case live != nil && live.DeletionTimestamp != nil:
		return step, terminating
	case change != nil:
		step.Verb, step.Fields, step.Inherit = change.Verb, change.Fields, inherit
		return step, differs
	}
	return step, upToDate
}

// drift also counts fields that another manager holds in the charm's place, and that would outlive their option.
func drift(object kube.Object, live *metav1.ObjectMeta) *kube.Change {
	change := object.Drift(live)
	if change == nil && (migrate.Applied(live) || len(kube.Restorers(live)) > 0) {
		return &kube.Change{Verb: kube.Repaired, Ref: object.Ref, Fields: []string{"metadata.managedFields"}}
	}
	return change
}

// claim says whether the charm may write an object, given that nobody else runs
// its component, and whose fields it then takes over.
func (p *planner) claim(ref kube.Ref, live *metav1.ObjectMeta) (inherit []string, ours bool) {
	if live == nil {
		return nil, true
	}
	inherit = kube.Restorers(live)
	if migrate.Applied(live) {
		inherit = append(inherit, migrate.Manager)
	}
	_, labelled := components.AppOf(live)
	isWebhooks := ref.Kind == kube.ValidatingWebhooks || ref.Kind == kube.MutatingWebhooks
	switch {
	// Their names are compiled into the controller, so these are what a departed installation left.
	case isWebhooks || kube.Adopted(live):
		return append(inherit, kube.Installers(live)...), true
	case kube.AppliedByCharm(ref, live) || migrate.Applied(live) || ref.Kind == kube.ClusterRole && kube.OnlyAggregated(live):
		return inherit, true
	case ref.Kind == kube.CRD:
		return append(inherit, kube.Installers(live)...), true
	}
	// A restored object of format 1 has only its labels and digest to show for it. That is not
	// enough for a runtime or a queue, which users copy, labels and all, to names that the charm may want.
	return inherit, labelled && kube.HasDigest(live) && slices.Contains(kube.Managed, ref.Kind) && !kube.IsCopy(ref, live)
}

// reportVerdict says why an object cannot be written, if it cannot.
func (p *planner) reportVerdict(in components.Instance, ref kube.Ref, v verdict) {
	switch {
	case v == terminating:
		p.report(condition.Condition{Reason: condition.Terminating, Component: in, Object: ref})
	case v == foreign && !slices.Contains(kube.Managed, ref.Kind):
		p.report(condition.Condition{Reason: condition.UsersObject, Component: in, Object: ref})
	case v == foreign:
		// Only what bears one of upstream's names may be left from an earlier installation.
		upstreamName := !strings.HasPrefix(ref.Name, p.desired.App.Name) || ref.Namespace == "" && ref.Name == in.ClusterRole
		p.report(condition.Condition{Reason: condition.NameClash, Component: in, Object: ref, Adoptable: upstreamName})
	}
}

// applyEach plans objects on which nothing else depends.
func (p *planner) applyEach(c *Component, in components.Instance, stage Stage, objects []kube.Object) {
	for _, object := range objects {
		step, v := p.compare(object, stage)
		if step.Component = c; v == differs {
			p.Steps = append(p.Steps, step)
		}
		p.reportVerdict(in, object.Ref, v)
	}
}

// applyShared is applyEach for freshly rendered objects of no running component.
func (p *planner) applyShared(err error, objects ...kube.Object) {
	if err != nil {
		p.report(condition.Failure(err))
		return
	}
	p.applyEach(nil, components.Instance{}, Basics, objects)
}
