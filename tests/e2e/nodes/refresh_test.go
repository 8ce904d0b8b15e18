package nodes_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/training-operator/tests/harness"
	"example.com/training-operator/tests/sandbox"
	"example.com/training-operator/tests/standin"
)

// The runtimes of the second format have no tolerations, labels or affinity, and its CRDs no defaults.
func testRefresh(t *testing.T, w *harness.World) {
	old := w.Release(sandbox.SecondFormat)
	w.AddNodes(10, h100)
	refresh := func(charm string) {
		w.OK(w.App.Refresh(w.Ctx, charm, standin.RefreshOptions{}))
		w.AtRest()
	}
	// Kueue had other feature gates, and there was no manager, so only their pods are replaced.
	controllers := func() string {
		return w.K("get", "pods", "-l=control-plane,app.kubernetes.io/component notin (kueue,manager)", "-o=jsonpath={.items[*].metadata.uid}")
	}
	before := controllers()
	jobs := []*job{start(w, teamA, onRuntime(w, "ClusterTrainingRuntime", "torch-distributed"))}
	refresh(old)
	require.NotContains(t, w.K("get", "deployments", "-o=name"), "manager")
	jobs = append(jobs, start(w, teamA, w.GPUJob("trainjob", 2, 8)), start(w, teamA, w.GPUJob("pytorchjob", 2, 1)))
	waiting := submit(w, teamA, w.GPUJob("trainjob", 4, 8))

	refresh(w.Charm)
	w.Quiet()
	require.Equal(t, before, controllers())
	for _, j := range jobs {
		j.nudge()
		j.untouched()
	}
	require.Equal(t, "true", waiting.field("{.spec.suspend}"))
	jobs[1].delete()
	w.ReadyPods(waiting.Unstructured, 4)
}
