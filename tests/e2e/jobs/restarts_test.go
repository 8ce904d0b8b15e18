package jobs_test

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"example.com/training-operator/internal/jobs"
	"example.com/training-operator/internal/runs"
	"example.com/training-operator/tests/harness"
	"example.com/training-operator/tests/sandbox"
	"example.com/training-operator/tests/standin"
)

var longTraining = harness.TrainingOptions{Ranks: 3, Steps: 100000, Pause: 300 * time.Millisecond}

func explain(w *harness.World, name string) standin.ActionResult {
	return w.Run("explain-job", harness.Params{"namespace": w.Jobs, "name": name})
}

// requireNoStepLost requires that each start went on from where the last had stopped.
func requireNoStepLost(t *testing.T, job *harness.Training, resumes int) {
	require.Len(t, job.Resumes(), resumes)
	steps := job.Steps()
	for i := 1; i < len(steps); i++ {
		// A rank may die between a checkpoint and its line.
		require.Contains(t, []int{1, 2}, steps[i].N-steps[i-1].N, steps[i])
	}
}

// Upstream's runtime fails three ranks by the third kill.
func testWholeRestarts(t *testing.T, w *harness.World) {
	w.Set("job-restarts=3")
	defer w.Reset("job-restarts")
	job := w.Train("trainjob", longTraining)
	job.AwaitStep()

	evicted, at := w.PodsOf(job.Unstructured, 3)[1], time.Now()
	require.NoError(t, w.Clientset.CoreV1().Pods(w.Jobs).EvictV1(w.Ctx, &policyv1.Eviction{ObjectMeta: evicted.ObjectMeta}))
	job.AwaitResume(at)
	require.Equal(t, "3", explain(w, job.GetName()).Get("restarts-left"), "an eviction is free")

	for rank := range 3 {
		_, at := job.Kill(rank)
		job.AwaitResume(at)
	}
	requireNoStepLost(t, job, 4)
	explained := explain(w, job.GetName())
	require.Equal(t, []string{"running", "4", "0"}, []string{explained.Get("state"), explained.Get("restarts"), explained.Get("restarts-left")})
	require.Contains(t, w.Run("list-jobs", harness.Params{"namespace": w.Jobs}).Get("jobs"), "restarts: 4")

	killed, _ := job.Kill(1)
	w.Await(job.Unstructured, "Failed")
	require.Contains(t, w.K("-n", w.Jobs, "logs", killed.Name), "SIGKILL")

	// Its peers may exit before it does.
	attempts := w.AwaitRun(job.Unstructured, "blames the killed rank", func(s runs.Status) bool {
		return s.State == "failed" && runs.LastEnded(s.Attempts).Rank.Pod == killed.Name
	}).Attempts
	require.Equal(t, []string{"evicted", "crash", "crash", "crash", "crash"}, reasonsOf(attempts))
	require.Equal(t, evicted.Name, attempts[0].Rank.Pod)
	require.Contains(t, attempts[4].Rank.LastLines, "SIGKILL")
}

// E4: the other ranks wait for one that is frozen, and nothing crashes.
func testFrozenRank(t *testing.T, w *harness.World) {
	const timeout = 15 * time.Second
	job := w.Train("trainjob", harness.TrainingOptions{Ranks: 2, Steps: 100000, Pause: 300 * time.Millisecond})
	defer w.K("-n", w.Jobs, "delete", "trainjob", job.GetName(), "--wait=false")
	job.AwaitStep()
	w.K("-n", w.Jobs, "annotate", "trainjob", job.GetName(), jobs.HangAnnotation+"="+timeout.String())
	_, at := job.Signal(1, syscall.SIGSTOP)
	job.AwaitResume(at)
	requireNoStepLost(t, job, 1)
	attempts := w.AwaitRun(job.Unstructured, "has a second attempt", func(s runs.Status) bool { return s.Restarts > 0 }).Attempts
	require.Equal(t, []string{"silent", ""}, reasonsOf(attempts))
	require.Contains(t, attempts[0].Rank.LastLines, " loss ")
	require.Equal(t, "5", explain(w, job.GetName()).Get("restarts-left"))
	require.Contains(t, w.K("-n", w.Jobs, "get", "events", "--field-selector=reason=HangTimeout"), "The job is restarted")
}

