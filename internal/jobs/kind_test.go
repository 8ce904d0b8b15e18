package jobs

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"
)

// kindOf returns a kind with the traits that the charm gives it.
func kindOf(t *testing.T, option string) *Kind {
	table, err := Table()
	require.NoError(t, err)
	return &Kind{Option: option, Enabled: true, Traits: table[option]}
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
