package bench_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/queues"
	"example.com/training-operator/tests/fleet"
	"example.com/training-operator/tests/harness"
	"example.com/training-operator/tests/sandbox"
)

const (
	h100, l4  = "NVIDIA-H100-80GB-HBM3", "NVIDIA-L4"
	fleetGPUs = 100 * 8
	fleetJobs = 1000
	// backlog is how many jobs each team keeps waiting.
	backlog = 15
)

// jobShapes are ranks and GPUs for each, and are drawn evenly.
var jobShapes = [][2]int{
	{1, 1}, {1, 1}, {1, 1}, {1, 1}, {1, 1}, {1, 2}, {1, 2}, {1, 2}, {2, 1}, {1, 4}, {1, 4}, {1, 4}, {2, 2}, {1, 8}, {1, 8}, {1, 8}, {2, 4}, {2, 8}, {2, 8}, {4, 8},
}

// BenchmarkFleet has three teams run 1,000 jobs on 100 nodes of two types in ten racks, beside 100 notebooks: with types and
// placement, with notebooks that do not wait, and with one number for each team's GPUs. A job works for 30 to 90 seconds once all its pods have a node.
// Every tenth has host networking or an anti-affinity.
func BenchmarkFleet(b *testing.B) {
	w := harness.New(b).WithJujuExec()
	w.NeedTrainer()
	w.Load(sandbox.ImageKueue)
	nodes := map[string]sandbox.Node{}
	for rack := range 10 {
		like := sandbox.Node{Name: "gpu", Type: map[bool]string{true: h100, false: l4}[rack < 6], Rack: fmt.Sprint("rack-", rack), GPUs: 8}
		for _, name := range w.AddNodes(10, like) {
			nodes[name] = like
		}
	}
	w.Deploy(harness.AppName, "job-kinds=pytorchjob,trainjob", "kueue=true")
	defer func() { w.OK(w.App.Remove(w.Ctx)) }()
	byType := []string{"{" + h100 + ": 160, " + l4 + ": 112}", "{" + h100 + ": 160, " + l4 + ": 104}", "{" + h100 + ": 160, " + l4 + ": 104}"}
	for _, setup := range []struct {
		name, placement string
		quotas          []string
		queuePods       bool
	}{
		{"placed", sandbox.RackLabel, byType, true},
		{"pods-bypass", sandbox.RackLabel, byType, false},
		{"one-number", "", []string{fmt.Sprint(teamGPUs[0]), fmt.Sprint(teamGPUs[1]), fmt.Sprint(teamGPUs[2])}, true},
	} {
		b.Run(setup.name, func(b *testing.B) {
			w, s := w.In(b), samples{}
			for b.Loop() {
				run := &fleetRun{World: w, nodes: nodes, random: rand.New(rand.NewPCG(1, 2))}
				var option string
				for _, quota := range setup.quotas {
					team := w.Namespace(harness.Unique("team"))
					run.teams = append(run.teams, team)
					option += fleet.Entry(team, team, quota, fmt.Sprint("queue-pods: ", setup.queuePods))
				}
				w.Set("placement="+setup.placement, "queues="+option)
				w.AtRest()
				run.measure(s)
			}
			s.report(b)
		})
	}
}

// teamGPUs are the teams' quotas, of both types together.
var teamGPUs = []int{272, 264, 264}

type fleetJob struct {
	*unstructured.Unstructured
	ranks, gpus int
	work        time.Duration
	// whole is since when all its pods have had a node.
	submitted, whole time.Time
	started, ended   bool
	// isApart is set if no two of its pods can share a node.
	isApart bool
}

