// Package packaging_test holds the files at the root, and what is built from
// them, to the code. It needs no cluster.
package packaging_test

import (
	"archive/zip"
	"bytes"
	"debug/buildinfo"
	"debug/elf"
	"encoding/xml"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/juju/charm/v12"
	"github.com/stretchr/testify/require"
	"gopkg.in/yaml.v3"

	"example.com/training-operator/internal/actions"
	"example.com/training-operator/internal/components"
	"example.com/training-operator/internal/config/configtest"
	"example.com/training-operator/internal/pack"
	"example.com/training-operator/internal/pebble"
	"example.com/training-operator/internal/relations"
	"example.com/training-operator/internal/upstream"
	"example.com/training-operator/internal/version"
)

const root = "../.."

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func read(path string) []byte { return must(os.ReadFile(filepath.Join(root, path))) }

func run(t *testing.T, dir string, command ...string) string {
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, string(out))
	return string(out)
}

const archiveCommit = "0123456789ab"

// checkout copies the source, with any changes, as it would be in a source archive.
func checkout(t *testing.T) string {
	files := pack.Files{}
	for _, path := range sourceFiles(t, os.DirFS(root)) {
		files[path] = read(path)
	}
	files[".git-commit"] = []byte(archiveCommit + "cdef0123456789abcdef01234567\n")
	dir := t.TempDir()
	require.NoError(t, files.WriteDir(dir))
	return dir
}

func TestPackedCharm(t *testing.T) {
	first, second := checkout(t), checkout(t)
	run(t, second, "make", "release", "TAG=v"+version.Number)
	release := os.DirFS(filepath.Join(second, "dist/release"))
	released := func(name string) []byte { return must(fs.ReadFile(release, name)) }
	t.Run("the release has a checksum for each file", func(t *testing.T) {
		checked := run(t, second, "sh", "-c", "cd dist/release && LC_ALL=C sha256sum --strict -c SHA256SUMS")
		files := slices.DeleteFunc(sourceFiles(t, release), func(name string) bool { return name == "SHA256SUMS" })
		require.Equal(t, strings.Join(files, ": OK\n")+": OK\n", checked)
		require.Contains(t, string(released("images.txt")), "/training-operator:")
		require.Contains(t, string(released("NOTES.md")), archiveCommit)
	})
	for arch, machine := range map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64} {
		t.Run(arch, func(t *testing.T) {
			name := "dist/training-operator_" + arch + ".charm"
			run(t, first, "make", "charm", "ARCH="+arch)
			data := must(os.ReadFile(filepath.Join(first, name)))
			require.True(t, bytes.Equal(data, released("training-operator_"+version.Number+"_"+arch+".charm")), "two checkouts give different bytes")

			archive := must(charm.ReadCharmArchiveBytes(data))
			meta := archive.Meta()
			require.NoError(t, charm.CheckMeta(archive))
			require.Equal(t, "training-operator", meta.Name)
			require.Equal(t, charm.RunAsNonRoot, meta.CharmUser)
			require.Empty(t, meta.Containers)
			require.Equal(t, []string{arch}, archive.Manifest().Bases[0].Architectures)
			require.ElementsMatch(t, relations.Endpoints(), slices.Collect(maps.Keys(meta.CombinedRelations())))
			require.Equal(t, actions.Names(), slices.Sorted(maps.Keys(archive.Actions().ActionSpecs)))
			for name, spec := range archive.Actions().ActionSpecs {
				require.Equal(t, false, spec.Params["additionalProperties"], name)
			}

			files := must(zip.NewReader(bytes.NewReader(data), int64(len(data))))
			require.Equal(t, fs.FileMode(0o755), must(fs.Stat(files, "dispatch")).Mode())
			binary := must(elf.NewFile(bytes.NewReader(must(fs.ReadFile(files, "dispatch")))))
			require.Equal(t, machine, binary.Machine)
			require.Nil(t, binary.Section(".interp"), "the binary is not static")
			require.Equal(t, version.Number+"+"+archiveCommit, archive.Version())
			require.True(t, bytes.Contains(must(fs.ReadFile(files, "dispatch")), []byte(archiveCommit+"\x00")), "the binary lacks its commit")
			require.Len(t, must(upstream.Open(files)).CRDs, 27)
			require.Contains(t, string(must(fs.ReadFile(files, "upstream/NOTICE"))), "Apache License")
			require.Contains(t, string(must(fs.ReadFile(files, "README.md"))), "--trust")
			var icon struct {
				ViewBox string `xml:"viewBox,attr"`
			}
			require.NoError(t, xml.Unmarshal(must(fs.ReadFile(files, "icon.svg")), &icon))
			require.Equal(t, "0 0 100 100", icon.ViewBox, "Charmhub wants this size")

			licenses := string(must(fs.ReadFile(files, "THIRD-PARTY-LICENSES")))
			require.True(t, licenses == string(released("THIRD-PARTY-LICENSES")), "the release lists other modules")
			linked := must(buildinfo.Read(bytes.NewReader(must(fs.ReadFile(files, "dispatch"))))).Deps
			require.NotEmpty(t, linked)
			require.Contains(t, licenses, "==== sigs.k8s.io/controller-runtime ", "the manager links it")
			for _, module := range linked {
				require.True(t, strings.Contains(licenses, "==== "+module.Path+" "+module.Version+": "), module.Path)
			}
		})
	}

	t.Run("charmcraft's part builds the same content", func(t *testing.T) {
		var recipe struct {
			Parts map[string]struct {
				Build string `yaml:"override-build"`
			}
		}
		require.NoError(t, yaml.Unmarshal(read("charmcraft.yaml"), &recipe))
		install := t.TempDir()
		run(t, second, "env", "CRAFT_ARCH_BUILD_FOR=amd64", "CRAFT_PART_INSTALL="+install, "sh", "-ec", recipe.Parts["payload"].Build)
		packed := must(zip.OpenReader(filepath.Join(first, "dist/training-operator_amd64.charm")))
		for _, file := range packed.File {
			if !slices.Contains([]string{"manifest.yaml", "metadata.yaml", "config.yaml", "actions.yaml"}, file.Name) {
				require.True(t, bytes.Equal(must(fs.ReadFile(packed, file.Name)), must(os.ReadFile(filepath.Join(install, file.Name)))), file.Name)
			}
		}
		require.NoError(t, packed.Close())
	})
}

