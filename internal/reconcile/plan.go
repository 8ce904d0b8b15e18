package reconcile

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"training-operator/internal/juju"
	"training-operator/internal/kube"
	"training-operator/internal/workload"
)

// A Write is an object that differs from what it should be.
type Write struct {
	kube.Change
	Object kube.Object
	live   *metav1.ObjectMeta
	stage  stage
}

// A Plan is the next safe step towards what the options and relations ask for.
type Plan struct {
	Writes []Write
	// Prunes are objects that the application has and no longer wants.
	Prunes kube.Inventory

	components []*componentPlan
	notes      []juju.Status
}

// Preview plans the first step of a reconcile, and writes nothing.
func (s *Session) Preview(ctx context.Context, o *Observation) (*Plan, error) {
	r := s.newRun(Request{})
	r.dryRun = true
	return r.plan(ctx, o)
}

// Status is what the plan alone has to say, whatever the pods do.
func (p *Plan) Status() juju.Status { return combine(p.notes) }

// plan checks everything that could forbid a write before it proposes any.
func (r *run) plan(ctx context.Context, o *Observation) (*Plan, error) {
	if o.owned[r.Site().PurgeMarkerRef()] != nil && !r.request.Reinstall {
		return nil, blocked("the CRDs were purged; remove the application, or run the reconcile action to install again")
	}
	if err := r.CheckOwners(ctx, o); err != nil {
		return nil, err
	}
	if err := r.checkPrerequisites(ctx, o); err != nil {
		return nil, err
	}
	if err := r.checkBorrowed(ctx, o); err != nil {
		return nil, err
	}

	plan := &Plan{components: make([]*componentPlan, len(o.Running()))}
	var group errgroup.Group
	for i, live := range o.Running() {
		group.Go(func() (err error) { plan.components[i], err = r.planComponent(ctx, o, live); return })
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	wanted, err := r.planDisabled(ctx, o, plan.components)
	if err != nil {
		return nil, err
	}
	for _, component := range plan.components {
		wanted = append(wanted, component.wanted...)
		plan.notes = append(plan.notes, component.notes...)
	}
	if r.wishes.Meshed && !o.served[kube.AuthorizationPolicy] {
		plan.notes = append(plan.notes, note(juju.Blocked, "service-mesh is related, but the cluster has no Istio CRD %s; install Istio, or remove the relation", kube.AuthorizationPolicy.CRDName()))
	}
	if plan.Writes, err = r.compare(ctx, o, wanted); err != nil {
		return nil, err
	}
	plan.Prunes, err = r.unwanted(ctx, o, wanted)
	return plan, err
}

// compare keeps the wanted objects that have drifted. The cached inventory can
// only clear an object: one that seems to differ is read again.
func (r *run) compare(ctx context.Context, o *Observation, wanted []Write) ([]Write, error) {
	group, ctx := errgroup.WithContext(ctx)
	for i := range wanted {
		w := &wanted[i]
		if meta, _ := o.known(w.Object.Ref); w.stage == later || w.Object.Drift(meta) == nil && meta.DeletionTimestamp == nil {
			continue
		}
		group.Go(func() (err error) {
			if w.live, err = o.lookUp(ctx, r.Kube, w.Object.Ref); err != nil {
				return err
			}
			if w.live != nil && w.live.DeletionTimestamp != nil {
				return waiting("%s is being deleted; the next hook makes it again once it is gone", w.Object.Ref)
			}
			change := w.Object.Drift(w.live)
			if change == nil || isUsersRuntime(*w) {
				return nil
			}
			w.Change = *change
			if err := r.checkName(ctx, *w); err != nil {
				return err
			}
			return r.checkCRD(ctx, *w)
		})
	}
	err := group.Wait()
	return slices.DeleteFunc(slices.Clone(wanted), func(w Write) bool { return w.Verb == "" }), err
}

// unwanted finds what to prune: never a CRD, nor a runtime that a job uses.
func (r *run) unwanted(ctx context.Context, o *Observation, wanted []Write) (kube.Inventory, error) {
	prunes := kube.Inventory{}
	for ref, meta := range o.owned {
		isWanted := slices.ContainsFunc(wanted, func(w Write) bool { return w.Object.Ref == ref })
		if ref.Kind != kube.CRD && !isWanted && meta.DeletionTimestamp == nil && !r.deleted[meta.UID] {
			prunes[ref] = meta
		}
	}
	r.addLegacy(o, prunes)
	if o.component(workload.Operator) == nil {
		if err := addInherited(ctx, r.Kube, r.Site(), prunes); err != nil {
			return nil, err
		}
	}
	return prunes, spareRuntimesInUse(ctx, r.Kube, prunes)
}
