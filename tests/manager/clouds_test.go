package manager_test

import (
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"example.com/training-operator/tests/fleet"
	"example.com/training-operator/tests/harness"
	"example.com/training-operator/tests/sandbox"
)

// F3: each cloud has its own label for the type, and AKS its own taint. No job tolerates any by itself.
func testClouds(f rig) {
	defer f.Reset("gpu-type-label")
	for _, cloud := range []struct {
		label, gpuType string
		taint          *corev1.Taint
	}{
		{"cloud.google.com/gke-accelerator", "nvidia-l4", nil},
		{"karpenter.k8s.aws/instance-gpu-name", "a10g", nil},
		{corev1.LabelInstanceTypeStable, "Standard_NC24ads_A100_v4", &corev1.Taint{Key: "sku", Value: "gpu", Effect: corev1.TaintEffectNoSchedule}},
	} {
		nodes := f.AddNodes(1, sandbox.Node{Name: "cloud", GPUs: 8, Labels: map[string]string{cloud.label: cloud.gpuType}, Taint: cloud.taint})
		f.Set("gpu-type-label=example.com/absent")
		f.Configure("node", fleet.Entry("q", teamA, "{"+cloud.gpuType+": 8}"))
		f.says("no node with nvidia.com/gpu has the label example.com/absent; set gpu-type-label=")
		f.Set("gpu-type-label=" + cloud.label)
		j := f.Submitted(f.NewJob("trainjob", harness.Named(harness.Unique("cloud")), harness.InNamespace(teamA), harness.Limit(sandbox.GPU, "1"), harness.Nodes(1)))
		require.Equal(f.T, nodes, nodesOfPods(j.Runs(1).Pods))
		require.Equal(f.T, map[string]int64{cloud.gpuType: 1}, f.RunSays(j.Unstructured, "running", "").Holding)
		require.Contains(f.T, f.Run("list-gpus", nil).Get("by-type"), cloud.gpuType)
		j.Remove()
		f.RemoveNodes(nodes...)
	}
}
