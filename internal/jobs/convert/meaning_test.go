package convert

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/training-operator/internal/kube"
)

// worker converts a PyTorchJob. Its arguments are fields of the metadata, the pod and the container.
func worker(t *testing.T, roles []string, metadata, pod, container string) (*Conversion, string, []string) {
	var specs []string
	for _, role := range roles {
		specs = append(specs, fmt.Sprintf("%s: {template: {metadata: {labels: {kueue.x-k8s.io/podset: %[1]s}}, spec: {containers: [{name: pytorch, %s}], %s}}}", role, container, pod))
	}
	text := fmt.Sprintf("{metadata: {name: a, %s}, spec: {runPolicy: {suspend: true}, pytorchReplicaSpecs: {%s}}}", metadata, strings.Join(specs, ", "))
	return converted(t, "pytorchjob", jobFrom(t, text))
}

const inQueue = "labels: {kueue.x-k8s.io/queue-name: default, kueue.x-k8s.io/priority-class: high}"

func TestProcessesFollowTheGPUs(t *testing.T) {
	for limits, want := range map[string]int64{"nvidia.com/a40: 2": 2, `nvidia.com/a40: "4"`: 4, "nvidia.com/mig-1g.5gb: 2": 1, "nvidia.com/gpu: 2": 0, "memory: 1Gi": 0} {
		c, _, _ := worker(t, []string{"Worker"}, "", "", "resources: {limits: {cpu: 8, "+limits+"}}")
		assert.Equal(t, want, kube.Field[int64](c.trainJob, "spec", "trainer", "numProcPerNode"), limits)
		assert.Equal(t, limits != "nvidia.com/gpu: 2", strings.Contains(c.Notes, "numProcPerNode"), limits)
	}
}

func TestTheV1OperatorsLabels(t *testing.T) {
	const index = `env: [{name: I, valueFrom: {fieldRef: {fieldPath: "` + replicaIndex + `"}}}]`
	_, manifest, lost := worker(t, []string{"Worker"}, inQueue, "", index)
	assert.Empty(t, lost)
	assert.NotContains(t, manifest, v1Labels)

	_, _, lost = worker(t, []string{"Master", "Worker"}, inQueue, "", index)
	assert.Equal(t, []string{"spec.trainer.env[0].valueFrom.fieldRef.fieldPath"}, lost)

	_, _, lost = worker(t, []string{"Worker"}, inQueue, "affinity: {podAffinity: {required: [{labelSelector: {matchLabels: {training.kubeflow.org/job-name: a}}}]}}", "")
	require.Len(t, lost, 1)
	assert.Contains(t, lost[0], "labelSelector.matchLabels")
}

func TestAQueuedJob(t *testing.T) {
	const pod = "schedulerName: mine, terminationGracePeriodSeconds: 5, schedulingGates: [{name: kueue.x-k8s.io/topology}]"
	c, manifest, lost := worker(t, []string{"Worker"}, inQueue, pod, "")
	assert.Empty(t, lost)
	assert.Equal(t, object{"kueue.x-k8s.io/priority-class": "high"}, kube.Field[object](c.trainJob, "metadata", "labels"))
	assert.NotRegexp(t, "schedulingGates|podset|suspend", manifest)
	assert.Contains(t, manifest, "schedulerName: mine")
	assert.Contains(t, manifest, "terminationGracePeriodSeconds: 5")
}

func TestAPlacedJobLosesTheMarkOfItsGate(t *testing.T) {
	const template = "{metadata: {annotations: {charm.training-operator/unpinned: pytorchjob-a-1}}, spec: {containers: [{name: pytorch}]}}"
	_, manifest, lost := converted(t, "pytorchjob", jobFrom(t, fmt.Sprintf("{metadata: {name: a, %s}, spec: {pytorchReplicaSpecs: {Worker: {template: %s}}}}", inQueue, template)))
	assert.Empty(t, lost)
	assert.NotContains(t, manifest, "unpinned")
}
