package manager_test

import (
	"fmt"
	"strings"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"example.com/training-operator/internal/queues"
	"example.com/training-operator/tests/fleet"
	"example.com/training-operator/tests/harness"
	"example.com/training-operator/tests/sandbox"
)

const gpuRuntime = `{apiVersion: trainer.kubeflow.org/v1alpha1, kind: %s, metadata: {name: with-gpus, namespace: %s}, spec: {mlPolicy: {numNodes: 1},
  template: {spec: {replicatedJobs: [{name: node, template: {metadata: {labels: {trainer.kubeflow.org/trainjob-ancestor-step: trainer}},
  spec: {template: {spec: {containers: [{name: node, image: %q, resources: {limits: {nvidia.com/gpu: 2}}}]}}}}}]}}}}`

func testRefusals(f rig) {
	f.Configure("", fleet.Entry("q", teamA, "2", "queue-pods: false"), fleet.Entry("strict", teamB, "2", "strict: true"))
	f.Status("active", "set strict: true")
	for _, kind := range []string{"ClusterTrainingRuntime", "TrainingRuntime"} {
		f.Put(fmt.Sprintf(gpuRuntime, kind, teamA, sandbox.ImageBusybox))
	}
	running := f.Start(teamA, 1, 2)
	copied := harness.Must(f.ClientFor(running.Unstructured).Get(f.Ctx, running.GetName(), metav1.GetOptions{}))
	copied.Object["metadata"] = map[string]any{"name": "copy", "namespace": teamA, "labels": map[string]any{queues.NameLabel: "default"}}
	workers := f.WithRoles("tfjob", teamA, 1, map[string]int{"Chief": 1, "Worker": 5})
	onlyCPU := harness.Limit("cpu", "1")
	const multiKueue = "kueue.x-k8s.io/multikueue"

	for i, c := range []struct {
		job  *unstructured.Unstructured
		says string
	}{
		{f.Manifest("trainjob", teamA, 3, 1, onlyCPU, harness.Runtime("with-gpus")), "Name that in resourcesPerNode too"},
		{f.Manifest("trainjob", teamA, 3, 1, onlyCPU, harness.RuntimeOfKind("TrainingRuntime", "with-gpus")), "gives each node nvidia.com/gpu"},
		{f.Manifest("trainjob", teamA, 3, 1, harness.Runtime("with-gpus")), ""},
		{f.Manifest("trainjob", teamA, 3, 1, onlyCPU), ""},
		{f.WithRoles("tfjob", teamA, 1, map[string]int{"Chief": 1, "worker": 4}), "would not count the role worker"},
		{f.WithRoles("tfjob", teamC, 1, map[string]int{"Chief": 1, "worker": 4}), ""},
		{f.Manifest("pytorchjob", teamA, 5, 1, harness.OwnedBy(running.Unstructured)), ""},
		{f.Manifest("trainjob", teamA, 5, 1, harness.OwnedBy(running.Unstructured)), ""},
		{f.Wrap(workers, fleet.PodSet("tfReplicaSpecs", "Chief", 1), fleet.PodSet("tfReplicaSpecs", "Worker", 1)), "podSets of the wrapped TFJob leave out pods"},
		{f.Wrap(workers, fleet.PodSet("tfReplicaSpecs", "Chief", 1)), "List each role that has GPUs"},
		{f.Wrap(workers, fleet.PodSet("tfReplicaSpecs", "Chief", 1), fleet.PodSet("tfReplicaSpecs", "Worker", 5)), ""},
		{f.Wrap(f.Manifest("pytorchjob", teamA, 2, 1)), ""},
		{f.Wrap(f.Manifest("trainjob", teamA, 3, 1, harness.Pod(func(pod *corev1.PodSpec) { pod.Containers = []corev1.Container{{Name: "node"}} })), map[string]any{
			"path": "template.spec.runtimePatches[0].trainingRuntimeSpec.template.spec.replicatedJobs[0].template.spec.template", "replicas": 3,
		}), "podSets of the wrapped TrainJob leave out pods or GPUs"},
		{copied, "a copy of a job that Kueue has started"},
		{f.Manifest("pytorchjob", teamA, 1, 1, harness.ManagedBy(multiKueue)), "Leave managedBy out"},
		{f.Manifest("trainjob", teamA, 1, 1, harness.ManagedBy(multiKueue)), "Leave managedBy out"},
		{f.NewJob("mpijob", harness.InNamespace(teamA)), ""},
		{f.NewJob("mpijob", harness.InNamespace(teamB)), "the queue of this namespace is strict"},
		{f.Wrap(f.NewJob("mpijob", harness.InNamespace(teamB)), fleet.PodSet("mpiReplicaSpecs", "Launcher", 1)), "is strict"},
	} {
		// Trainer takes a moment to see a new runtime.
		f.Until(fmt.Sprintf("job %d gets %q", i, c.says), func() error {
			err := f.Try(c.job)
			return harness.Want(c.says == "" && err == nil || c.says != "" && err != nil && strings.Contains(err.Error(), c.says), err)
		})
	}

	waiting := f.Queue(teamA, 1, 2)
	// Kueue's webhook also refuses to have the label taken off, and either may answer first.
	for patch, says := range map[string]string{
		`{"spec": {"runPolicy": {"suspend": false}}}`:                                       "only Kueue starts a queued job",
		`{"metadata": {"labels": {"` + queues.NameLabel + `": null}}}`:                      "would pass by the quota|queue-name must not be empty",
		`{"spec": {"runPolicy": {"managedBy": "` + multiKueue + `"}}}`:                      "managedBy",
		`{"metadata": {"ownerReferences": [` + harness.Text(controllerRef(running)) + `]}}`: "would pass by the quota",
	} {
		_, err := f.ClientFor(waiting.Unstructured).Patch(f.Ctx, waiting.GetName(), types.MergePatchType, []byte(patch), metav1.PatchOptions{})
		require.Error(f.T, err, patch)
		require.Regexp(f.T, says, err.Error(), patch)
	}

	f.Put("{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: important}, value: 1000}")
	important := f.Queue(teamA, 1, 2, harness.Pod(func(pod *corev1.PodSpec) { pod.PriorityClassName = "important" }))
	require.Zero(f.T, important.Workload().Spec.Priority, "a job with no label is of normal priority")
	running.Untouched()
}

func controllerRef(owner *fleet.Job) *metav1.OwnerReference {
	return metav1.NewControllerRef(owner, owner.GroupVersionKind())
}
