package kube

import (
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const revisionAnnotation = "deployment.kubernetes.io/revision"

// RolledOut reports whether exactly the wanted pods are ready. Old ones may
// still be shutting down.
func RolledOut(d *appsv1.Deployment) bool {
	if d == nil || d.Spec.Replicas == nil || d.DeletionTimestamp != nil {
		return false
	}
	want, s := *d.Spec.Replicas, d.Status
	return s.ObservedGeneration >= d.Generation && s.Replicas == want && s.UpdatedReplicas == want && s.AvailableReplicas == want
}

// revision counts a Deployment's rollouts.
func revision(d *appsv1.Deployment) string { return d.Annotations[revisionAnnotation] }

// Ready reports whether a pod takes traffic.
func Ready(pod corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// A Rollout is a Deployment with the pods of its current template.
type Rollout struct {
	Deployment *appsv1.Deployment
	Set        *appsv1.ReplicaSet
	Pods       []corev1.Pod
	// Events are those of the pods that are slow to start.
	Events []corev1.Event
	// Logs holds, by POD/CONTAINER, the end of a crashed container's log.
	Logs map[string]string
}

// NewRollout finds a Deployment's current ReplicaSet, and which of pods are its own.
func NewRollout(d *appsv1.Deployment, sets []appsv1.ReplicaSet, pods []corev1.Pod) Rollout {
	rollout := Rollout{Deployment: d}
	if d.Status.ObservedGeneration < d.Generation {
		return rollout
	}
	for i, set := range sets {
		if metav1.IsControlledBy(&set, d) && set.Annotations[revisionAnnotation] == revision(d) {
			rollout.Set = &sets[i]
			rollout.Pods = slices.DeleteFunc(slices.Clone(pods), func(pod corev1.Pod) bool {
				return !metav1.IsControlledBy(&pod, &set) || pod.DeletionTimestamp != nil
			})
		}
	}
	return rollout
}

// Container returns the status of one of a pod's containers, which is empty until the kubelet reports it.
func Container(pod corev1.Pod, name string) corev1.ContainerStatus {
	for _, status := range pod.Status.ContainerStatuses {
		if status.Name == name {
			return status
		}
	}
	return corev1.ContainerStatus{}
}

// Began returns when the rollout last had a fresh start: the charm changed the
// Deployment, or a pod was made, started or first restarted.
func (r Rollout) Began() time.Time {
	times := []time.Time{r.Deployment.CreationTimestamp.Time}
	for _, entry := range r.Deployment.ManagedFields {
		if isOurs(entry) && entry.Time != nil {
			times = append(times, entry.Time.Time)
		}
	}
	for _, pod := range r.Pods {
		times = append(times, pod.CreationTimestamp.Time)
		for _, container := range pod.Status.ContainerStatuses {
			if running := container.State.Running; running != nil && container.RestartCount <= 1 {
				times = append(times, running.StartedAt.Time)
			}
		}
	}
	return slices.MaxFunc(times, time.Time.Compare)
}
