package jobs

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
)

// A Cause is why a job is stuck or has failed.
type Cause string

// The causes.
const (
	NodeLost       Cause = "node-lost"
	Preempted      Cause = "preempted"
	Evicted        Cause = "evicted"
	OutOfMemory    Cause = "out-of-memory"
	BadImage       Cause = "image"
	Unschedulable  Cause = "unschedulable"
	PodSecurity    Cause = "pod-security"
	Quota          Cause = "quota"
	Crash          Cause = "crash"
	Init           Cause = "init"
	NoController   Cause = "no-controller"
	OtherFailure   Cause = "failed"
	WaitsInQueue   Cause = "queued"
	WaitsForResume Cause = "suspended"
	None           Cause = "none"
)

// precedence puts causes before their effects: the other ranks crash, or wait
// in an init container, because one of them was stopped, cannot start or ran out of memory.
var precedence = []Cause{NodeLost, Preempted, Evicted, OutOfMemory, BadImage, Unschedulable, PodSecurity, Quota, NoController, Crash, Init, OtherFailure, ""}

// A pod's spec cannot change, so most remedies end in submitting the job again.
var remedies = map[Cause]string{
	OutOfMemory:   "Raise the container's memory limit, or use less memory, and submit the job again.",
	BadImage:      "Correct the image's name or tag and submit the job again. A private registry needs imagePullSecrets in the job's namespace.",
	Unschedulable: "Wait for room or add a node that fits. Otherwise submit the job again with other requests, node selectors or tolerations.",
	PodSecurity:   "Submit the job again with what the policy asks for, or use a namespace whose policy allows it.",
	Quota:         "Wait for other jobs to end, or raise the namespace's quota. Otherwise submit the job again with requests and limits that fit.",
	Crash:         "Find the error in the log, correct it, and submit the job again.",
	Init:          "Create what the pod waits for, or correct the job and submit it again.",
	OtherFailure:  "Read the warnings, correct the job, and submit it again.",
}

// A finding is one reason for a job not to run. The zero value is none.
type finding struct {
	Cause
	summary string
	// remedy is empty if the cause's usual one will do.
	remedy string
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
	pods                     int64
	gpusWanted, gpusInUse    int64
	running, ran, restarting bool
	// live is about those pods, and dead about the failed ones.
	live, dead finding
	// refusal is why a pod or another child was not created.
	refusal finding
	// disruption is what has stopped a pod from outside.
	disruption finding
	// oldest and newest are when the first and the last pod were created.
	oldest, newest time.Time
	// restarts are those of the pods' containers.
	restarts int
}

// stateGiven trusts pods over the status, which calls a job running while its
// containers crash or have yet to start, and stands still without a controller.
func (j Job) stateGiven(e evidence) State {
	switch {
	case j.reported.Finished():
		return j.reported
	case e.restarting:
		return Restarting
	case e.running:
		return Running
	case j.suspended && j.queue != "":
		return Queued
	case j.suspended:
		return Suspended
	case j.reported == Restarting, j.whole.made > 0:
		return Restarting
	case e.ran, j.reported == Running && e.pods == 0 && e.refusal.Cause == "":
		return Running
	}
	return Created
}

// controllerPatience is far longer than a controller needs to notice a job.
const controllerPatience = time.Minute

// judge says why a job is stuck or has failed. absent is why it has no controller, if so.
func (c *Cluster) judge(j Job, e evidence, absent finding) finding {
	switch {
	case j.State == Succeeded:
		return finding{}
	case j.State == Failed && e.disruption.Cause != "" && !e.disruption.at.After(j.changed):
		return j.afterFailure(e.disruption)
	case j.State == Failed:
		if f := worse(e.dead, e.live); f.container != "" || f.Cause == OutOfMemory {
			return f
		}
		return found(OtherFailure, "the job has failed: %s", cmp.Or(e.dead.summary, j.failure, "its status does not say why"))
	// Not even a job that waits can start again beside a pod on a lost node.
	case e.disruption.Cause == NodeLost:
		return e.disruption
	case j.State == Suspended:
		return c.whySuspended(j)
	case j.State == Queued:
		return finding{
			Cause: WaitsInQueue, summary: fmt.Sprintf("the job waits for Kueue to admit it from the queue %q", j.queue),
			remedy: fmt.Sprintf("Wait for quota. To see what it lacks, and that the queue exists, run: kubectl -n %s describe workloads,localqueues", j.Namespace),
		}
	case j.managedBy == multiKueue:
		// Its pods are in another cluster.
		return finding{}
	case absent.Cause != "":
		return absent
	}
	f := worse(worse(e.disruption, e.replacement()), worse(e.live, e.refusal))
	if e.pods < j.wantedPods {
		f = worse(f, e.dead)
	}
	if f.Cause == "" && j.reported == "" && e.pods == 0 && c.Now().Sub(j.Created) > controllerPatience {
		return c.controllerTrouble("no controller has given the job a status or a pod")
	}
	return f
}

func (c *Cluster) controllerTrouble(summary string) finding {
	return finding{Cause: NoController, summary: summary, remedy: fmt.Sprintf("Run: juju run %s/leader diagnose", c.App)}
}

func (c *Cluster) whySuspended(j Job) finding {
	if j.suspendedByAction {
		return finding{
			Cause: WaitsForResume, summary: "the suspend-jobs action suspended the job",
			remedy: fmt.Sprintf("Run: juju run %s/leader resume-jobs kind=%s namespace=%s name=%s", c.App, j.Kind.Option, j.Namespace, j.Name),
		}
	}
	return finding{
		Cause: WaitsForResume, summary: "the job is suspended, and not by the suspend-jobs action",
		remedy: fmt.Sprintf("Ask its owner. Setting spec.%s to false starts it.", j.Kind.Suspend),
	}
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

// refusalIn reads a warning on a job or its child. Most are not about a refusal.
func (c *Cluster) refusalIn(w Warning) finding {
	if !refusalPattern.MatchString(w.Reason+": "+w.Message) || racePattern.MatchString(w.Message) {
		return finding{}
	}
	f := found(Init, "the job's pods cannot be created: %s", strings.TrimPrefix(w.Message, "Error creating: "))
	for _, known := range refusalCauses {
		if known.pattern.MatchString(w.Message) {
			f.Cause = known.cause
			break
		}
	}
	if f.Cause == NoController {
		return c.controllerTrouble(f.summary)
	}
	return f
}
