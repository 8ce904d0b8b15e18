package roles

import (
	"maps"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"example.com/training-operator/internal/jobs"
	"example.com/training-operator/internal/kube"
)

// Kubernetes takes a container's limit for its missing request. Kueue takes a LimitRange's default first, and so counts too little:
// https://github.com/kubernetes-sigs/kueue/issues/15020.

// RequestsAnnotation marks a job whose requests are written out. They must be written again if its owner applies the manifest again.
const RequestsAnnotation = kube.Prefix + "requests"

// HasWrittenRequests reports whether a job has that annotation.
func HasWrittenRequests(job *unstructured.Unstructured) bool {
	return job.GetAnnotations()[RequestsAnnotation] != ""
}

// WriteRequests gives each container of a job a request for each of its limits, and reports whether any was missing.
func WriteRequests(kind *jobs.Kind, job *unstructured.Unstructured) (changed bool) {
	if kind.JobSet {
		changed = writeRequests(kube.Field[object](job.Object, "spec", "trainer", "resourcesPerNode"))
	} else {
		changed = writeAllRequests(job.Object["spec"])
	}
	if changed {
		job.SetAnnotations(labels.Merge(job.GetAnnotations(), labels.Set{RequestsAnnotation: "written-out"}))
	}
	return changed
}

// writeAllRequests finds the containers at any depth, also those that an AppWrapper wraps.
func writeAllRequests(value any) (changed bool) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			changed = writeAllRequests(item) || changed
		}
	case object:
		for name, field := range value {
			if name != "containers" && name != "initContainers" {
				changed = writeAllRequests(field) || changed
				continue
			}
			for _, container := range kube.Items(value, name) {
				changed = writeRequests(kube.Field[object](container, "resources")) || changed
			}
		}
	}
	return changed
}

func writeRequests(resources object) (changed bool) {
	own := kube.Field[object](resources, "requests")
	requests := object{}
	maps.Copy(requests, kube.Field[object](resources, "limits"))
	maps.Copy(requests, own)
	if len(requests) == len(own) {
		return false
	}
	resources["requests"] = requests
	return true
}

// AdoptRuntimeResources gives a TrainJob that names no resources those of its runtime, with their requests written out.
func (j *Job) AdoptRuntimeResources() error {
	if j.nodeResources == nil || len(j.nodeResources.Limits) == 0 {
		return nil
	}
	var resources object
	err := convert(j.nodeResources, &resources)
	set(j.Object, resources, "spec", "trainer", "resourcesPerNode")
	WriteRequests(j.Kind, j.Unstructured)
	return err
}
