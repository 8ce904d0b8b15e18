package jobs_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/training-operator/tests/harness"
)

// F5: Trainer and JobSet start with the workload-aware gates, and a job is scheduled as a gang.
func testGangs(t *testing.T, w *harness.World) {
	w.Set("feature-gates=TrainJobWorkloadAwareScheduling,JobSetWorkloadAwareSchedulingAPI")
	defer w.Reset("feature-gates")
	w.Active()
	spec := w.K("get", "clustertrainingruntime", "torch-distributed", "-o=jsonpath={.spec}")
	spec = `{"scheduling": {"schedulingPolicy": {"gang": {}}},` + strings.TrimPrefix(spec, "{")
	w.Put(fmt.Sprintf(`{apiVersion: trainer.kubeflow.org/v1alpha1, kind: TrainingRuntime, metadata: {name: gang, namespace: %s}, spec: %s}`, w.Jobs, spec))
	job := w.NewJob("trainjob", harness.RuntimeOfKind("TrainingRuntime", "gang"), endless)
	w.Until("Trainer has seen the runtime", func() error { return w.Try(job) })
	job = w.Create(job)
	defer w.Delete(job)
	w.ReadyPods(job, 2)

	groups := func(path string) string {
		return w.K("-n", w.Jobs, "get", "podgroups.scheduling.k8s.io", "-o=jsonpath={.items[*]"+path+"}")
	}
	require.Equal(t, "2", groups(".spec.schedulingPolicy.gang.minCount"))
	group := groups(".metadata.name")
	require.Equal(t, group+" "+group, w.K("-n", w.Jobs, "get", "pods", "-o=jsonpath={.items[*].spec.schedulingGroup.podGroupName}"))
	for _, c := range []harness.Controller{w.Trainer(), w.JobSet()} {
		require.NotContains(t, c.Log(), "is forbidden")
	}
}
