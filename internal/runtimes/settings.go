package runtimes

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"example.com/training-operator/internal/kube"
)

// RestartsWholeLabel is on the Jobs and pods of a TrainJob that restarts as a whole.
const RestartsWholeLabel = kube.Prefix + "restarts-whole"

// addSettings gives a runtime what upstream leaves to the platform. It changes
// no container, so Kueue sees nothing of it in the jobs that it has admitted.
func addSettings(runtime *unstructured.Unstructured, restarts int) {
	for _, job := range kube.Items(runtime.Object, jobsPath...) {
		template := kube.Field[object](job, "template", "spec", "template")
		// A sidecar outlives the training, and the job never ends.
		set(template, "false", "metadata", "labels", "sidecar.istio.io/inject")
		hasRanks := hasNamed(kube.Items(template, "spec", "containers"), rankContainer)
		if hasRanks {
			tolerateGPUs(kube.Field[object](template, "spec"))
		}
		if restarts > 0 {
			// A restart also waits for an initializer's pod on a lost node.
			set(job, "true", "template", "metadata", "labels", RestartsWholeLabel)
			set(template, "true", "metadata", "labels", RestartsWholeLabel)
		}
		// An initializer keeps its own retries.
		if restarts > 0 && hasRanks {
			failAtOnce(kube.Field[object](job, "template", "spec"))
		}
	}
	if restarts > 0 {
		evicted := object{
			"name":                        "evicted",
			"action":                      "RestartJobSetAndIgnoreMaxRestarts",
			"onJobFailureReasons":         []any{"PodFailurePolicy"},
			"onJobFailureMessagePatterns": []any{"has condition DisruptionTarget"},
		}
		kube.Field[object](runtime.Object, "spec", "template", "spec")["failurePolicy"] = object{"maxRestarts": int64(restarts), "rules": []any{evicted}}
	}
}

func tolerateGPUs(pod object) {
	pod["tolerations"] = []any{
		object{"key": "nvidia.com/gpu", "operator": "Exists", "effect": "NoSchedule"},
		object{"key": "amd.com/gpu", "operator": "Exists", "effect": "NoSchedule"},
	}
	// A runtime cannot know whether a job asks for GPUs. One that does not should leave their nodes alone.
	set(pod, []any{object{
		"weight": int64(100),
		"preference": object{"matchExpressions": []any{
			object{"key": "nvidia.com/gpu.product", "operator": "DoesNotExist"},
			object{"key": "amd.com/gpu.product-name", "operator": "DoesNotExist"},
		}},
	}}, "affinity", "nodeAffinity", "preferredDuringSchedulingIgnoredDuringExecution")
}

// failAtOnce has a Job fail with its first pod that is evicted or crashes.
// A pod that its kubelet rejects has no exit code, so the Job replaces just that one, after its usual back-off.
func failAtOnce(spec object) {
	set(spec, "Never", "template", "spec", "restartPolicy")
	spec["podFailurePolicy"] = object{"rules": []any{
		object{"action": "FailJob", "onPodConditions": []any{object{"type": "DisruptionTarget", "status": "True"}}},
		object{"action": "FailJob", "onExitCodes": object{"operator": "NotIn", "values": []any{int64(0)}}},
	}}
}
