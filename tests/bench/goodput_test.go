package bench_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"example.com/training-operator/internal/jobs"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/queues"
	"example.com/training-operator/internal/runs"
	"example.com/training-operator/internal/runs/suspects"
	"example.com/training-operator/tests/fleet"
	"example.com/training-operator/tests/harness"
	"example.com/training-operator/tests/sandbox"
)

const (
	goodputNodes, goodputJobs = 40, 100
	checkpointEvery           = 10 * time.Second
	// timeLimit is about three times a job's work.
	timeLimit = 300
	// crashAfter is how long a broken program runs, and any on a node that crashes it.
	crashAfter = 3 * time.Second
	nodeLostAt = 60 * time.Second
)

// BenchmarkGoodput runs the same 100 jobs through the same faults with three sets of options. Of 40 nodes, one crashes every rank,
// one rejects every pod and one is lost. Every tenth job hangs once, and every 25th is broken.
// Lost GPU time is all that the jobs' pods hold, less the work that the sound jobs needed.
func BenchmarkGoodput(b *testing.B) {
	w := harness.NewSlim(b)
	w.NeedTrainer()
	w.Load(sandbox.ImageKueue)
	w.Deploy(harness.AppName, "job-kinds=pytorchjob,trainjob", "kueue=true", "placement=node")
	defer func() { w.OK(w.App.Remove(w.Ctx)) }()
	lost := map[string]float64{}
	for _, setup := range []struct {
		name     string
		options  []string
		hasLimit bool
	}{
		{"timeouts", []string{"hang-timeout=10s", "lost-node-timeout=15s"}, false},
		{"defaults", nil, true},
		{"upstream", []string{"job-restarts=0", "avoid-bad-nodes=false"}, true},
	} {
		b.Run(setup.name, func(b *testing.B) {
			s := samples{}
			for b.Loop() {
				round := &round{B: b}
				run := newGoodputRun(w.In(round), setup.hasLimit)
				run.Reset("hang-timeout", "lost-node-timeout", "job-restarts", "avoid-bad-nodes")
				run.Set(append(setup.options, "queues="+fleet.Entry("q", strings.Join(run.teams, ", "), fmt.Sprint(8*goodputNodes)))...)
				run.Active()
				run.measure(s)
				round.cleanUp()
			}
			s.report(b)
			lost[setup.name] = s.median("lost-GPU-s")
			if setup.name == "upstream" {
				b.ReportMetric(lost["timeouts"]/lost["upstream"], "timeouts/upstream")
				b.ReportMetric(lost["defaults"]/lost["upstream"], "defaults/upstream")
			}
		})
	}
}

// A trainee is one piece of work, through all the jobs that its owner submits for it.
type trainee struct {
	kind, team  string
	ranks, gpus int
	isBroken    bool
	// hangsAt is 0 once it has, or if it never does.
	work, hangsAt, progress time.Duration

	job *unstructured.Unstructured
	// failedOn has the bad nodes on which its earlier jobs failed, and onBad the one that this job has met.
	failedOn []string
	onBad    string
	// life tells one start of all its containers from the next, and ran is how long that has lasted.
	life                    string
	ran                     time.Duration
	isHung, hasExited, done bool
}

type goodputRun struct {
	*harness.World
	logs                      *harness.Logs
	teams                     []string
	crashing, rejecting, gone string
	isGone, hasLimit          bool
	trainees                  []*trainee
	// requests keep the loop from waiting for the API server.
	requests errgroup.Group
	counts   map[string]float64
}

