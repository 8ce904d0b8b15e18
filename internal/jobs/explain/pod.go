package explain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"example.com/training-operator/internal/gpu"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/nodehealth"
	"example.com/training-operator/internal/podhealth"
	"example.com/training-operator/internal/queues"
)

const (
	// A container that has run for this long since it crashed has recovered.
	recoveryTime = time.Minute
	// An init container that has run for this long is worth naming.
	initPatience = 2 * time.Minute
)

// recovered reports whether a container has run for a while since it last ended.
func recovered(c corev1.ContainerStatus, now time.Time) bool {
	return c.State.Running != nil && now.Sub(c.State.Running.StartedAt.Time) > recoveryTime
}

// add counts a pod in. problem is what is wrong with it.
func (e *evidence) add(p *corev1.Pod, problem finding, now time.Time) {
	for _, c := range p.Status.ContainerStatuses {
		e.restarts += int(c.RestartCount)
	}
	e.noteChange(p)
	if p.Status.Phase == corev1.PodFailed {
		e.dead = worse(e.dead, problem)
		return
	}
	created := p.CreationTimestamp.Time
	if e.pods == 0 || created.Before(e.oldest) {
		e.oldest = created
	}
	if created.After(e.newest) {
		e.newest = created
	}
	e.pods++
	gpus := gpu.OfPod(&p.Spec)
	e.gpusWanted.Whole, e.gpusWanted.Slices = e.gpusWanted.Whole+gpus.Whole, e.gpusWanted.Slices+gpus.Slices
	if p.Status.Phase == corev1.PodSucceeded {
		e.succeeded++
		return
	} else if p.Status.Phase != corev1.PodRunning {
		e.pending++
	}
	e.live = worse(e.live, problem)
	if p.Spec.NodeName != "" {
		e.gpusInUse += gpus.Whole
	}
	for _, c := range p.Status.ContainerStatuses {
		end := kube.LastEnd(c)
		e.running = e.running || c.State.Running != nil
		e.restarting = e.restarting || end != nil && end.ExitCode != 0 && !recovered(c, now)
	}
}

func (e *evidence) noteChange(p *corev1.Pod) {
	times := []time.Time{e.lastChange, p.CreationTimestamp.Time}
	for _, c := range p.Status.ContainerStatuses {
		if c.State.Running != nil {
			times = append(times, c.State.Running.StartedAt.Time)
		} else if c.State.Terminated != nil {
			times = append(times, c.State.Terminated.FinishedAt.Time)
		}
	}
	e.lastChange = slices.MaxFunc(times, time.Time.Compare)
}

// problemOf returns the fault of a pod that explains most.
func problemOf(p *corev1.Pod, events []corev1.Event, now time.Time) (f finding) {
	for _, fault := range podhealth.Diagnose(p, events, nil) {
		if fault.Container == "" {
			f = worse(f, podFinding(fault, now))
		} else {
			f = worse(f, containerFinding(fault, now))
		}
	}
	return f
}

// podFinding words a fault of a whole pod for the job's owner.
func podFinding(fault *podhealth.Fault, now time.Time) finding {
	p := fault.Pod
	switch scheduled := kube.PodCondition(p, corev1.PodScheduled); {
	case p.Status.Reason == "Evicted" && strings.Contains(fault.Detail, "resource: memory"):
		return found(OutOfMemory, "pod %s was evicted: %s", p.Name, fault.Detail)
	case fault.Cause == podhealth.StoppedByKubelet && nodehealth.IsRejection(p.Status.Reason):
		return nodeFault(p, "the kubelet of node %s rejected pod %s with %s: %s", p.Spec.NodeName, p.Name, p.Status.Reason, fault.Detail)
	case fault.Cause == podhealth.NoSandbox && nodehealth.LacksRuntime(fault.Detail):
		return nodeFault(p, "node %s lacks the runtime of pod %s: %s", p.Spec.NodeName, p.Name, fault.Detail)
	case fault.Cause == podhealth.StoppedByKubelet:
		return found(OtherFailure, "pod %s ended as %s: %s", p.Name, p.Status.Reason, fault.Detail)
	case fault.Cause == podhealth.CannotMount, fault.Cause == podhealth.NoSandbox:
		return found(Init, "pod %s cannot be set up: %s", p.Name, fault.Detail)
	case isBeingPlaced(p, now):
	case scheduled.Status == corev1.ConditionFalse:
		return found(Unschedulable, "pod %s has no node: %s", p.Name, scheduled.Message).advise(schedulingRemedy(scheduled.Message))
	case p.Status.Phase == corev1.PodPending && now.Sub(p.CreationTimestamp.Time) > controllerPatience:
		return found(Unschedulable, "no scheduler has placed pod %s, or said why not", p.Name).
			advise("Check that the scheduler in the pod's schedulerName runs. A gang scheduler waits until every pod fits.")
	}
	return finding{}
}

