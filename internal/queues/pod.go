package queues

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/training-operator/internal/gpu"
	"example.com/training-operator/internal/resources"
)

// Kueue puts these on the pods of the jobs that it has started.
const (
	PodSetLabel        = "kueue.x-k8s.io/podset"
	WorkloadAnnotation = "kueue.x-k8s.io/workload"
	// TopologyGate keeps a pod from the scheduler until Kueue has given it its node.
	TopologyGate = "kueue.x-k8s.io/topology"
)

// LivePods is a field selector for those that have not ended.
const LivePods = "status.phase!=Succeeded,status.phase!=Failed"

// A Pod is what the queues need to know of one.
type Pod struct {
	// Workload is the Key of its job's, and PodSet its role there. Both are empty outside the queues.
	Workload, PodSet string
	// Node is empty until it is scheduled.
	Node    string
	Created time.Time
	// GPUs has its requests of those.
	GPUs []Amount
}

// An Amount is so many units of a resource.
type Amount struct {
	Resource string
	Units    int64
}

// PodOf returns nil for a pod that has no GPUs and is no queued job's.
func PodOf(meta *metav1.ObjectMeta, node string, requests resources.Amounts) *Pod {
	pod := &Pod{PodSet: meta.Labels[PodSetLabel], Node: node, Created: meta.CreationTimestamp.Time}
	if pod.PodSet != "" {
		pod.Workload = WorkloadKeyOf(meta)
	}
	for name, units := range requests {
		if gpu.Is(name) {
			pod.GPUs = append(pod.GPUs, Amount{name, units})
		}
	}
	if pod.PodSet == "" && pod.GPUs == nil {
		return nil
	}
	return pod
}

// WorkloadKeyOf returns the Key of the Workload of a pod that Kueue has started.
func WorkloadKeyOf(pod *metav1.ObjectMeta) string {
	return pod.Namespace + "/" + pod.Annotations[WorkloadAnnotation]
}
