package kube

import (
	"cmp"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
)

// A Cause is why a pod does not run.
type Cause int

// The causes that Kubernetes reports.
const (
	CannotCreatePod Cause = iota + 1
	Unschedulable
	// NotScheduled is a pod that no scheduler has looked at: it has a scheduling gate, or names a scheduler that is not there.
	NotScheduled
	CannotMount
	NoSandbox
	CannotPull
	CannotStart
	OutOfMemory
	Crashed
	// Initializing is an init container that does not end.
	Initializing
	FailsProbe
)

// A Fault is a stuck rollout.
type Fault struct {
	Cause Cause
	// Detail is Kubernetes' message or, for a crash, the end of the log.
	Detail string
	// Pod is nil for CannotCreatePod, and Container is empty unless one is at fault.
	Pod       *corev1.Pod
	Container string
	// Patience is how long from the pod's creation the fault may still clear by itself.
	Patience time.Duration
}

const (
	// shortPatience covers a cache that lags, and an autoscaler's first look at a pod.
	shortPatience = 15 * time.Second
	// longPatience covers a node on its way, or a registry's bad minute.
	longPatience = 2 * time.Minute
)

// Fault returns what stops the rollout, or nil if nothing shows.
func (r Rollout) Fault() *Fault {
	for i, pod := range r.Pods {
		if Ready(pod) {
			continue
		}
		if fault := cmp.Or(r.containerFault(pod), r.podFault(pod)); fault != nil {
			fault.Pod = &r.Pods[i]
			return fault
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

// event returns the message of the pod's latest event with one of the reasons.
func (r Rollout) event(pod corev1.Pod, reasons ...string) (message string) {
	var latest time.Time
	for _, e := range r.Events {
		if e.InvolvedObject.UID == pod.UID && slices.Contains(reasons, e.Reason) && !e.LastTimestamp.Time.Before(latest) {
			message, latest = e.Message, e.LastTimestamp.Time
		}
	}
	return message
}

// ContainsAny reports whether a message has any of the parts. Kubernetes tells many causes apart only in words.
func ContainsAny(text string, parts ...string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(text, part) })
}

func (r Rollout) podFault(pod corev1.Pod) *Fault {
	if pod.Spec.NodeName == "" {
		return r.schedulingFault(pod)
	}
	for _, c := range pod.Status.InitContainerStatuses {
		if c.State.Running != nil && !c.Ready {
			return &Fault{Cause: Initializing, Container: c.Name, Patience: longPatience}
		}
	}
	if pod.Status.Phase == corev1.PodRunning {
		if message := r.event(pod, "Unhealthy"); message != "" {
			return &Fault{Cause: FailsProbe, Detail: message, Patience: longPatience}
		}
		return nil
	}
	// An address means that the volumes and the network were set up after all.
	if pod.Status.PodIP != "" && !pod.Spec.HostNetwork || r.event(pod, "Pulling", "Pulled") != "" {
		return nil
	}
	if message := r.event(pod, "FailedCreatePodSandBox", "NetworkNotReady"); message != "" {
		return &Fault{Cause: NoSandbox, Detail: message, Patience: longPatience}
	}
	if message := r.event(pod, "FailedMount", "FailedAttachVolume"); message != "" {
		return &Fault{Cause: CannotMount, Detail: message, Patience: shortPatience}
	}
	return nil
}

func (r Rollout) schedulingFault(pod corev1.Pod) *Fault {
	for _, c := range pod.Status.Conditions {
		if c.Type != corev1.PodScheduled || c.Reason != corev1.PodReasonUnschedulable {
			continue
		}
		fault := &Fault{Cause: Unschedulable, Detail: c.Message, Patience: shortPatience}
		if r.event(pod, "TriggeredScaleUp", "Nominated") != "" || pod.Status.NominatedNodeName != "" ||
			ContainsAny(c.Message, "were unschedulable", "no nodes available", "node.kubernetes.io/", "uninitialized", "not-ready", "free ports") {
			fault.Patience = longPatience
		}
		return fault
	}
	if gates := pod.Spec.SchedulingGates; len(gates) > 0 {
		return &Fault{Cause: NotScheduled, Detail: "it has the scheduling gate " + gates[0].Name, Patience: longPatience}
	}
	return &Fault{Cause: NotScheduled, Detail: "scheduler " + pod.Spec.SchedulerName + " has not looked at it", Patience: shortPatience}
}

func (r Rollout) containerFault(pod corev1.Pod) *Fault {
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		// A container that runs again may have got over its last failure.
		fault := waitingFault(c.State.Waiting)
		if fault == nil && c.State.Running == nil {
			fault = r.LastFailure(pod, c)
		}
		if fault != nil {
			fault.Container = c.Name
			return fault
		}
	}
	return nil
}

func waitingFault(w *corev1.ContainerStateWaiting) *Fault {
	if w == nil {
		return nil
	}
	switch w.Reason {
	case "ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull", "ImageInspectError", "RegistryUnavailable", "SignatureValidationFailed":
		fault := &Fault{Cause: CannotPull, Detail: w.Message}
		if ContainsAny(w.Message, "toomanyrequests", "Too Many Requests", "Service Unavailable", "Bad Gateway", "handshake timeout", "pull QPS") {
			fault.Patience = longPatience
		}
		return fault
	case "CreateContainerConfigError":
		return &Fault{Cause: CannotStart, Detail: w.Message}
	case "CreateContainerError":
		// CRI-O finds a program missing before the container starts.
		if strings.Contains(w.Message, "executable file") {
			return &Fault{Cause: CannotStart, Detail: w.Message}
		}
		return &Fault{Cause: CannotStart, Detail: w.Message, Patience: shortPatience}
	}
	return nil
}

// LastEnd returns how a container last ended, or nil if it never has.
func LastEnd(c corev1.ContainerStatus) *corev1.ContainerStateTerminated {
	return cmp.Or(c.State.Terminated, c.LastTerminationState.Terminated)
}

// LastFailure describes how a container last ended, unless that was a success.
func (r Rollout) LastFailure(pod corev1.Pod, c corev1.ContainerStatus) *Fault {
	ended := LastEnd(c)
	if ended == nil || ended.ExitCode == 0 {
		return nil
	}
	fault := &Fault{Cause: Crashed, Detail: strings.TrimSpace(cmp.Or(r.Logs[pod.Name+"/"+c.Name], ended.Message)), Pod: &pod, Container: c.Name}
	switch ended.Reason {
	case "OOMKilled":
		fault.Cause, fault.Detail = OutOfMemory, ""
	case "StartError", "ContainerCannotRun":
		fault.Cause, fault.Detail = CannotStart, ended.Message
	default:
		// A controller exits if the API server is slow to answer as it starts, or to offer a new CRD.
		if c.RestartCount <= 1 && ContainsAny(fault.Detail, "failed to get server groups", "failed to get API group", "failed to get restmapping", "no matches for kind") {
			fault.Patience = 3 * shortPatience
		}
	}
	return fault
}
