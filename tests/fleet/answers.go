package fleet

import (
	"fmt"
	"strings"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"example.com/training-operator/tests/harness"
	"example.com/training-operator/tests/standin"
)

// WaitsFor waits until explain-job gives that reason, with a summary that has the text.
func (j *Job) WaitsFor(reason, text string) (result standin.ActionResult) {
	j.Fleet.T.Helper()
	j.Fleet.Until(fmt.Sprintf("%s waits for %s, with %q", j.GetName(), reason, text), func() error {
		result = j.Fleet.Run("explain-job", harness.Params{"namespace": j.GetNamespace(), "name": j.GetName()})
		return harness.Want(result.Get("cause") == "queued" && result.Get("waiting-for") == reason && strings.Contains(result.Get("summary"), text), result.Results)
	})
	return result
}

// Paste runs the kubectl command at the end of a text.
func (f Fleet) Paste(text string) {
	f.T.Helper()
	_, command, _ := strings.Cut(text, "kubectl ")
	f.K(strings.Fields(command)...)
}

func (f Fleet) Names(rows string) (names []string) {
	var jobs []struct{ Name string }
	require.NoError(f.T, yaml.Unmarshal([]byte(rows), &jobs))
	for _, j := range jobs {
		names = append(names, j.Name)
	}
	return names
}

// Wrap puts a job into an AppWrapper with these podSets, if any.
func (f Fleet) Wrap(inner *unstructured.Unstructured, podSets ...map[string]any) *unstructured.Unstructured {
	wrapper := f.NewJob("appwrapper", harness.Named(harness.Unique("wrapper")), harness.InNamespace(inner.GetNamespace()))
	component := map[string]any{"template": inner.Object}
	if len(podSets) > 0 {
		component["podSets"] = podSets
	}
	Part(wrapper, "spec")["components"] = []any{component}
	return wrapper
}

func PodSet(field, role string, replicas int) map[string]any {
	return map[string]any{"path": "template.spec." + field + "." + role + ".template", "replicas": replicas}
}

func (f Fleet) WithRoles(kind, namespace string, gpus int, roles map[string]int) *unstructured.Unstructured {
	return f.Manifest(kind, namespace, 1, gpus, harness.Replicas(roles))
}
