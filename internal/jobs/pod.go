package jobs

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/duration"
)

const (
	// A container that has run for this long since it crashed has recovered.
	recoveryTime = time.Minute
	// An init container that has run for this long is worth naming.
	initPatience = 2 * time.Minute
)

// pod is the part of a pod that is decoded.
type pod struct {
	Metadata objectMeta
	Spec     podSpec
	Status   struct {
		Phase                                    corev1.PodPhase
		Reason, Message                          string
		Conditions                               []condition
		InitContainerStatuses, ContainerStatuses []containerStatus
	}
}

type containerStatus struct {
	Name, Image      string
	RestartCount     int
	State, LastState corev1.ContainerState
}

// failedRun returns how the container last failed, unless it has recovered.
func (s containerStatus) failedRun(now time.Time) *corev1.ContainerStateTerminated {
	run := cmp.Or(s.State.Terminated, s.LastState.Terminated)
	if run == nil || run.ExitCode == 0 || s.State.Running != nil && now.Sub(s.State.Running.StartedAt.Time) > recoveryTime {
		return nil
	}
	return run
}

// add counts a pod in. problem is what is wrong with it.
func (e *evidence) add(p *pod, problem finding, now time.Time) {
	for _, s := range p.Status.ContainerStatuses {
		e.restarts += s.RestartCount
	}
	if p.Status.Phase == corev1.PodFailed {
		e.dead = worse(e.dead, problem)
		return
	}
	created := p.Metadata.CreationTimestamp
	if e.pods == 0 || created.Before(e.oldest) {
		e.oldest = created
	}
	if created.After(e.newest) {
		e.newest = created
	}
	e.pods++
	e.gpusWanted += p.Spec.gpus()
	if p.Status.Phase == corev1.PodSucceeded {
		e.ran = true
		return
	}
	e.live = worse(e.live, problem)
	if p.Spec.NodeName != "" {
		e.gpusInUse += p.Spec.gpus()
	}
	for _, s := range p.Status.ContainerStatuses {
		e.running = e.running || s.State.Running != nil
		e.restarting = e.restarting || s.failedRun(now) != nil
	}
}

// problem says what keeps a pod from running, as far as its status tells.
func (p *pod) problem(now time.Time) (f finding) {
	name, status := p.Metadata.Name, p.Status
	switch {
	case status.Phase == corev1.PodSucceeded:
		return f
	case status.Reason == "Evicted" && strings.Contains(status.Message, "resource: memory"):
		return found(OutOfMemory, "pod %s was evicted: %s", name, status.Message)
	case status.Phase == corev1.PodFailed && status.Reason != "":
		// The kubelet ended it, so its exit codes say nothing of the program.
		return found(OtherFailure, "pod %s ended as %s: %s", name, status.Reason, status.Message)
	}
	for _, c := range status.Conditions {
		if c.Type == string(corev1.PodScheduled) && c.Status == "False" {
			return found(Unschedulable, "pod %s has no node: %s", name, c.Message)
		}
	}
	if status.Phase == corev1.PodPending && p.Spec.NodeName == "" && now.Sub(p.Metadata.CreationTimestamp) > controllerPatience {
		f = found(Unschedulable, "no scheduler has placed pod %s, or said why not", name)
		f.remedy = "Check that the scheduler in the pod's schedulerName runs. A gang scheduler waits until every pod fits."
		return f
	}
	for _, s := range status.InitContainerStatuses {
		f = worse(f, s.problem(name, "init container", Init, now))
	}
	for _, s := range status.ContainerStatuses {
		f = worse(f, s.problem(name, "container", Crash, now))
	}
	// Sidecars come first and go on running, so it is the last that holds the pod up.
	for _, s := range slices.Backward(status.InitContainerStatuses) {
		if run := s.State.Running; f.Cause == "" && status.Phase == corev1.PodPending && run != nil && now.Sub(run.StartedAt.Time) > initPatience {
			f = found(Init, "init container %s of pod %s has not ended after %s", s.Name, name, duration.HumanDuration(now.Sub(run.StartedAt.Time)))
			f.pod, f.container, f.remedy = name, s.Name, "Its log says what it does or waits for."
		}
	}
	return f
}

