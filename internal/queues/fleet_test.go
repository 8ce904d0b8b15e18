package queues_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"example.com/training-operator/internal/queues"
)

func TestANodeTakesOnlyAPodThatCanStay(t *testing.T) {
	tolerations := []corev1.Toleration{
		{Key: "always", Operator: corev1.TolerationOpExists},
		{Key: "briefly", Operator: corev1.TolerationOpExists, TolerationSeconds: new(int64(60))},
	}
	for taint, want := range map[corev1.Taint]bool{
		{Key: "always", Effect: corev1.TaintEffectNoExecute}:       true,
		{Key: "other", Effect: corev1.TaintEffectPreferNoSchedule}: true,
		{Key: "briefly", Effect: corev1.TaintEffectNoExecute}:      false,
		{Key: "other", Effect: corev1.TaintEffectNoSchedule}:       false,
	} {
		node := queues.Node{Schedulable: true, Taints: []corev1.Taint{taint}}
		require.Equal(t, want, node.Takes(tolerations), taint)
	}
	require.False(t, new(queues.Node).Takes(tolerations), "it is cordoned, or not ready")
}
