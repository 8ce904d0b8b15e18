package reconcile

import (
	"context"
	"slices"

	"training-operator/internal/kube"
	"training-operator/internal/workload"
)

// planDisabled covers the kinds that have a CRD and no controller: new jobs are
// refused, and users keep their rights to the old ones.
func (r *run) planDisabled(ctx context.Context, o *Observation, running []*componentPlan) ([]Write, error) {
	var refused []workload.JobKind
	var objects []kube.Object
	for _, c := range running {
		refused = append(refused, slices.DeleteFunc(slices.Clone(c.Kinds), func(k workload.JobKind) bool {
			return r.Config.Enabled(k.Option) && !slices.Contains(c.spec.Withheld, k.Option)
		})...)
	}
	for _, component := range workload.Components {
		dormant, err := r.dormant(ctx, o, component)
		if err != nil {
			return nil, err
		} else if !dormant {
			continue
		}
		roles, err := r.Site().Instance(component).UserRoles()
		if err != nil {
			return nil, err
		}
		refused, objects = append(refused, component.Kinds...), append(objects, roles...)
	}
	refusal, err := r.Site().Refusal(refused, o.served[kube.Policy])
	var wanted []Write
	for _, object := range append(objects, refusal...) {
		wanted = append(wanted, Write{Object: object, stage: basics})
	}
	return wanted, err
}

// dormant reports whether a component is off, has left its CRDs, and has not
// been installed by someone else since.
func (r *run) dormant(ctx context.Context, o *Observation, component *workload.Component) (bool, error) {
	left := slices.ContainsFunc(component.Kinds, func(k workload.JobKind) bool { return o.owned[kube.CRD.Ref("", k.CRDName())] != nil })
	if !left || o.component(component) != nil {
		return false, nil
	}
	hooks, err := o.lookUp(ctx, r.Kube, component.WebhookSets[0].Ref())
	return hooks == nil || r.Site().Owns(hooks), err
}