func TestTheRockMatchesTheCharm(t *testing.T) {
	var rock struct {
		Version  string
		User     string `yaml:"run-user"`
		Services map[string]struct{ Command string }
	}
	require.NoError(t, yaml.Unmarshal(read("rockcraft.yaml"), &rock))
	require.Equal(t, components.Builtin().Component("operator").Module.Version, "v"+rock.Version)
	require.Equal(t, "_daemon_", rock.User)
	require.Equal(t, map[string]struct{ Command string }{pebble.Name: {"/manager"}}, rock.Services)
	require.Contains(t, string(read("rockcraft.yaml")), components.Builtin().Component("operator").Module.Main+"@v$CRAFT_PROJECT_VERSION")
}

func TestImages(t *testing.T) {
	images := strings.Fields(run(t, root, "make", "--silent", "--no-print-directory", "images"))
	for _, component := range components.Builtin().Components {
		// The manager runs on Juju's own.
		if component.IsManager() {
			continue
		}
		image := component.ImageIn(must(configtest.Parse(t, nil)))
		require.Equal(t, component.Module.Version, "v"+components.Version(image), "the default image and the pinned CRDs differ")
		require.Contains(t, images, image)
	}
	require.Subset(t, images, []string{"alpine:3.10", "ghcr.io/kubeflow/trainer/mlx-runtime:" + components.Builtin().Component("trainer").Module.Version})
	require.Contains(t, strings.Join(images, " "), "kubectl-delivery")
}
