package manager_test

import (
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/stretchr/testify/require"

	"example.com/training-operator/internal/queues"
	"example.com/training-operator/tests/fleet"
	"example.com/training-operator/tests/harness"
)

func testStarvation(f rig) {
	f.Configure("", fleet.Entry("q", teamA, "8"))
	first, second := f.Start(teamA, 1, 4, fleet.Priority("low")), f.Start(teamA, 1, 4, fleet.Priority("low"))
	tooLarge := f.Queue(teamA, 2, 8, fleet.Priority("high"))
	high := f.Queue(teamA, 1, 8, fleet.Priority("high"))
	low := f.Send("pytorchjob", teamA, 1, 4, fleet.Priority("low"))
	require.Contains(f.T, low.Stopped("SetAside"), "The job is set aside")
	high.Event("Protected")

	first.End()
	f.Until("there is room for the low one", func() error { return harness.Want(len(f.Workloads()) == 4) })
	second.End()
	high.Runs(1)
	require.Nil(f.T, low.Workload().Status.Admission)
	require.True(f.T, tooLarge.Workload().Active(), "a job that never fits holds up none")
	high.End()
	low.Runs(1)
}

func testLimits(f rig) {
	f.Configure("", fleet.Entry("q", teamA, "8", "max-time: 2h"))
	long, next := f.Start(teamA, 2, 4), f.Send("trainjob", teamA, 2, 4).Waits()
	before := acts("MaxTimeExceeded")
	f.pass(2*time.Hour - time.Minute)
	f.atRest()
	long.Untouched()
	f.pass(time.Minute)
	message := long.Stopped("MaxTimeExceeded")
	next.Stopped("MaxTimeExceeded")
	require.Contains(f.T, f.logged(), message)
	require.GreaterOrEqual(f.T, acts("MaxTimeExceeded"), before+2)
	f.rewind()

	f.Configure("", fleet.Entry("q", teamA, "8"))
	f.Paste(message)
	long.Runs(2)

	f.Configure("", fleet.Entry("q", teamA, "16", "hold: true"))
	f.Status("active", "queue q is on hold")
	held := f.Queue(teamA, 1, 1)
	long.Untouched()
	f.Configure("", fleet.Entry("q", teamA, "9"))
	held.Runs(1)

	waiting := f.Send("trainjob", teamA, 2, 1).Waits()
	params := harness.Params{"namespace": teamA, "dry-run": false}
	require.Equal(f.T, "3", f.Run("suspend-jobs", params).Get("count"))
	for _, j := range []*fleet.Job{long, held, waiting} {
		j.Stopped("SuspendedByAction")
	}
	held.Remove()
	f.Configure("", fleet.Entry("q", teamA, "16"))
	require.Equal(f.T, "2", f.Run("resume-jobs", params).Get("count"))
	long.Runs(2)
	waiting.Runs(2)
	require.False(f.T, next.Workload().Active(), "only its owner runs it again")
}

func testWeights(f rig) {
	f.Namespace("team-d")
	weighted := fleet.Entry("a", teamA, "0", "borrow: true", "weight: 2") + fleet.Entry("b", teamB, "0", "borrow: true") +
		fleet.Entry("idle", "idle", "6", "borrow: true") + fleet.Entry("shared", teamC+",team-d", "1")
	f.Configure("", weighted)
	running := func(jobs []*fleet.Job) []*fleet.Job {
		return slices.DeleteFunc(slices.Clone(jobs), func(j *fleet.Job) bool { return !j.Workload().HoldsQuota() })
	}
	var a, b []*fleet.Job
	for range 3 {
		a = append(a, f.Start(teamA, 1, 2))
	}
	stoppable := f.Run("diff", harness.Params{"queues": weighted}).Get("could-be-stopped.jobs")
	require.Len(f.T, f.Names(stoppable), 3)
	require.Contains(f.T, stoppable, "a borrower with less than its share")
	for range 3 {
		b = append(b, f.Send("pytorchjob", teamB, 1, 2))
	}
	f.Until("what is lent is shared two to one", func() error {
		return harness.Want(len(running(a)) == 2 && len(running(b)) == 1, len(running(a)), len(running(b)))
	})

	first := f.Start(teamC, 1, 1)
	earlier, later := f.Queue(teamC, 1, 1), f.Queue("team-d", 1, 1)
	first.End()
	later.Runs(1)
	require.Nil(f.T, earlier.Workload().Status.Admission, "the namespaces take turns")
}

// With placement, Kueue has a copy of the quota of cpu for each type.
func testCopies(f rig) {
	f.Configure("node", "q: {namespaces: [team-a], quota: {cpu: 4, nvidia.com/gpu: "+fleet.ByType(8, 8)+"}}")
	cpus := func(count string) harness.Edit {
		return harness.Pod(func(pod *corev1.PodSpec) {
			pod.Containers[0].Resources.Requests = corev1.ResourceList{"cpu": resource.MustParse(count)}
		})
	}
	manifests := []*unstructured.Unstructured{
		f.Manifest("pytorchjob", teamA, 1, 1, fleet.Selects(h100), cpus("4")),
		f.Manifest("pytorchjob", teamA, 1, 1, fleet.Selects(l4), cpus("4")),
		f.NewJob("pytorchjob", harness.InNamespace(teamA), harness.OnePod(), cpus("4")),
	}
	var jobs []*fleet.Job
	for _, manifest := range manifests {
		jobs = append(jobs, f.Submitted(manifest))
	}
	for len(jobs) > 0 {
		first := -1
		f.Until("one job runs", func() error {
			first = slices.IndexFunc(jobs, func(j *fleet.Job) bool { return j.Workload().HoldsQuota() })
			return harness.Want(first >= 0)
		})
		running := jobs[first].Runs(1)
		jobs = slices.Delete(jobs, first, first+1)
		for _, j := range jobs {
			j.Waits()
		}
		if len(jobs) == 2 {
			// The quota holds without the manager too.
			f.setDown(true)
			time.Sleep(time.Second)
			require.Len(f.T, f.LivePods(queues.PodSetLabel), 1)
			f.setDown(false)
		}
		running.End()
		f.AwaitSuccess(running.Unstructured)
	}
	f.Start(teamA, 1, 1, cpus("1"))
}

// The manager sets only 128 jobs aside in one pass.
func testLongQueue(f rig) {
	const later = 140
	f.Configure("", fleet.Entry("q", teamA, "8"))
	running := f.Start(teamA, 1, 8)
	for range later {
		f.Create(f.Manifest("pytorchjob", teamA, 1, 1))
	}
	setAside := func(count int) func() error {
		return func() error {
			all := f.Workloads()
			total := len(all)
			inactive := len(slices.DeleteFunc(all, (*queues.Workload).Active))
			return harness.Want(total > later && inactive == count, total, inactive)
		}
	}
	f.Until("all of them wait", setAside(0))
	high := f.Queue(teamA, 1, 8, fleet.Priority("high"))
	f.Until("all of them are set aside", setAside(later))
	running.End()
	high.Runs(1)

	// The first jobs start while the manager is still releasing the last.
	var started atomic.Bool
	var releasedSince atomic.Int64
	f.dieAt(func(r *http.Request) bool {
		isWorkload := strings.Contains(r.URL.Path, "/workloads/")
		if isWorkload && strings.HasSuffix(r.URL.Path, "/status") {
			started.Store(true)
		} else if isWorkload && started.Load() {
			releasedSince.Add(1)
		}
		return false
	})
	f.Configure("", fleet.Entry("q", teamA, "200"))
	f.Until("a job is released after another has started", func() error { return harness.Want(releasedSince.Load() > 0) })
}
