package kube

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

const (
	// FieldManager owns the fields that the charm applies.
	FieldManager = "training-operator-charm"
	// Prefix starts the keys of the charm's labels and annotations.
	Prefix = "charm.training-operator/"

	digestAnnotation = Prefix + "digest"
)

// An Object is what should be in the cluster.
type Object struct {
	Ref
	content *unstructured.Unstructured
	// whole loads the full manifest when content is only its outline.
	whole func() ([]byte, error)
}

// NewObject reads a manifest of one of the Managed kinds, puts it in the
// namespace and gives it the labels.
func NewObject(manifest []byte, namespace string, labels map[string]string) (Object, error) {
	data, err := yaml.YAMLToJSONStrict(manifest)
	if err != nil {
		return Object{}, fmt.Errorf("cannot parse a manifest: %w", err)
	}
	return newObject(data, namespace, labels, "")
}

// NewCRD makes a CRD from its outline. The large manifest, whose digest is
// given, is loaded only to be applied.
func NewCRD(outline []byte, digest string, labels map[string]string, whole func() ([]byte, error)) (Object, error) {
	object, err := newObject(outline, "", labels, digest)
	object.whole = whole
	return object, err
}

func newObject(data []byte, namespace string, labels map[string]string, salt string) (Object, error) {
	content := &unstructured.Unstructured{}
	if err := content.UnmarshalJSON(data); err != nil {
		return Object{}, fmt.Errorf("cannot parse a manifest: %w", err)
	}
	kinds := append([]Kind{CRD}, Managed...)
	known := slices.IndexFunc(kinds, func(k Kind) bool { return k.Name == content.GetKind() })
	if known < 0 {
		return Object{}, fmt.Errorf("cannot manage kind %q", content.GetKind())
	}
	ref := kinds[known].Ref(namespace, content.GetName())
	content.SetNamespace(ref.Namespace)
	content.SetLabels(merged(content.GetLabels(), labels))
	digest := Digest(string(data), fmt.Sprint(labels), salt)
	content.SetAnnotations(merged(content.GetAnnotations(), map[string]string{digestAnnotation: digest}))
	return Object{Ref: ref, content: content}, nil
}

// manifest returns the body of an apply.
func (o Object) manifest(resourceVersion string) ([]byte, error) {
	content := o.content.DeepCopy()
	content.SetResourceVersion(resourceVersion)
	if o.whole != nil {
		data, err := o.whole()
		if err != nil {
			return nil, fmt.Errorf("cannot load %s: %w", o.Ref, err)
		}
		var whole struct{ Spec json.RawMessage }
		if err := json.Unmarshal(data, &whole); err != nil {
			return nil, fmt.Errorf("cannot parse %s: %w", o.Ref, err)
		}
		content.Object["spec"] = whole.Spec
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

func merged(base, over map[string]string) map[string]string {
	all := map[string]string{}
	maps.Copy(all, base)
	maps.Copy(all, over)
	return all
}