// isBeingPlaced reports whether a new pod waits only for Kueue to give it its node.
func isBeingPlaced(p *corev1.Pod, now time.Time) bool {
	onlyKueues := slices.Equal(p.Spec.SchedulingGates, []corev1.PodSchedulingGate{{Name: queues.TopologyGate}})
	return onlyKueues && now.Sub(p.CreationTimestamp.Time) < controllerPatience
}

// containerFinding does the same for a fault of one container.
func containerFinding(fault *podhealth.Fault, now time.Time) (f finding) {
	p, c := fault.Pod, fault.Status
	who, onExit := fmt.Sprintf("container %s of pod %s", c.Name, p.Name), Crash
	if slices.ContainsFunc(p.Status.InitContainerStatuses, func(init corev1.ContainerStatus) bool { return init.Name == c.Name }) {
		who, onExit = "init "+who, Init
	}
	switch {
	case fault.Cause == podhealth.Initializing:
		if ran := now.Sub(c.State.Running.StartedAt.Time); ran > initPatience && p.Status.Phase == corev1.PodPending {
			f = found(Init, "%s has run since %s, and has not ended", who, stamp(c.State.Running.StartedAt.Time)).advise("Its log says what it does or waits for.")
			f.pod, f.container = p.Name, c.Name
		}
		return f
	case fault.Cause == podhealth.CannotPull:
		return found(BadImage, "%s cannot get the image %s: %s", who, c.Image, cmp.Or(fault.Detail, c.State.Waiting.Reason))
	case fault.Exit == nil && strings.Contains(fault.Detail, "runAsNonRoot"):
		return found(PodSecurity, "%s may not start: %s", who, fault.Detail)
	case fault.Exit == nil:
		return found(Init, "%s cannot be created: %s", who, fault.Detail)
	case recovered(c, now):
		return f
	case fault.Cause == podhealth.OutOfMemory:
		f = found(OutOfMemory, "%s was killed for using more memory than it may", who)
	case fault.Cause == podhealth.CannotStart:
		f = found(onExit, "%s could not start: %s", who, fault.Detail).advise("Correct the container's command or mounts, and submit the job again.")
	default:
		f = found(onExit, "%s exited with code %d", who, fault.Exit.ExitCode).advise(remedies[Crash])
	}
	f.pod, f.container, f.previous = p.Name, c.Name, c.State.Running != nil
	f.node = p.Spec.NodeName
	f.started, f.at = fault.Exit.StartedAt.Time, fault.Exit.FinishedAt.Time
	return f
}

// A Pod is one of a job's pods, as kubectl would list it.
type Pod struct {
	Name, Status string
	Restarts     int32
	Node         string
}

func rowOf(p *corev1.Pod) Pod {
	row := Pod{Name: p.Name, Node: p.Spec.NodeName}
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
	if row.Status = cmp.Or(p.Status.Reason, reason, string(p.Status.Phase)); p.DeletionTimestamp != nil {
		row.Status = "Terminating"
	}
	return row
}
