package queues_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/training-operator/internal/components"
	"example.com/training-operator/internal/queues"
)

func TestAKueueThatMayLackAGateDoesNotGetIt(t *testing.T) {
	digest := "@sha256:" + strings.Repeat("a", 64)
	for image, want := range map[string]bool{
		"example.com:5000/kueue:v0.19.2": true, "kueue:v0.20.0" + digest: true, "kueue:v0.21.0": false, "kueue:latest": false, "kueue" + digest: false,
	} {
		text, err := queues.Installation{Version: components.Version(image)}.Configuration()
		require.NoError(t, err)
		require.Equal(t, want, strings.Contains(string(text), "DisableWaitForPodsReady"), image)
		require.Contains(t, string(text), `"timeout": "876000h"`)
	}
}
