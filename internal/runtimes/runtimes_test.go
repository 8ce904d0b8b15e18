package runtimes_test

import (
	"encoding/json"
	"fmt"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"example.com/training-operator/internal/components"
	"example.com/training-operator/internal/components/componentstest"
	"example.com/training-operator/internal/config"
	"example.com/training-operator/internal/config/configtest"
	"example.com/training-operator/internal/runtimes"
	"example.com/training-operator/internal/upstream"
)

const torch, tune = "torch-distributed", "torchtune-llama3.2-1b"

// render returns torch and tune, which has an initializer before its ranks.
func render(t *testing.T, options configtest.Options) ([]*runtimes.Runtime, error) {
	catalog := componentstest.Catalog(components.Builtin())
	catalog.Files.(fstest.MapFS)[upstream.RuntimeFile(tune)].Data = toJSON(t, `
{apiVersion: a/v1, kind: ClusterTrainingRuntime, metadata: {name: `+tune+`}, spec: {template: {spec: {replicatedJobs: [
  {name: fetch, template: {spec: {template: {spec: {containers: [{name: fetch, image: ghcr.io/a/fetch:1}]}}}}},
  {name: node, template: {spec: {template: {spec: {containers: [{name: node, image: tune, env: [{name: KEPT, value: a}]}]}}}}}]}}}}`)
	options["trainer-runtimes"] = torch + "," + tune
	cfg, err := configtest.Parse(t, options)
	require.NoError(t, err)
	rendered, err := runtimes.Render(catalog, cfg)
	var all []*runtimes.Runtime
	for _, content := range rendered {
		data, err := content.DeepCopy().MarshalJSON()
		require.NoError(t, err)
		all = append(all, &runtimes.Runtime{})
		require.NoError(t, json.Unmarshal(data, all[len(all)-1]))
	}
	return all, err
}

func toJSON(t *testing.T, text string) []byte {
	data, err := yaml.YAMLToJSON([]byte(text))
	require.NoError(t, err)
	return data
}

func ofJobs(target, jobs string) string {
	return fmt.Sprintf("%s: {spec: {template: {spec: {replicatedJobs: [%s]}}}}\n", target, jobs)
}

func job(name, pod string) string {
	return fmt.Sprintf("{name: %s, template: {spec: {template: {spec: %s}}}}", name, pod)
}

func TestPatchesComeLastAndMergeByName(t *testing.T) {
	all, err := render(t, configtest.Options{"trainer-runtime-registry": "mirror.example", "runtime-patch": ofJobs("all",
		job("node", "{containers: [{name: node, image: shared, env: [{name: NCCL_DEBUG, value: 1.10}]}]}")+", "+job("fetch", "{nodeName: a}"),
	) + ofJobs("Torch_Distributed", job("node", "{containers: [{name: node, image: own}]}"))})
	require.NoError(t, err)

	jobs := all[0].Spec.Template.Spec.ReplicatedJobs
	require.Len(t, jobs, 1, "a patch for all adds no replicated job")
	require.Equal(t, "own", jobs[0].Template.Spec.Template.Spec.Containers[0].Image)

	jobs = all[1].Spec.Template.Spec.ReplicatedJobs
	fetch, node := jobs[0].Template.Spec.Template.Spec, jobs[1].Template.Spec.Template.Spec
	require.Equal(t, []string{"fetch", "a", "mirror.example/a/fetch:1"}, []string{jobs[0].Name, fetch.NodeName, fetch.Containers[0].Image})
	require.Equal(t, "shared", node.Containers[0].Image)
	require.Equal(t, "[{NCCL_DEBUG 1.10 nil} {KEPT a nil}]", fmt.Sprint(node.Containers[0].Env))
}