func newGoodputRun(w *harness.World, hasLimit bool) *goodputRun {
	r := &goodputRun{World: w, logs: w.ServeLogs(), hasLimit: hasLimit, counts: map[string]float64{}}
	like := sandbox.Node{Name: "gpu", Type: h100, GPUs: 8, LogPort: r.logs.Port}
	names := w.AddNodes(goodputNodes-1, like)
	like.Name = sandbox.Rejecting
	r.rejecting = w.AddNodes(1, like)[0]
	random := rand.New(rand.NewPCG(3, 1))
	// Kueue fills the nodes in order of name, so these two are in use early.
	slices.Sort(names)
	r.crashing, r.gone = names[2], names[7]
	for range 3 {
		r.teams = append(r.teams, w.Namespace(harness.Unique("team")))
	}
	for i := range goodputJobs {
		shape := jobShapes[random.IntN(len(jobShapes))]
		t := &trainee{kind: []string{"trainjob", "pytorchjob"}[random.IntN(2)], team: r.teams[i%len(r.teams)], ranks: shape[0], gpus: shape[1], isBroken: i%25 == 12}
		t.work = time.Duration(80+random.IntN(41)) * time.Second
		if at := time.Duration(1+random.IntN(79)) * time.Second; i%10 == 5 {
			t.hangsAt = at
		}
		r.trainees = append(r.trainees, t)
	}
	return r
}

// submit rules out a node on which two of the trainee's jobs have failed, as its owner would.
func (r *goodputRun) submit(t *trainee) {
	var ruledOut []string
	for i, node := range t.failedOn {
		if slices.Contains(t.failedOn[:i], node) {
			ruledOut = append(ruledOut, node)
		}
	}
	edits := []harness.Edit{harness.Pod(func(pod *corev1.PodSpec) {
		pod.Tolerations = []corev1.Toleration{harness.GPUToleration}
		pod.Affinity = queues.Avoiding(nil, ruledOut)
	})}
	if t.kind == "pytorchjob" {
		edits = append(edits, harness.RestartPolicy(corev1.RestartPolicyOnFailure), harness.BackoffLimit(6))
	}
	if r.hasLimit {
		edits = append(edits, harness.Deadline(timeLimit))
	}
	job := fleet.Fleet{World: r.World}.Manifest(t.kind, t.team, t.ranks, t.gpus, edits...)
	t.job, t.life, t.onBad = job, "", ""
	r.requests.Go(func() error {
		_, err := r.ClientFor(job).Create(r.Ctx, job, metav1.CreateOptions{})
		return err
	})
}

func (r *goodputRun) measure(s samples) {
	pods, stop := watchPods(r.World)
	defer stop()
	began, submitted := time.Now(), 0
	var states map[string]string
	var lastStates time.Time
	for last := began; slices.ContainsFunc(r.trainees, func(t *trainee) bool { return !t.done }); time.Sleep(250 * time.Millisecond) {
		if time.Since(began) > 20*time.Minute {
			require.FailNow(r.T, "jobs are stuck", r.K("get", "trainingruns", "-A", "-o=wide", "-l", runs.StateLabel+" notin (succeeded,failed,deleted)"))
		}
		// Two jobs a second is what the control plane can take.
		if submitted < goodputJobs && time.Since(began) > time.Duration(submitted)*500*time.Millisecond {
			r.submit(r.trainees[submitted])
			submitted++
		}
		if !r.isGone && time.Since(began) > nodeLostAt {
			r.isGone = true
			r.requests.Go(func() error {
				_, err := r.Cluster.SilenceNode(r.Ctx, r.gone)
				return err
			})
		}
		if time.Since(lastStates) > 2*time.Second {
			states, lastStates = r.states(), time.Now()
		}
		byJob, elapsed := pods(), time.Since(last)
		last = time.Now()
		for _, t := range r.trainees[:submitted] {
			if !t.done {
				r.advance(t, byJob[t.job.GetName()], elapsed)
				r.conclude(t, jobs.State(states[t.job.GetName()]))
			}
		}
	}
	require.NoError(r.T, r.requests.Wait())
	for _, suspect := range harness.Must(suspects.Read(r.Ctx, harness.Must(kube.NewClient(r.Config)), "", time.Now())).All() {
		if suspect.Node != r.crashing && suspect.Node != r.rejecting {
			r.T.Logf("the sound node %s is suspect: %s", suspect.Node, suspect.Why())
			r.counts["sound-nodes-avoided"]++
		}
	}
	requests, bytes := r.logs.Served()
	s.add("log-requests", float64(requests))
	s.add("log-KiB", float64(bytes)/1024)
	s.add("run-s", time.Since(began).Seconds())
	s.add("lost-GPU-s", r.counts["held"]-r.counts["needed-GPU-s"])
	s.add("goodput-%", 100*r.counts["needed-GPU-s"]/r.counts["held"])
	for _, unit := range []string{"needed-GPU-s", "sound-jobs-failed", "broken-jobs-failed", "sound-nodes-avoided", "lost-to-broken-GPU-s", "lost-to-hangs-GPU-s"} {
		s.add(unit, r.counts[unit])
	}
}

