package explain

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"example.com/training-operator/internal/gpu"
	"example.com/training-operator/internal/jobs"
	"example.com/training-operator/internal/runs"
)

// A Cause is why a job is stuck or has failed.
type Cause string

// The causes.
const (
	NodeLost       Cause = "node-lost"
	NodeFault      Cause = runs.NodeFault
	Preempted      Cause = "preempted"
	Evicted        Cause = "evicted"
	OutOfMemory    Cause = "out-of-memory"
	BadImage       Cause = "image"
	Unschedulable  Cause = "unschedulable"
	PodSecurity    Cause = "pod-security"
	Quota          Cause = "quota"
	Crash          Cause = runs.Crash
	Init           Cause = "init"
	NoController   Cause = "no-controller"
	Sidecar        Cause = "sidecar"
	Silent         Cause = "silent"
	Overdue        Cause = "overdue"
	Unhealthy      Cause = "unhealthy"
	PodsLeft       Cause = "pods-left"
	Unknown        Cause = "unknown"
	OtherFailure   Cause = "failed"
	WaitsInQueue   Cause = "queued"
	WaitsForResume Cause = "suspended"
	None           Cause = "none"
)

// precedence puts causes before their effects: the other ranks crash, or wait
// in an init container, because one of them was stopped, cannot start or ran out of memory.
var precedence = []Cause{NodeLost, NodeFault, Preempted, Evicted, OutOfMemory, BadImage, Unschedulable, PodSecurity, Quota, NoController, Crash, Init, OtherFailure, Sidecar, ""}

// A pod's spec cannot change, so most remedies end in submitting the job again.
var remedies = map[Cause]string{
	OutOfMemory:   "Raise the container's memory limit, or use less memory, and submit the job again.",
	BadImage:      "Correct the image's name or tag and submit the job again. A private registry needs imagePullSecrets in the job's namespace.",
	Unschedulable: "Wait for room or add a node that fits. Otherwise submit the job again with other requests, node selectors or tolerations.",
	PodSecurity:   "Submit the job again with what the policy asks for, or use a namespace whose policy allows it.",
	Quota:         "Wait for other jobs to end, or raise the namespace's quota. Otherwise submit the job again with requests and limits that fit.",
	Crash:         "Find the error in the log, correct it, and submit the job again.",
	Silent: "If it hangs, restart it: the annotation " + jobs.HangAnnotation + ", such as 30m, has that done, and loses the work since its last checkpoint. " +
		"If it only prints little, there is nothing to do.",
	Init:         "Create what the pod waits for, or correct the job and submit it again.",
	OtherFailure: "Read the warnings, correct the job, and submit it again.",
}

// A finding is one reason for a job not to run. The zero value is none.
type finding struct {
	Cause
	summary string
	// remedy is empty if the cause's usual one will do.
	remedy string
	// node is that of the pod, if one is at fault.
	node string
	// pod and container name a log that tells more.
	pod, container string
	// previous is set if that container has been started again since.
	previous bool
	// at is when it happened, if that is known, and started when the container that then crashed had started.
	at, started time.Time
}

func found(cause Cause, format string, args ...any) finding {
	return finding{Cause: cause, summary: fmt.Sprintf(format, args...)}
}

func (f finding) advise(remedy string) finding {
	f.remedy = remedy
	return f
}

// and adds a sentence to the summary.
func (f finding) and(format string, args ...any) finding {
	f.summary = strings.TrimSuffix(f.summary, ".") + ". " + fmt.Sprintf(format, args...)
	return f
}

// worse returns the finding that explains more, or else the earlier, or else the first.
func worse(a, b finding) finding {
	if slices.Index(precedence, b.Cause) < slices.Index(precedence, a.Cause) || a.Cause == b.Cause && !b.at.IsZero() && b.at.Before(a.at) {
		return b
	}
	return a
}

// evidence is what a job's pods and warnings say.
type evidence struct {
	// pods counts those that have neither failed nor been deleted.
	pods, pending, succeeded         int64
	count                            jobs.PodCount
	gpusWanted                       gpu.Count
	gpusInUse                        int64
	running, restarting, terminating bool
	// gpusTerminating are held by pods that are being deleted, such as terminatingPod.
	gpusTerminating int64
	terminatingPod  string
	// live is about those pods, and dead about the failed ones.
	live, dead finding
	// refusal is why a pod or another child was not created.
	refusal finding
	// disruption is what has stopped a pod from outside.
	disruption finding
	// oldest and newest are when the first and the last pod were created.
	oldest, newest time.Time
	// lastChange is when a pod last came, or a container started or ended.
	lastChange time.Time
	// replacements counts the v1 operator's warnings that it replaces a failed pod.
	replacements int
	// children are the JobSet and its Jobs.
	children []types.UID
	// restarts are those of the pods' containers, and the others those of the job as a whole.
	restarts, wholeRestarts, countedRestarts, maxRestarts int
}

func (e evidence) allRestarts() int { return e.restarts + e.wholeRestarts + e.replacements }

