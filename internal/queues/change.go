package queues

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"example.com/training-operator/internal/kube"
)

// A Stop is why the charm has made a Workload inactive. Kueue then suspends its job, and frees its quota.
type Stop string

// The values of the annotation stopped.
const (
	OverTime     Stop = "max-time"
	PartlyPlaced Stop = "partly-placed"
	// SetAside is for a job that waits in line, and that Kueue must not admit yet.
	SetAside  Stop = "set-aside"
	Suspended Stop = "suspend-jobs"
	// OnHold is for a job whose owner has asked for that.
	OnHold Stop = "hold"
	// Requeued is for a job that has reached max-time, and gets a new Workload once it has stopped.
	Requeued Stop = "requeue"
)

// IsTemporary reports whether the manager ends it by itself.
func (s Stop) IsTemporary() bool { return s == SetAside || s == PartlyPlaced || s == Requeued }

// Annotations of a Workload.
const (
	stoppedAnnotation   = kube.Prefix + "stopped"
	stoppedAtAnnotation = kube.Prefix + "stopped-at"
	whyAnnotation       = kube.Prefix + "why"
	// protectedAnnotation marks a job that later ones may no longer overtake.
	protectedAnnotation = kube.Prefix + "protected"
	// revisionAnnotation has the RevisionToleration that the manager is giving its job.
	revisionAnnotation = kube.Prefix + "revision"
	// repacksAnnotation counts the changes by Repack.
	repacksAnnotation = kube.Prefix + "repacks"
	// pinnedAnnotation is release 0.1.0's.
	pinnedAnnotation = kube.Prefix + "pinned"
)

// PartlyPlacedTime is how long a job may hold GPUs while a pod of it has no node, and then how long it sits out.
const PartlyPlacedTime = 5 * time.Minute

// A Change is a write to a Workload's annotations and spec.active. It fails with a conflict if the Workload has changed since it was read.
type Change struct {
	Workload kube.Ref
	// Event is the one that its job gets.
	Event kube.JobEvent
	// Toggles is set if it changes spec.active, and so the generation.
	Toggles bool

	patch []kube.PatchOp
}

func (w *Workload) change(eventType, reason, message string, patch ...kube.PatchOp) Change {
	unchanged := []kube.PatchOp{kube.Set("/metadata/resourceVersion", w.ResourceVersion)}
	// Kueue rewords why a job waits each time that it tries it, which is no reason to give up.
	if w.Status.Admission == nil && len(w.Status.Conditions) > 0 {
		unchanged = []kube.PatchOp{
			kube.Expect("/metadata/uid", w.UID),
			kube.Expect("/metadata/generation", w.Generation),
			kube.Expect("/status/admission", w.Status.Admission),
		}
		if stop := w.Annotations[stoppedAnnotation]; stop != "" {
			unchanged = append(unchanged, kube.Expect("/metadata/annotations/"+kube.PointerTo(stoppedAnnotation), stop))
		}
	}
	return Change{
		Workload: WorkloadKind.Ref(w.Namespace, w.Name),
		Event:    kube.JobEvent{Job: w.Job(), Cause: fmt.Sprint(w.UID, w.Generation), Type: eventType, Reason: reason, Message: message},
		patch:    append(unchanged, patch...),
	}
}

// Apply makes the change.
func (c Change) Apply(ctx context.Context, client *kube.Client) error {
	return client.JSONPatch(ctx, c.Workload, c.patch)
}

// Stopped says why the charm has stopped it, and in words. Both are empty if it is active, or someone else has.
func (w *Workload) Stopped() (stop Stop, why string) {
	if w.Active() {
		return "", ""
	}
	return Stop(w.Annotations[stoppedAnnotation]), w.Annotations[whyAnnotation]
}

// IsSetAside reports whether it waits in line out of Kueue's sight.
func (w *Workload) IsSetAside() bool {
	stop, _ := w.Stopped()
	return stop == SetAside
}

// StoppedAt is when the charm last stopped it.
func (w *Workload) StoppedAt() time.Time {
	at, _ := time.Parse(time.RFC3339, w.Annotations[stoppedAtAnnotation])
	return at
}

// HasStaleStop reports whether someone else has undone the charm's stop. Its annotations would claim the next one.
func (w *Workload) HasStaleStop() bool { return w.Active() && w.Annotations[stoppedAnnotation] != "" }

var stopEvents = map[Stop]string{
	OverTime:     "MaxTimeExceeded",
	PartlyPlaced: "PartlyPlaced",
	SetAside:     "SetAside",
	Suspended:    "SuspendedByAction",
	OnHold:       "Held",
	Requeued:     "MaxTimeExceeded",
}

// StopAnnotations returns all that it has once it is stopped.
func (w *Workload) StopAnnotations(stop Stop, why string, now time.Time) map[string]string {
	annotations := labels.Merge(w.Annotations, labels.Set{
		stoppedAnnotation:   string(stop),
		stoppedAtAnnotation: now.UTC().Format(time.RFC3339),
		whyAnnotation:       why,
	})
	if stop != SetAside {
		delete(annotations, protectedAnnotation)
	}
	return annotations
}

