// Package queues is what the charm knows of Kueue beyond installing it: the
// option queues, the objects and the configuration made from it, and Workloads.
package queues

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/training-operator/internal/kube"
)

const (
	// ComponentID is that of the component that installs Kueue.
	ComponentID = "kueue"
	// NameLabel names a job's LocalQueue. Kueue starts and stops the jobs that have it.
	NameLabel = "kueue.x-k8s.io/queue-name"
	// PriorityLabel names a job's WorkloadPriorityClass.
	PriorityLabel = "kueue.x-k8s.io/priority-class"
	// MultiKueue is the managedBy of a job that runs in another cluster.
	MultiKueue = "kueue.x-k8s.io/multikueue"

	jobUIDLabel = "kueue.x-k8s.io/job-uid"
)

// Kueue's kinds.
var (
	FlavorKind        = kind("ResourceFlavor", "resourceflavors", false)
	ClusterQueueKind  = kind("ClusterQueue", "clusterqueues", false)
	LocalQueueKind    = kind("LocalQueue", "localqueues", true)
	PriorityClassKind = kind("WorkloadPriorityClass", "workloadpriorityclasses", false)
	TopologyKind      = kind("Topology", "topologies", false)
	CheckKind         = kind("AdmissionCheck", "admissionchecks", false)
	WorkloadKind      = kind("Workload", "workloads", true)

	// Applied are those of which the charm applies objects, each before those that refer to it.
	Applied = []kube.Kind{PriorityClassKind, CheckKind, TopologyKind, FlavorKind, ClusterQueueKind, LocalQueueKind}
)

func kind(name, resource string, namespaced bool) kube.Kind {
	return kube.Kind{Group: "kueue.x-k8s.io", Version: "v1beta2", Name: name, Resource: resource, Namespaced: namespaced}
}

// CanQueue reports whether Kueue has an integration for a kind of job. Its MPIJob is mpi-operator's, not the v1 operator's.
func CanQueue(job kube.Kind) bool { return job.Name != "MPIJob" }

// framework is the name of a kind's integration.
func framework(job kube.Kind) string { return job.Group + "/" + strings.ToLower(job.Name) }

// A header starts each of Kueue's objects. The types here have only the fields that the charm uses.
type header struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
}

func headerOf(ref kube.Ref) header {
	return header{metav1.TypeMeta{APIVersion: ref.Kind.APIVersion(), Kind: ref.Kind.Name}, metav1.ObjectMeta{Namespace: ref.Namespace, Name: ref.Name}}
}
