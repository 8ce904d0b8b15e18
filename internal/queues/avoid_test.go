package queues_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"sigs.k8s.io/yaml"

	"example.com/training-operator/internal/queues"
)

func TestAvoidingKeepsTheOwnersAffinity(t *testing.T) {
	const required = "nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: "
	for _, text := range []string{
		"",
		"podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: a}]}",
		"nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, preference: {}}]}",
		required + "[{matchExpressions: [{key: kubernetes.io/hostname, operator: NotIn, values: [other]}]}]}}",
		required + "[{matchExpressions: [{key: a, operator: Exists}]}, {matchExpressions: [{key: a, operator: DoesNotExist}]}]}}",
	} {
		var own *corev1.Affinity
		require.NoError(t, yaml.UnmarshalStrict([]byte(text), &own))
		before := own.DeepCopy()
		narrowed := queues.Avoiding(own, []string{"bad"})
		for host, want := range map[string]bool{"bad": false, "sound": true} {
			node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{queues.NodeLevel: host}}}
			matches, err := nodeaffinity.GetRequiredNodeAffinity(&corev1.Pod{Spec: corev1.PodSpec{Affinity: narrowed}}).Match(node)
			require.NoError(t, err)
			require.Equal(t, want, matches, text)
		}
		require.Equal(t, before, own)
		require.Equal(t, before, queues.NotAvoiding(narrowed, []string{"bad"}), text)
	}
}
