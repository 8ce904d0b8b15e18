package kube

import (
	"cmp"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
)

// RolledOut reports whether exactly the wanted pods are ready. Old ones may
// still be shutting down.
func RolledOut(d *appsv1.Deployment) bool {
	if d == nil || d.Spec.Replicas == nil || d.DeletionTimestamp != nil {
		return false
	}
	want, s := *d.Spec.Replicas, d.Status
	return s.ObservedGeneration >= d.Generation && s.Replicas == want && s.UpdatedReplicas == want && s.AvailableReplicas == want
}

// Ready reports whether a pod takes traffic.
func Ready(pod corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && PodCondition(&pod, corev1.PodReady).Status == corev1.ConditionTrue
}

// Ended reports whether a pod has succeeded or failed.
func Ended(phase corev1.PodPhase) bool {
	return phase == corev1.PodSucceeded || phase == corev1.PodFailed
}

// PodCondition returns one of a pod's conditions, which is empty if the pod lacks it.
func PodCondition(pod *corev1.Pod, kind corev1.PodConditionType) corev1.PodCondition {
	return first(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == kind })
}

// IsDisrupted reports whether Kubernetes is stopping a pod, as in a drain.
func IsDisrupted(pod *corev1.Pod) bool {
	return PodCondition(pod, corev1.DisruptionTarget).Status == corev1.ConditionTrue
}

// Container returns the status of one of a pod's containers, which is empty until the kubelet reports it.
func Container(pod corev1.Pod, name string) corev1.ContainerStatus {
	return first(pod.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool { return c.Name == name })
}

// LastEnd returns how a container last ended, or nil if it never has.
func LastEnd(c corev1.ContainerStatus) *corev1.ContainerStateTerminated {
	return cmp.Or(c.State.Terminated, c.LastTerminationState.Terminated)
}

func first[T any](items []T, match func(T) bool) (item T) {
	if i := slices.IndexFunc(items, match); i >= 0 {
		return items[i]
	}
	return item
}
