package jobs

import (
	"encoding/json"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"training-operator/internal/workload"
)

// kindOf returns a kind with the traits that the charm gives it.
func kindOf(t *testing.T, option string) *Kind {
	for _, component := range workload.Builtin().Components {
		for _, k := range component.Kinds {
			if k.Option != option || k.Internal {
				continue
			}
			files, err := component.Files()
			require.NoError(t, err)
			traits, err := LoadTraits(files)
			require.NoError(t, err)
			return &Kind{Kind: k.Kind, Option: option, Enabled: true, Traits: traits[option], ReplicaField: k.ReplicaField, Container: k.Container}
		}
	}
	require.FailNow(t, "no component has the kind", option)
	return nil
}

func TestEveryKindHasItsTraits(t *testing.T) {
	for _, k := range workload.Builtin().JobKinds() {
		kind := kindOf(t, k.Option)
		require.NotContains(t, []string{kind.PodLabel, string(kind.Suspend), kind.SmokeTest}, "", "see the jobs.yaml for %s", k.Option)
		known := slices.Concat(slices.Collect(maps.Values(kind.Conditions)), slices.Collect(maps.Values(kind.Phases)))
		require.Subset(t, known, []State{Succeeded, Failed}, k.Option)
		require.Subset(t, states, known, k.Option)
	}
	require.Equal(t, workload.ProbeLabel, probeLabel)
}

func parsed[T any](t *testing.T, text string) *T {
	t.Helper()
	data, err := yaml.YAMLToJSON([]byte(text))
	require.NoError(t, err)
	value := new(T)
	require.NoError(t, json.Unmarshal(data, value))
	return value
}

func TestARemedyKeepsTheEnabledKinds(t *testing.T) {
	c := &Cluster{App: "app", Kinds: []*Kind{{Option: "a", Enabled: true, WatchNamespace: "team"}, {Option: "b"}, {Option: "c"}}}
	require.Equal(t, "Run: juju config app job-kinds=a,c", c.unserved(c.Kinds[2], "team").remedy)
	require.Contains(t, c.unserved(c.Kinds[0], "other").summary, "watch-namespace")
	require.Zero(t, c.unserved(c.Kinds[0], "team"))
}