// problem says what is wrong with a container. An exit code other than 0 has the cause onExit.
func (s containerStatus) problem(pod, role string, onExit Cause, now time.Time) finding {
	who := fmt.Sprintf("%s %s of pod %s", role, s.Name, pod)
	if w := s.State.Waiting; w != nil {
		switch {
		case strings.Contains(w.Reason, "Image") || w.Reason == "RegistryUnavailable":
			return found(BadImage, "%s cannot get the image %s: %s", who, s.Image, cmp.Or(w.Message, w.Reason))
		case strings.Contains(w.Message, "runAsNonRoot"):
			return found(PodSecurity, "%s may not start: %s", who, w.Message)
		case strings.HasPrefix(w.Reason, "CreateContainer"):
			return found(Init, "%s cannot be created: %s", who, w.Message)
		}
	}
	run := s.failedRun(now)
	if run == nil {
		return finding{}
	}
	f := found(onExit, "%s exited with code %d", who, run.ExitCode)
	f.remedy = remedies[Crash]
	switch run.Reason {
	case "OOMKilled":
		f = found(OutOfMemory, "%s was killed for using more memory than it may", who)
	case "StartError", "ContainerCannotRun":
		f = found(onExit, "%s could not start: %s", who, run.Message)
		f.remedy = "Correct the container's command or mounts, and submit the job again."
	}
	f.pod, f.container, f.previous = pod, s.Name, s.State.Running != nil
	f.started, f.at = run.StartedAt.Time, run.FinishedAt.Time
	return f
}

// settingUp reports whether the pod is on a node, and no container has started.
// Only its warnings tell if it is stuck there.
func (p *pod) settingUp() bool {
	all := slices.Concat(p.Status.InitContainerStatuses, p.Status.ContainerStatuses)
	return p.Status.Phase == corev1.PodPending && len(all) > 0 &&
		!slices.ContainsFunc(all, func(s containerStatus) bool { return s.State.Waiting == nil })
}

// setupFailureIn reads a warning on a pod that is setting up.
func setupFailureIn(w Warning) finding {
	if !slices.Contains([]string{"FailedMount", "FailedAttachVolume", "FailedMapVolume", "FailedCreatePodSandBox"}, w.Reason) ||
		// A busy kubelet says this once, and goes on.
		strings.Contains(w.Message, "failed to sync") {
		return finding{}
	}
	return found(Init, "%s cannot be set up: %s", w.Object, w.Message)
}

// A Pod is one of a job's pods, as kubectl would list it.
type Pod struct {
	Name, Status, Node string
	Restarts           int
	// Troubled is set if something is wrong with it.
	Troubled bool
}

func (p *pod) row(troubled bool) Pod {
	row := Pod{Name: p.Metadata.Name, Node: p.Spec.NodeName, Troubled: troubled}
	reason := ""
	for i, s := range slices.Concat(p.Status.InitContainerStatuses, p.Status.ContainerStatuses) {
		row.Restarts += s.RestartCount
		switch w, t := s.State.Waiting, s.State.Terminated; {
		case reason != "":
			continue
		case w != nil && w.Reason != "PodInitializing":
			reason = w.Reason
		case t != nil && t.ExitCode != 0:
			reason = t.Reason
		}
		if reason != "" && i < len(p.Status.InitContainerStatuses) {
			reason = "Init:" + reason
		}
	}
	if row.Status = cmp.Or(p.Status.Reason, reason, string(p.Status.Phase)); p.Metadata.DeletionTimestamp != nil {
		row.Status = "Terminating"
	}
	return row
}
