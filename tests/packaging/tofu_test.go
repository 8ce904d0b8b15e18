package packaging_test

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/training-operator/tests/sandbox"
)

// Validating and planning need the provider, and so the network. Without it, OpenTofu still loads a module as a caller would.
func TestOpenTofuLoadsTheModule(t *testing.T) {
	tofu, err := sandbox.OpenTofu(t.Context(), t.Output())
	if lack, lacks := errors.AsType[*sandbox.UnsupportedError](err); lacks && !sandbox.InCI() {
		t.Skip("this needs ", lack.Missing)
	}
	require.NoError(t, err)
	run(t, root, tofu, "fmt", "-check", "-diff", "-recursive", "terraform")
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(filepath.Join(dir, "terraform"), os.DirFS(filepath.Join(root, "terraform"))))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "main.tf"), []byte(`module "charm" { source = "./terraform/local" }`), 0o600))
	run(t, dir, tofu, "get")
	require.Contains(t, run(t, dir, tofu, "providers"), "juju/juju] > 2.2.1")
}
