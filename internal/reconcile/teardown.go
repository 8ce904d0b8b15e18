package reconcile

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"training-operator/internal/juju"
	"training-operator/internal/kube"
)

const (
	removeTimeout = 80 * time.Second
	removeTries   = 3
)

// remove cleans up after the last unit. No hook follows it, so it tries more
// than once; it never fails, which would hold up the removal for good.
func (u Unit) remove(ctx context.Context) {
	limited, cancel := context.WithTimeout(ctx, removeTimeout)
	defer cancel()
	var err error
	for range removeTries {
		if err = u.removeIfLast(limited); err == nil {
			return
		}
	}
	u.Juju.Log(ctx, juju.Warning, fmt.Sprintf(
		"left the webhooks, the workload and its rights wherever they were not logged as deleted; find them with the label selector %s and delete the webhooks first: %v",
		u.Site().OwnerSelector(), err))
}

func (u Unit) removeIfLast(ctx context.Context) error {
	survivors, err := u.Juju.Survivors(ctx)
	if err != nil || slices.ContainsFunc(survivors, func(unit string) bool { return unit != u.Env.Unit }) {
		return err
	}
	client, err := u.Connect()
	if err != nil {
		return err
	}
	_, shieldErr := shieldOnly(ctx, client, u.Site())
	if err := errors.Join(shieldErr, u.TearDown(ctx, client)); err != nil {
		return err
	}
	u.Juju.Log(ctx, juju.Info, "left the CRDs, every job, and the runtimes that jobs use")
	return nil
}

// TearDown deletes all that the application owns, but for CRDs, runtimes in use
// and the objects to spare. It stops at the first failure, so that a webhook
// never outlives its pod.
func (u Unit) TearDown(ctx context.Context, client *kube.Client, spare ...kube.Ref) error {
	o := newObservation()
	group, listing := errgroup.WithContext(ctx)
	o.listOwned(listing, group, client, u.Site())
	if err := group.Wait(); err != nil {
		return err
	}
	doomed := o.owned
	maps.DeleteFunc(doomed, func(ref kube.Ref, _ *metav1.ObjectMeta) bool {
		return ref.Kind == kube.CRD || slices.Contains(spare, ref)
	})
	if err := addInherited(ctx, client, u.Site(), doomed); err != nil {
		return err
	}
	if err := spareRuntimesInUse(ctx, client, doomed); err != nil {
		return err
	}
	for _, ref := range doomed.DeletionOrder() {
		if _, err := client.Delete(ctx, ref, doomed[ref]); err != nil {
			return err
		}
		u.Juju.Log(ctx, juju.Info, kube.Change{Verb: kube.Deleted, Ref: ref}.String())
	}
	return nil
}
