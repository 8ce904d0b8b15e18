package manager_test

import (
	"fmt"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"example.com/training-operator/tests/fleet"
	"example.com/training-operator/tests/harness"
)

// publish stands for a DRA driver, which offers eight devices on each node.
func (f rig) publish(driver string, nodes []string) {
	for _, node := range nodes {
		f.Put(fmt.Sprintf(`{apiVersion: resource.k8s.io/v1, kind: ResourceSlice, metadata: {name: %[1]s.%[2]s},
			spec: {driver: %[2]s, nodeName: %[1]s, pool: {name: %[1]s, generation: 1, resourceSliceCount: 1},
			devices: [{name: a}, {name: b}, {name: c}, {name: d}, {name: e}, {name: f}, {name: g}, {name: h}]}}`, node, driver))
	}
}

func (f rig) putDeviceClass(name, driver string) {
	f.Put(fmt.Sprintf(`{apiVersion: resource.k8s.io/v1, kind: DeviceClass, metadata: {name: %s}, spec: {selectors: [{cel: {expression: "device.driver == '%s'"}}]}}`, name, driver))
}

func (f rig) putClaimTemplate(class string, count int) {
	f.Put(fmt.Sprintf(`{apiVersion: resource.k8s.io/v1, kind: ResourceClaimTemplate, metadata: {name: %[1]s, namespace: team-a},
		spec: {spec: {devices: {requests: [{name: devices, exactly: {deviceClassName: %[1]s, count: %[2]d}}]}}}}`, class, count))
}

func claims(template string) func(*corev1.PodSpec) {
	return func(pod *corev1.PodSpec) {
		pod.ResourceClaims = []corev1.PodResourceClaim{{Name: "devices", ResourceClaimTemplateName: &template}}
	}
}

func testDevices(f rig) {
	f.NeedKubernetes(34, "dynamic resource allocation")
	nodes := f.NodesIn("rack-3")
	f.Set("feature-gates=TrainJobDynamicResourceAllocation")
	f.Configure(inRacks, fleet.Entry("q", teamA, "{"+l4+": 8}"))
	f.publish("fabric.example.com", nodes)
	f.publish("gpu.nvidia.com", nodes)
	hooks := len(f.App.Runs())

	f.putClaimTemplate("channel", 1)
	withChannel := f.Send("pytorchjob", teamA, 2, 2, shaped(claims("channel"))).Waits()
	f.putDeviceClass("channel", "fabric.example.com")
	withChannel.Runs(2).IsOn(l4)

	f.putDeviceClass("accelerator", "gpu.nvidia.com")
	f.putClaimTemplate("accelerator", 2)
	byClaims := f.Submitted(f.NewJob("pytorchjob", harness.Named("by-claims"), harness.InNamespace(teamA),
		harness.Replicas(map[string]int{"Master": 1, "Worker": 1}), shaped(claims("accelerator")))).Runs(2).IsOn(l4)
	byPlugin := f.Queue(teamA, 1, 4)
	perNode := func(job *unstructured.Unstructured) error {
		fleet.Part(job, "spec", "trainer")["resourceClaimsPerNode"] = []any{map[string]any{"name": "devices", "resourceClaimTemplateName": "accelerator"}}
		return nil
	}
	trainJob := f.Submitted(f.NewJob("trainjob", harness.Named("per-node"), harness.InNamespace(teamA), shaped(), perNode)).Waits()
	require.Len(f.T, f.App.Runs(), hooks)
	byPlugin.WaitsFor("quota", "has 0 of its 8")
	trainJob.WaitsFor("quota", "asks for 4 GPUs")

	byClaims.Remove()
	byPlugin.Runs(1)
	trainJob.Waits()
	withChannel.Remove()
	require.Len(f.T, trainJob.Runs(2).IsOn(l4).Pods[0].Spec.ResourceClaims, 1)
	inner := f.NewJob("pytorchjob", harness.Named("wrapped-claims"), harness.InNamespace(teamA), shaped(claims("accelerator")))
	f.Submitted(f.Wrap(inner)).WaitsFor("quota", "asks for 2 GPUs")
	f.Hook()
	require.NotContains(f.T, f.App.Status().Message, "moving")
}
