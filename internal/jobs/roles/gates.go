package roles

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"example.com/training-operator/internal/jobs"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/queues"
)

// DeferGates takes Kueue's gate out of what Kueue has written to start a job, and marks those pods for the manager's webhook to gate.
// A template cannot change while its job runs, so a gate in it would hold every pod that is replaced after Kueue has gone.
func DeferGates(kind *jobs.Kind, job *unstructured.Unstructured) (changed bool) {
	move := func(spec, metadata object) {
		gates := kube.Field[[]any](spec, "schedulingGates")
		workload := kube.Field[string](metadata, "annotations", queues.WorkloadAnnotation)
		if workload == "" || !slices.ContainsFunc(gates, IsTopologyGate) {
			return
		}
		delete(spec, "schedulingGates")
		if others := slices.DeleteFunc(gates, IsTopologyGate); len(others) > 0 {
			spec["schedulingGates"] = others
		}
		set(metadata, workload, "annotations", queues.UnpinnedAnnotation)
		changed = true
	}
	for _, template := range startedTemplates(kind, job.Object) {
		move(kube.Field[object](template, "spec"), kube.Field[object](template, "metadata"))
	}
	for _, component := range kube.Items(job.Object, "spec", "components") {
		for _, info := range kube.Items(component, "podSetInfos") {
			move(info, info)
		}
	}
	return changed
}

// startedTemplates returns those of a v1 job, or of a TrainJob's patch by Kueue.
func startedTemplates(kind *jobs.Kind, job object) (templates []object) {
	specs := kube.Field[object](job, "spec", kind.ReplicaField)
	for role := range specs {
		templates = append(templates, kube.Field[object](specs, role, "template"))
	}
	for _, patch := range kube.Items(job, "spec", "runtimePatches") {
		if patch["manager"] != kueuesPatch {
			continue
		}
		for _, target := range kube.Items(patch, "trainingRuntimeSpec", "template", "spec", "replicatedJobs") {
			templates = append(templates, kube.Field[object](target, "template", "spec", "template"))
		}
	}
	return templates
}

// RestoreGate gives a new pod the gate that DeferGates took from its template. The mark of a copied job names another Workload, and earns none.
// It reports whether the pod then has the gate.
func RestoreGate(pod *unstructured.Unstructured) (isGated bool) {
	annotations := pod.GetAnnotations()
	gates := kube.Field[[]any](pod.Object, "spec", "schedulingGates")
	workload := annotations[queues.UnpinnedAnnotation]
	isGated = slices.ContainsFunc(gates, IsTopologyGate)
	if !isGated && workload != "" && workload == annotations[queues.WorkloadAnnotation] {
		set(pod.Object, append(gates, object{"name": queues.TopologyGate}), "spec", "schedulingGates")
		isGated = true
	}
	remove(pod.Object, queues.UnpinnedAnnotation, "metadata", "annotations")
	return isGated
}

// IsTopologyGate picks out Kueue's among a pod's scheduling gates.
func IsTopologyGate(gate any) bool {
	fields, _ := gate.(object)
	return fields["name"] == queues.TopologyGate
}
