package faults_test

import (
	"encoding/json"
	"sync"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"training-operator/internal/upstream"
	"training-operator/tests/harness"
)

var slimOnce sync.Once

// slimCRDs swaps the sandbox's charm for one whose CRDs take any content. The
// program and its requests stay the same, while the real schemas would cost the
// API server ten seconds of CPU in each of some two hundred fresh starts.
func slimCRDs(w *harness.World) {
	slimOnce.Do(func() {
		w.Charm = w.Revision(func(_ *upstream.CRD, manifest string) string {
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
			return string(harness.Must(json.Marshal(crd.Object)))
		})
	})
}
