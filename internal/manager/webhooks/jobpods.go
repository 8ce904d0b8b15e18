package webhooks

import (
	"context"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"example.com/training-operator/internal/kube"
)

// completeJobPod is for every pod of a job, queued or not.
func (h handlers) completeJobPod(ctx context.Context, r *review) error {
	keepLastLines(r)
	passOnGracePeriod(r)
	return h.steerPod(ctx, r)
}

// keepLastLines has the kubelet copy the end of a failed container's log into its pod's status.
// The job's run gets it from there when the pod is deleted before its log can be read.
func keepLastLines(r *review) {
	for _, field := range []string{"initContainers", "containers"} {
		for _, container := range kube.Items(r.object.Object, "spec", field) {
			container["terminationMessagePolicy"] = string(corev1.TerminationMessageFallbackToLogsOnError)
			r.changed = true
		}
	}
}

// torchrun kills its workers so many seconds after SIGTERM, whatever the pod allows, unless the variable says otherwise.
const (
	torchrunGraceSeconds  = 30
	torchrunGraceVariable = "TORCH_ELASTIC_SHUTDOWN_TIMEOUT"
)

func passOnGracePeriod(r *review) {
	seconds := kube.Field[int64](r.object.Object, "spec", "terminationGracePeriodSeconds")
	if seconds <= torchrunGraceSeconds {
		return
	}
	for _, container := range kube.Items(r.object.Object, "spec", "containers") {
		r.defaultVariable(container, torchrunGraceVariable, strconv.FormatInt(seconds, 10))
	}
}

func (r *review) defaultVariable(container object, name, value string) {
	if !slices.ContainsFunc(kube.Items(container, "env"), func(env object) bool { return env["name"] == name }) {
		container["env"] = append(kube.Field[[]any](container, "env"), object{"name": name, "value": value})
		r.changed = true
	}
}
