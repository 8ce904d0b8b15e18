package kube

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"
)

const (
	// FieldManager owns the fields that the charm applies.
	FieldManager = "training-operator-charm"
	// Prefix starts the keys of the charm's labels and annotations.
	Prefix = "charm.training-operator/"

	// AdoptAnnotation is how a user hands an object over to the charm.
	AdoptAnnotation = Prefix + "adopt"

	digestAnnotation = Prefix + "digest"
	// identityAnnotation repeats the object's kind and name, so that a copy can be told from it.
	identityAnnotation = Prefix + "object"
)

// An Object is what should be in the cluster.
type Object struct {
	Ref
	content *unstructured.Unstructured
	digest  string
	// load reads a bulky field, of which content has only the outline.
	bulky string
	load  func() (json.RawMessage, error)
}

// Parse reads one manifest in YAML or JSON.
func Parse(manifest []byte) (*unstructured.Unstructured, error) {
	var err error
	if !json.Valid(manifest) {
		manifest, err = yaml.YAMLToJSONStrict(manifest)
	}
	content := &unstructured.Unstructured{}
	if err == nil {
		err = content.UnmarshalJSON(manifest)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot parse a manifest: %w", err)
	}
	return content, nil
}

// NewObject marks content, which it keeps, as the charm's.
func NewObject(kind Kind, content *unstructured.Unstructured) (Object, error) {
	return newObject(kind, content, "")
}

// NewOutline is NewObject for content with one large field. That is loaded only to be applied, so its digest is given.
func NewOutline(kind Kind, outline *unstructured.Unstructured, field, digest string, load func() (json.RawMessage, error)) (Object, error) {
	object, err := newObject(kind, outline, digest)
	object.bulky = field
	object.load = load
	return object, err
}

func newObject(kind Kind, content *unstructured.Unstructured, salt string) (Object, error) {
	ref := kind.Ref(content.GetNamespace(), content.GetName())
	content.SetNamespace(ref.Namespace)
	data, err := json.Marshal(content.Object)
	if err != nil {
		return Object{}, fmt.Errorf("cannot encode %s: %w", ref, err)
	}
	digest := Digest(string(data), salt)
	content.SetAnnotations(labels.Merge(content.GetAnnotations(), map[string]string{digestAnnotation: digest, identityAnnotation: ref.String()}))
	return Object{Ref: ref, content: content, digest: digest}, nil
}

// manifest returns the body of an apply.
func (o Object) manifest(resourceVersion string) ([]byte, error) {
	content := o.content.DeepCopy()
	content.SetResourceVersion(resourceVersion)
	if o.load != nil {
		whole, err := o.load()
		if err != nil {
			return nil, fmt.Errorf("cannot load %s: %w", o.Ref, err)
		}
		content.Object[o.bulky] = whole
	}
	return json.Marshal(content.Object)
}

// MarshalJSON returns the object as it would be applied.
func (o Object) MarshalJSON() ([]byte, error) { return o.manifest("") }

// Digest is a short hash of the parts.
func Digest(parts ...string) string {
	hash := sha256.New()
	for _, part := range parts {
		hash.Write([]byte(part))
		hash.Write([]byte{0})
	}
	return hex.EncodeToString(hash.Sum(nil)[:8])
}
