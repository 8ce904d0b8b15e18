package queues_test

import (
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"training-operator/tests/harness"
)

// wrap puts a job in an AppWrapper, which is told where the job's pod template is.
func wrap(job *unstructured.Unstructured, path string) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "workload.codeflare.dev/v1beta2", "kind": "AppWrapper",
		"metadata": map[string]any{"name": job.GetName(), "namespace": job.GetNamespace()},
		"spec": map[string]any{"components": []any{map[string]any{
			"template": job.Object, "podSets": []any{map[string]any{"path": path, "replicas": int64(1)}},
		}}},
	}}
}

func wrapWithoutKueue(w *harness.World) {
	wrappers := []*unstructured.Unstructured{
		w.Example("appwrapper"),
		wrap(w.Example("tfjob"), "template.spec.tfReplicaSpecs.Worker.template"),
		// A TrainJob has no pod template, so a patch stands for it.
		wrap(w.Example("trainjob", "numNodes: 2", "numNodes: 1", "  trainer:\n", `  runtimePatches:
    - manager: example.com/wrapper
      trainingRuntimeSpec: {template: {spec: {replicatedJobs: [{name: node, template: {spec: {template: {spec: {containers: [{name: node}]}}}}}]}}}
  trainer:
`), "template.spec.runtimePatches[0].trainingRuntimeSpec.template.spec.replicatedJobs[0].template.spec.template"),
	}
	for _, wrapper := range wrappers {
		w.Create(wrapper)
	}
	require.Equal(w.T, "1", w.Run("smoke-test", harness.Params{"kind": "appwrapper", "namespace": w.Jobs, "image": "docker.io/library/busybox:1.36"}).Get("passed"))
	w.CheckProfileRoles("appwrapper")
	w.K("-n", w.Jobs, "wait", "appwrappers", "--all", "--for=jsonpath={.status.phase}=Succeeded", "--timeout=90s")
}
