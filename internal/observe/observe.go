// Package observe does every read that a plan rests on, into a snapshot.
package observe

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"example.com/training-operator/internal/components"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/queues"
	"example.com/training-operator/internal/snapshot"
	"example.com/training-operator/internal/upstream"
)

// An Observer reads the cluster for one application, during one hook.
type Observer struct {
	Client   *kube.Client
	App      components.App
	Registry *components.Registry
	Catalog  *upstream.Catalog

	mu sync.Mutex
	// earlier holds each component's last reading, for what only shows over time.
	earlier map[string]*snapshot.Controller
	// ended holds the pods whose controller has ended for good, and logs the ends of their logs.
	ended map[string]corev1.Pod
	logs  sync.Map
	// deleted holds when each pod was first seen to be shutting down.
	deleted map[types.UID]time.Time
}

// Snapshot reads what every hook needs, and answers the lookups beside it. It
// fails only if nothing can be planned: other failures are in the snapshot.
func (o *Observer) Snapshot(ctx context.Context, lookups []snapshot.Lookup) (*snapshot.Snapshot, error) {
	minor, err := o.Client.MinorVersion(ctx)
	if err != nil {
		return nil, err
	}
	b := &builder{Snapshot: snapshot.Snapshot{
		Time: time.Now(), Cluster: components.Cluster{Minor: minor},
		Labelled: kube.Inventory{}, Exact: kube.Inventory{}, Served: map[kube.Kind]bool{}, Unlisted: map[kube.Kind]error{},
		WebhookConfigs: map[kube.Ref]*snapshot.WebhookConfig{}, Answers: map[snapshot.Query]snapshot.Answer{},
	}}
	group, ctx := errgroup.WithContext(ctx)
	for _, kind := range append(slices.Clone(kube.Managed), kube.CRD) {
		group.Go(func() error { return o.list(ctx, b, kind) })
	}
	for _, c := range o.Registry.Components {
		group.Go(func() error { return o.listResources(ctx, b, c.Resources) })
	}
	group.Go(func() (err error) { b.Sweepable, err = o.listSweepable(ctx); return })
	group.Go(func() (err error) {
		b.Cluster.Namespace, err = o.Client.Meta(ctx, kube.Namespace.Ref("", o.App.Model))
		return
	})
	group.Go(func() (err error) { b.State, err = readExact[corev1.Secret](ctx, o, b, o.App.StateRef()); return })
	group.Go(func() error { o.answer(ctx, b, lookups); return nil })
	if err := group.Wait(); err != nil {
		return nil, err
	}
	b.Cluster.HasPolicies = b.Served[kube.Policy] || b.Unlisted[kube.Policy] != nil
	// A CRD that was taken over may bear the labels of another application.
	for ref, meta := range b.Owned(o.App) {
		if ref.Kind == kube.CRD && meta.Labels[components.JujuCreatedBy] != "" {
			b.Sweepable[ref] = meta
		}
	}
	return &b.Snapshot, nil
}

// Answer returns a snapshot like s that also answers the lookups.
func (o *Observer) Answer(ctx context.Context, s *snapshot.Snapshot, lookups []snapshot.Lookup) *snapshot.Snapshot {
	b := &builder{Snapshot: *s}
	b.Exact, b.Answers = maps.Clone(s.Exact), maps.Clone(s.Answers)
	o.answer(ctx, b, lookups)
	return &b.Snapshot
}

// A builder is a snapshot that concurrent reads are still filling.
type builder struct {
	snapshot.Snapshot
	mu sync.Mutex
}

func (b *builder) update(change func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	change()
}

