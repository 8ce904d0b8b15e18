package queues_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"example.com/training-operator/internal/queues"
	"example.com/training-operator/internal/queues/queuestest"
	"example.com/training-operator/internal/resources"
)

// Jobs that an earlier release admitted are booked under these names.
func TestOneNumberKeepsItsNames(t *testing.T) {
	s := queuestest.New(t, "q: {namespaces: [a], quota: {cpu: 1, nvidia.com/gpu: 8}, borrow: true}")
	objects := s.Objects()
	require.JSONEq(t, `{"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": "ResourceFlavor", "metadata": {"name": "app"}}`, s.JSON(objects["ResourceFlavor app"]))
	require.JSONEq(t, `{
		"namespaceSelector": {"matchExpressions": [{"key": "kubernetes.io/metadata.name", "operator": "In", "values": ["a"]}]},
		"cohortName": "app", "preemption": {"withinClusterQueue": "Never", "reclaimWithinCohort": "Any"},
		"admissionChecksStrategy": {"admissionChecks": [{"name": "app.live-pods"}]},
		"resourceGroups": [{"coveredResources": ["cpu", "nvidia.com/gpu", "pods"], "flavors": [{"name": "app", "resources": [
			{"name": "cpu", "nominalQuota": "1"}, {"name": "nvidia.com/gpu", "nominalQuota": "8"}, {"name": "pods", "nominalQuota": "1G", "lendingLimit": "0"}]}]}]}`,
		s.JSON(objects["ClusterQueue q"].Object["spec"]))
	require.JSONEq(t, `{"clusterQueue": "q"}`, s.JSON(objects["LocalQueue a/default"].Object["spec"]))
}

const (
	gpu   = queuestest.GPU
	typed = "q: {namespaces: [a], quota: {cpu: 10, nvidia.com/gpu: {L4: 8, H100: 32}}}"
)

func TestFlavors(t *testing.T) {
	s := queuestest.New(t, typed)
	require.Equal(t, []string{"l4=8 h100=32", "app=10"}, []string{s.Quotas("q", gpu), s.Quotas("q", "cpu")})
	require.JSONEq(t, `{"nodeLabels": {"type": "L4"}, "tolerations": [{"key": "nvidia.com/gpu", "operator": "Exists", "effect": "NoSchedule"}]}`,
		s.JSON(s.Objects()["ResourceFlavor "+s.Flavor("l4")].Object["spec"]))

	placed := queuestest.New(t, typed, "rack")
	require.Equal(t, []string{"cpu=0 app=0 l4=8 h100=32", "cpu=10 app=10 l4=10 h100=10"}, []string{placed.Quotas("q", gpu), placed.Quotas("q", "cpu")})
	require.Equal(t, "cpu=0 app=0 any=8", queuestest.New(t, "q: {namespaces: [a], quota: {nvidia.com/gpu: 8}}", "node").Quotas("q", gpu))

	relabelled := queuestest.New(t, typed)
	relabelled.Spec.TypeLabel = "other"
	names := map[string]bool{}
	for _, other := range []*queuestest.Scene{s, placed, relabelled, queuestest.New(t, typed, "node"), queuestest.New(t, typed, "zone", "rack")} {
		names[other.Flavor("l4")] = true
	}
	require.Len(t, names, 5, "Kueue lets little of a flavor change")
}

func TestMembers(t *testing.T) {
	s := queuestest.New(t, `{rest: {namespaces: ["*"], quota: {cpu: 1}}, teams: {namespaces: [team-*, later], quota: {cpu: 1}},
		vision: {namespaces: [team-vision-*], quota: {cpu: 1}}, exact: {namespaces: [team-vision-1], quota: {cpu: 1}}}`)
	members := s.Spec.Members([]string{"kube-system", "other", "own", "team-a", "team-vision-1", "team-vision-2"}, []string{"own"})
	require.Equal(t, queues.Members{"other": "rest", "team-a": "teams", "team-vision-1": "exact", "team-vision-2": "vision"}, members)
	require.Equal(t, []string{"later"}, s.Spec.Awaited(members))
}

func TestMismatches(t *testing.T) {
	holds := corev1.ResourceList{gpu: resource.MustParse("16"), "cpu": resource.MustParse("96"), "memory": resource.MustParse("1Ti")}
	nodes := []*queues.Node{{Labels: map[string]string{"type": "H100", "rack": "1", "kubernetes.io/hostname": "a"}, Allocatable: resources.Of(holds)}}
	nodes = append(nodes, nodes[0])
	for quota, want := range map[string][]queues.Mismatch{
		"nvidia.com/gpu: 64, cpu: 100m, memory: 1Gi": nil,
		"nvidia.com/gpu: {H100: 0}":                  nil,
		"nvidia.com/gpus: 8":                         {{Resource: "nvidia.com/gpus", Existing: []string{gpu}}},
		"nvidia.com/GPU: 8":                          {{Resource: "nvidia.com/GPU", Existing: []string{gpu}}},
		"nvidia/gpu: {H100: 8, L4: 8}":               {{Resource: "nvidia/gpu", Existing: []string{gpu}}},
		"nvidia.com/gpu: {h100: 8}":                  {{Resource: gpu, Type: "h100", Label: "type", Existing: []string{"H100"}}},
		"nvidia.com/gpu: 8Gi":                        {{Resource: gpu, Quota: "8Gi", Total: "32"}},
		"nvidia.com/gpu: {H100: 800}":                {{Resource: gpu, Type: "H100", Quota: "800", Total: "32"}},
		"cpu: 64Gi":                                  {{Resource: "cpu", Quota: "64Gi", Total: "192"}},
		"memory: 256":                                {{Resource: "memory", Quota: "256", Total: "2Ti"}},
	} {
		for i := range want {
			want[i].Queue = "q"
		}
		require.Equal(t, want, queuestest.New(t, "q: {namespaces: [a], quota: {"+quota+"}}", "rack").Spec.Mismatches(nodes), quota)
	}
	withoutGPUs := []*queues.Node{{Allocatable: resources.Amounts{"cpu": 8000}}}
	require.Empty(t, queuestest.New(t, "q: {namespaces: [a], quota: {nvidia.com/gpu: 8}}").Spec.Mismatches(withoutGPUs)[0].Existing, "cpu is no spelling of a GPU")
	for _, label := range []string{"cloud.google.com/gke-accelerator", "karpenter.k8s.aws/instance-gpu-name", corev1.LabelInstanceTypeStable} {
		node := &queues.Node{Labels: map[string]string{corev1.LabelInstanceTypeStable: "large", label: "l4"}, Allocatable: resources.Amounts{"nvidia.com/gpu": 1}}
		require.Equal(t, label, queuestest.New(t, "q: {namespaces: [a], quota: {nvidia.com/gpu: {l4: 1}}}").Spec.Mismatches([]*queues.Node{node})[0].OtherLabel)
	}
	require.Equal(t, []queues.Mismatch{{Label: "racks", Existing: []string{"rack"}}}, queuestest.New(t, "q: {namespaces: [a], quota: {cpu: 1}}", "racks").Spec.Mismatches(nodes))
}
