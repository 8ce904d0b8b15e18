package explain

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/duration"

	"example.com/training-operator/internal/gpu"
	"example.com/training-operator/internal/jobs"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/podhealth"
	"example.com/training-operator/internal/queues/backlog"
	"example.com/training-operator/internal/runs"
)

// JobSetKind is that of the object through which a TrainJob runs.
var JobSetKind = kube.Kind{Group: "jobset.x-k8s.io", Version: "v1alpha2", Name: "JobSet", Resource: "jobsets", Namespaced: true}

// A Verdict is a job as its pods show it.
type Verdict struct {
	jobs.Job
	State jobs.State
	// finding says why it is stuck or has failed. It is empty if neither.
	finding
	evidence
	// Wait is set if the cause is WaitsInQueue.
	Wait *backlog.Wait
}

// leftGPUs are those that a finished job's pods still hold.
func (v Verdict) leftGPUs() int64 {
	if !v.Finished() {
		return 0
	}
	return v.gpusInUse
}

// idleGPUs are those that the job holds though it has finished, or lacks a pod.
func (v Verdict) idleGPUs() int64 {
	if !v.Finished() && !v.LacksPod(v.count) {
		return 0
	}
	return v.gpusInUse
}

// Stuck reports whether something that waiting will not cure keeps the job from running, from ending, or from giving its GPUs back.
func (v Verdict) Stuck() bool {
	return v.leftGPUs() > 0 || v.Wait != nil && v.Wait.Stuck || v.Cause != "" && slices.Contains([]jobs.State{jobs.Created, jobs.Running, jobs.Restarting}, v.State)
}

// An inspector judges jobs by their pods and warnings. It reads those once for
// all jobs of a kind, when first needed, and keeps a fixed amount for each job.
type inspector struct {
	*jobs.Cluster
	// only narrows what is read by its namespace and name.
	only jobs.Filter
	// onPod is set to explain one job, and sees each pod with what is wrong with it.
	onPod func(*corev1.Pod, finding)

	// warnings hold, for each object, the newest that may explain a missing pod.
	warnings map[types.UID]Warning
	// replacements counts, by job, the warnings that a failed pod is being replaced.
	replacements map[types.UID]int
	nodes        *kube.Nodes
	backlog      *backlog.Backlog
	served       map[metav1.TypeMeta]bool
	// queued has the runs of waiting jobs, where those are read in place of the backlog. It is nil until that is decided.
	queued map[types.UID]*runs.Status
	// wait, if it is set, takes the place of both.
	wait *backlog.Wait

	// silent has since when each silent job has been that. It is nil until the first running job is met.
	silent map[types.UID]time.Time

	// The rest is about one kind.
	kind                         *jobs.Kind
	controllerOff, readBatchJobs bool
	evidence                     map[types.NamespacedName]*evidence
}

// Each visits the jobs that match, with the state that their pods give them.
func Each(ctx context.Context, c *jobs.Cluster, q jobs.Query, visit func(Verdict) error) error {
	in := &inspector{Cluster: c, only: q.Filter}
	return c.Each(ctx, q, func(j jobs.Job) error {
		if !q.HasAge(c.Now().Sub(j.Created)) {
			return nil
		}
		v, err := in.inspect(ctx, j)
		if err != nil || !slices.Contains(q.States, v.State) {
			return err
		}
		return visit(v)
	})
}

func (in *inspector) evidenceOf(namespace, name string) *evidence {
	key := types.NamespacedName{Namespace: namespace, Name: name}
	if in.evidence[key] == nil {
		in.evidence[key] = &evidence{}
	}
	return in.evidence[key]
}