type fleetRun struct {
	*harness.World
	nodes     map[string]sandbox.Node
	teams     []string
	random    *rand.Rand
	jobs      []*fleetJob
	notebooks []*notebook
	// requests are made beside the loop, so that a slow one neither empties the queues nor prolongs other jobs.
	requests sync.WaitGroup
	// submitting has the teams whose last job is still being created.
	submitting sync.Map

	// These are in GPU-seconds. busy and offered count only while every team has jobs waiting.
	held, partly, busy, offered float64
	// onNodes also has the moments between the end of a job's work and that of its pods.
	onNodes float64
	// sightings have when each pod was last seen on its node.
	sightings map[types.UID]sighting
	// counts are of jobs.
	counts map[string]float64
	waits  map[int][]float64
}

type sighting struct {
	owner, node string
	gpus        int
	at          time.Time
}

func (r *fleetRun) submit(team string) {
	shape := jobShapes[r.random.IntN(len(jobShapes))]
	j := &fleetJob{ranks: shape[0], gpus: shape[1], work: time.Duration(30+r.random.IntN(61)) * time.Second, submitted: time.Now()}
	var object *unstructured.Unstructured
	switch {
	case r.random.IntN(10) == 0:
		object = r.GPUJob("trainjob", j.ranks, j.gpus)
	case j.ranks > 1:
		object = r.GPUJob("pytorchjob", j.ranks, j.gpus)
	default:
		object = r.NewJob("pytorchjob", harness.Named(harness.Unique("one")), harness.Limit(sandbox.GPU, fmt.Sprint(j.gpus)), harness.Tolerations(harness.GPUToleration))
	}
	if len(r.jobs)%10 == 0 {
		j.isApart = true
		require.NoError(r.T, apart(object, len(r.jobs)%20 == 0))
	}
	object.SetNamespace(team)
	j.Unstructured = object
	r.jobs = append(r.jobs, j)
	r.submitting.Store(team, true)
	r.requests.Go(func() {
		defer r.submitting.Delete(team)
		r.Create(object)
	})
}

// apart keeps a job's pods off each other's nodes: by a port of the host, which a TrainJob cannot have, or by an anti-affinity.
func apart(job *unstructured.Unstructured, byPort bool) error {
	label := "training.kubeflow.org/job-name"
	if job.GetKind() == "TrainJob" {
		label = "jobset.sigs.k8s.io/jobset-name"
	}
	return harness.Pod(func(pod *corev1.PodSpec) {
		pod.Tolerations = []corev1.Toleration{harness.GPUToleration}
		if byPort && job.GetKind() != "TrainJob" {
			pod.HostNetwork = true
			pod.Containers[0].Ports = []corev1.ContainerPort{{Name: "pytorchjob-port", ContainerPort: 23456, Protocol: corev1.ProtocolTCP}}
			return
		}
		own := &metav1.LabelSelector{MatchLabels: map[string]string{label: job.GetName()}}
		terms := []corev1.PodAffinityTerm{{LabelSelector: own, TopologyKey: queues.NodeLevel}}
		pod.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: terms}}
	})(job)
}

