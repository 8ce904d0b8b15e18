package queues

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"example.com/training-operator/internal/gpu"
	"example.com/training-operator/internal/kube"
)

// Kueue puts these on the pods of the jobs that it has started.
const (
	PodSetLabel        = "kueue.x-k8s.io/podset"
	WorkloadAnnotation = "kueue.x-k8s.io/workload"
	// TopologyGate keeps a pod from the scheduler until Kueue has given it its node.
	TopologyGate = "kueue.x-k8s.io/topology"
)

// UnpinnedAnnotation marks a pod from which the manager has taken that gate, so that the scheduler picks its node.
// In a pod template it names the Workload, and stands for the gate until the manager's webhook sees the pod.
const UnpinnedAnnotation = kube.Prefix + "unpinned"

// PinnedAnnotation marks a pod to which the manager, and not Kueue, has given the node that Kueue assigned.
const PinnedAnnotation = kube.Prefix + "pinned"

// LivePods is a field selector for those that have not ended.
const LivePods = "status.phase!=Succeeded,status.phase!=Failed"

// A Pod is what the queues need to know of one.
type Pod struct {
	Namespace, Name string
	UID             types.UID
	// Owner is nil unless it has a controller. For a ReplicaSet's pod it is the Deployment, and Revision tells the ReplicaSets apart.
	Owner    *metav1.OwnerReference
	Revision string
	// Gang names its training job, if that is outside the queues.
	Gang string
	// Service is set if its owner keeps it running, as that of a notebook or a model server does.
	Service bool
	// Workload is the Key of its job's, and PodSet its role there. Both are empty outside the queues.
	Workload, PodSet string
	// Rank is its index in that role, or -1.
	Rank int
	// Node is empty until it is scheduled.
	Node    string
	Created time.Time
	// GPUs has its requests of those.
	GPUs   []Amount
	Claims []ClaimRef
	// Evicted is set if it is being stopped by a drain or the like.
	Terminating, Evicted bool
	// Ready is set only for a queued job's.
	Ready bool
	// Replaces is the pod whose GPUs it has taken over.
	Replaces types.UID

	// These are empty once it is scheduled. Gated is set for any scheduling gate, and Gate for the manager's.
	Gated        bool
	Gate         *Gate
	NodeSelector map[string]string
	// PreferredNode is the one to which the manager has steered it.
	PreferredNode string
	// Pin is the hostname that its node selector names, until it is scheduled.
	Pin string
	// Unschedulable has the scheduler's words if that has found no node for it.
	Unschedulable string
	// AwaitedScheduler names its scheduler, if that is not the default one and has not answered.
	AwaitedScheduler string
	// Unpinned is set if it has that annotation, and Booked while Kueue counts it on the node that it assigned.
	Unpinned, Booked bool
}

// Lingers says that it holds GPUs though it is being deleted.
func (p *Pod) Lingers() string {
	return fmt.Sprintf("Pod %s/%s is Terminating with %d GPU(s) of node %s", p.Namespace, p.Name, p.GPUs[0].Units, p.Node)
}

// An Amount is so many units of a resource.
type Amount struct {
	Resource string
	Units    int64
}

// A StoredPod is the part of a pod that is decoded.
type StoredPod struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		podSpec
		NodeName, SchedulerName string
		RestartPolicy           corev1.RestartPolicy
		SchedulingGates         []corev1.PodSchedulingGate
	}
	Status struct {
		Conditions []struct{ Type, Status, Reason, Message string }
	}
}

// Pod returns nil for one that has neither GPUs nor claims, and is no queued job's.
func (p *StoredPod) Pod() *Pod {
	pod := &Pod{
		Namespace:   p.Namespace,
		Name:        p.Name,
		UID:         p.UID,
		Claims:      p.Spec.ResourceClaims,
		Replaces:    types.UID(p.Annotations[replacesAnnotation]),
		PodSet:      p.Labels[PodSetLabel],
		Node:        p.Spec.NodeName,
		Created:     p.CreationTimestamp.Time,
		Terminating: p.DeletionTimestamp != nil,
		Unpinned:    p.Annotations[UnpinnedAnnotation] != "",
	}
	for name, units := range p.Spec.Requests() {
		if gpu.Is(name) {
			pod.GPUs = append(pod.GPUs, Amount{name, units})
		}
	}
	if pod.PodSet == "" && pod.GPUs == nil && pod.Claims == nil {
		return nil
	}
	slices.SortFunc(pod.GPUs, func(a, b Amount) int { return strings.Compare(a.Resource, b.Resource) })
	p.readOwner(pod)
	for _, c := range p.Status.Conditions {
		isTrue := c.Status == string(corev1.ConditionTrue)
		pod.Evicted = pod.Evicted || isTrue && c.Type == string(corev1.DisruptionTarget)
		pod.Ready = pod.Ready || isTrue && c.Type == string(corev1.PodReady) && pod.PodSet != ""
	}
	if pod.PodSet != "" {
		pod.Workload = WorkloadKeyOf(&p.ObjectMeta)
		pod.Rank = RankOf(&p.ObjectMeta)
	}
	for key := range p.Annotations {
		pod.Booked = pod.Booked || strings.HasPrefix(key, topologyAnnotations) && strings.HasSuffix(key, "-topology")
	}
	if pod.Node == "" {
		p.readScheduling(pod)
	}
	return pod
}

