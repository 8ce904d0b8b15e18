package pack

import (
	"archive/zip"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"training-operator/internal/upstream"
)

// sources says where each module keeps its CRDs and runtimes.
var sources = []struct {
	module   upstream.Module
	crds     string
	runtimes []string
}{
	{module: upstream.Operator, crds: "manifests/base/crds/kubeflow.org_*.yaml"},
	{
		module:   upstream.Trainer,
		crds:     "manifests/base/crds/trainer.kubeflow.org_*.yaml",
		runtimes: []string{"manifests/base/runtimes/*_distributed.yaml", "manifests/base/runtimes/torchtune/*/*.yaml"},
	},
	{module: upstream.JobSet, crds: "config/components/crd/bases/*.yaml"},
}

// Upstream's release overlay gives its own runtime images the release's tag.
var untaggedImage = regexp.MustCompile(`(?m)^(\s*image: ghcr\.io/kubeflow/trainer/[a-z-]+)$`)

// Upstream returns the CRDs and runtimes of the pinned modules, with their
// index and licence notice.
func Upstream(ctx context.Context) (Files, error) {
	files := Files{}
	var index upstream.Index
	notice := bytes.NewBufferString("The files in this directory were converted to JSON from these projects.\n")
	for _, source := range sources {
		module, err := download(ctx, source.module)
		if err != nil {
			return nil, err
		}
		err = eachFile(module, []string{source.crds}, func(text []byte) error {
			crd, data, err := convertCRD(text)
			crd.Module = source.module.Path
			index.CRDs = append(index.CRDs, crd)
			files[crd.File()] = data
			return err
		})
		if err != nil {
			return nil, err
		}
		err = eachFile(module, source.runtimes, func(text []byte) error {
			runtime, data, err := convert(untaggedImage.ReplaceAll(text, []byte("$1:"+source.module.Version)))
			index.Runtimes = append(index.Runtimes, runtime.GetName())
			files[upstream.RuntimeFile(runtime.GetName())] = data
			return err
		})
		if err != nil {
			return nil, err
		}
		licence, err := fs.ReadFile(module, "LICENSE")
		if err != nil {
			return nil, fmt.Errorf("cannot read the licence of %s: %w", source.module.Path, err)
		}
		fmt.Fprintf(notice, "\n==== %s %s ====\n\n%s", source.module.Path, source.module.Version, licence)
	}
	slices.Sort(index.Runtimes)
	data, err := json.Marshal(index)
	files[upstream.IndexFile] = data
	files["upstream/NOTICE"] = notice.Bytes()
	return files, err
}

func eachFile(module fs.FS, patterns []string, use func([]byte) error) error {
	for _, pattern := range patterns {
		names, err := fs.Glob(module, pattern)
		if err != nil || len(names) == 0 {
			return errors.Join(fmt.Errorf("cannot find %s: has upstream moved it?", pattern), err)
		}
		for _, name := range names {
			if path.Base(name) == "kustomization.yaml" {
				continue
			}
			text, err := fs.ReadFile(module, name)
			if err == nil {
				err = use(text)
			}
			if err != nil {
				return fmt.Errorf("cannot convert %s: %w", name, err)
			}
		}
	}
	return nil
}

// convert turns a manifest into JSON, without the fields that the server owns.
func convert(text []byte) (*unstructured.Unstructured, []byte, error) {
	object := &unstructured.Unstructured{}
	if err := yaml.Unmarshal(text, object); err != nil {
		return object, nil, err
	}
	unstructured.RemoveNestedField(object.Object, "status")
	unstructured.RemoveNestedField(object.Object, "metadata", "creationTimestamp")
	data, err := json.Marshal(object.Object)
	return object, data, err
}

func convertCRD(text []byte) (upstream.CRD, []byte, error) {
	object, data, err := convert(text)
	if err != nil {
		return upstream.CRD{}, nil, err
	}
	var shape struct {
		Spec struct{ Versions []struct{ Name string } }
	}
	if err := json.Unmarshal(data, &shape); err != nil {
		return upstream.CRD{}, nil, err
	}
	crd := upstream.CRD{Name: object.GetName(), Digest: fmt.Sprintf("%x", sha256.Sum256(data))}
	for _, version := range shape.Spec.Versions {
		crd.Versions = append(crd.Versions, version.Name)
	}
	// The list is owned as a whole, so any stand-in for its items will do.
	if err := unstructured.SetNestedStringSlice(object.Object, crd.Versions, "spec", "versions"); err != nil {
		return crd, nil, err
	}
	crd.Outline, err = json.Marshal(object.Object)
	return crd, data, err
}

// download fetches a module through the go command and checks its hash.
func download(ctx context.Context, module upstream.Module) (fs.FS, error) {
	id := module.Path + "@" + module.Version
	cmd := exec.CommandContext(ctx, "go", "mod", "download", "-json", id)
	cmd.Dir = os.TempDir()
	cmd.Env = append(os.Environ(), "GOTOOLCHAIN=local")
	// A module that wants a newer Go is an error, yet is downloaded and
	// verified; nothing of it is compiled here.
	out, runErr := cmd.Output()
	var result struct{ Zip, Sum, Error string }
	if err := json.Unmarshal(out, &result); err != nil || result.Zip == "" {
		return nil, fmt.Errorf("cannot download %s: %s: %w", id, strings.TrimSpace(result.Error), errors.Join(runErr, err))
	}
	if result.Sum != module.Sum {
		return nil, fmt.Errorf("cannot use %s: its hash is %s, but internal/upstream/pins.go expects %s", id, result.Sum, module.Sum)
	}
	data, err := os.ReadFile(result.Zip)
	if err != nil {
		return nil, err
	}
	archive, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		return nil, fmt.Errorf("cannot open %s: %w", id, err)
	}
	return fs.Sub(archive, id)
}