// stateOf trusts pods over the status, which calls a job running while its
// containers crash or have yet to start, and stands still without a controller.
func stateOf(j jobs.Job, e evidence, now time.Time) jobs.State {
	switch {
	case j.Finished():
		return j.Reported
	case e.restarting, !j.Suspended && e.loops(now):
		return jobs.Restarting
	case e.running:
		return jobs.Running
	case j.Suspended && j.Queue != "":
		return jobs.Queued
	case j.Suspended:
		return jobs.Suspended
	case j.Reported == jobs.Restarting, e.wholeRestarts > 0:
		return jobs.Restarting
	case e.succeeded > 0, j.Reported == jobs.Running && e.pods == 0 && e.refusal.Cause == "":
		return jobs.Running
	}
	return jobs.Created
}

// controllerPatience is far longer than a controller needs to notice a job.
const controllerPatience = time.Minute

// judge says why a job is stuck or has failed.
func (in *inspector) judge(j Verdict) finding {
	e := j.evidence
	unserved, remedy := in.Unserved(j.Kind, j.Namespace)
	switch {
	case j.State == jobs.Succeeded && j.leftGPUs() > 0:
		return found(PodsLeft, "the job has succeeded")
	case j.State == jobs.Succeeded:
		return finding{}
	case j.State == jobs.Failed && e.disruption.Cause != "" && !e.disruption.at.After(j.Changed):
		return j.afterFailure(e.disruption)
	case j.State == jobs.Failed:
		if f := worse(e.dead, e.live); f.container != "" || f.Cause == OutOfMemory {
			return f
		}
		return found(OtherFailure, "the job has failed: %s", cmp.Or(e.dead.summary, j.Failure, j.Unhealthy, "its status does not say why"))
	// Not even a job that waits can start again beside a pod on a lost node.
	case e.disruption.Cause == NodeLost:
		return e.disruption
	case j.State == jobs.Suspended:
		return in.whySuspended(j)
	case j.State == jobs.Queued:
		return finding{Cause: WaitsInQueue}
	case j.Remote:
		// Its pods are in another cluster.
		return finding{}
	case unserved != "":
		return finding{Cause: NoController, summary: unserved, remedy: remedy}
	case in.controllerOff:
		return in.controllerTrouble(j.Kind.Controller.String() + " has no ready pod")
	}
	f := worse(worse(e.disruption, e.replacement()), worse(e.live, e.refusal))
	if e.pods < j.Pods {
		f = worse(f, e.dead)
	}
	return cmp.Or(in.overdue(j), worse(f, e.loop(in.Now())), in.unexpected(j))
}

func (in *inspector) controllerTrouble(summary string) finding {
	return finding{Cause: NoController, summary: summary, remedy: fmt.Sprintf("Run: juju run %s/leader diagnose", in.App.Name)}
}

func (in *inspector) whySuspended(j Verdict) finding {
	if j.SuspendedByAction {
		return found(WaitsForResume, "the suspend-jobs action suspended the job").
			advise("Run: " + in.ActionCommand("resume-jobs", j.Job))
	}
	return found(WaitsForResume, "the job is suspended, and not by the suspend-jobs action").
		advise(fmt.Sprintf("Ask its owner. Setting %s to false starts it.", j.Kind.SuspendField()))
}

var (
	// The MPIJob controller has no reason of its own for a pod that was refused.
	refusalPattern = regexp.MustCompile(`^\w*(FailedCreate(Pod|Service)?|CreationFailed|FailedValidation): |pod created failed`)
	racePattern    = regexp.MustCompile(`already exists|the object has been modified`)
	refusalCauses  = []struct {
		pattern *regexp.Regexp
		cause   Cause
	}{
		{regexp.MustCompile(`(exceeded|failed|insufficient|status unknown for) quota|(maximum|minimum) \S+ usage per|limit to request ratio`), Quota},
		{regexp.MustCompile(`violates PodSecurity|security context constraint|denied (the )?request`), PodSecurity},
		{regexp.MustCompile(`failed calling webhook`), NoController},
		{regexp.MustCompile(`failed validation`), OtherFailure},
	}
)

func (w Warning) isRefusal() bool {
	return refusalPattern.MatchString(w.Reason+": "+w.Message) && !racePattern.MatchString(w.Message)
}

// refusalIn reads a warning on a job or its child. Most are not about a refusal.
func (in *inspector) refusalIn(w Warning) finding {
	if !w.isRefusal() {
		return finding{}
	}
	f := found(Init, "the job's pods cannot be created: %s", strings.TrimPrefix(w.Message, "Error creating: "))
	for _, known := range refusalCauses {
		if known.pattern.MatchString(w.Message) {
			f.Cause = known.cause
			break
		}
	}
	if strings.HasSuffix(w.Reason, "Service") {
		f.summary = "the job's Services cannot be created, so its ranks cannot meet and it never ends: " + strings.TrimPrefix(w.Message, "Error creating: ")
	}
	if strings.Contains(w.Message, "must be no more than") {
		return f.advise("Submit the job again with a shorter name.")
	}
	if f.Cause == NoController {
		return in.controllerTrouble(f.summary)
	}
	return f
}
