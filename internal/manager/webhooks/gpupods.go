package webhooks

import (
	"context"
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"example.com/training-operator/internal/jobs/roles"
	"example.com/training-operator/internal/queues"
	"example.com/training-operator/internal/queues/backlog"
	"example.com/training-operator/internal/resources"
)

// gatePod has a new pod with GPUs wait in its namespace's queue. It never fails, since an error would refuse the pod.
func (h handlers) gatePod(ctx context.Context, r *review) error {
	state, _ := h.state()
	pod := &corev1.Pod{}
	if state == nil || json.Unmarshal(r.Object.Raw, pod) != nil {
		return nil
	}
	var entry *queues.Queue
	state.With(func(b *backlog.Backlog) { entry = b.QueueOf(r.Namespace) })
	requests := resources.OfPod(&pod.Spec)
	if entry == nil || entry.PodsBypass || !slices.ContainsFunc(entry.GPUs(), func(name string) bool { return requests[name] > 0 }) {
		return nil
	}
	// The type that the pod gets must suit its volumes, since a node selector cannot be taken back.
	if roles.InheritVolumes(ctx, h.env.Client, r.Namespace, &pod.Spec) != nil {
		return nil
	}
	if gate := (corev1.PodSchedulingGate{Name: queues.QuotaGate}); !slices.Contains(pod.Spec.SchedulingGates, gate) {
		pod.Spec.SchedulingGates = append(pod.Spec.SchedulingGates, gate)
	}
	r.setLabel(queues.GatedLabel, h.env.App.Name)
	return r.copyScheduling(pod)
}
