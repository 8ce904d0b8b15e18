package nodes_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"example.com/training-operator/tests/harness"
	"example.com/training-operator/tests/standin"
)

// says waits until explain-job has these parts in these results, given in pairs.
func (j *job) says(pairs ...string) (result standin.ActionResult) {
	j.w.T.Helper()
	j.w.Until(fmt.Sprint("explain-job says ", pairs), func() error {
		result = j.explain()
		for i := 0; i < len(pairs); i += 2 {
			if !strings.Contains(result.Get(pairs[i]), pairs[i+1]) {
				return harness.Want(false, result.Results)
			}
		}
		return nil
	})
	j.w.T.Log(result.Get("summary"), result.Get("remedy"))
	return result
}

// paste runs the kubectl command at the end of a text, as a shell would split it.
func paste(w *harness.World, text string) {
	w.T.Helper()
	_, command, found := strings.Cut(text, "kubectl ")
	require.True(w.T, found, text)
	var args []string
	for i, part := range strings.Split(command, "'") {
		if i%2 == 1 {
			args = append(args, part)
		} else {
			args = append(args, strings.Fields(part)...)
		}
	}
	w.K(args...)
}

// These jobs do not get done, though no pod's status shows a fault. All are submitted first, as some take seconds to tell.
func testStuck(t *testing.T, w *harness.World) {
	w.AddNodes(3, h100)
	// The manager would have the overdue job failed at once, and the watcher would bring it back.
	w.Set("watcher=false")
	w.K("scale", "deployment", w.Manager().Name, "--replicas=0")
	t.Cleanup(func() { w.Set("watcher=true"); w.AtRest() })

	sidecar := submit(w, w.Jobs, w.NewJob("pytorchjob", harness.Pod(func(pod *corev1.PodSpec) {
		pod.TerminationGracePeriodSeconds = new(int64(0))
		pod.Containers = append(pod.Containers, corev1.Container{Name: "proxy", Image: pod.Containers[0].Image, Command: []string{"sleep", "600"}})
	})))
	limited := submit(w, w.Jobs, w.NewJob("pytorchjob", harness.Named("limited"), harness.Script("exit 3"), harness.BackoffLimit(1)))
	noServices := w.InNamespace(t, "no-services")
	w.K("-n", noServices.Jobs, "create", "quota", "none", "--hard=services=0")
	w.K("-n", noServices.Jobs, "wait", "quota/none", "--for=jsonpath={.status.used.services}=0")
	unconnected := submit(w, noServices.Jobs, w.GPUJob("pytorchjob", 2, 1))
	claim := submit(w, w.Jobs, w.GPUJob("pytorchjob", 2, 1, harness.Pod(func(pod *corev1.PodSpec) {
		pod.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "absent"}}}}
	})))
	overdue := start(w, w.Jobs, w.GPUJob("pytorchjob", 2, 1))
	looping := start(w, w.Jobs, w.GPUJob("pytorchjob", 2, 1, harness.RestartPolicy("ExitCode")))
	failed := start(w, w.Jobs, w.GPUJob("pytorchjob", 2, 4, never, harness.KeepPods()))

	w.ExitPod(failed.pods[1], 1)
	for range 3 {
		worker := w.ReadyPods(looping.Unstructured, 2)[1]
		w.ExitPod(worker, 137)
		looping.runsWithout(worker)
	}

	looped := looping.says("state", "restarting", "cause", "crash", "summary", "keep failing and being replaced")
	require.NotEqual(t, "0", looped.Get("restarts"))
	claim.says("cause", "unschedulable", "remedy", "Create that PersistentVolumeClaim")
	unconnected.says("cause", "quota", "summary", "Services cannot be created")
	limited.says("cause", "failed", "summary", "exited with code 3", "remedy", "cleanPodPolicy: None")
	// The operator fails a job that it reconciles after the deadline, so that is set only now, with the operator at rest.
	started := harness.Must(time.Parse(time.RFC3339, overdue.field("{.status.startTime}")))
	overdue.kubectl("patch", "pytorchjob", overdue.GetName(), "--type=merge", "-p", fmt.Sprintf(`{"spec": {"runPolicy": {"activeDeadlineSeconds": %.0f}}}`, time.Since(started).Seconds()+10))
	overdue.says("cause", "overdue")
	sidecar.says("cause", "sidecar", "summary", "container proxy runs on")
	remedy := failed.says("cause", "crash", "summary", "still hold 4 GPU(s)").Get("remedy")

	listed := w.Run("list-jobs", harness.Params{"namespace": w.Jobs})
	require.Equal(t, map[string]any{"crash": "1", "unschedulable": "1", "overdue": "1", "sidecar": "1", "pods-left": "1"}, listed.Results["by-reason"])
	paste(w, remedy)
	require.Equal(t, "0", w.Run("list-jobs", failed.params()).Get("stuck"))
	awaitPodField(w, failed.pods[1], phaseAndCode, "Failed 1")
}

// What Kueue has put into an admitted job stays out of its TrainJob, which Kueue then admits too.
func testConvertQueued(t *testing.T, w *harness.World) {
	w.AddNodes(1, h100)
	j := start(w, teamA, w.GPUJob("pytorchjob", 2, 1, harness.Pod(func(pod *corev1.PodSpec) { pod.TerminationGracePeriodSeconds = new(int64(5)) })))
	require.Contains(t, j.field("{.spec.pytorchReplicaSpecs.Worker.template.metadata}"), "kueue.x-k8s.io/")
	result := w.Run("convert-job", j.params())
	require.Equal(t, "true", result.Get("checked"))
	require.NotContains(t, result.Get("manifest"), "kueue.x-k8s.io/")
	require.Contains(t, result.Get("manifest"), "terminationGracePeriodSeconds: 5")

	// Trainer starts a process for each GPU, though it does not know their name.
	named := submit(w, w.Jobs, w.GPUJob("pytorchjob", 2, 1, harness.Suspended(), harness.Container(func(c *corev1.Container) {
		c.Resources.Limits = corev1.ResourceList{"nvidia.com/a40": resource.MustParse("2"), "cpu": resource.MustParse("8")}
	})))
	result = w.Run("convert-job", named.params())
	require.Equal(t, "true", result.Get("checked"))
	require.Contains(t, result.Get("manifest"), "numProcPerNode: 2")
	require.Equal(t, "4", w.Run("list-jobs", named.params()).Get("gpus"))
}
