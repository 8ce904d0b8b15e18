package observe

import (
	"context"
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/queues"
	"example.com/training-operator/internal/snapshot"
)

func (o *Observer) answer(ctx context.Context, b *builder, lookups []snapshot.Lookup) {
	var group sync.WaitGroup
	for _, lookup := range lookups {
		group.Go(func() {
			answer := o.lookUp(ctx, b, lookup)
			b.update(func() { b.Answers[lookup.Query] = answer })
		})
	}
	group.Wait()
}

func (o *Observer) lookUp(ctx context.Context, b *builder, l snapshot.Lookup) (a snapshot.Answer) {
	switch l.Topic {
	case snapshot.Metadata:
		meta, err := o.Client.Meta(ctx, l.Ref)
		if a.Err = err; err == nil {
			b.update(func() { b.Exact[l.Ref] = meta })
		}
	case snapshot.SecretData:
		var secret *corev1.Secret
		if secret, a.Err = readExact[corev1.Secret](ctx, o, b, l.Ref); secret != nil {
			a.Data = secret.Data
		}
	case snapshot.WholeCRD:
		a.CRD, a.Err = kube.Get[snapshot.CRD](ctx, o.Client, l.Ref)
	case snapshot.Binding:
		a.Binding, a.Err = kube.Get[rbacv1.ClusterRoleBinding](ctx, o.Client, l.Ref)
	case snapshot.ControllerOf:
		a.Controller, a.Err = o.readController(ctx, b, o.App.Instance(o.Registry.Component(l.Component)))
	case snapshot.OwnerOf:
		a.Owner, a.Err = o.findOwner(ctx, o.App.Instance(o.Registry.Component(l.Component)), l.Suspects)
	case snapshot.AllOf:
		var all kube.Inventory
		all, a.Err = o.Client.ListMeta(ctx, l.Ref.Kind, "", "")
		a.Refs = slices.DeleteFunc(slices.Collect(maps.Keys(all)), func(ref kube.Ref) bool { return all[ref].DeletionTimestamp != nil })
	case snapshot.Unfinished:
		a.Count, a.Err = o.Unfinished(ctx, l.Ref.Kind)
	case snapshot.InvalidJobs:
		a.Jobs, a.Err = o.InvalidJobs(ctx, o.Registry.Component(l.Component))
	case snapshot.WithFinalizer:
		a.Refs, a.Err = o.withFinalizer(ctx, o.Registry.Component(l.Component))
	case snapshot.Queued:
		a.Count, a.Err = o.queued(ctx)
	case snapshot.KueueConfiguration:
		a.Configuration, a.Err = o.kueueConfiguration(ctx, l.Ref)
	case snapshot.Serving:
		a.Served, a.Err = o.Client.Discoverable(ctx, l.Ref.Kind.CRDName(), l.Ref.Kind.Version)
	case snapshot.DryRunApply:
		_, err := kube.Preview[struct{}](ctx, o.Client, l.Object)
		a.Refusal, a.Err = verdict(err)
	case snapshot.DryRunCreate:
		a.Refusal, a.Err = verdict(o.Client.TryCreate(ctx, l.Ref.Kind, l.Ref.Namespace, l.Manifest))
	case snapshot.DryRunRuntime:
		a = o.tryRuntime(ctx, l.Object)
	case snapshot.RuntimeUsers:
		a.Users, a.Err = o.runtimeUsers(ctx, l.Ref.Kind, true)
	case snapshot.AllRuntimeUsers:
		a.Users, a.Err = o.runtimeUsers(ctx, l.Ref.Kind, false)
	case snapshot.EditedWorkloads:
		a.Workloads, a.Err = queues.ReadWorkloads(ctx, o.Client, (*queues.Workload).RunsEdited)
	case snapshot.SetAsideWorkloads:
		a.Workloads, a.Err = queues.ReadWorkloads(ctx, o.Client, func(w *queues.Workload) bool {
			stop, _ := w.Stopped()
			return stop.IsTemporary()
		})
	case snapshot.GatedPods:
		a.Pods, a.Err = queues.ReadGatedPods(ctx, o.Client, o.App.Name)
	}
	return a
}

// verdict tells the API server's refusal of a dry run from its failure to answer.
func verdict(err error) (refusal, failure error) {
	// Server-side apply reports what does not fit the schema as its own error.
	if !kube.IsWebhookFailure(err) && !kube.IsMalformed(err) && (kube.IsUnavailable(err) || kube.IsUnauthorized(err) || apierrors.IsConflict(err)) {
		return nil, err
	}
	return err, nil
}