func TestSettings(t *testing.T) {
	for restarts, policy := range map[int]string{0: "", 2: "Never"} {
		all, err := render(t, configtest.Options{"job-restarts": restarts})
		require.NoError(t, err)
		jobs := all[1].Spec.Template.Spec.ReplicatedJobs
		fetch, node := jobs[0].Template.Spec, jobs[1].Template.Spec
		for _, labels := range []map[string]string{fetch.Template.Labels, node.Template.Labels} {
			require.Equal(t, "false", labels["sidecar.istio.io/inject"])
			require.Equal(t, restarts > 0, labels[runtimes.RestartsWholeLabel] != "")
		}
		require.EqualValues(t, policy, node.Template.Spec.RestartPolicy)
		require.Equal(t, restarts > 0, node.PodFailurePolicy != nil)
		require.NotEmpty(t, node.Template.Spec.Tolerations)
		require.Empty(t, fetch.Template.Spec.Tolerations)
		require.Nil(t, fetch.BackoffLimit, "a download keeps its retries")
	}
}

func TestAPatchKeepsItsRestartPolicy(t *testing.T) {
	all, err := render(t, configtest.Options{"runtime-patch": ofJobs(torch, job("node", "{restartPolicy: OnFailure}"))})
	require.NoError(t, err)
	patched := all[0].Spec.Template.Spec.ReplicatedJobs[0].Template.Spec
	require.EqualValues(t, "OnFailure", patched.Template.Spec.RestartPolicy)
	require.Nil(t, patched.PodFailurePolicy)
	require.Empty(t, patched.Template.Labels[runtimes.RestartsWholeLabel], "nothing force-deletes its pods")
	require.NotNil(t, all[1].Spec.Template.Spec.ReplicatedJobs[1].Template.Spec.PodFailurePolicy, "other runtimes restart as a whole")
}

func TestBadPatches(t *testing.T) {
	for patch, cause := range map[string]string{
		"all: {metadata: {name: other}}":                                         "changes the kind, the name",
		"all: {metadata: {labels: {charm.training-operator/model: a}}}":          "the charm's own labels",
		"all: {spec: {mlPolicy: {numNodes: 2, mpi: {}}}}":                        "number of MPI launchers",
		"all: {spec: {template: null}}":                                          "leaves no list of replicatedJobs",
		"all: {spec: {template: {spec: {replicatedJobs: {name: node}}}}}":        "replicatedJobs",
		ofJobs("all", "{template: {}}"):                                          "each list item has its name",
		ofJobs("all", job("nodes", "{}")):                                        `"nodes", which no runtime has`,
		ofJobs(torch, job("nodes", "{nodeName: a}")):                             "no container",
		ofJobs("all", job("node", "{toleration: []}")):                           `unknown field "spec.template.spec.toleration"`,
		ofJobs("all", job("node", "{containers: [{name: pytorch, tty: true}]}")): `container "pytorch"`,
		ofJobs("all", "{name: node, template: {spec: {podFailurePolicy: {rules: []}, template: {spec: {restartPolicy: OnFailure}}}}}"): "must be Never",
		ofJobs(tune, job("node", "{containers: [{name: node, env: [{value: hunter2}]}]}")):                                             "each list item has its name",
	} {
		_, err := render(t, configtest.Options{"runtime-patch": patch, "job-restarts": 1})
		require.ErrorAs(t, err, new(config.PatchError), patch)
		require.ErrorContains(t, err, cause, patch)
		require.NotContains(t, err.Error(), "hunter2")
	}
}

func TestWhoKueueWouldRequeue(t *testing.T) {
	users := []runtimes.User{{Runtime: torch}, {Runtime: torch, OwnImage: true}, {Runtime: tune}}
	live, err := render(t, configtest.Options{})
	require.NoError(t, err)
	for _, c := range []struct {
		option string
		value  any
		want   int
	}{
		{"job-restarts", 3, 0},
		{"runtime-patch", ofJobs("all", job("node", "{tolerations: [], volumes: [{name: a}]}")), 0},
		{"trainer-runtime-registry", "mirror.example", 1},
		{"runtime-patch", ofJobs("all", job("node", "{containers: [{name: node, env: [{name: A}]}]}")), 2},
		{"runtime-patch", ofJobs("all", job("node", "{initContainers: [{name: a, image: a}]}")), 2},
		{"runtime-patch", "all: {spec: {mlPolicy: {numNodes: 2}}}", 2},
	} {
		next, err := render(t, configtest.Options{c.option: c.value})
		require.NoError(t, err)
		require.Equal(t, users[:c.want], runtimes.Requeued(users, live[0], next[0]), c.value)
	}
}
