package webhooks

import (
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"

	"example.com/training-operator/internal/gpu"
	"example.com/training-operator/internal/jobs/roles"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/manager/queueing"
	"example.com/training-operator/internal/queues"
	"example.com/training-operator/internal/queues/backlog"
	"example.com/training-operator/internal/resources"
)

// Kueue pins a pod to a node by resources, taints and node affinity alone. This file leaves the others to the scheduler.
// Their jobs are still admitted whole, on one type and within the quota.

// A rule is something by which the scheduler judges a pod, and Kueue does not.
type rule struct {
	name string
	// ofOneNode is set if it only keeps pods from sharing a node.
	ofOneNode bool
}

// rulesOf returns a pod's, with those of one node last.
func rulesOf(pod *corev1.Pod) (rules []rule) {
	add := func(applies bool, r rule) {
		if applies {
			rules = append(rules, r)
		}
	}
	spec := pod.Spec
	together, apart := queues.RequiredPodAffinities(&spec)
	add(spec.NodeName != "", rule{name: "nodeName"})
	add(spec.SchedulerName != corev1.DefaultSchedulerName, rule{name: "schedulerName"})
	add(len(spec.ResourceClaims) > 0, rule{name: "resourceClaims"})
	add(pod.Annotations[queues.UnseenAnnotation] != "", rule{name: "resources from a runtime patch"})
	add(len(together) > 0, rule{name: "pod affinity"})
	add(queues.MustSpread(&spec), rule{name: "topologySpreadConstraints"})
	add(len(apart) > 0, rule{name: "pod anti-affinity", ofOneNode: !queues.SpanNodes(apart)})
	add(queues.HasHostPort(&spec), rule{name: "host ports", ofOneNode: true})
	return rules
}

// unpinPod takes Kueue's gate off a new pod that has such a rule, or whose job has been misplaced before or avoids one of its nodes.
func (h handlers) unpinPod(ctx context.Context, r *review, state *queueing.State, pod *corev1.Pod) (isUnpinned bool, err error) {
	rules := rulesOf(pod)
	w := state.Workload(queues.WorkloadKeyOf(&pod.ObjectMeta))
	_, avoidance := h.steering.ForPod(pod)
	if w == nil || len(rules)+len(avoidance.Preferred) == 0 && w.Attempts().Failed == 0 {
		return false, nil
	}
	if !w.HoldsQuota() {
		// The cache is behind.
		w, _ = kube.Get[queues.Workload](ctx, h.env.Client, queues.WorkloadKind.Ref(w.Namespace, w.Name))
	}
	if w == nil || pod.Annotations[queues.SliceTopologyAnnotation] != "" {
		return false, nil
	}
	assigned := w.AssignmentOf(pod.Labels[queues.PodSetLabel]).Hosts
	nodes := h.nodesOf(assigned)
	failures := w.Attempts().Failed
	canBePinned := failures == 0 && (len(rules) == 0 || rules[0].ofOneNode && fillsEach(pod, nodes))
	if !w.IsTrainingJob() || canBePinned && !hasAvoided(assigned, avoidance) {
		return false, nil
	}

	why := "The scheduler picks the nodes of the job's pods, since they could not be scheduled where Kueue had put them."
	if canBePinned {
		why = "The scheduler picks the nodes of the job's pods, since the job avoids one that Kueue had given it."
	} else if len(rules) > 0 {
		why = fmt.Sprintf("The scheduler picks the nodes of the job's pods, since Kueue does not consider their %s.", rules[0].name)
		// Its first attempt was the scheduler's already.
		failures++
	}
	// Once the scheduler has failed near Kueue's nodes, it gets the pod as it would outside a queue.
	if settings := h.env.Settings().Queues; failures <= 1 && settings != nil {
		var apart []*queues.Node
		if needsOwnNode(pod, rules) {
			state.With(func(b *backlog.Backlog) { apart = b.NodesApart(w) })
		}
		if apart == nil {
			preferNodes(pod, nodes, settings.Spec.Levels)
		} else {
			preferNodes(pod, apart, settings.Spec.Levels)
			// The first pods take the nodes that Kueue could still give to another job.
			unbooked := slices.DeleteFunc(apart, func(n *queues.Node) bool { return w.IsAssigned(n.Labels[queues.NodeLevel]) })
			preferNodes(pod, unbooked, []string{queues.NodeLevel})
		}
		// Those preferences must not count for a node that the job avoids.
		pod.Spec.Affinity = queues.PreferringOthers(pod.Spec.Affinity, avoidance.Preferred)
	}
	if level := pod.Annotations[queues.RequiredTopologyAnnotation]; level != "" && queues.RequestOf(pod.Annotations).Within == "" && len(nodes) > 0 {
		pod.Spec.NodeSelector = labels.Merge(pod.Spec.NodeSelector, labels.Set{level: nodes[0].Labels[level]})
	}
	if !r.isDryRun() {
		h.env.Record(ctx, kube.JobEvent{Job: w.Job(), Cause: w.Admitted().String(), Type: corev1.EventTypeNormal, Reason: "Unpinned", Message: why})
	}
	return true, r.unpin(pod)
}

