package suspects

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/training-operator/internal/nodehealth"
	"example.com/training-operator/internal/runs"
)

var noon = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

func fleetOf(count int) Fleet {
	fleet := Fleet{}
	for i := range count {
		fleet[fmt.Sprint("n", i)] = nodehealth.Health{}
	}
	return fleet
}

func blame(namespace string, nodes ...string) Evidence {
	e := Evidence{Namespace: namespace, Job: "TrainJob a"}
	for _, node := range nodes {
		e.Suspicions = append(e.Suspicions, runs.Suspicion{Node: node, Evidence: "crashed there", Since: noon})
	}
	return e
}

func names(suspects []Suspect) (nodes []string) {
	for _, s := range suspects {
		nodes = append(nodes, s.Node)
	}
	return nodes
}

func TestANamespaceAvoidsATenthAndSteersNoOther(t *testing.T) {
	evidence := []Evidence{blame("a", "n1", "n2", "n3", "without-gpus"), blame("a", "n3"), blame("b", "n4")}
	l := Judge(fleetOf(11), evidence, noon)
	require.Equal(t, []string{"n3", "n1"}, names(l.Of("a")), "the one that most jobs blame comes first")
	require.Equal(t, []string{"n4"}, names(l.Of("b")))
	require.Empty(t, l.Of("c"))
	require.Equal(t, map[string]int{"a": 3}, l.Excess)
	require.Len(t, Judge(fleetOf(10), evidence, noon).Of("a"), 1)
}

func TestEvidenceExpiresOrIsCleared(t *testing.T) {
	fleet, evidence := fleetOf(3), []Evidence{blame("a", "n1")}
	expires := Judge(fleet, evidence, noon).Expires
	require.Len(t, Judge(fleet, evidence, expires.Add(-time.Second)).All(), 1)
	require.Empty(t, Judge(fleet, evidence, expires).All())
	fleet["n1"] = nodehealth.Health{Cleared: noon}
	require.Empty(t, Judge(fleet, evidence, noon).All())
	fleet["n1"] = nodehealth.Health{Cleared: noon.Add(-time.Second)}
	require.Len(t, Judge(fleet, evidence, noon).All(), 1)
}

func TestMarksHoldForAllUntilTheyGoOrAreCleared(t *testing.T) {
	for mark, isBad := range map[[2]string]bool{
		{"GpuMemWatch", "True"}:               true,
		{"GpuMemWatch", "False"}:              false,
		{"SysLogsXIDError", "True"}:           true,
		{"SysLogsSXIDError", "True"}:          true,
		{"SysLogsGPUFallenOff", "True"}:       true,
		{"AcceleratedHardwareReady", "False"}: true,
		{"AcceleratedHardwareReady", "True"}:  false,
		{"Ready", "True"}:                     false,
	} {
		conditions := []corev1.PodCondition{{Type: corev1.PodConditionType(mark[0]), Status: corev1.ConditionStatus(mark[1]), LastTransitionTime: metav1.NewTime(noon)}}
		node := &metav1.ObjectMeta{}
		isSuspect := func() bool {
			return Judge(Fleet{"n": nodehealth.Of(node, conditions)}, nil, noon.AddDate(0, 1, 0)).Find("any", "n") != nil
		}
		require.Equal(t, isBad, isSuspect(), mark)
		node.Annotations = map[string]string{nodehealth.ClearedAnnotation: noon.Add(time.Hour).Format(time.RFC3339)}
		require.False(t, isSuspect(), mark)
	}

	// A label does not say since when it is there.
	labelled := &metav1.ObjectMeta{Labels: map[string]string{"autopilot.ibm.com/gpuhealth": "EVICT"}}
	require.Len(t, Judge(Fleet{"n": nodehealth.Of(labelled, nil)}, nil, noon).All(), 1)
	labelled.Annotations = map[string]string{nodehealth.ClearedAnnotation: noon.Format(time.RFC3339)}
	require.Empty(t, Judge(Fleet{"n": nodehealth.Of(labelled, nil)}, nil, noon).All())
	require.Len(t, Judge(Fleet{"n": nodehealth.Of(labelled, nil)}, nil, noon.Add(Lifetime)).All(), 1)
}
