package plan_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// The planner shares package kube with the client, so imports alone would not show a slip.
func TestThePlannerReachesNothing(t *testing.T) {
	files, err := filepath.Glob("*.go")
	require.NoError(t, err)
	require.NotEmpty(t, files)
	for _, file := range files {
		if strings.HasSuffix(file, "_test.go") {
			continue
		}
		source, err := os.ReadFile(file)
		require.NoError(t, err)
		require.NotRegexp(t, `"context"|"os"|"net/|internal/(juju|status|observe)"|kube\.Client|time\.(Now|Since)\(`, string(source), file)
	}
}