func (r *fleetRun) measure(s samples) {
	defer r.checkUsage(s)()
	r.counts, r.waits = map[string]float64{}, map[int][]float64{}
	r.sightings = map[types.UID]sighting{}
	pods, stop := watchPods(r.World)
	defer stop()
	defer r.requests.Wait()
	hooks, began, filled := r.Wakes(), time.Now(), false
	for last := began; r.counts["ended"] < fleetJobs; time.Sleep(200 * time.Millisecond) {
		require.Less(r.T, time.Since(began), 30*time.Minute, "jobs are stuck: %v", r.counts)
		byJob := pods()
		for name, own := range byJob {
			byJob[name] = slices.DeleteFunc(own, func(pod *corev1.Pod) bool {
				return pod.Spec.NodeName == "" || pod.DeletionTimestamp != nil || kube.Ended(pod.Status.Phase)
			})
		}
		elapsed := time.Since(last).Seconds()
		last = time.Now()
		r.sight(byJob, elapsed)
		working, waiting := r.advance(byJob, elapsed)
		working += r.advanceNotebooks(byJob, elapsed)
		r.openNotebooks()
		// The fleet takes a while to fill, as the jobs come one after another.
		if filled = filled || r.counts["ended"] > 0; filled && len(waiting) == len(r.teams) {
			r.busy, r.offered = r.busy+float64(working)*elapsed, r.offered+fleetGPUs*elapsed
		}
		for _, team := range r.teams {
			if _, isSubmitting := r.submitting.Load(team); !isSubmitting && waiting[team] < backlog && len(r.jobs) < fleetJobs {
				r.submit(team)
			}
		}
	}
	r.reportNotebooks(s)
	all := slices.Concat(slices.Collect(maps.Values(r.waits))...)
	for unit, value := range map[string]float64{
		"mixed-jobs": r.counts["mixed"], "partly-placed-%": 100 * r.partly / r.held, "working-%": 100 * r.busy / r.offered,
		"one-rack-if-room-%": 100 * r.counts["packed with room"] / r.counts["room"], "one-rack-multi-pod-%": 100 * r.counts["packed"] / r.counts["multi-pod"],
		"one-rack-if-room-at-start-%": 100 * r.counts["packed with room"] / r.counts["room at its start"],
		"one-rack-all-%":              100 - 100*(r.counts["multi-pod"]-r.counts["packed"])/fleetJobs,
		"wait-median-s":               samples{"": all}.median(""), "largest-wait-median-s": samples{"": r.waits[32]}.median(""), "largest-wait-max-s": slices.Max(r.waits[32]),
		"hooks": float64(r.Wakes() - hooks), "run-s": time.Since(began).Seconds(),
	} {
		s.add(unit, value)
	}
}

func gpusOf(pod *corev1.Pod) int {
	return int(pod.Spec.Containers[0].Resources.Limits.Name(sandbox.GPU, "").Value())
}

func (r *fleetRun) sight(byOwner map[string][]*corev1.Pod, elapsed float64) {
	now := time.Now()
	for owner, pods := range byOwner {
		for _, pod := range pods {
			gpus := gpusOf(pod)
			r.sightings[pod.UID] = sighting{owner, pod.Spec.NodeName, gpus, now}
			if pod.Labels[fleet.AppLabel] == "" {
				r.onNodes += float64(gpus) * elapsed
			}
		}
	}
}

// advance starts and ends the jobs' work, and returns the GPUs that work and each team's waiting jobs.
func (r *fleetRun) advance(byJob map[string][]*corev1.Pod, elapsed float64) (working int, waiting map[string]int) {
	waiting = map[string]int{}
	for _, j := range r.jobs {
		pods := byJob[j.GetName()]
		gpus := len(pods) * j.gpus
		switch {
		case j.ended && len(pods) == 0 && !j.whole.IsZero():
			r.requests.Go(func() { r.Delete(j.Unstructured) })
			j.whole = time.Time{}
			r.counts["ended"]++
		case j.ended:
		case len(pods) < j.ranks:
			r.held, r.partly, j.whole = r.held+float64(gpus)*elapsed, r.partly+float64(gpus)*elapsed, time.Time{}
			waiting[j.GetNamespace()]++
		case j.whole.IsZero():
			if j.whole = time.Now(); !j.started {
				r.judge(j, pods)
			}
			j.started = true
			fallthrough
		case time.Since(j.whole) < j.work:
			r.held, working = r.held+float64(gpus)*elapsed, working+gpus
		default:
			j.ended = true
			for _, pod := range pods {
				exit := fmt.Appendf(nil, `{"metadata": {"annotations": {%q: "0"}}}`, sandbox.ExitCodeAnnotation)
				r.requests.Go(func() {
					harness.Must(r.Clientset.CoreV1().Pods(pod.Namespace).Patch(r.Ctx, pod.Name, types.MergePatchType, exit, metav1.PatchOptions{}))
				})
			}
		}
	}
	return working, waiting
}