// states are by the name of the job.
func (r *goodputRun) states() map[string]string {
	states := map[string]string{}
	for _, run := range r.Metadata(runs.StateLabel+" in (succeeded,failed)", runs.Kind) {
		states[run.Labels[runs.JobLabel]] = run.Labels[runs.StateLabel]
	}
	return states
}

// advance plays the program. It works only while all its ranks run, and each start goes on from the last checkpoint.
func (r *goodputRun) advance(t *trainee, pods []*corev1.Pod, elapsed time.Duration) {
	life := ""
	var running []*corev1.Pod
	for _, pod := range pods {
		if pod.Spec.NodeName == r.rejecting || pod.Spec.NodeName == r.crashing {
			t.onBad = pod.Spec.NodeName
		}
		if pod.Spec.NodeName == "" || kube.Ended(pod.Status.Phase) {
			continue
		}
		r.hold(t, elapsed)
		isCutOff := r.isGone && pod.Spec.NodeName == r.gone
		r.logs.SetUnreadable(pod, isCutOff)
		if pod.Status.Phase == corev1.PodRunning && pod.DeletionTimestamp == nil && !isCutOff {
			running = append(running, pod)
			life += fmt.Sprint(pod.UID, pod.Status.ContainerStatuses[0].RestartCount)
		}
	}
	if len(running) < t.ranks {
		return
	}
	if life != t.life {
		t.life, t.ran, t.isHung, t.hasExited = life, 0, false, false
		t.progress = t.progress.Truncate(checkpointEvery)
	}
	t.ran += elapsed
	bad := slices.IndexFunc(running, func(pod *corev1.Pod) bool { return pod.Spec.NodeName == r.crashing })
	switch {
	case t.hasExited, t.isHung:
	case (t.isBroken || bad >= 0) && t.ran > crashAfter:
		r.exit(t, 1, running[max(bad, 0)])
	case t.isBroken || bad >= 0:
	case t.hangsAt > 0 && t.progress >= t.hangsAt:
		t.isHung, t.hangsAt = true, 0
	case t.progress >= t.work:
		r.exit(t, 0, running...)
	default:
		t.progress += elapsed
		r.logs.Print(running[0], time.Now(), "step")
	}
}

func (r *goodputRun) hold(t *trainee, elapsed time.Duration) {
	held := float64(t.gpus) * elapsed.Seconds()
	r.counts["held"] += held
	if t.isBroken {
		r.counts["lost-to-broken-GPU-s"] += held
	} else if t.isHung {
		r.counts["lost-to-hangs-GPU-s"] += held
	}
}

func (r *goodputRun) exit(t *trainee, code int, pods ...*corev1.Pod) {
	t.hasExited = true
	for _, pod := range pods {
		r.requests.Go(func() error {
			r.TryExitPod(*pod, code)
			return nil
		})
	}
}

// conclude plays the owner, who submits a failed job again unless its log shows that it is broken.
func (r *goodputRun) conclude(t *trainee, state jobs.State) {
	if !state.Finished() {
		return
	}
	job := t.job
	r.requests.Go(func() error {
		return r.ClientFor(job).Delete(r.Ctx, job.GetName(), metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)})
	})
	switch {
	case state == jobs.Succeeded:
		t.done = true
		r.counts["needed-GPU-s"] += float64(t.ranks*t.gpus) * t.work.Seconds()
	case t.isBroken:
		t.done = true
		r.counts["broken-jobs-failed"]++
	default:
		r.counts["sound-jobs-failed"]++
		if !r.hasLimit {
			r.T.Log(job.GetName(), " has failed: ", r.K("-n", t.team, "get", "trainingruns", "-l", runs.JobLabel+"="+job.GetName(), "-o=jsonpath={.items[*].status}"))
		}
		t.failedOn = append(t.failedOn, cmp.Or(t.onBad, job.GetName()))
		r.submit(t)
	}
}