// Stop returns the change that stops it.
func (w *Workload) Stop(stop Stop, why string, now time.Time) Change {
	eventType := corev1.EventTypeWarning
	if stop == SetAside || stop == OnHold {
		eventType = corev1.EventTypeNormal
	}
	change := w.change(eventType, stopEvents[stop], why, kube.Set("/metadata/annotations", w.StopAnnotations(stop, why, now)), kube.Set("/spec/active", false))
	change.Toggles = w.Active()
	return change
}

const preemptedEnding = " The job is queued again, and keeps its turn."

// IsPreempted reports whether it is set aside by Preempt.
func (w *Workload) IsPreempted() bool {
	_, why := w.Stopped()
	return strings.HasSuffix(why, preemptedEnding)
}

// Preempt returns the change that stops it for another's sake, and leaves it in line.
func (w *Workload) Preempt(why string, now time.Time) Change {
	change := w.Stop(SetAside, why+preemptedEnding, now)
	change.Event.Type = corev1.EventTypeWarning
	change.Event.Reason = "Preempted"
	return change
}

// Repacks is how often it has given up its nodes for one rack.
func (w *Workload) Repacks() int {
	count, _ := strconv.Atoi(w.Annotations[repacksAnnotation])
	return count
}

// Repack returns the change that has Kueue choose its nodes again, before it has started.
func (w *Workload) Repack(now time.Time) Change {
	const why = "The job is set aside for a moment: Kueue has split it over racks, and one rack has room. It keeps its place."
	change := w.Stop(SetAside, why, now)
	change.patch = append(change.patch, kube.Set("/metadata/annotations/"+kube.PointerTo(repacksAnnotation), strconv.Itoa(w.Repacks()+1)))
	return change
}

// Resume returns the change that lets Kueue admit it again.
func (w *Workload) Resume(why string) Change {
	annotations := labels.Merge(w.Annotations, nil)
	delete(annotations, stoppedAnnotation)
	delete(annotations, stoppedAtAnnotation)
	delete(annotations, whyAnnotation)
	if !w.AwaitsRevision() {
		delete(annotations, revisionAnnotation)
	}
	change := w.change(corev1.EventTypeNormal, "Requeued", why, kube.Set("/metadata/annotations", annotations), kube.Set("/spec/active", true))
	change.Toggles = !w.Active()
	return change
}

// Revision is that of its pod sets, which is empty until the manager has changed its job.
func (w *Workload) Revision() string {
	for _, p := range w.Spec.PodSets {
		if p.Revision != "" {
			return p.Revision
		}
	}
	return ""
}

// AwaitedRevision is the last for which it was set aside.
func (w *Workload) AwaitedRevision() string { return w.Annotations[revisionAnnotation] }

// AwaitsRevision reports whether its job may have a change that Kueue has yet to copy.
func (w *Workload) AwaitsRevision() bool {
	awaited := w.AwaitedRevision()
	return awaited != "" && awaited != w.Revision()
}

// Awaits reports whether it is set aside for that revision.
func (w *Workload) Awaits(revision string) bool {
	return w.IsSetAside() && w.AwaitedRevision() == revision
}

// AwaitRevision returns the change that sets it aside while its job is changed. Kueue would delete one that it admitted meanwhile.
func (w *Workload) AwaitRevision(revision string, now time.Time) Change {
	const why = "The job is set aside for a moment, while the manager asks for its type of GPU or its placement. It keeps its place."
	change := w.Stop(SetAside, why, now)
	change.patch = append(change.patch, kube.Set("/metadata/annotations/"+kube.PointerTo(revisionAnnotation), revision))
	return change
}

// Protected reports whether later jobs may no longer overtake it. That ends when it is admitted.
func (w *Workload) Protected() bool {
	spent, marked := w.Annotations[protectedAnnotation]
	return marked && w.Status.Admission == nil && spent == w.runs()
}

// runs changes with each admission that lasts for a second.
func (w *Workload) runs() string { return fmt.Sprint(w.Status.AccumulatedPastExecutionTimeSeconds) }

// Protect returns the change after which it is Protected.
func (w *Workload) Protect(why string) Change {
	annotations := labels.Merge(w.Annotations, labels.Set{protectedAnnotation: w.runs()})
	if attempts := w.Attempts(); !attempts.Moving.IsZero() {
		annotations[attemptsAnnotation] = Attempts{Failed: attempts.Failed, Types: attempts.Types}.encode()
	}
	change := w.change(corev1.EventTypeNormal, "Protected", why, kube.Set("/metadata/annotations", annotations))
	change.Event.Cause = string(w.UID) + w.runs()
	return change
}

// RequeueCommand has Kueue queue a job afresh. The new Workload has the same name, which kubectl would wait on for ever.
func RequeueCommand(namespace, workload string) string {
	// Kubernetes has a Workload of its own, which kubectl prefers.
	return fmt.Sprintf("kubectl -n %s delete workload.kueue.x-k8s.io %s --wait=false", namespace, workload)
}
