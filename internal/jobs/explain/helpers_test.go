package explain

import (
	"encoding/json"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"example.com/training-operator/internal/components"
	"example.com/training-operator/internal/jobs"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/queues/backlog"
)

// kindOf returns a kind with the traits that the charm gives it.
func kindOf(t *testing.T, option string) *jobs.Kind {
	kinds, err := jobs.Kinds(components.Builtin())
	require.NoError(t, err)
	kind := kinds[slices.IndexFunc(kinds, func(k *jobs.Kind) bool { return k.Option == option })]
	kind.Enabled = true
	return kind
}

func parsed[T any](t *testing.T, text string) *T {
	t.Helper()
	data, err := yaml.YAMLToJSON([]byte(text))
	require.NoError(t, err)
	value := new(T)
	require.NoError(t, json.Unmarshal(data, value))
	return value
}

// judged inspects a job with its pods, in a cluster whose node "lost" has been so since just after noon.
func judged(t *testing.T, now time.Time, kind, job string, pods ...string) Verdict {
	return judgedBy(t, inspectorAt(t, now, kind), job, pods...)
}

func inspectorAt(t *testing.T, now time.Time, kind string) *inspector {
	return &inspector{
		Cluster: &jobs.Cluster{Now: func() time.Time { return now }}, kind: kindOf(t, kind),
		nodes:    &kube.Nodes{Total: 3, Unreachable: map[string]time.Time{"lost": noon.Add(50 * time.Second)}},
		evidence: map[types.NamespacedName]*evidence{}, warnings: map[types.UID]Warning{}, backlog: &backlog.Backlog{},
		silent: map[types.UID]time.Time{},
	}
}

func judgedBy(t *testing.T, in *inspector, job string, pods ...string) Verdict {
	for _, text := range pods {
		require.NoError(t, in.readPod(t.Context(), parsed[corev1.Pod](t, text)))
	}
	v, err := in.inspect(t.Context(), parsed[jobs.Object](t, job).Job(in.kind))
	require.NoError(t, err)
	return v
}
