package kube

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

const stubDigest = "stub"

// Stub returns a CRD with one version, whose schema refuses every new object, and prunes nothing from a stored one.
func (o Object) Stub(version string) Object {
	schema := map[string]any{"type": "object", "x-kubernetes-preserve-unknown-fields": true, "required": []any{"theCharmIsStillInstallingThisKind"}}
	content := o.content.DeepCopy()
	content.SetAnnotations(labels.Merge(content.GetAnnotations(), map[string]string{digestAnnotation: stubDigest}))
	Field[map[string]any](content.Object, "spec")["versions"] = []any{
		map[string]any{"name": version, "served": true, "storage": true, "schema": map[string]any{"openAPIV3Schema": schema}},
	}
	return Object{Ref: o.Ref, content: content, digest: stubDigest}
}

// IsStub reports whether a hook has left a CRD as that.
func IsStub(live *metav1.ObjectMeta) bool {
	return live != nil && live.Annotations[digestAnnotation] == stubDigest
}
