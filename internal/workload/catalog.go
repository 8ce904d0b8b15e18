package workload

import (
	"cmp"
	"fmt"
	"io/fs"
	"maps"
	"regexp"
	"slices"

	"github.com/distribution/reference"

	"training-operator/internal/config"
	"training-operator/internal/kube"
	"training-operator/internal/upstream"
)

const noJujuWebhook = "model.juju.is/disable-webhook"

// KeepLabels make Juju leave an object alone: its admission webhook skips the
// first, and destroy-model spares the second.
var KeepLabels = map[string]string{
	noJujuWebhook:             "true",
	"juju-resource-lifecycle": "persistent",
}

// PackedCRDs returns the component's CRDs in the catalog.
func (c *Component) PackedCRDs(catalog *upstream.Catalog) []upstream.CRD {
	return slices.DeleteFunc(slices.Clone(catalog.CRDs), func(crd upstream.CRD) bool { return crd.Module != c.Module.Path })
}

// KindOf returns the job kind that a CRD defines, if it defines one.
func (c *Component) KindOf(crd string) (JobKind, bool) {
	i := slices.IndexFunc(c.Kinds, func(k JobKind) bool { return k.CRDName() == crd })
	if i < 0 {
		return JobKind{}, false
	}
	return c.Kinds[i], true
}

// CRDs returns the CRDs to install. A disabled kind gets one too, so that its
// jobs are refused in plain words, unless another project may want the name.
func (in Instance) CRDs(catalog *upstream.Catalog, cfg config.Config) ([]kube.Object, error) {
	labels := in.labels()
	maps.Copy(labels, KeepLabels)
	var objects []kube.Object
	for _, crd := range in.PackedCRDs(catalog) {
		if kind, _ := in.KindOf(crd.Name); kind.SharedWith != "" && !cfg.Enabled(kind.Option) {
			continue
		}
		object, err := kube.NewCRD(crd.Outline, crd.Digest, labels, func() ([]byte, error) { return fs.ReadFile(catalog.Files, crd.File()) })
		if err != nil {
			return nil, err
		}
		objects = append(objects, object)
	}
	return objects, nil
}

// The catalog's JSON is compact, so this finds every container's image.
var imageField = regexp.MustCompile(`"image":"[^"]+"`)

// Runtimes returns the ClusterTrainingRuntimes that the options choose.
func (s Site) Runtimes(catalog *upstream.Catalog, cfg config.Config) ([]kube.Object, error) {
	var objects []kube.Object
	for _, name := range cfg.Runtimes {
		manifest, err := fs.ReadFile(catalog.Files, upstream.RuntimeFile(name))
		if err != nil {
			return nil, fmt.Errorf("cannot read runtime %s: %w", name, err)
		}
		manifest = imageField.ReplaceAllFunc(manifest, func(field []byte) []byte {
			image := string(field[len(`"image":"`) : len(field)-1])
			return []byte(`"image":` + toJSON(mirrored(image, cfg.RuntimeRegistry)))
		})
		object, err := kube.NewObject(manifest, "", s.labels())
		if err != nil {
			return nil, err
		}
		objects = append(objects, object)
	}
	return objects, nil
}

func mirrored(image, registry string) string {
	named, err := reference.ParseNormalizedNamed(image)
	if err != nil || registry == "" {
		return image
	}
	return registry + named.String()[len(reference.Domain(named)):]
}

var release = regexp.MustCompile(`^v?(\d+\.\d+\.\d+)`)

// Version tells an image's version from its tag or, failing that, its digest.
func Version(image string) string {
	named, _ := reference.ParseNormalizedNamed(image)
	var tag, digest string
	if tagged, ok := named.(reference.Tagged); ok {
		tag = tagged.Tag()
	}
	if digested, ok := named.(reference.Digested); ok {
		digest = digested.Digest().Encoded()[:12]
	}
	if match := release.FindStringSubmatch(tag); match != nil {
		return match[1]
	}
	return cmp.Or(tag, digest, "latest")
}
