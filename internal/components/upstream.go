package components

import (
	"cmp"
	"encoding/json"
	"io/fs"
	"maps"
	"regexp"

	"github.com/distribution/reference"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/runtimes"
)

const (
	noJujuWebhook = "model.juju.is/disable-webhook"
	// JujuCreatedBy and JujuModelName are among JujuLabels.
	JujuCreatedBy = "app.juju.is/created-by"
	JujuModelName = "model.juju.is/name"
)

// JujuLabels are what Juju's admission webhook puts on the objects that a charm
// writes. remove-application deletes whatever has them.
var JujuLabels = []string{JujuCreatedBy, JujuModelName, "model.juju.is/id", "app.kubernetes.io/managed-by"}

// KeepLabels make Juju leave an object alone: its admission webhook skips the
// first, and destroy-model spares the second.
var KeepLabels = map[string]string{
	noJujuWebhook:             "true",
	"juju-resource-lifecycle": "persistent",
}

// CRDs returns the CRDs to install. A disabled kind gets one too, so that its
// jobs are refused in plain words, unless another project may want the name.
func (r Renderer) CRDs(in Instance) ([]kube.Object, error) {
	labels := r.labels(in.Component)
	maps.Copy(labels, KeepLabels)
	var objects []kube.Object
	for _, crd := range r.Catalog.CRDsOf(in.ID) {
		kind, _ := in.KindOf(crd.Name)
		if kind.SharedWith != "" && !kind.EnabledIn(r.Config) {
			continue
		}
		outline, err := kube.Parse(crd.Outline)
		if err != nil {
			return nil, err
		}
		outline.SetLabels(labels)
		edits := r.schemaEditsOf(kind)
		object, err := kube.NewOutline(kube.CRD, outline, "spec", crd.Digest+edits.String(), func() (json.RawMessage, error) {
			manifest, err := fs.ReadFile(r.Catalog.Files, crd.File())
			if err == nil {
				manifest, err = edits.apply(manifest)
			}
			var whole struct{ Spec json.RawMessage }
			if err == nil {
				err = json.Unmarshal(manifest, &whole)
			}
			return whole.Spec, err
		})
		if err != nil {
			return nil, err
		}
		objects = append(objects, object)
	}
	return objects, nil
}

// Resources returns what a component's webhooks must admit: its resources.yaml, and the runtimes that the options choose.
func (r Renderer) Resources(in Instance) ([]kube.Object, error) {
	var contents []*unstructured.Unstructured
	var err error
	if in.HasRuntimes() {
		contents, err = runtimes.Render(r.Catalog, r.Config)
	}
	chosen, ownErr := r.ownAll(in.Component, contents)
	fixed, fileErr := r.objects(in.Component, r.options(in, true), in.template(resourcesFile)...)
	return append(fixed, chosen...), cmp.Or(err, ownErr, fileErr)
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

// HasKeepLabels reports whether an object has all of KeepLabels.
func HasKeepLabels(meta *metav1.ObjectMeta) bool {
	return labels.SelectorFromValidatedSet(KeepLabels).Matches(labels.Set(meta.Labels))
}