func (h handlers) nodesOf(hosts queues.Hosts) (nodes []*queues.Node) {
	for _, host := range slices.Sorted(maps.Keys(hosts)) {
		nodes = slices.AppendSeq(nodes, h.env.NodesWithHostname(host))
	}
	return nodes
}

// needsOwnNode picks out the GPU pods of a packed job that have no other rule than to keep off each other's nodes.
func needsOwnNode(pod *corev1.Pod, rules []rule) bool {
	hasGPUs := gpu.Of(resources.OfPod(&pod.Spec)) != gpu.Count{}
	return hasGPUs && len(rules) > 0 && rules[0].ofOneNode && queues.RequestOf(pod.Annotations).Pack
}

// fillsEach reports whether a pod takes all GPUs of any of the nodes, so that no pod like it can share one.
func fillsEach(pod *corev1.Pod, nodes []*queues.Node) bool {
	gpus := gpu.Of(resources.OfPod(&pod.Spec))
	return gpus.Whole > 0 && !slices.ContainsFunc(nodes, func(n *queues.Node) bool { return gpu.Of(n.Allocatable) != gpus })
}

// preferNodes steers a pod to some nodes, and failing that to their racks.
func preferNodes(pod *corev1.Pod, nodes []*queues.Node, levels []string) {
	for _, level := range levels {
		if terms := queues.Prefer(level, nodes); terms != nil {
			affinity := roles.NodeAffinityOf(&pod.Spec)
			affinity.PreferredDuringSchedulingIgnoredDuringExecution = append(affinity.PreferredDuringSchedulingIgnoredDuringExecution, terms...)
		}
	}
}

func (r *review) unpin(pod *corev1.Pod) error {
	r.object.SetAnnotations(labels.Merge(pod.Annotations, labels.Set{queues.UnpinnedAnnotation: "true"}))
	return r.ungate(pod)
}

// copyScheduling copies single fields of an edited pod, which keeps those that the charm does not know.
func (r *review) copyScheduling(pod *corev1.Pod) error {
	edited, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&pod.Spec)
	spec := kube.Field[object](r.object.Object, "spec")
	for _, field := range []string{"schedulingGates", "affinity", "nodeSelector"} {
		delete(spec, field)
		if edited[field] != nil {
			spec[field] = edited[field]
		}
	}
	r.changed = true
	return err
}

// calmEvent rewords the v1 operator's warning about a gated pod, which every placed job would get.
func calmEvent(_ context.Context, r *review) error {
	r.changed = true
	r.object.Object["type"] = corev1.EventTypeNormal
	return unstructured.SetNestedField(r.object.Object, "A pod of the job waits until its scheduling gates are removed. Kueue does that when it gives the pod its node.", "message")
}