// judge notes where a job has started, and whether one rack of its type had room for it.
func (r *fleetRun) judge(j *fleetJob, own []*corev1.Pod) {
	r.waits[j.ranks*j.gpus] = append(r.waits[j.ranks*j.gpus], time.Since(j.submitted).Seconds())
	if j.ranks == 1 {
		return
	}
	first, packed := r.nodes[own[0].Spec.NodeName], true
	if slices.ContainsFunc(own, func(pod *corev1.Pod) bool { return r.nodes[pod.Spec.NodeName].Type != first.Type }) {
		r.counts["mixed"]++
	}
	for _, pod := range own {
		packed = packed && r.nodes[pod.Spec.NodeName].Rack == first.Rack
	}
	hasRoom := r.hadRoom(j, first.Type, r.sightings[own[0].UID].at)
	hadRoom := hasRoom
	if hasRoom && !packed {
		// Kueue chose its nodes a second or two ago, and other jobs may have ended since.
		ref := queues.WorkloadKind.Ref(j.GetNamespace(), own[0].Annotations[queues.WorkloadAnnotation])
		workload := harness.Must(kube.Get[queues.Workload](r.Ctx, harness.Must(kube.NewClient(r.Config)), ref))
		hadRoom = r.hadRoom(j, first.Type, workload.Admitted())
	}
	if hadRoom && !packed {
		r.T.Logf("%s of %d x %d GPUs (apart: %t) is split, though a rack had room", j.GetKind(), j.ranks, j.gpus, j.isApart)
	}
	for name, is := range map[string]bool{
		"multi-pod": true, "packed": packed, "room": hadRoom, "room at its start": hasRoom, "packed with room": packed && hadRoom,
	} {
		if is {
			r.counts[name]++
		}
	}
}

// hadRoom reports whether one rack could hold a job beside the pods that have been on its nodes since a time.
func (r *fleetRun) hadRoom(j *fleetJob, gpuType string, since time.Time) bool {
	used, room := map[string]int{}, map[string]int{}
	for _, pod := range r.sightings {
		if pod.owner != j.GetName() && !pod.at.Before(since) {
			used[pod.node] += pod.gpus
		}
	}
	for name, node := range r.nodes {
		pods := max(node.GPUs-used[name], 0) / j.gpus
		if j.isApart {
			pods = min(pods, 1)
		}
		if node.Type == gpuType {
			room[node.Rack] += pods
		}
	}
	return slices.Max(slices.Collect(maps.Values(room))) >= j.ranks
}

// BenchmarkManyQueues compares a hook that has nothing to do with one queue, and with 100 in 500 namespaces.
func BenchmarkManyQueues(b *testing.B) {
	w := harness.New(b)
	w.NeedTrainer()
	w.Load(sandbox.ImageKueue)
	w.Deploy(harness.AppName, "job-kinds=pytorchjob,trainjob", "kueue=true")
	defer func() { w.OK(w.App.Remove(w.Ctx)) }()
	var crowd harness.Crowd
	for _, size := range []struct{ queues, namespaces int }{{1, 50}, {100, 50}, {100, 500}} {
		b.Run(fmt.Sprintf("%d-queues-%d-namespaces", size.queues, size.namespaces), func(b *testing.B) {
			w, s := w.In(b), samples{}
			w.Fill(crowd, harness.Crowd{Namespaces: size.namespaces})
			crowd.Namespaces = size.namespaces
			var option strings.Builder
			for i := range size.queues {
				fmt.Fprintf(&option, "q%d: {quota: {cpu: 1}, namespaces: [", i)
				for n := range 5 {
					fmt.Fprintf(&option, "%s-crowd-%d,", w.Model.Name, 5*i+n)
				}
				option.WriteString("]}\n")
			}
			for b.Loop() {
				s.addTime("set", w.OK(w.App.Config(w.Ctx, harness.Options("queues="+option.String())))[0].Wall)
				rest()
				for range hooksPerRound {
					measureQuietHook(w, s)
				}
				s.addTime("unset", w.OK(w.App.Config(w.Ctx, nil, "queues"))[0].Wall)
			}
			s.report(b)
		})
	}
}
