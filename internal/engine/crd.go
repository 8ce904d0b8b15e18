package engine

import (
	"cmp"
	"context"
	"slices"

	"example.com/training-operator/internal/condition"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/plan"
	"example.com/training-operator/internal/upstream"
)

// createCRD starts with a stub. The API server stores a CRD several times before it offers it, which takes seconds with the whole schema.
func (r *run) createCRD(ctx context.Context, step plan.Step) (changed bool, err error) {
	packed := r.desired.Catalog.CRDs
	versions := packed[slices.IndexFunc(packed, func(crd upstream.CRD) bool { return crd.Name == step.Ref.Name })].Versions
	first, isStub := step.Object, len(versions) == 1
	if isStub {
		first = step.Object.Stub(versions[0])
	}
	// A stub must never replace a CRD that someone has made meanwhile.
	if err := r.client.Apply(ctx, first, kube.ApplyOptions{Exclusive: true}); err != nil {
		return false, err
	}
	err = r.awaitCRD(ctx, step.Ref, versions[0])
	if isStub {
		err = cmp.Or(r.client.Apply(ctx, step.Object, kube.ApplyOptions{}), err)
	}
	return true, err
}

// awaitCRD waits until the API server offers a new one. A controller that starts sooner exits, or looks again only after 10 seconds.
func (r *run) awaitCRD(ctx context.Context, ref kube.Ref, version string) error {
	return kube.Retry(ctx, 2*plan.SettleTime, isCondition, func() error {
		if found, err := r.client.Discoverable(ctx, ref.Name, version); found || err != nil {
			return err
		}
		return condition.Condition{Reason: condition.CRDNotServed, Object: ref}
	})
}
