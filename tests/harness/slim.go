package harness

import (
	"encoding/json"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"training-operator/internal/upstream"
)

var (
	slimOnce  sync.Once
	slimCharm string
)

// NewSlim is New, for a test that has nothing to do with schemas:
// the charm's v1 CRDs take any content. The program and its requests stay
// the same, while the real schemas cost the API server ten seconds of CPU in each test.
func NewSlim(tb testing.TB) *World {
	w := New(tb)
	slimOnce.Do(func() {
		slimCharm = w.Revision(func(packed *upstream.CRD, manifest string) string {
			if !strings.HasSuffix(packed.Name, "s.kubeflow.org") {
				return manifest
			}
			var crd unstructured.Unstructured
			require.NoError(w.T, crd.UnmarshalJSON([]byte(manifest)))
			versions, _, err := unstructured.NestedSlice(crd.Object, "spec", "versions")
			require.NoError(w.T, err)
			for _, version := range versions {
				version.(map[string]any)["schema"] = map[string]any{
					"openAPIV3Schema": map[string]any{"type": "object", "x-kubernetes-preserve-unknown-fields": true},
				}
			}
			require.NoError(w.T, unstructured.SetNestedSlice(crd.Object, versions, "spec", "versions"))
			return string(Must(json.Marshal(crd.Object)))
		})
	})
	w.Charm = slimCharm
	return w
}

// DeployedSlim is Deployed, with NewSlim.
func DeployedSlim(tb testing.TB, options ...string) *World {
	tb.Helper()
	return NewSlim(tb).deployed(options)
}
