// Package pack builds the charm's archive with nothing but the go command, and git in a clone.
package pack

import (
	"archive/zip"
	"bytes"
	"context"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"reflect"
	"slices"
	"time"

	"example.com/training-operator/internal/upstream"
	"example.com/training-operator/internal/version"
)

const dispatch = "dispatch"

var architectures = []string{"amd64", "arm64"}

// bases are the Ubuntu releases that the charm runs on, the preferred one first.
// Juju refuses a refresh to a charm that lacks the deployed one, and the Python
// charm has been on each.
var bases = []string{"24.04", "22.04", "20.04"}

// Manifest returns the charm's manifest.yaml.
func Manifest(arch string) []byte {
	text := []byte("bases:\n")
	for _, base := range bases {
		text = fmt.Appendf(text, "  - name: ubuntu\n    channel: %q\n    architectures: [%s]\n", base, arch)
	}
	return text
}

// Files maps paths in the charm to their content.
type Files map[string][]byte

// Payload builds the checkout in root. It returns everything but the files
// that charmcraft adds by itself.
func Payload(ctx context.Context, root, arch string) (Files, error) {
	if !slices.Contains(architectures, arch) {
		return nil, fmt.Errorf("cannot build for %q: ARCH is amd64 or arm64", arch)
	}
	files, err := Upstream(ctx)
	if err != nil {
		return nil, err
	}
	if err := files.addManager(ctx, root, arch); err != nil {
		return nil, err
	}
	commit, err := Commit(ctx, root)
	if err != nil {
		return nil, err
	}
	files["version"] = []byte(version.Of(commit) + "\n")
	if files[dispatch], err = compile(ctx, root, arch, "./charm", commit); err != nil {
		return nil, err
	}
	if files[licensesFile], err = licenses(ctx, root, arch); err != nil {
		return nil, err
	}
	return files, files.add(root, "LICENSE", "charm/README.md", "charm/icon.svg")
}

// Charm builds the whole charm from the checkout in root.
func Charm(ctx context.Context, root, arch string) (Files, error) {
	files, err := Payload(ctx, root, arch)
	if err != nil {
		return nil, err
	}
	files["manifest.yaml"] = Manifest(arch)
	return files, files.add(root, "metadata.yaml", "config.yaml", "actions.yaml")
}

func target(arch string) []string {
	return []string{"CGO_ENABLED=0", "GOOS=linux", "GOARCH=" + arch, "GOAMD64=v1"}
}

func compile(ctx context.Context, root, arch, main, commit string) ([]byte, error) {
	dir, err := os.MkdirTemp("", "dispatch")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	binary := filepath.Join(dir, dispatch)
	// The module's path comes from the package itself: the linker ignores a name that it does not know.
	ldflags := "-ldflags=-s -w -buildid= -X " + path.Dir(reflect.TypeFor[Files]().PkgPath()) + "/version.commit=" + commit
	if _, err := output(ctx, root, target(arch), "go", "build", "-trimpath", "-buildvcs=false", ldflags, "-o", binary, main); err != nil {
		return nil, err
	}
	return os.ReadFile(binary)
}

// add puts files at the charm's root.
func (f Files) add(root string, names ...string) error {
	for _, name := range names {
		data, err := os.ReadFile(filepath.Join(root, name))
		if err != nil {
			return err
		}
		f[path.Base(name)] = data
	}
	return nil
}

func mode(name string) os.FileMode {
	if name == dispatch {
		return 0o755
	}
	return 0o644
}

// WriteDir writes the files under dir.
func (f Files) WriteDir(dir string) error {
	for name, data := range f {
		if err := write(filepath.Join(dir, name), data, mode(name)); err != nil {
			return err
		}
	}
	return nil
}

// WriteArchive writes the files as a .charm.
func (f Files) WriteArchive(path string) error {
	data, err := f.archive()
	if err != nil {
		return err
	}
	return write(path, data, 0o644)
}

// archive returns a zip whose bytes depend on the files alone.
func (f Files) archive() ([]byte, error) {
	var buffer bytes.Buffer
	archive := zip.NewWriter(&buffer)
	for _, name := range slices.Sorted(maps.Keys(f)) {
		header := &zip.FileHeader{Name: name, Method: zip.Deflate, Modified: time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)}
		if path.Dir(name) == path.Dir(upstream.PartFile(0)) {
			header.Method = zip.Store
		}
		header.SetMode(mode(name))
		entry, err := archive.CreateHeader(header)
		if err != nil {
			return nil, err
		}
		if _, err := entry.Write(f[name]); err != nil {
			return nil, err
		}
	}
	err := archive.Close()
	return buffer.Bytes(), err
}

func write(path string, data []byte, mode os.FileMode) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, data, mode)
}
