package kube

import (
	"cmp"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
)

// A Cause is why a rollout is stuck.
type Cause int

// The causes that waiting will not mend.
const (
	CannotCreatePod Cause = iota + 1
	Unschedulable
	CannotPull
	CannotStart
	OutOfMemory
	Crashed
)

// A Fault is a stuck rollout.
type Fault struct {
	Cause Cause
	// Detail is Kubernetes' message or, for a crash, the end of the log.
	Detail string
	// Pod is nil for CannotCreatePod.
	Pod *corev1.Pod
}

// Fault returns what stops the rollout, or nil while it may yet succeed.
func (r Rollout) Fault() *Fault {
	for i, pod := range r.Pods {
		if Ready(pod) {
			continue
		}
		if cause, detail := podFault(pod); cause != 0 {
			return &Fault{Cause: cause, Detail: detail, Pod: &r.Pods[i]}
		}
	}
	if r.Set != nil {
		for _, c := range r.Set.Status.Conditions {
			if c.Type == appsv1.ReplicaSetReplicaFailure && c.Status == corev1.ConditionTrue {
				return &Fault{Cause: CannotCreatePod, Detail: c.Message}
			}
		}
	}
	return nil
}

func podFault(pod corev1.Pod) (Cause, string) {
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodScheduled && c.Reason == corev1.PodReasonUnschedulable {
			return Unschedulable, c.Message
		}
	}
	for _, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if cause, detail := containerFault(container); cause != 0 {
			return cause, detail
		}
	}
	return 0, ""
}

func containerFault(c corev1.ContainerStatus) (Cause, string) {
	if w := c.State.Waiting; w != nil {
		switch w.Reason {
		case "ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull":
			return CannotPull, w.Message
		case "CreateContainerConfigError":
			return CannotStart, w.Message
		case "CreateContainerError":
			// CRI-O finds a program missing before the container starts.
			if strings.Contains(w.Message, "executable file") {
				return CannotStart, w.Message
			}
		}
	}
	// A container that runs again may have got over its last failure.
	ended := cmp.Or(c.State.Terminated, c.LastTerminationState.Terminated)
	switch {
	case ended == nil || c.State.Running != nil || ended.ExitCode == 0:
		return 0, ""
	case ended.Reason == "OOMKilled":
		return OutOfMemory, ""
	case ended.Reason == "StartError" || ended.Reason == "ContainerCannotRun":
		return CannotStart, ended.Message
	}
	return Crashed, strings.TrimSpace(ended.Message)
}
