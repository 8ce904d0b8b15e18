package config_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/training-operator/internal/config/configtest"
)

func TestLostNodeTimeout(t *testing.T) {
	for want, spellings := range map[time.Duration][]string{
		0:                {"", " \r\n", "never", `""`},
		90 * time.Second: {"90s", "90S", "1m30s", "1m 30s", "1.5m", "90 seconds", "1 min, 30 sec", "'90s'\r\n"},
		2 * time.Hour:    {"2h", "2 hours", "2hrs", "120 Minutes"},
		36 * time.Hour:   {"1.5d", "1 day 12h"},
	} {
		for _, spelling := range spellings {
			c, err := configtest.Parse(t, configtest.Options{"lost-node-timeout": spelling})
			require.NoError(t, err, spelling)
			require.Equal(t, want, c.LostNodeTimeout, spelling)
		}
	}
	for value, cause := range map[string]string{
		"60": "has no unit", "0": "at once or never", "0s": "at once or never", "-5m": "under a second", "60ms": "under a second",
		"1,5m": "not a duration", "soon": "not a duration",
	} {
		_, err := configtest.Parse(t, configtest.Options{"lost-node-timeout": value})
		require.ErrorContains(t, err, cause, value)
	}
}

func TestHangTimeout(t *testing.T) {
	for want, spellings := range map[time.Duration][]string{
		0:                {"", "0", " 0s\r\n", "Never", "OFF"},
		90 * time.Minute: {"90m", "1h 30m", "1.5 Hours\n"},
	} {
		for _, spelling := range spellings {
			c, err := configtest.Parse(t, configtest.Options{"hang-timeout": spelling})
			require.NoError(t, err, spelling)
			require.Equal(t, want, c.HangTimeout, spelling)
		}
	}
	for value, cause := range map[string]string{"1800": "has no unit", "5s": "too short", "true": "not a duration"} {
		_, err := configtest.Parse(t, configtest.Options{"hang-timeout": value})
		require.ErrorContains(t, err, cause, value)
		require.ErrorContains(t, err, "such as 45m", value)
	}
}

func TestCleanPodPolicy(t *testing.T) {
	for _, c := range []struct {
		options configtest.Options
		cleans  bool
	}{
		{configtest.Options{}, false},
		{configtest.Options{"clean-pod-policy": " running\n"}, true},
		{configtest.Options{"kueue": true}, true},
		{configtest.Options{"queues": "a: {namespaces: [a], quota: {cpu: 1}}"}, true},
		{configtest.Options{"kueue": true, "clean-pod-policy": "NONE"}, false},
	} {
		cfg, err := configtest.Parse(t, c.options)
		require.NoError(t, err)
		require.Equal(t, c.cleans, cfg.CleansRunningPods(), c.options)
	}
	_, err := configtest.Parse(t, configtest.Options{"clean-pod-policy": "All"})
	require.ErrorContains(t, err, "lose its logs")
}
