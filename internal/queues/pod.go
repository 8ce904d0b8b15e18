package queues

import (
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/training-operator/internal/gpu"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/resources"
)

// Kueue puts these on the pods of the jobs that it has started.
const (
	PodSetLabel        = "kueue.x-k8s.io/podset"
	WorkloadAnnotation = "kueue.x-k8s.io/workload"
	// TopologyGate keeps a pod from the scheduler until Kueue has given it its node.
	TopologyGate = "kueue.x-k8s.io/topology"
)

// UnpinnedAnnotation marks a pod from which the manager has taken that gate, so that the scheduler picks its node.
const UnpinnedAnnotation = kube.Prefix + "unpinned"

// LivePods is a field selector for those that have not ended.
const LivePods = "status.phase!=Succeeded,status.phase!=Failed"

// A Pod is what the queues need to know of one.
type Pod struct {
	Namespace, Name string
	// Workload is the Key of its job's, and PodSet its role there. Both are empty outside the queues.
	Workload, PodSet string
	// Node is empty until it is scheduled.
	Node    string
	Created time.Time
	// GPUs has its requests of those.
	GPUs        []Amount
	Terminating bool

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
		resources.Pod
		NodeName, SchedulerName string
		NodeSelector            map[string]string
	}
	Status struct {
		Conditions []struct{ Type, Reason, Message string }
	}
}

// Pod returns nil for one that has no GPUs and is no queued job's.
func (p *StoredPod) Pod() *Pod {
	pod := &Pod{
		Namespace:   p.Namespace,
		Name:        p.Name,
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
	if pod.PodSet == "" && pod.GPUs == nil {
		return nil
	}
	if pod.PodSet != "" {
		pod.Workload = WorkloadKeyOf(&p.ObjectMeta)
	}
	for key := range p.Annotations {
		pod.Booked = pod.Booked || strings.HasPrefix(key, topologyAnnotations) && strings.HasSuffix(key, "-topology")
	}
	if pod.Node == "" {
		p.readScheduling(pod)
	}
	return pod
}

func (p *StoredPod) readScheduling(pod *Pod) {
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
