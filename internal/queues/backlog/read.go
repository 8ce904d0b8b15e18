package backlog

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/queues"
)

// Read pages through Kueue's objects. It reads nodes and pods only where the jobs call for them, or WithPods is set.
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
		b.readWorkloads(ctx, client),
	)
	if err != nil {
		return nil, err
	}
	return b, b.readFleet(ctx, client)
}

// readWorkloads reads the devices too, at the first job that claims any.
func (b *Backlog) readWorkloads(ctx context.Context, client *kube.Client) error {
	readDevices := sync.OnceValue(func() (err error) {
		if b.HasDevices, err = client.Serves(ctx, queues.DeviceClassKind); !b.HasDevices {
			return err
		}
		addClaim := func(stored *queues.StoredClaim) {
			if claim := stored.Claim(); claim != nil {
				b.AddClaim(claim)
			}
		}
		return cmp.Or(
			each(ctx, client, queues.DeviceClassKind, func(c *queues.StoredDeviceClass) { b.AddDeviceClass(c.DeviceClass()) }),
			each(ctx, client, queues.ClaimKind, addClaim),
			each(ctx, client, queues.ClaimTemplateKind, addClaim),
		)
	})
	if b.WithPods {
		if err := readDevices(); err != nil {
			return err
		}
	}
	return kube.Search(ctx, client, queues.WorkloadKind, kube.Selector{}, func(w *queues.Workload) (err error) {
		if slices.ContainsFunc(w.Spec.PodSets, func(p queues.PodSet) bool { return len(p.Unseen.Claims) > 0 }) {
			err = readDevices()
		}
		b.AddWorkload(w)
		return err
	})
}

func each[T any](ctx context.Context, client *kube.Client, kind kube.Kind, visit func(*T)) error {
	return kube.Search(ctx, client, kind, kube.Selector{}, func(object *T) error {
		visit(object)
		return nil
	})
}

// readFleet adds what the present option needs of nodes and pods, and arranges the backlog.
func (b *Backlog) readFleet(ctx context.Context, client *kube.Client) error {
	b.Arrange()
	if b.hasReadPods {
		return nil
	}
	needsPods := b.WithPods || slices.ContainsFunc(b.ordered, b.dependsOnPods)
	needsNodes := needsPods || b.Spec.Places() || slices.ContainsFunc(b.ordered, func(e *entry) bool {
		return e.waitsInLine() && e.constrained
	})
	if !needsNodes {
		return nil
	}
	b.fleet = newFleet(b.Spec)
	err := each(ctx, client, kube.Node, func(n *queues.StoredNode) { b.AddNode(n.Node()) })
	if err == nil && needsPods {
		err = kube.Search(ctx, client, kube.Pod, kube.Selector{Fields: queues.LivePods}, func(stored *queues.StoredPod) error {
			if pod := stored.Pod(); pod != nil {
				b.AddPod(pod)
			}
			return nil
		})
		b.hasReadPods = true
	}
	b.Arrange()
	return err
}

// dependsOnPods reports whether only pods can explain what a job holds, or why it waits.
func (b *Backlog) dependsOnPods(e *entry) bool {
	if b.hasUnknownType(e) || e.lacksRoom() || e.awaitsCheck {
		return true
	}
	if e.position == 0 || e.queue.option == nil {
		return false
	}
	live := b.clusterQueues[e.queue.name]
	_, short := b.fit(e, (*quota).free)
	return short == nil || live != nil && live.IsLowered()
}
