package recovery_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"example.com/training-operator/internal/manager/api"
	"example.com/training-operator/internal/manager/recovery"
	"example.com/training-operator/internal/queues"
	"example.com/training-operator/internal/runtimes"
)

func TestHowLongALostPodStays(t *testing.T) {
	const timeout, restarts = "lost-node-timeout", "job-restarts"
	placing := &api.Queues{Spec: queues.Spec{Levels: []string{queues.NodeLevel}}}
	for name, c := range map[string]struct {
		settings  api.Settings
		label     string
		tolerates *int64
		wait      time.Duration
		option    string
	}{
		"by default":                     {api.Settings{}, "other", new(int64(300)), 0, ""},
		"with a timeout":                 {api.Settings{LostNodeTimeout: time.Hour}, "other", new(int64(300)), time.Hour, timeout},
		"a job that restarts whole":      {api.Settings{}, runtimes.RestartsWholeLabel, new(int64(300)), 5 * time.Minute, restarts},
		"and a longer timeout":           {api.Settings{LostNodeTimeout: time.Hour}, runtimes.RestartsWholeLabel, new(int64(300)), 5 * time.Minute, restarts},
		"and a shorter one":              {api.Settings{LostNodeTimeout: time.Minute}, runtimes.RestartsWholeLabel, new(int64(300)), time.Minute, timeout},
		"and that tolerates a lost node": {api.Settings{}, runtimes.RestartsWholeLabel, nil, 0, ""},
		"a placed job":                   {api.Settings{Queues: placing}, queues.PodSetLabel, new(int64(300)), 2 * time.Minute, "placement"},
		"a job outside the queues":       {api.Settings{Queues: placing}, "other", new(int64(300)), 0, ""},
	} {
		pod := &corev1.Pod{Spec: corev1.PodSpec{Tolerations: []corev1.Toleration{{Key: corev1.TaintNodeUnreachable, TolerationSeconds: c.tolerates}}}}
		pod.Labels = map[string]string{c.label: "true"}
		wait, option := recovery.Patience(c.settings, pod)
		require.Equal(t, c.wait, wait, name)
		require.Equal(t, c.option, option, name)
	}
}
