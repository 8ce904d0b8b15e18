package explain

import (
	"cmp"
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"example.com/training-operator/internal/jobs"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/podhealth"
	"example.com/training-operator/internal/queues/backlog"
	"example.com/training-operator/internal/runs"
	"example.com/training-operator/internal/runs/suspects"
)

// This file judges a job for the manager, which has in its caches what an action reads.

// Facts are what is known of one job.
type Facts struct {
	Job jobs.Job
	// Pods are in order of name.
	Pods      []*corev1.Pod
	Sightings []*Sighting
	Nodes     *kube.Nodes
	Attempts  []runs.Attempt
	// SilentSince is zero unless its logs have been silent for too long.
	SilentSince time.Time
	Suspects    suspects.List
	// Wait is set for a job that is suspended in a queue.
	Wait *backlog.Wait
	// Restarts are its JobSet's, and Wrapper is the AppWrapper around it, if it has those.
	Restarts      *Restarts
	Wrapper       *jobs.Job
	ControllerOff bool
}

// A Sighting is a warning that a verdict can rest on.
type Sighting struct {
	About   corev1.ObjectReference
	warning Warning
}

// SightingOf returns nil for any other Event.
func SightingOf(e *corev1.Event) *Sighting {
	w := warningOf(e, time.Time{})
	if !w.isReplacement() && !w.explainsMissingPod() {
		return nil
	}
	w.Message = jobs.Clip(w.Message, 1000)
	return &Sighting{e.InvolvedObject, w}
}

// An Answer is explain-job's, without the evidence.
type Answer struct {
	State           jobs.State
	Cause           Cause
	Summary, Remedy string
	GPUs            int64
	// Until is when time alone may change it, or zero.
	Until time.Time
}

// Judge sends no request, but to see whether the cluster serves what an AppWrapper wraps.
func Judge(ctx context.Context, c *jobs.Cluster, facts Facts) (Answer, error) {
	j := facts.Job
	in := &inspector{
		Cluster: c, kind: j.Kind, nodes: facts.Nodes, wait: facts.Wait, controllerOff: facts.ControllerOff, readBatchJobs: true,
		silent:       map[types.UID]time.Time{j.UID: facts.SilentSince},
		warnings:     map[types.UID]Warning{},
		replacements: map[types.UID]int{},
		served:       map[metav1.TypeMeta]bool{},
		evidence:     map[types.NamespacedName]*evidence{},
	}
	e := in.evidenceOf(j.Namespace, j.Name)
	e.setRestarts(cmp.Or(facts.Restarts, &Restarts{}))
	for _, s := range facts.Sightings {
		in.noteWarning(s.About.UID, s.warning)
		// An earlier job of the same name had children of the same names.
		if isChild := s.About.Kind == JobSetKind.Name || s.About.Kind == kube.BatchJob.Name; isChild && !s.warning.at.Before(j.Created) {
			e.children = append(e.children, s.About.UID)
		}
	}
	slices.Sort(e.children)
	for _, pod := range facts.Pods {
		if err := in.readPod(ctx, pod); err != nil {
			return Answer{}, err
		}
	}
	v, err := in.inspect(ctx, j)
	if err != nil {
		return Answer{}, err
	}
	f := v.conclude(cmp.Or(v.finding, complaintOf(facts.Wrapper), v.allIsWell()), facts.Attempts, nil)
	f = v.blameNode(f, facts.Attempts, facts.Suspects)
	return Answer{v.State, f.Cause, sentence(f.summary), f.remedy, v.GPUs.Whole, nextTurn(v, facts.Pods, c.Now())}, nil
}

// nextTurn returns when the next patience runs out.
func nextTurn(v Verdict, pods []*corev1.Pod, now time.Time) (next time.Time) {
	consider := func(since time.Time, patience time.Duration) {
		if due := since.Add(patience + time.Second); due.After(now) {
			next = kube.Earlier(next, due)
		}
	}
	if v.Finished() || v.Suspended {
		return next
	}
	consider(v.Deadline, 0)
	consider(v.Changed, controllerPatience)
	consider(v.newest, loopWindow)
	consider(v.lastChange, shutdownPatience)
	consider(v.lastChange, max(controllerPatience, recoveryTime))
	for _, pod := range pods {
		for _, c := range pod.Status.InitContainerStatuses {
			if c.State.Running != nil && !c.Ready {
				consider(c.State.Running.StartedAt.Time, initPatience)
			}
		}
	}
	return next
}

// An End is one of a container, or of a whole pod, that is no success.
type End struct {
	Cause   Cause
	Summary string
	// Started is zero for a whole pod, and At is too if the pod does not say.
	Started, At time.Time
	// Container is empty for a whole pod. Restarts are those before this end, and Previous is set if there has been another since.
	Container          string
	Restarts, ExitCode int32
	Previous           bool
}

// FailuresOf returns how a pod, or each of its containers, last failed.
func FailuresOf(p *corev1.Pod) (ends []End) {
	hasStarted := slices.ContainsFunc(p.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool { return c.State.Running != nil || kube.LastEnd(c) != nil })
	for _, fault := range podhealth.Diagnose(p, nil, nil) {
		if fault.Cause == podhealth.StoppedByKubelet {
			f := podFinding(fault, time.Time{})
			ends = append(ends, End{Cause: f.Cause, Summary: sentence(f.summary)})
		}
		if fault.Exit == nil {
			continue
		}
		// By a time before any, no container has recovered.
		f := containerFinding(fault, time.Time{})
		if hasStarted && kube.Container(*p, fault.Container).Name == "" {
			continue
		}
		end := End{f.Cause, sentence(f.summary), f.started, f.at, fault.Container, fault.Status.RestartCount, fault.Exit.ExitCode, f.previous}
		if end.Previous {
			end.Restarts--
		}
		ends = append(ends, end)
	}
	return ends
}

// DisruptionOf returns what has stopped a pod from outside, if anything has. A node counts as lost from its last heartbeat.
func DisruptionOf(p *corev1.Pod, nodes *kube.Nodes) (end End, disrupted bool) {
	f := disruptionIn(p)
	if since, lost := nodes.Unreachable[p.Spec.NodeName]; lost && (f.Cause != "" || !kube.Ended(p.Status.Phase)) {
		f = lostWithNode(p)
		f.at = since.Add(-heartbeatGrace)
	}
	if f.Cause == "" {
		return end, false
	}
	return End{Cause: f.Cause, Summary: sentence(f.summary), At: f.at}, true
}

// isDisruption reports whether it is no fault of the job.
func (c Cause) isDisruption() bool {
	return c == NodeLost || c == NodeFault || c == Preempted || c == Evicted
}

// Compare puts causes before their effects.
func (c Cause) Compare(other Cause) int {
	return slices.Index(precedence, c) - slices.Index(precedence, other)
}
