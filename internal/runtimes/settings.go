package runtimes

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"example.com/training-operator/internal/gpu"
	"example.com/training-operator/internal/kube"
)

// RestartsWholeLabel is on the Jobs and pods of a TrainJob that restarts as a whole.
const RestartsWholeLabel = kube.Prefix + "restarts-whole"

// addSettings gives a runtime what upstream leaves to the platform. It changes
// no container, so Kueue sees nothing of it in the jobs that it has admitted.
func addSettings(runtime *unstructured.Unstructured, restarts int, typeLabel string) {
	for _, job := range kube.Items(runtime.Object, jobsPath...) {
		template := kube.Field[object](job, "template", "spec", "template")
		// A sidecar outlives the training, and the job never ends.
		set(template, "false", "metadata", "labels", "sidecar.istio.io/inject")
		hasRanks := hasNamed(kube.Items(template, "spec", "containers"), rankContainer)
		if hasRanks {
			tolerateGPUs(kube.Field[object](template, "spec"), typeLabel)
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

func tolerateGPUs(pod object, typeLabel string) {
	pod["tolerations"] = []any{
		object{"key": "nvidia.com/gpu", "operator": "Exists", "effect": "NoSchedule"},
		object{"key": "amd.com/gpu", "operator": "Exists", "effect": "NoSchedule"},
		// AKS advises this one for a pool of GPU nodes.
		object{"key": "sku", "operator": "Equal", "value": "gpu", "effect": "NoSchedule"},
	}
	// A runtime cannot know whether a job asks for GPUs. One that does not should leave their nodes alone.
	var unlabelled []any
	for _, label := range gpu.TypeLabels {
		unlabelled = append(unlabelled, object{"key": label, "operator": "DoesNotExist"})
	}
	// A label of Kubernetes' own, such as the instance type, is on every node.
	if !slices.Contains(gpu.TypeLabels, typeLabel) && !strings.Contains(typeLabel, "kubernetes.io/") {
		unlabelled = append(unlabelled, object{"key": typeLabel, "operator": "DoesNotExist"})
	}
	preferred := object{"weight": int64(100), "preference": object{"matchExpressions": unlabelled}}
	set(pod, []any{preferred}, "affinity", "nodeAffinity", "preferredDuringSchedulingIgnoredDuringExecution")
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
