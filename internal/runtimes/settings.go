package runtimes

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"training-operator/internal/kube"
)

// RestartsWholeLabel is on the Jobs and pods of a TrainJob that restarts as a whole.
const RestartsWholeLabel = kube.Prefix + "restarts-whole"

// addSettings gives a runtime what upstream leaves to the platform. It changes
// no container, so Kueue sees nothing of it in the jobs that it has admitted.
func addSettings(runtime *unstructured.Unstructured, restarts int) {
	for _, job := range itemsAt(runtime.Object, jobsPath...) {
		template := at(job, "template", "spec", "template")
		// A sidecar outlives the training, and the job never ends.
		at(template, "metadata", "labels")["sidecar.istio.io/inject"] = "false"
		if hasNamed(itemsAt(template, "spec", "containers"), rankContainer) {
			tolerateGPUs(at(template, "spec"))
		}
		if restarts > 0 {
			failAtOnce(at(job, "template"))
		}
	}
	if restarts > 0 {
		at(runtime.Object, "spec", "template", "spec")["failurePolicy"] = object{
			"maxRestarts": int64(restarts),
			"rules":       []any{object{"name": "evicted", "action": "RestartJobSetAndIgnoreMaxRestarts", "onJobFailureReasons": []any{"PodFailurePolicy"}}},
		}
	}
}

func tolerateGPUs(pod object) {
	pod["tolerations"] = []any{
		object{"key": "nvidia.com/gpu", "operator": "Exists", "effect": "NoSchedule"},
		object{"key": "amd.com/gpu", "operator": "Exists", "effect": "NoSchedule"},
	}
	// A runtime cannot know whether a job asks for GPUs. One that does not should leave their nodes alone.
	at(pod, "affinity", "nodeAffinity")["preferredDuringSchedulingIgnoredDuringExecution"] = []any{object{
		"weight": int64(100),
		"preference": object{"matchExpressions": []any{
			object{"key": "nvidia.com/gpu.product", "operator": "DoesNotExist"},
			object{"key": "amd.com/gpu.product-name", "operator": "DoesNotExist"},
		}},
	}}
}

// failAtOnce has a Job of ranks fail with its first pod, and with another reason
// if that was evicted. An initializer keeps its own retries.
func failAtOnce(job object) {
	spec := at(job, "spec")
	// A restart also waits for an initializer's pod on a lost node.
	at(job, "metadata", "labels")[RestartsWholeLabel] = "true"
	at(spec, "template", "metadata", "labels")[RestartsWholeLabel] = "true"
	if !hasNamed(itemsAt(spec, "template", "spec", "containers"), rankContainer) {
		return
	}
	at(spec, "template", "spec")["restartPolicy"] = "Never"
	spec["backoffLimit"] = int64(0)
	spec["podFailurePolicy"] = object{"rules": []any{
		object{"action": "FailJob", "onPodConditions": []any{object{"type": "DisruptionTarget", "status": "True"}}},
	}}
}
