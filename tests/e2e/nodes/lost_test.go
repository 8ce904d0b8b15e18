package nodes_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"example.com/training-operator/tests/harness"
	"example.com/training-operator/tests/sandbox"
)

// testLostNodes waits for Kubernetes only once: every kind of job loses the node of one rank.
func testLostNodes(t *testing.T, w *harness.World) {
	w.AddNodes(12, h100)
	w.Set("job-restarts=0")
	upstream := start(w, w.Jobs, w.GPUJob("trainjob", 2, 8))
	w.Set("job-restarts=2")
	defer w.Reset("job-restarts", "lost-node-timeout")
	// Nodes that fall silent together are marked up to 15 seconds apart.
	evictedSoon := corev1.Toleration{Key: corev1.TaintNodeUnreachable, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute, TolerationSeconds: new(int64(20))}
	impatient := start(w, w.Jobs, w.GPUJob("trainjob", 2, 8, harness.Tolerations(harness.GPUToleration, evictedSoon)))
	whole := start(w, teamA, w.GPUJob("trainjob", 2, 8))
	v1 := []*job{start(w, w.Jobs, w.GPUJob("pytorchjob", 2, 8)), start(w, w.Jobs, w.GPUJob("pytorchjob", 2, 8, never)), start(w, teamA, w.GPUJob("pytorchjob", 2, 8, never))}
	patient := append([]*job{upstream, whole}, v1...)
	lost := []string{impatient.pods[1].Spec.NodeName}
	for _, j := range patient {
		lost = append(lost, j.pods[1].Spec.NodeName)
	}
	bystanders := putBystanders(w, lost[1], v1[0].GetName())

	// Of 21 nodes, the real one among them, 14 fall silent.
	spare := w.AddNodes(8, h100)
	plain := putPlainPods(w.InNamespace(t, "plain"), spare[0], upstream.pods[0].Spec.NodeName)
	w.SilenceNode(slices.Concat(lost, spare)...)
	plain.deleteOne()
	w.AwaitUnreachable(slices.Concat(lost, spare)...)
	w.Until("the watcher has the charm notice", func() error {
		return harness.Want(strings.Contains(w.App.Status().Message, "most nodes (14) are unreachable"), w.App.Status())
	})
	require.Contains(t, whole.explain().Get("remedy"), "Most nodes are unreachable")
	plain.requireSilence()
	time.Sleep(20 * time.Second)
	w.Hook()
	require.NotContains(t, w.Manager().Log(), "Force-deleting")

	// Without the timeout, a job that restarts as a whole is held up no longer than Kubernetes tolerates its pod.
	w.ReviveNode(spare...)
	require.Zero(t, impatient.runsWithout(impatient.pods...))
	require.Equal(t, "2", impatient.explain().Get("restarts-left"))
	for _, j := range patient {
		j.untouched()
		explained := j.explain()
		require.Equal(t, "node-lost", explained.Get("cause"))
		require.Contains(t, explained.Get("summary"), "Node "+j.pods[1].Spec.NodeName+",")
		require.Contains(t, explained.Get("remedy"), "lost-node-timeout=")
	}
	require.Equal(t, "5", w.Run("list-jobs", nil).Get("by-reason.node-lost"))

	// The time counts from the spares' return, so it is the manager that ends the wait.
	w.Set("lost-node-timeout=40s")
	plain.requireRevival()
	for _, j := range append(v1, upstream) {
		require.Equal(t, 1, j.runsWithout(j.pods[1]), "the other rank goes on")
	}
	require.Zero(t, whole.runsWithout(whole.pods...))
	explained := whole.explain()
	require.Equal(t, []string{"none", "1", "2"}, []string{explained.Get("cause"), explained.Get("restarts"), explained.Get("restarts-left")})
	for _, j := range append(patient, impatient) {
		event := j.kubectl("get", "events", "--field-selector=reason=NodeLost,involvedObject.uid="+string(j.GetUID()), "-o=jsonpath={.items[*].message}")
		require.Contains(t, event, fmt.Sprintf("pod %s: node %s has been unreachable", j.pods[1].Name, j.pods[1].Spec.NodeName))
		require.Contains(t, w.Manager().Log(), fmt.Sprintf("Force-deleting pod %s: node ", j.pods[1].Name))
	}
	w.AtRest()
	w.Quiet()
	require.Equal(t, bystanders, listBystanders(w))
}

// putBystanders starts pods on a node that look like a job's: one with its labels, and one of a plain JobSet.
func putBystanders(w *harness.World, node, jobName string) string {
	pod := fmt.Sprintf(`{nodeName: %s, tolerations: [%s], containers: [{name: main, image: %q}]}`, node, harness.Text(harness.GPUToleration), sandbox.ImageBusybox)
	w.Put(fmt.Sprintf(`
{apiVersion: v1, kind: Pod, metadata: {name: lookalike, namespace: %[1]s, labels: {bystander: "", training.kubeflow.org/job-name: %[2]s-copy}}, spec: %[3]s}
---
{apiVersion: jobset.x-k8s.io/v1alpha2, kind: JobSet, metadata: {name: plain, namespace: %[1]s},
 spec: {replicatedJobs: [{name: node, template: {spec: {template: {metadata: {labels: {bystander: ""}}, spec: %[3]s}}}}]}}`, w.Jobs, jobName, pod))
	w.Until("the bystanders run", func() error {
		phases := w.K("-n", w.Jobs, "get", "pods", "-l=bystander", "-o=jsonpath={.items[*].status.phase}")
		return harness.Want(phases == "Running Running", phases)
	})
	return listBystanders(w)
}

func listBystanders(w *harness.World) string {
	return w.K("-n", w.Jobs, "get", "pods", "-l=bystander", "-o=jsonpath={range .items[*]}{.metadata.uid} {.status.phase} {.metadata.deletionTimestamp}{end}")
}
