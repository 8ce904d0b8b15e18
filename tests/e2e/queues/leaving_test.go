package queues_test

import (
	"strings"

	"github.com/stretchr/testify/require"

	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/runs"
	"example.com/training-operator/tests/harness"
)

// finalizers lists those on every object that either controller would have to release.
func finalizers(w *harness.World) string {
	return w.K("get", "-A", "workloads.kueue.x-k8s.io,clusterqueues,resourceflavors,appwrappers", "-o=jsonpath={.items[*].metadata.finalizers[*]}")
}

func turnOff(w *harness.World) {
	running := submit(w, "appwrapper", teamA, "survivor")
	stillRuns := running.stillRuns()
	waiting := submit(w, "pytorchjob", teamA, "left-waiting")
	awaitQueue(w, "a", 1, 1)

	w.Set("queues=", "job-kinds=pytorchjob")
	w.Active("1 suspended job(s) still wait for Kueue", "1 unfinished appwrappers")
	w.Refused("appwrapper")
	require.Empty(w.T, finalizers(w))
	require.Equal(w.T, "clusterqueue.kueue.x-k8s.io/mine", w.K("get", "-A", queueKinds, "-o=name"))
	stillRuns()

	// This is what the status advises.
	waiting.kubectl("label", "pytorchjob", waiting.GetName(), queueLabel+"-")
	require.Contains(w.T, waiting.kubectl("delete", "workload", "-l=kueue.x-k8s.io/job-uid="+string(waiting.GetUID())), "deleted")
	waiting.kubectl("patch", "pytorchjob", waiting.GetName(), "--type=merge", `-p={"spec": {"runPolicy": {"suspend": false}}}`)
	waiting.runs()
	waiting.delete()
	running.delete()
	w.Until("the wrapped job has gone too", func() error {
		left := running.kubectl("get", "pytorchjob", running.GetName(), "--ignore-not-found")
		return harness.Want(left == "", left)
	})
	w.Hook()
	w.Active("running PyTorchJob")
	for _, request := range w.Requests(func() { w.Hook() }) {
		require.NotContains(w.T, []string{"workloads", "appwrappers"}, request.Resource)
	}
}

// Another application of the charm stands for any other installer.
func external(w *harness.World) {
	other := *w
	other.Model = w.AddModel(harness.Unique("other"))
	other.Deploy("other", "job-kinds=appwrapper", "kueue=true", "watcher=false")
	// Until its next hook, the first application goes on refusing AppWrappers.
	w.Hook()
	w.Until("the API server has dropped that refusal", func() error {
		err := w.Submit("appwrapper")
		return harness.Want(err == nil || !strings.Contains(err.Error(), "are turned off"), err)
	})
	other.Hook()
	other.Status("active", "Kueue")
	w.Set("queues=" + entry("a", false, teamA))
	w.Active("using the Kueue of", "lacks kubeflow.org/pytorchjob")
	awaitQueue(w, "a", 0, 0)
	require.Equal(w.T, w.App.Name+" "+w.App.Name+"-manager", w.K("get", "deployments", "-o=jsonpath={.items[*].metadata.name}"))
	w.Reset("queues")
	w.Active()
	other.Quiet()
	require.Contains(w.T, w.K("get", "crd", runs.Kind.CRDName(), "--show-labels"), "application="+w.App.Name, "the first application keeps it")
	other.OK(other.App.Remove(w.Ctx))
}

func remove(w *harness.World) {
	w.Set("queues=" + entry("a", false, teamA))
	w.Active("running PyTorchJob, Kueue")
	awaitDefault(w, teamA)
	stillRuns := submit(w, "pytorchjob", teamA, "last").stillRuns()
	submit(w, "pytorchjob", teamA, "never")
	awaitQueue(w, "a", 1, 1)
	w.OK(w.App.Remove(w.Ctx))
	require.Contains(w.T, w.Logged(), "1 suspended job(s) still wait for Kueue")
	require.Empty(w.T, finalizers(w))
	require.Equal(w.T, "clusterqueue.kueue.x-k8s.io/mine", w.K("get", "-A", queueKinds, "-o=name"))
	stillRuns()
}

// watchAndPurge starts from what remove left: one job that runs, and one that waits.
func watchAndPurge(w *harness.World) {
	const late = "team-late"
	w.WithJujuExec().Deploy(harness.AppName, "job-kinds=pytorchjob", "queues="+entry("a", false, teamA)+entry("late", false, late))
	w.Active("namespace team-late does not exist yet")
	awaitQueue(w, "a", 1, 1)
	queue := kube.Kind{Group: "kueue.x-k8s.io", Version: "v1beta2", Name: "LocalQueue", Resource: "localqueues", Namespaced: true}.Ref(late, "default")
	w.Namespace(late)
	w.AwaitRepair(queue)
	w.K("-n", late, "delete", "localqueue", "default")
	w.AwaitRepair(queue)
	awaitDefault(w, late)

	w.AtRest()
	wakes := w.Wakes()
	submit(w, "pytorchjob", late, "unnoticed").runs()
	awaitQueue(w, "late", 1, 0)
	require.Equal(w.T, wakes, w.Wakes(), "a queue's status is no drift")

	require.Contains(w.T, w.TryRun("purge-crds", nil).Failure, "jobs exist")
	w.Run("purge-crds", harness.Params{"delete-jobs": true})
	require.NotContains(w.T, w.K("get", "crds", "-o=name"), "kueue")
}