func (p *StoredPod) readOwner(pod *Pod) {
	pod.Owner = OwnerOf(&p.ObjectMeta)
	pod.Service = pod.Owner != nil && p.Spec.RestartPolicy == corev1.RestartPolicyAlways
	pod.Revision = p.Labels[appsv1.DefaultDeploymentUniqueLabelKey]
	for _, label := range jobNameLabels {
		if name := p.Labels[label]; name != "" && pod.PodSet == "" {
			pod.Gang = name
		}
	}
}

// OwnerOf returns a pod's controller, or nil. It takes a Deployment for the owner of its ReplicaSets' pods.
func OwnerOf(pod *metav1.ObjectMeta) *metav1.OwnerReference {
	controller := metav1.GetControllerOfNoCopy(pod)
	if controller == nil {
		return nil
	}
	owner := &metav1.OwnerReference{APIVersion: controller.APIVersion, Kind: controller.Kind, Name: controller.Name}
	deployment, isRevision := strings.CutSuffix(owner.Name, "-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey])
	if owner.Kind == "ReplicaSet" && isRevision {
		owner.Kind = "Deployment"
		owner.Name = deployment
	}
	return owner
}

func (p *StoredPod) readScheduling(pod *Pod) {
	pod.Gated = len(p.Spec.SchedulingGates) > 0
	pod.Gate = p.gate()
	pod.NodeSelector = p.Spec.NodeSelector
	pod.PreferredNode = p.Annotations[preferredNodeAnnotation]
	pod.Pin = p.Spec.NodeSelector[NodeLevel]
	for _, c := range p.Status.Conditions {
		if c.Type == string(corev1.PodScheduled) && c.Reason == corev1.PodReasonUnschedulable {
			// What follows is about preemption, and repeats the rest.
			pod.Unschedulable, _, _ = strings.Cut(c.Message, " preemption: ")
			return
		}
	}
	if p.Spec.SchedulerName != corev1.DefaultSchedulerName {
		pod.AwaitedScheduler = p.Spec.SchedulerName
	}
}

// WorkloadKeyOf returns the Key of the Workload of a pod that Kueue has started.
func WorkloadKeyOf(pod *metav1.ObjectMeta) string {
	return pod.Namespace + "/" + pod.Annotations[WorkloadAnnotation]
}

// RankOf returns a pod's index in its role. It is -1 if it has none, or is of a later Job of that role.
func RankOf(pod *metav1.ObjectMeta) int {
	index := cmp.Or(pod.Labels["training.kubeflow.org/replica-index"], pod.Labels[batchv1.JobCompletionIndexAnnotation])
	rank, err := strconv.Atoi(index)
	if err != nil || cmp.Or(pod.Labels["jobset.sigs.k8s.io/job-index"], "0") != "0" {
		return -1
	}
	return rank
}

// RequiredPodAffinities returns the terms by which a pod must be with others, and those by which it must not.
func RequiredPodAffinities(pod *corev1.PodSpec) (together, apart []corev1.PodAffinityTerm) {
	if pod.Affinity != nil && pod.Affinity.PodAffinity != nil {
		together = pod.Affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	if pod.Affinity != nil && pod.Affinity.PodAntiAffinity != nil {
		apart = pod.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	return together, apart
}

// MustSpread reports whether the scheduler refuses a node for a pod's topologySpreadConstraints.
func MustSpread(pod *corev1.PodSpec) bool {
	return slices.ContainsFunc(pod.TopologySpreadConstraints, func(c corev1.TopologySpreadConstraint) bool { return c.WhenUnsatisfiable == corev1.DoNotSchedule })
}

// SpanNodes reports whether any of the terms is about more than one node.
func SpanNodes(terms []corev1.PodAffinityTerm) bool {
	return slices.ContainsFunc(terms, func(term corev1.PodAffinityTerm) bool { return term.TopologyKey != NodeLevel })
}

// HasHostPort reports whether a pod takes a port of its node.
func HasHostPort(pod *corev1.PodSpec) bool {
	return slices.ContainsFunc(slices.Concat(pod.InitContainers, pod.Containers), func(c corev1.Container) bool {
		return slices.ContainsFunc(c.Ports, func(port corev1.ContainerPort) bool { return port.HostPort != 0 })
	})
}
