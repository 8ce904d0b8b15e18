package roles_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"example.com/training-operator/internal/components"
	"example.com/training-operator/internal/jobs"
	"example.com/training-operator/internal/jobs/roles"
	"example.com/training-operator/internal/kube"
)

const (
	ofWorkload = "kueue.x-k8s.io/workload: w"
	mark       = "charm.training-operator/unpinned: "
	kueuesGate = "{name: kueue.x-k8s.io/topology}"
)

func parsed(t *testing.T, format string, args ...any) *unstructured.Unstructured {
	t.Helper()
	object, err := kube.Parse(fmt.Appendf(nil, "apiVersion: v1\nkind: Any\n"+format, args...))
	require.NoError(t, err)
	return object
}

func TestDeferringKeepsTheOwnersGates(t *testing.T) {
	const job = "spec: {specs: {Worker: {template: {metadata: {annotations: {%s}}, spec: {schedulingGates: [%s]}}}}}"
	kind := &jobs.Kind{JobKind: components.JobKind{ReplicaField: "specs"}}
	started := parsed(t, job, ofWorkload, "{name: mine}, "+kueuesGate)
	assert.True(t, roles.DeferGates(kind, started))
	assert.Equal(t, parsed(t, job, ofWorkload+", "+mark+"w", "{name: mine}"), started)
	assert.False(t, roles.DeferGates(kind, started))
}

func TestOnlyThePodOfTheMarkedWorkloadIsGated(t *testing.T) {
	const pod = "metadata: {annotations: {%s}}\nspec: {schedulingGates: [{name: mine}, %s]}"
	for _, c := range []struct{ marked, has, want string }{
		{"w", "", kueuesGate},
		{"w", kueuesGate, kueuesGate},
		{"of-the-original", "", ""},
		{"of-the-original", kueuesGate, kueuesGate},
	} {
		got := parsed(t, pod, ofWorkload+", "+mark+c.marked, c.has)
		assert.Equal(t, c.want != "", roles.RestoreGate(got), c)
		assert.Equal(t, parsed(t, pod, ofWorkload, c.want), got, c)
	}
}