func (in *inspector) inspect(ctx context.Context, j jobs.Job) (Verdict, error) {
	if in.kind != j.Kind {
		if err := in.readKind(ctx, j.Kind); err != nil {
			return Verdict{}, err
		}
	}
	e := in.evidenceOf(j.Namespace, j.Name)
	// A warning outlives its cause, so it counts only while something is missing. The
	// v1 operator reports no progress while it cannot create a Service.
	missing := !j.Finished() && (e.pods < j.Pods || j.Reported == "" || j.Kind.IsV1() && j.Reported == jobs.Created)
	if err := in.readWarnings(ctx); err != nil {
		return Verdict{}, err
	}
	if missing || in.onPod != nil {
		if err := in.readChildren(ctx); err != nil {
			return Verdict{}, err
		}
	}
	if missing && !j.Suspended {
		var err error
		if e.refusal, err = in.unservedContent(ctx, j); err != nil {
			return Verdict{}, err
		}
		for _, uid := range append(e.children, j.UID) {
			e.refusal = worse(e.refusal, in.refusalIn(in.warnings[uid]))
		}
	}
	e.replacements = in.replacements[j.UID]
	delete(in.evidence, types.NamespacedName{Namespace: j.Namespace, Name: j.Name})
	j.GPUs = gpu.Count{Whole: max(j.GPUs.Whole, e.gpusWanted.Whole), Slices: max(j.GPUs.Slices, e.gpusWanted.Slices)}
	v := Verdict{Job: j, State: stateOf(j, *e, in.Now()), evidence: *e}
	if v.finding = in.judge(v); v.Cause == WaitsInQueue {
		err := in.whyQueued(ctx, &v)
		return v, err
	}
	if v.Cause == "" && v.State == jobs.Running {
		var err error
		v.finding, err = in.silence(ctx, v)
		return v, err
	}
	return v, nil
}

func (in *inspector) readKind(ctx context.Context, kind *jobs.Kind) error {
	in.kind, in.evidence, in.readBatchJobs = kind, map[types.NamespacedName]*evidence{}, false
	in.served = map[metav1.TypeMeta]bool{}
	controller, err := kube.Get[appsv1.Deployment](ctx, in.Client, kind.Controller)
	in.controllerOff = controller == nil || controller.Status.ReadyReplicas == 0
	if err == nil && kind.JobSet {
		err = kube.Search(ctx, in.Client, JobSetKind, in.only.Selector(), in.readJobSet)
	}
	if err != nil {
		return err
	}
	return kind.EachPod(ctx, in.Client, in.only.Namespace, in.only.Name, func(p *corev1.Pod) error { return in.readPod(ctx, p) })
}

// A Child stands between a job and its pods, and gets the warnings if those are refused.
type Child struct {
	metav1.ObjectMeta `json:"metadata"`
	// The rest is a JobSet's. An eviction causes a restart that does not count towards the maximum.
	Spec   struct{ FailurePolicy struct{ MaxRestarts int } }
	Status struct{ Restarts, RestartsCountTowardsMax int }
}

// Restarts are those of a JobSet as a whole. Counted are those that count towards Max.
type Restarts struct{ All, Counted, Max int }

// Restarts is for a JobSet.
func (c *Child) Restarts() *Restarts {
	return &Restarts{c.Status.Restarts, c.Status.RestartsCountTowardsMax, c.Spec.FailurePolicy.MaxRestarts}
}

func (e *evidence) setRestarts(r *Restarts) {
	e.wholeRestarts = r.All
	e.countedRestarts = r.Counted
	e.maxRestarts = r.Max
}

func (in *inspector) readJobSet(s *Child) error {
	e := in.evidenceOf(s.Namespace, s.Name)
	e.children = append(e.children, s.UID)
	e.setRestarts(s.Restarts())
	return nil
}

// readChildren finds the Jobs of the JobSets. A list needs them only if something has a warning.
func (in *inspector) readChildren(ctx context.Context) error {
	if in.readBatchJobs || !in.kind.JobSet || len(in.warnings) == 0 && in.onPod == nil {
		return nil
	}
	in.readBatchJobs = true
	return kube.Search(ctx, in.Client, kube.BatchJob, kube.Selector{Namespace: in.only.Namespace, Labels: in.kind.Label(in.only.Name)}, func(job *Child) error {
		e := in.evidenceOf(job.Namespace, job.Labels[in.kind.PodLabel])
		e.children = append(e.children, job.UID)
		return nil
	})
}

