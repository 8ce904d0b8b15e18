package config_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"training-operator/internal/config"
	"training-operator/internal/config/configtest"
)

func TestQueues(t *testing.T) {
	c, err := configtest.Parse(t, configtest.Options{"queues": `
research:
  namespaces: [team-b, team-a, team-b]
  quota: {cpu: 0.5, memory: 1024Mi, nvidia.com/gpu: 8}
  borrow: true
"2024": {namespaces: 007, quota: {pods: 0}}
`})
	require.NoError(t, err)
	require.Equal(t, []config.Queue{
		{Name: "2024", Namespaces: []string{"007"}, Quota: map[string]string{"pods": "0"}},
		{Name: "research", Namespaces: []string{"team-a", "team-b"}, Quota: map[string]string{"cpu": "500m", "memory": "1Gi", "nvidia.com/gpu": "8"}, Borrow: true},
	}, c.Queues)

	for text, want := range map[string]string{
		"research": "not a map",
		"Big One: {namespaces: [a], quota: {cpu: 1}}":                                   "not a name",
		"q: {namespace: [a], quota: {cpu: 1}}":                                          "not one of namespaces",
		"q: {quota: {cpu: 1}}":                                                          "namespaces names none",
		"q: {namespaces: [a]}":                                                          "quota does not name",
		"q: {namespaces: [A_], quota: {cpu: 1}}":                                        "not the name of a namespace",
		"q: {namespaces: [kubeflow], quota: {cpu: 1}}":                                  "never queued",
		"q: {namespaces: [a], quota: {gpu: 1}}":                                         "not a resource",
		"q: {namespaces: [a], quota: {requests.nvidia.com/gpu: 1}}":                     "not a resource",
		"q: {namespaces: [a], quota: {cpu: -1}}":                                        "not a quantity",
		"q: {namespaces: [a], quota: {cpu: }}":                                          "not a quantity",
		"q: {namespaces: [a], quota: {cpu: 1e999999999}}":                               "too large",
		"q: {namespaces: [a], quota: {memory: 256}}":                                    "lacks a unit",
		"q: {namespaces: [a], quota: {nvidia.com/gpu: 0.5}}":                            "fraction",
		"q: {namespaces: [a], quota: {cpu: 1}, borrow: maybe}":                          "neither true nor false",
		"q: {namespaces: a, quota: {cpu: 1}}\nr: {namespaces: [b, a], quota: {cpu: 1}}": "a is in both q and r",
	} {
		_, err := configtest.Parse(t, configtest.Options{"queues": text})
		require.ErrorContains(t, err, want, text)
	}
}

func TestFeatureGates(t *testing.T) {
	for _, text := range []string{
		"trainjobstatus, RestartJob=false",
		"--feature-gates=TrainJobStatus=true,RestartJob=false",
		"featureGates:\n  TrainJobStatus: true\n  RestartJob: false",
	} {
		c, err := configtest.Parse(t, configtest.Options{"feature-gates": text})
		require.NoError(t, err, text)
		require.Equal(t, map[string]bool{"TrainJobStatus": true, "RestartJob": false}, c.FeatureGates, text)
	}
	for text, want := range map[string]string{
		"Warp=true":                   "is unknown",
		"RestartJob=perhaps":          "neither true nor false",
		"RestartJob,RestartJob=false": "given twice",
		"OptimizationJob":             "needs TrainJobStatus=true",
	} {
		_, err := configtest.Parse(t, configtest.Options{"feature-gates": text})
		require.ErrorContains(t, err, want, text)
	}
}
