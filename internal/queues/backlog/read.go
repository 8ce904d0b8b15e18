package backlog

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/queues"
	"example.com/training-operator/internal/resources"
)

// Read pages through Kueue's objects. It reads nodes and pods only where the jobs call for them.
func (s Source) Read(ctx context.Context, client *kube.Client) (*Backlog, error) {
	b := s.New()
	var err error
	if b.installed, err = client.Serves(ctx, queues.WorkloadKind); !b.installed {
		b.Arrange()
		return b, err
	}
	err = cmp.Or(
		each(ctx, client, queues.FlavorKind, b.AddFlavor),
		each(ctx, client, queues.PriorityClassKind, b.AddPriority),
		each(ctx, client, queues.ClusterQueueKind, b.AddClusterQueue),
		each(ctx, client, queues.LocalQueueKind, b.AddLocalQueue),
		each(ctx, client, queues.WorkloadKind, b.AddWorkload),
	)
	if err != nil {
		return nil, err
	}
	return b, b.readFleet(ctx, client)
}

func each[T any](ctx context.Context, client *kube.Client, kind kube.Kind, visit func(*T)) error {
	return kube.Search(ctx, client, kind, kube.Selector{}, func(object *T) error {
		visit(object)
		return nil
	})
}

// readFleet adds what the present option needs of nodes and pods, and arranges the backlog.
func (b *Backlog) readFleet(ctx context.Context, client *kube.Client) error {
	b.fleet = newFleet(b.Spec)
	b.Arrange()
	needsPods := slices.ContainsFunc(b.ordered, b.hasUnknownType)
	needsNodes := needsPods || b.Spec.Places() || slices.ContainsFunc(b.ordered, func(e *entry) bool {
		return e.lacksRoom() || e.waitsInLine() && e.constrained
	})
	if !needsNodes {
		return nil
	}
	b.fleet = newFleet(b.Spec)
	err := each(ctx, client, kube.Node, func(n *queues.StoredNode) { b.AddNode(n.Node()) })
	if err == nil && needsPods {
		err = client.EachPod(ctx, kube.Selector{Labels: queues.PodSetLabel, Fields: queues.LivePods}, func(p *corev1.Pod) error {
			b.AddPod(queues.PodOf(&p.ObjectMeta, p.Spec.NodeName, resources.OfPod(&p.Spec)))
			return nil
		})
	}
	b.Arrange()
	return err
}
