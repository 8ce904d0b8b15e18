package webhooks

import (
	"context"
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"example.com/training-operator/internal/jobs/roles"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/manager/queueing"
	"example.com/training-operator/internal/queues"
)

// This file gets the pods of a placed job to the nodes that Kueue has assigned.

func deferGates(r *review) { r.changed = roles.DeferGates(r.kind, r.object) }

// pinPod leaves a new pod to the scheduler, pins it, or has it wait at the gate until Kueue does.
func (h handlers) pinPod(ctx context.Context, r *review) error {
	isGated := roles.RestoreGate(r.object)
	r.changed = true
	state, _ := h.state()
	pod := &corev1.Pod{}
	// An answer with an error would refuse the pod, whatever the failure policy.
	if state == nil || json.Unmarshal(r.Object.Raw, pod) != nil {
		return nil
	}
	pod.Namespace = r.Namespace
	if pod.Annotations[queues.PinnedAnnotation] != "" {
		// Another webhook has changed the pod since, perhaps by a rule that Kueue cannot see.
		delete(pod.Annotations, queues.PinnedAnnotation)
		delete(pod.Spec.NodeSelector, queues.NodeLevel)
	}
	isUnpinned, err := h.unpinPod(ctx, r, state, pod)
	if err != nil || isUnpinned || !isGated {
		return err
	}
	return h.pinAtOnce(ctx, r, state, pod)
}

// pinAtOnce gives a pod the node that Kueue has assigned to its rank. Kueue would take a second and a write for that.
func (h handlers) pinAtOnce(ctx context.Context, r *review, state *queueing.State, pod *corev1.Pod) error {
	cached := state.Workload(queues.WorkloadKeyOf(&pod.ObjectMeta))
	if cached == nil || !cached.IsTrainingJob() || pod.Spec.NodeSelector[queues.NodeLevel] != "" {
		return nil
	}
	// The cache may still have an earlier admission.
	w, _ := kube.Get[queues.Workload](ctx, h.env.Client, queues.WorkloadKind.Ref(cached.Namespace, cached.Name))
	if w == nil {
		return nil
	}
	host := h.hostOf(pod, w, state)
	// Kueue is about to replace any other node. It would fail a pod that is pinned there, and with that a v1 job.
	if nodes := slices.Collect(h.env.NodesWithHostname(host)); host == "" || len(nodes) != 1 || !nodes[0].Takes(pod.Spec.Tolerations) {
		return nil
	}
	pod.Spec.NodeSelector = labels.Merge(pod.Spec.NodeSelector, labels.Set{queues.NodeLevel: host})
	r.object.SetAnnotations(labels.Merge(r.object.GetAnnotations(), labels.Set{queues.PinnedAnnotation: "true"}))
	return r.ungate(pod)
}

// hostOf is empty if Kueue must choose. Its role's pods are then not where their ranks would be, as after a node was replaced.
func (h handlers) hostOf(pod *corev1.Pod, w *queues.Workload, state *queueing.State) string {
	role := pod.Labels[queues.PodSetLabel]
	hosts := w.HostsByRank(role)
	ofRank := func(rank int) string {
		if rank < 0 || rank >= len(hosts) {
			return ""
		}
		return hosts[rank]
	}
	if len(w.AssignmentOf(role).Hosts) == 1 {
		return ofRank(0)
	}
	for other := range state.PodsOf(w.Key()) {
		host := other.Pin
		if node := h.env.Nodes.Get(other.Node); node != nil {
			host = node.Labels[queues.NodeLevel]
		}
		if other.PodSet == role && !other.Terminating && (host == "" || host != ofRank(other.Rank)) {
			return ""
		}
	}
	return ofRank(queues.RankOf(&pod.ObjectMeta))
}

func (r *review) ungate(pod *corev1.Pod) error {
	pod.Spec.SchedulingGates = slices.DeleteFunc(pod.Spec.SchedulingGates, func(gate corev1.PodSchedulingGate) bool { return gate.Name == queues.TopologyGate })
	return r.copyScheduling(pod)
}
