package webhooks

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"example.com/training-operator/internal/jobs/roles"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/manager/steering"
	"example.com/training-operator/internal/queues"
)

// This file keeps new pods off bad nodes.

// steerPod gives a job's new pod an affinity against the nodes that the job avoids now.
func (h handlers) steerPod(ctx context.Context, r *review) error {
	pod := &corev1.Pod{}
	if json.Unmarshal(r.Object.Raw, pod) != nil || pod.Annotations[steering.AvoidsAnnotation] != "" {
		return nil
	}
	pod.Namespace = r.Namespace
	// What its template has told Kueue may be days old.
	told := queues.RequestOf(pod.Annotations).Avoided()
	pod.Spec.Affinity = queues.NotAvoiding(pod.Spec.Affinity, told)
	owner, avoidance := h.steering.ForPod(pod)
	if len(told)+len(avoidance.Preferred) == 0 {
		return nil
	}
	if len(avoidance.Preferred) > 0 {
		h.avoid(ctx, r, pod, owner, avoidance)
	}
	return r.copyScheduling(pod)
}

func (h handlers) avoid(ctx context.Context, r *review, pod *corev1.Pod, owner kube.Job, avoidance steering.Avoidance) {
	job, _ := h.env.KindOf(owner.Kind.Group, owner.Kind.Name).Get(ctx, h.env.Client, owner.Namespace, owner.Name)
	message := "The job's new pods prefer nodes other than " + list(avoidance.Preferred)
	if job != nil && len(avoidance.Required) > 0 && h.steering.OthersCanHold(ctx, *job, pod, avoidance.Required) {
		pod.Spec.Affinity = queues.Avoiding(pod.Spec.Affinity, avoidance.Required)
		r.object.SetAnnotations(labels.Merge(pod.Annotations, labels.Set{steering.AvoidsAnnotation: strings.Join(avoidance.Required, " ")}))
		message = "The job's new pods keep off " + list(avoidance.Required)
	}
	pod.Spec.Affinity = queues.PreferringOthers(pod.Spec.Affinity, avoidance.Preferred)
	if job != nil && !r.isDryRun() {
		owner.UID = job.UID
		message += ". Such a node is suspect, or the job has failed on it."
		h.env.Record(ctx, kube.JobEvent{Job: owner, Cause: message, Type: corev1.EventTypeNormal, Reason: "AvoidsNodes", Message: message})
	}
}

func list(hosts []string) string {
	const most = 5
	if len(hosts) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(hosts[:most], ", "), len(hosts)-most)
	}
	return strings.Join(hosts, ", ")
}

// hasAvoided reports whether Kueue has given a pod's role a node that its job avoids.
func hasAvoided(assigned queues.Hosts, avoidance steering.Avoidance) bool {
	return slices.ContainsFunc(avoidance.Preferred, func(host string) bool { return assigned[host] > 0 })
}

// keepJobSetAffinity takes out of a JobSet the nodes that its TrainJob has ruled out for Kueue.
// Those change while the job waits, and JobSet refuses any change of an affinity. steerPod tells the pods.
func keepJobSetAffinity(r *review) {
	for _, job := range kube.Items(r.object.Object, "spec", "replicatedJobs") {
		roles.WithdrawAvoided(kube.Field[object](job, "template", "spec", "template"))
		r.changed = true
	}
}
