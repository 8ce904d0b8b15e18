package manager_test

import (
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"example.com/training-operator/internal/queues"
	"example.com/training-operator/tests/fleet"
	"example.com/training-operator/tests/harness"
)

func testPreemption(f rig) {
	f.Configure("", fleet.Entry("q", teamA, "8"))
	notebook := f.Notebook(teamA, 2)
	pods := notebook.Has(1, 0)
	normal, low, lower := f.Start(teamA, 1, 2), f.Start(teamA, 1, 2, fleet.Priority("low")), f.Start(teamA, 1, 2, fleet.Priority("low"))
	preempting := fleet.Entry("q", teamA, "8", "preempt: true")
	require.Empty(f.T, f.Run("diff", harness.Params{"queues": fleet.Entry("q", teamA, "4")}).Get("could-be-stopped.jobs"))
	require.ElementsMatch(f.T, []string{normal.GetName(), low.GetName(), lower.GetName()},
		f.Names(f.Run("diff", harness.Params{"queues": preempting}).Get("could-be-stopped.jobs")))

	f.Configure("", preempting)
	stop := f.watchUsage(func(used usage) error { return used.atMost(teamA, 8) })
	defer stop()
	f.SlowToStop(low.Pods[0], 2)
	tooLarge := f.Queue(teamA, 1, 8, fleet.Priority("high"))
	urgent := f.Start(teamA, 1, 4, fleet.Priority("high"))
	low.Stopped("Stopped")
	lower.Stopped("Stopped")
	normal.Untouched()
	require.Equal(f.T, podUIDs(pods), podUIDs(notebook.Has(1, 0)))
	tooLarge.Remove()
	urgent.End()
	low.Runs(1)
	lower.Runs(1)
	f.Clear()

	// With placement, Kueue has a copy of the quota of cpu for each type, and would not see the need.
	f.Configure("node", "q: {namespaces: [team-a], preempt: true, quota: {cpu: 4, nvidia.com/gpu: "+fleet.ByType(8, 8)+"}}")
	cpus := harness.Requests(corev1.ResourceList{"cpu": resource.MustParse("2")})
	normal, low = f.Start(teamA, 1, 1, cpus), f.Start(teamA, 1, 1, cpus, fleet.Priority("low"))
	f.Start(teamA, 1, 1, cpus, fleet.Priority("high"), fleet.Selects(l4))
	require.Contains(f.T, low.Stopped("Preempted"), "higher priority")
	normal.Untouched()
}

func testRequeue(f rig) {
	f.Configure("", fleet.Entry("q", teamA, "8", "max-time: 1h", "requeue: 1"))
	long, next := f.Start(teamA, 2, 4), f.Queue(teamA, 1, 8)
	first := long.Workload().UID
	// The next job must not start by the clock that is ahead.
	f.K("-n", teamA, "annotate", "pytorchjob", next.GetName(), queues.HoldAnnotation+"=true")
	next.Event("Held")
	f.dieOnce(func(r *http.Request) bool {
		return r.Method == http.MethodPatch && strings.Contains(r.URL.Path, "/pytorchjobs/")
	})
	f.pass(time.Hour)
	require.Contains(f.T, long.Event("MaxTimeExceeded"), "queued again, which is time 1 of 1")
	// By the manager's clock, its second allowance is over as soon as it starts.
	f.Until("it has run out of time again", func() error { return harness.Want(len(long.Events("MaxTimeExceeded")) == 2) })
	long.WaitsFor("time-limit", "")
	require.NotEqual(f.T, first, long.Workload().UID)
	require.True(f.T, long.Workload().CreationTimestamp.After(next.Workload().CreationTimestamp.Time), "it has gone to the back")
	require.Regexp(f.T, "^1 ", f.Field(long.Unstructured, `{.metadata.annotations.charm\.training-operator/requeues}`))
}

func testHolds(f rig) {
	f.Configure(inRacks, fleet.Entry("q", teamA, fleet.ByType(8, 0)))
	for kind, patch := range map[string]string{"pytorchjob": `{"spec": {"runPolicy": {"suspend": %t}}}`, "trainjob": `{"spec": {"suspend": %t}}`} {
		held := f.Send(kind, teamA, 2, 4, harness.Suspended()).Runs(2)
		next := f.Queue(teamA, 1, 8)
		suspend := func(value bool) {
			f.K("-n", teamA, "patch", kind, held.GetName(), "--type=merge", "-p", fmt.Sprintf(patch, value))
		}
		suspend(true)
		held.Stopped("Held")
		next.Runs(1).Remove()
		held.WaitsFor("held", "owner holds it")
		f.restart()
		f.atRest()
		require.False(f.T, held.Workload().Active())
		suspend(false)
		held.Runs(2).Remove()
	}

	annotated := func(value string) harness.Edit {
		return func(job *unstructured.Unstructured) error {
			job.SetAnnotations(map[string]string{queues.HoldAnnotation: value})
			return nil
		}
	}
	require.ErrorContains(f.T, f.Try(f.Manifest("pytorchjob", teamA, 1, 1, annotated("later"))), `Set it to "true"`)
	held := f.Send("pytorchjob", teamA, 1, 1, annotated("Yes"))
	held.WaitsFor("held", "")
	require.Empty(f.T, f.PodsOf(held.Unstructured, 0))
	f.K("-n", teamA, "annotate", "pytorchjob", held.GetName(), queues.HoldAnnotation+"-")
	held.Runs(1)
	f.K("-n", teamA, "annotate", "pytorchjob", held.GetName(), queues.HoldAnnotation+"=true")
	f.atRest()
	held.Untouched()
}

func testGracePeriod(f rig) {
	const variable = "TORCH_ELASTIC_SHUTDOWN_TIMEOUT"
	for _, kind := range []string{"pytorchjob", "trainjob"} {
		j := f.Send(kind, f.Jobs, 2, 1, shaped(func(pod *corev1.PodSpec) { pod.TerminationGracePeriodSeconds = new(int64(300)) })).Runs(2)
		require.Contains(f.T, j.Pods[0].Spec.Containers[0].Env, corev1.EnvVar{Name: variable, Value: "300"})
	}
}
