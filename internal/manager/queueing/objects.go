package queueing

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"example.com/training-operator/internal/components"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/manager/store"
	"example.com/training-operator/internal/queues"
)

// This file compares Kueue's objects with a target, and writes the difference.

type changes struct {
	live    kube.Inventory
	applies []kube.Object
	deletes []kube.Ref
	// inactiveCheck is the name of the AdmissionCheck, if that must be made active.
	inactiveCheck string
	// foreign are users' own, which are left as they are.
	foreign []kube.Ref
}

func (c changes) any() bool { return len(c.applies)+len(c.deletes) > 0 || c.inactiveCheck != "" }

func (q *quotas) inventory() kube.Inventory {
	live := kube.Inventory{}
	list(live, queues.TopologyKind, q.topologies)
	list(live, queues.CheckKind, q.checks)
	list(live, queues.FlavorKind, q.flavors)
	list(live, queues.PriorityClassKind, q.priorities)
	list(live, queues.ClusterQueueKind, q.clusterQueues)
	list(live, queues.LocalQueueKind, q.localQueues)
	return live
}

func list[T any, P interface {
	*T
	metav1.ObjectMetaAccessor
}](live kube.Inventory, kind kube.Kind, s *store.Store[T]) {
	for object := range s.All() {
		meta, _ := P(object).GetObjectMeta().(*metav1.ObjectMeta)
		live[kind.Ref(meta.Namespace, meta.Name)] = meta
	}
}

func (q *quotas) mayWrite(ref kube.Ref, live *metav1.ObjectMeta) bool {
	return live == nil || q.env.App.Owns(ref, live) || kube.Adopted(live)
}

func (q *quotas) plan(t target, live kube.Inventory) (changes, error) {
	c := changes{live: live}
	contents, err := t.spec.Objects(t.members, t.adjustments)
	if err != nil {
		return c, err
	}
	wanted := map[kube.Ref]bool{}
	for _, content := range contents {
		kind := queues.Applied[slices.IndexFunc(queues.Applied, func(k kube.Kind) bool { return k.Name == content.GetKind() })]
		content.SetLabels(labels.Merge(t.settings.Queues.Labels, nil))
		object, err := kube.NewObject(kind, content)
		if err != nil {
			return c, err
		}
		wanted[object.Ref] = true
		meta := live[object.Ref]
		switch {
		case !q.mayWrite(object.Ref, meta):
			// Applications that share a Kueue share its priorities.
			if kind != queues.PriorityClassKind || !kube.AppliedByCharm(object.Ref, meta) {
				c.foreign = append(c.foreign, object.Ref)
			}
		case meta != nil && meta.DeletionTimestamp != nil:
			// Kueue would keep it Terminating, and admit nothing through it, until its last job has ended.
			c.deletes = append(c.deletes, object.Ref)
		case object.Drift(meta) != nil || len(kube.Restorers(meta)) > 0:
			c.applies = append(c.applies, object)
		}
	}
	name := t.spec.CheckName()
	if check := q.checks.Get(name); wanted[queues.CheckKind.Ref("", name)] && (check == nil || !check.IsActive()) {
		c.inactiveCheck = name
	}
	// Nothing old goes until all that is new is in place.
	if len(c.applies) > 0 || t.keepsQueues {
		return c, nil
	}
	for _, ref := range live.DeletionOrder() {
		inUse := ref.Kind == queues.FlavorKind && slices.Contains(t.adjustments.OldFlavors, ref.Name) ||
			ref.Kind == queues.TopologyKind && len(t.adjustments.OldFlavors) > 0
		if !wanted[ref] && !inUse && q.env.App.Owns(ref, live[ref]) {
			c.deletes = append(c.deletes, ref)
		}
	}
	return c, nil
}

// write applies a kind at a time, so that nothing refers to what is not there yet.
func (q *quotas) write(ctx context.Context, c changes) (err error) {
	for _, kind := range queues.Applied {
		objects := slices.DeleteFunc(slices.Clone(c.applies), func(object kube.Object) bool { return object.Kind != kind })
		err = cmp.Or(err, kube.InParallel(objects, func(object kube.Object) error { return q.applyObject(ctx, object, c.live[object.Ref]) }))
		if kind == queues.CheckKind && c.inactiveCheck != "" {
			err = cmp.Or(err, queues.ActivateCheck(ctx, q.env.Client, c.inactiveCheck, q.env.Clock.Now()))
		}
	}
	return cmp.Or(err, kube.InParallel(c.deletes, func(ref kube.Ref) error { return q.deleteObject(ctx, ref, c.live[ref]) }))
}

func (q *quotas) applyObject(ctx context.Context, object kube.Object, live *metav1.ObjectMeta) error {
	options := kube.ApplyOptions{Live: live, Inherit: kube.Restorers(live)}
	if live != nil && kube.Adopted(live) {
		options.Inherit = append(options.Inherit, kube.Installers(live)...)
	}
	// The cache may not have a user's object yet.
	options.Exclusive = live == nil
	err := q.env.Client.Apply(ctx, object, options)
	if apierrors.IsConflict(err) || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		return nil
	}
	if err == nil {
		q.env.Log.Info(cmp.Or(object.Drift(live), &kube.Change{Verb: kube.Repaired, Ref: object.Ref}).String())
	}
	return err
}

func (q *quotas) deleteObject(ctx context.Context, ref kube.Ref, live *metav1.ObjectMeta) error {
	deleted, err := q.env.Client.Delete(ctx, ref, live)
	if apierrors.IsConflict(err) {
		return nil
	}
	if !deleted {
		return err
	}
	q.env.Log.Info(kube.Change{Verb: kube.Deleted, Ref: ref}.String())
	return q.env.Client.RemoveFinalizer(ctx, ref, components.Builtin().FinalizerOf(queues.ClusterQueueKind))
}