// E2 and E3 on the real kubelet, which has neither so many cores nor such a runtime.
func testNodeFaults(t *testing.T, w *harness.World) {
	w.Put("{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: nvidia}, handler: nvidia}")
	runtimeless := w.Create(named(w, "pytorchjob", "runtimeless", harness.Pod(func(pod *corev1.PodSpec) { pod.RuntimeClassName = new("nvidia") })))
	w.Put(fmt.Sprintf(`{apiVersion: trainer.kubeflow.org/v1alpha1, kind: TrainingRuntime, metadata: {name: bound, namespace: %s}, spec: %s}`, w.Jobs,
		strings.Replace(w.K("get", "clustertrainingruntime", "torch-distributed", "-o=jsonpath={.spec}"), `"restartPolicy"`, `"nodeName":"`+sandbox.NodeName+`","restartPolicy"`, 1)))
	rejected := named(w, "trainjob", "rejected", harness.RuntimeOfKind("TrainingRuntime", "bound"), harness.Limit("cpu", "1000"))
	w.Until("Trainer has seen the runtime", func() error { return w.Try(rejected) })
	rejected = w.Create(rejected)
	require.Contains(t, w.RunSays(runtimeless, "created", "node-fault").Remedy, "of node "+sandbox.NodeName)
	w.Until("the rejected pod is replaced", func() error { return harness.Want(len(w.PodsOf(rejected, 0)) > 1) })
	require.Equal(t, "6", explain(w, "rejected").Get("restarts-left"))
	w.Delete(runtimeless)
	w.Delete(rejected)
}

func reasonsOf(attempts []runs.Attempt) (reasons []string) {
	for _, a := range attempts {
		reasons = append(reasons, a.Reason)
	}
	return reasons
}

// Rank 1 crashes at every start, and rank 0 follows it.
func testCrashLoop(t *testing.T, w *harness.World) {
	w.Set("job-restarts=1")
	defer w.Reset("job-restarts")
	w.Active()
	job := w.Create(w.NewJob("trainjob", harness.Script(`trap "exit 1" TERM; if [ $PET_NODE_RANK = 1 ]; then echo out of luck; exit 3; fi; sleep 60 & wait`)))
	w.Await(job, "Failed")
	explained := explain(w, job.GetName())
	require.Equal(t, []string{"crash", "1", "out of luck\n"}, []string{explained.Get("cause"), explained.Get("restarts"), explained.Get("log")})
	require.Contains(t, explained.Get("log-of"), "-node-0-1-")
	require.Equal(t, []string{"crash", "crash"}, reasonsOf(w.RunSays(job, "failed", "crash").Attempts))
}

// A pod's status has only whole seconds.
func testFirstCrash(t *testing.T, w *harness.World) {
	job := w.Create(w.NewJob("pytorchjob", never, harness.Replicas(map[string]int{"Worker": 2}),
		harness.Script(`until [ -e /dev/shm/at ]; do sleep 0.1; done; until [ $(date +%s) -ge $(cat /dev/shm/at) ]; do sleep 0.02; done; rank=${HOSTNAME##*-}; [ $rank = 1 ] || sleep 0.3; echo rank $rank; exit 1`)))
	pods, at := w.ReadyPods(job, 2), time.Now().Add(4*time.Second).Unix()
	for _, pod := range pods {
		w.K("-n", w.Jobs, "exec", pod.Name, "--", "sh", "-c", fmt.Sprintf("echo %d > /dev/shm/new; mv /dev/shm/new /dev/shm/at", at))
	}
	w.K("-n", w.Jobs, "wait", "pods", "--all", "--for=jsonpath={.status.phase}=Failed", "--timeout=60s")
	w.Await(job, "Failed")
	require.Equal(t, "rank 1\n", explain(w, job.GetName()).Get("log"))
	require.Equal(t, "rank 1\n", w.RunSays(job, "failed", "crash").Attempts[0].Rank.LastLines)
}

// The example's restartPolicy is what docs/how-to/failures.md advises.
func testPyTorchJobRestarts(t *testing.T, w *harness.World) {
	job := w.Train("pytorchjob", longTraining)
	defer w.K("-n", w.Jobs, "delete", "pytorchjob", job.GetName())
	job.AwaitStep()
	for _, rank := range []int{2, 0} {
		_, at := job.Kill(rank)
		job.AwaitResume(at)
	}
	requireNoStepLost(t, job, 2)
	restarts := 0
	for _, pod := range w.PodsOf(job.Unstructured, 3) {
		restarts += int(pod.Status.ContainerStatuses[0].RestartCount)
	}
	require.Equal(t, fmt.Sprint(restarts), explain(w, job.GetName()).Get("restarts"))
	w.AwaitRun(job.Unstructured, "has an attempt for each kill", func(s runs.Status) bool { return slices.Equal(reasonsOf(s.Attempts), []string{"crash", "crash", ""}) })
}

// The operator has no timer, and no hook runs here.
func testDeadline(t *testing.T, w *harness.World) {
	job := w.Create(w.NewJob("pytorchjob", harness.Script("trap exit TERM; sleep 600 & wait"), harness.Deadline(15)))
	w.Await(job, "Running")
	w.Await(job, "Failed")
	w.Until("its pod is gone", func() error {
		pods := slices.DeleteFunc(w.PodsOf(job, 0), func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil })
		return harness.Want(len(pods) == 0, len(pods))
	})
	w.Quiet()
}