func (o *Observer) list(ctx context.Context, b *builder, kind kube.Kind) error {
	if kind == kube.ValidatingWebhooks || kind == kube.MutatingWebhooks {
		return o.listWebhooks(ctx, b, kind)
	}
	namespace := o.App.Model
	if !slices.Contains(kube.Managed, kind) {
		namespace = ""
	}
	selector := o.App.OwnerSelector()
	if kind == queues.LocalQueueKind {
		selector = ""
	}
	found, err := o.Client.ListMeta(ctx, kind, namespace, selector)
	if kind == kube.CRD && err != nil {
		return err
	}
	b.update(func() {
		if kind == queues.LocalQueueKind {
			b.LocalQueues = maps.Clone(found)
			maps.DeleteFunc(found, func(_ kube.Ref, meta *metav1.ObjectMeta) bool { return !o.App.Labelled(meta) })
		}
		maps.Copy(b.Labelled, found)
		if b.Served[kind] = found != nil; err != nil {
			b.Unlisted[kind] = err
		}
	})
	return nil
}

// listResources lists a component's own kinds, which share an API version. Most clusters serve none of
// them, which one request shows.
func (o *Observer) listResources(ctx context.Context, b *builder, kinds []kube.Kind) error {
	if len(kinds) > 1 {
		if served, err := o.Client.Serves(ctx, kinds[0]); !served && err == nil {
			b.update(func() {
				for _, kind := range kinds {
					b.Served[kind] = false
				}
			})
			return nil
		}
	}
	var group errgroup.Group
	for _, kind := range kinds {
		group.Go(func() error { return o.list(ctx, b, kind) })
	}
	return group.Wait()
}

// listWebhooks reads everyone's, since another installation shows in them whatever its names.
func (o *Observer) listWebhooks(ctx context.Context, b *builder, kind kube.Kind) (err error) {
	var configs []snapshot.WebhookConfig
	if kind == kube.ValidatingWebhooks {
		var list admissionv1.ValidatingWebhookConfigurationList
		list, err = kube.ListFresh[admissionv1.ValidatingWebhookConfigurationList](ctx, o.Client, kind)
		configs = list.Items
	} else {
		var list admissionv1.MutatingWebhookConfigurationList
		list, err = kube.ListFresh[admissionv1.MutatingWebhookConfigurationList](ctx, o.Client, kind)
		for _, item := range list.Items {
			config := snapshot.WebhookConfig{ObjectMeta: item.ObjectMeta}
			for _, hook := range item.Webhooks {
				config.Webhooks = append(config.Webhooks, admissionv1.ValidatingWebhook{Name: hook.Name, ClientConfig: hook.ClientConfig, Rules: hook.Rules})
			}
			configs = append(configs, config)
		}
	}
	b.update(func() {
		b.Served[kind] = true
		for _, c := range o.Registry.Components {
			for _, ref := range o.App.Instance(c).WebhookRefs() {
				if ref.Kind == kind {
					b.Exact[ref] = nil
				}
			}
		}
		for i := range configs {
			config, ref := &configs[i], kind.Ref("", configs[i].Name)
			if b.WebhookConfigs[ref], b.Exact[ref] = config, &config.ObjectMeta; o.App.Labelled(&config.ObjectMeta) {
				b.Labelled[ref] = &config.ObjectMeta
			}
		}
	})
	return err
}

// listSweepable finds the CRDs that Juju would delete along with the application.
func (o *Observer) listSweepable(ctx context.Context) (kube.Inventory, error) {
	crds, err := o.Client.ListMeta(ctx, kube.CRD, "", components.JujuCreatedBy+"="+o.App.Name)
	maps.DeleteFunc(crds, func(_ kube.Ref, crd *metav1.ObjectMeta) bool {
		// Older models match on the application's name alone.
		model := crd.Labels[components.JujuModelName]
		return model != "" && model != o.App.Model
	})
	return crds, err
}

// readExact reads a whole object, and notes its metadata.
func readExact[T any, P interface {
	*T
	metav1.ObjectMetaAccessor
}](ctx context.Context, o *Observer, b *builder, ref kube.Ref) (*T, error) {
	object, err := kube.Get[T](ctx, o.Client, ref)
	var meta *metav1.ObjectMeta
	if object != nil {
		meta, _ = P(object).GetObjectMeta().(*metav1.ObjectMeta)
	}
	if err == nil {
		b.update(func() { b.Exact[ref] = meta })
	}
	return object, err
}
