package nodes_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"example.com/training-operator/tests/harness"
)

func slowToStop(j *job) {
	for _, pod := range j.pods {
		j.w.SlowToStop(pod, 8)
	}
}

func testResume(t *testing.T, w *harness.World) {
	w.AddNodes(2, h100)
	j := start(w, w.Jobs, w.GPUJob("pytorchjob", 2, 1, never))
	slowToStop(j)
	params := j.params()
	params["dry-run"] = false
	require.Equal(t, "1", w.Run("suspend-jobs", params).Get("count"))
	require.Equal(t, "1", w.Run("resume-jobs", params).Get("count"))
	require.Zero(t, j.runsWithout(j.pods...))
}

// The lender's job is over before the borrower's pods are.
func testPreemption(t *testing.T, w *harness.World) {
	w.AddNodes(8, h100)
	start(w, teamA, w.GPUJob("pytorchjob", 2, 8))
	start(w, teamA, w.GPUJob("pytorchjob", 2, 8))
	for _, kind := range []string{"pytorchjob", "trainjob"} {
		victim := w.GPUJob(kind, 2, 8, harness.Label("kueue.x-k8s.io/priority-class", "low"))
		if kind == "pytorchjob" {
			require.NoError(t, never(victim))
		}
		borrower := start(w, teamA, victim)
		slowToStop(borrower)
		lender := start(w, teamB, w.GPUJob("pytorchjob", 2, 1))
		explained := borrower.explain()
		lender.delete()
		require.Equal(t, "queued", explained.Get("cause"))
		require.Contains(t, explained.Get("summary"), "Kueue preempted the job")
		require.Zero(t, borrower.runsWithout(borrower.pods...))
		borrower.delete()
	}
}

func evict(w *harness.World, pod corev1.Pod) {
	require.NoError(w.T, w.Clientset.CoreV1().Pods(pod.Namespace).EvictV1(w.Ctx, &policyv1.Eviction{ObjectMeta: pod.ObjectMeta}))
}

func testDrain(t *testing.T, w *harness.World) {
	w.AddNodes(2, h100)
	j := start(w, w.Jobs, w.GPUJob("pytorchjob", 2, 1, never, harness.KeepPods()))
	w.SlowToStop(j.pods[1], 5)
	evict(w, j.pods[1])
	w.Await(j.Unstructured, "Failed")
	explained := j.explain()
	require.Equal(t, "evicted", explained.Get("cause"))
	require.Contains(t, explained.Get("summary"), "from node "+j.pods[1].Spec.NodeName)

	// The other rank crashes for want of its peer, which then leaves no trace.
	w.ExitPod(j.pods[0], 1)
	j.kubectl("wait", "pod/"+j.pods[1].Name, "--for=delete", "--timeout=60s")
	awaitPodField(w, j.pods[0], phaseAndCode, "Failed 1")
	explained = j.explain()
	require.Equal(t, "evicted", explained.Get("cause"), explained.Get("summary"))
	require.Contains(t, explained.Get("remedy"), "restartPolicy: OnFailure")
}

func testFinishedJobs(t *testing.T, w *harness.World) {
	w.AddNodes(2, h100)
	kept := start(w, teamA, w.GPUJob("pytorchjob", 2, 1, never, harness.KeepPods()))
	cleaned := start(w, teamA, w.GPUJob("pytorchjob", 2, 1, never))
	for _, j := range []*job{kept, cleaned} {
		w.ExitPod(j.pods[1], 1)
		w.Await(j.Unstructured, "Failed")
	}
	cleaned.kubectl("wait", "pod/"+cleaned.pods[0].Name, "--for=delete", "--timeout=60s")
	awaitPodField(w, cleaned.pods[1], phaseAndCode, "Failed 1")
	require.Equal(t, "crash", cleaned.explain().Get("cause"), "the pod that is missing was not evicted")
	kept.untouched()

	// An MPIJob has the field twice, and the one in runPolicy wins.
	for stated, want := range map[string]string{"": "Running/", "cleanPodPolicy: None": "None/", "runPolicy: {cleanPodPolicy: None}": "Running/None"} {
		manifest := w.Replace(w.File("tests/harness/fixtures/mpijob.yaml"), "\nspec:\n", "\nspec:\n  "+stated+"\n")
		require.Equal(t, want, harness.Must(w.Kubectl(w.Ctx, manifest, "-n", w.Jobs, "create", "--dry-run=server", "--validate=false", "-f-", "-o=jsonpath={.spec.cleanPodPolicy}/{.spec.runPolicy.cleanPodPolicy}")))
	}
}

// A deadline needs no hook to wait for, and costs the others nothing.
func testDeadlines(t *testing.T, w *harness.World) {
	w.AddNodes(1, h100)
	long := start(w, w.Jobs, w.GPUJob("pytorchjob", 2, 1, harness.Deadline(3600)))
	short := submit(w, w.Jobs, w.GPUJob("pytorchjob", 2, 1, harness.Deadline(8)))
	w.Await(short.Unstructured, "Failed")
	require.Regexp(t, "past its activeDeadlineSeconds.*"+short.GetName(), w.Manager().Log())
	long.untouched()
	// The queues are older than the nodes. This hook sees that those have come, and drops its note.
	w.Hook()
	w.AtRest()
	for _, request := range w.Requests(func() { w.Hook() }) {
		require.False(t, request.Verb == "list" && (request.Resource == "pytorchjobs" || request.Resource == "nodes"), request)
	}
}
