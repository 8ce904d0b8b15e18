package harness

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"

	"github.com/stretchr/testify/require"

	"example.com/training-operator/tests/sandbox"
)

// Shell runs a script in the checkout.
func (w *World) Shell(script string, args ...string) error {
	cmd := exec.Command("sh", append([]string{"-ec", script, "sh"}, args...)...)
	cmd.Dir, cmd.Stderr = w.RepoRoot, os.Stderr
	return cmd.Run()
}

// PackTree packs the source in a directory with its own packer.
func (w *World) PackTree(dir string) string {
	archive := filepath.Join(dir, "packed.charm")
	require.NoError(w.T, w.Shell(`cd "$1"; go run ./internal/cmd/pack -arch "$2" -o "$3"`, dir, runtime.GOARCH, archive))
	return archive
}

// Release returns the charm as it was at a commit, or skips the test. The package must ask for sandbox.NeedReleases.
func (w *World) Release(commit string) string {
	w.T.Helper()
	require.NotNil(w.T, w.Releases, "ask for sandbox.NeedReleases")
	if w.Releases[commit] == "" {
		require.False(w.T, sandbox.InCI(), "commit %s is not in this clone; fetch the whole history", commit)
		w.T.Skipf("commit %s is not in this clone; fetch the whole history", commit)
	}
	return w.Releases[commit]
}