func (in *inspector) readPod(ctx context.Context, p *corev1.Pod) error {
	disruption, err := in.disruptionOf(ctx, p)
	e, terminating := in.evidenceOf(p.Namespace, p.Labels[in.kind.PodLabel]), p.DeletionTimestamp != nil
	e.terminating = e.terminating || terminating
	if held := gpu.OfPod(&p.Spec).Whole; terminating && held > 0 && p.Spec.NodeName != "" && !kube.Ended(p.Status.Phase) && disruption.Cause != NodeLost {
		e.gpusTerminating += held
		e.terminatingPod = p.Name
	}
	if err != nil || terminating && disruption.Cause == "" {
		return err
	}
	var events []corev1.Event
	// Only its warnings tell if a pod is stuck on its node before any container starts.
	if p.Status.Phase == corev1.PodPending && p.Spec.NodeName != "" {
		if err := in.readWarnings(ctx); err != nil {
			return err
		}
		w := in.warnings[p.UID]
		events = []corev1.Event{{InvolvedObject: corev1.ObjectReference{UID: p.UID}, Reason: w.Reason, Message: w.Message}}
	}
	problem := worse(problemOf(p, events, in.Now()), lingering(p, in.kind, in.Now()))
	if e.disruption = worse(e.disruption, disruption); !terminating {
		e.add(p, problem, in.Now())
		e.count.Add(p, disruption.Cause == NodeLost)
	}
	if in.onPod != nil {
		in.onPod(p, worse(disruption, problem))
	}
	return nil
}

// A Warning is a Kubernetes event of that type.
type Warning struct {
	Age, Object, Reason, Message string
	at                           time.Time
	count                        int
}

func warningOf(e *corev1.Event, now time.Time) Warning {
	about, series := e.InvolvedObject, cmp.Or(e.Series, &corev1.EventSeries{})
	last := slices.MaxFunc([]time.Time{e.CreationTimestamp.Time, e.LastTimestamp.Time, series.LastObservedTime.Time}, time.Time.Compare)
	return Warning{age(now, last), strings.ToLower(about.Kind) + " " + about.Name, e.Reason, e.Message, last, int(max(e.Count, series.Count, 1))}
}

func (in *inspector) eachWarning(ctx context.Context, visit func(about types.UID, w Warning)) error {
	return kube.Search(ctx, in.Client, kube.Event, kube.Selector{Namespace: in.only.Namespace, Fields: "type=Warning"}, func(e *corev1.Event) error {
		visit(e.InvolvedObject.UID, warningOf(e, in.Now()))
		return nil
	})
}

func (in *inspector) readWarnings(ctx context.Context) error {
	if in.warnings != nil {
		return nil
	}
	in.warnings, in.replacements = map[types.UID]Warning{}, map[types.UID]int{}
	return in.eachWarning(ctx, in.noteWarning)
}

func (in *inspector) noteWarning(about types.UID, w Warning) {
	if w.isReplacement() {
		in.replacements[about] += w.count
	}
	if w.explainsMissingPod() && !w.at.Before(in.warnings[about].at) {
		in.warnings[about] = w
	}
}

// isReplacement picks out a warning that each kind's controller repeats in words of its own.
func (w Warning) isReplacement() bool {
	return strings.HasSuffix(w.Reason, "JobRestarting") && strings.HasPrefix(w.Message, "job ")
}

func (w Warning) explainsMissingPod() bool {
	// A busy kubelet says "failed to sync" once, and goes on.
	return slices.Contains(podhealth.SetupReasons, w.Reason) && !strings.Contains(w.Message, "failed to sync") || w.isRefusal()
}

func age(now, since time.Time) string { return duration.HumanDuration(max(0, now.Sub(since))) }

// stamp is for a summary, which a run keeps: an age would soon be wrong there.
func stamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }
