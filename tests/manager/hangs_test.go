package manager_test

import (
	"net/http"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"example.com/training-operator/internal/jobs"
	"example.com/training-operator/internal/queues"
	"example.com/training-operator/internal/runs"
	"example.com/training-operator/tests/fleet"
	"example.com/training-operator/tests/harness"
	"example.com/training-operator/tests/sandbox"
)

func (f rig) addLoggingNodes() *harness.Logs {
	logs := f.ServeLogs()
	f.AddNodes(2, sandbox.Node{Name: "own", Type: ownType, Rack: "rack-own", GPUs: 8, LogPort: logs.Port})
	return logs
}

func hangTimeout(text string) harness.Edit { return harness.Annotation(jobs.HangAnnotation, text) }

// E4: by default, nothing is stopped.
func testSilence(f rig) {
	logs := f.addLoggingNodes()
	f.Configure("")
	silent, unreadable := f.sendToOwn("trainjob", teamC, 2, 1).Runs(2), f.sendToOwn("pytorchjob", teamC, 2, 1).Runs(2)
	chatty := f.sendToOwn("pytorchjob", teamC, 2, 1).Runs(2)
	logs.SetUnreadable(&unreadable.Pods[1], true)
	for _, j := range []*fleet.Job{silent, unreadable, chatty} {
		f.RunSays(j.Unstructured, "running", "")
	}
	requests, _ := logs.Served()
	require.Zero(f.T, requests, "no job can be silent yet")

	logs.Print(&chatty.Pods[1], f.now().Add(jobs.SilentTime-time.Minute), "step 2")
	f.pass(jobs.SilentTime + time.Second)
	require.Contains(f.T, f.agrees(silent, "running", "silent").Message, "no rank has logged a line since")
	require.Equal(f.T, "1", f.Run("list-jobs", harness.Params{"namespace": teamC}).Get("by-reason.silent"))
	f.atRest()
	require.Empty(f.T, f.RunOf(unreadable.Unstructured).Status.Reason)

	logs.Print(&silent.Pods[0], f.now(), "step 1")
	logs.SetUnreadable(&unreadable.Pods[1], false)
	f.pass(31 * time.Second)
	f.RunSays(silent.Unstructured, "running", "")
	f.RunSays(unreadable.Unstructured, "running", "silent")
	require.Equal(f.T, silent.Pods[0].UID, f.PodsOf(silent.Unstructured, 2)[0].UID)

	for text, says := range map[string]string{"30": `"30" has no unit; want a duration`, "soon": "such as 45m", "2s": "too short"} {
		require.ErrorContains(f.T, f.Try(f.Manifest("trainjob", teamC, 1, 1, hangTimeout(text))), says)
		_, err := f.TryK("-n", teamC, "annotate", "pytorchjob", chatty.GetName(), jobs.HangAnnotation+"="+text)
		require.ErrorContains(f.T, err, says)
	}
}

// Each way in which a job is restarted, and what happens when it has no restart left.
func testHangs(f rig) {
	logs := f.addLoggingNodes()
	f.Set("hang-timeout=1h")
	defer f.Reset("hang-timeout")
	f.Configure("node", fleet.Entry("q", teamA, "{"+ownType+": 4}"))
	never := harness.RestartPolicy(corev1.RestartPolicyNever)
	last := f.sendToOwn("pytorchjob", teamC, 1, 1, never, harness.BackoffLimit(0), harness.KeepPods())
	exempt := f.sendToOwn("pytorchjob", teamC, 1, 1, hangTimeout("0"))
	hung := []*fleet.Job{
		f.sendToOwn("trainjob", teamA, 2, 1),
		f.sendToOwn("pytorchjob", teamA, 2, 1, never),
		f.sendToOwn("tfjob", teamC, 1, 0, never, hangTimeout(" 45 Minutes ")),
	}
	for i, j := range hung {
		j.Runs([]int{2, 2, 1}[i])
		logs.Print(&j.Pods[0], time.Now().Add(time.Second), "step 7")
		f.RunSays(j.Unstructured, "running", "")
	}
	exempt.Runs(1)
	last.Runs(1)
	later := f.sendToOwn("pytorchjob", teamA, 1, 2).Queued()
	f.restartsOnce(hung)

	require.Equal(f.T, "5", f.explain(hung[0]).Get("restarts-left"))
	require.Contains(f.T, f.agrees(last, "failed", "silent").Message, "used up its restarts")
	f.Until("its GPU is free", func() error { return harness.Want(len(f.PodsOf(last.Unstructured, 0)) == 0) })
	require.Equal(f.T, exempt.Pods[0].UID, f.PodsOf(exempt.Unstructured, 1)[0].UID)
	later.Waits()
}

// The same without the charm's queues and restarts. The manager dies between recording a hang and acting on it.
func testOtherHangs(f rig) {
	logs := f.addLoggingNodes()
	f.Set("job-restarts=0")
	defer f.Reset("job-restarts")
	f.Configure("")
	f.Put(`{apiVersion: kueue.x-k8s.io/v1beta2, kind: ResourceFlavor, metadata: {name: own}}
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: ClusterQueue, metadata: {name: own}, spec: {namespaceSelector: {},
  resourceGroups: [{coveredResources: [nvidia.com/gpu], flavors: [{name: own, resources: [{name: nvidia.com/gpu, nominalQuota: 8}]}]}]}}
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: LocalQueue, metadata: {name: own, namespace: team-c}, spec: {clusterQueue: own}}`)
	defer f.K("-n", teamC, "delete", "--wait=false", "localqueue/own", "clusterqueue/own", "resourceflavor/own")
	hung := []*fleet.Job{
		f.sendToOwn("trainjob", teamC, 1, 1, hangTimeout("1h")),
		f.sendToOwn("pytorchjob", teamC, 1, 1, hangTimeout("1h"), harness.Label(queues.NameLabel, "own")),
	}
	for _, j := range hung {
		logs.Print(&j.Runs(1).Pods[0], time.Now().Add(time.Second), "step 7")
		f.RunSays(j.Unstructured, "running", "")
	}
	f.atRest()
	f.dieOnce(func(r *http.Request) bool { return strings.Contains(r.URL.Path, runs.Kind.Resource) })
	f.restartsOnce(hung)
}

// restartsOnce lets an hour pass. Pods have the real time, so the clock goes back before the new ones start.
func (f rig) restartsOnce(hung []*fleet.Job) {
	f.T.Helper()
	for _, j := range hung {
		for _, pod := range j.Pods {
			f.SlowToStop(pod, 5)
		}
	}
	time.Sleep(time.Second)
	f.pass(time.Hour + 2*time.Second)
	for _, j := range hung {
		require.Contains(f.T, j.Event("HangTimeout"), "The job is restarted.")
	}
	f.rewind()
	for _, j := range hung {
		old := j.Pods
		for _, pod := range old {
			f.replaced(j, pod, len(old))
		}
		status := f.AwaitRun(j.Unstructured, "runs again", func(s runs.Status) bool { return s.State == "running" && s.Restarts > 0 })
		require.Equal(f.T, []any{1, "silent", "step 7\n"}, []any{status.Restarts, status.Attempts[0].Reason, status.Attempts[0].Rank.LastLines}, j.GetName())
	}
}
