package explain

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/types"

	"example.com/training-operator/internal/jobs"
)

const (
	pair      = "spec: {pytorchReplicaSpecs: {Master: {}, Worker: {}}}\n"
	isRunning = "status: {conditions: [{type: Running, status: 'True'}]}"
	working   = "{spec: {nodeName: a}, status: {phase: Running, containerStatuses: [{name: c, state: {running: {}}}]}}"
	holdsGPUs = "{spec: {nodeName: a, containers: [{resources: {limits: {nvidia.com/gpu: 8}}}]}, status: {phase: Running, containerStatuses: [{name: c, state: {running: {}}}]}}"
)

func TestWhatAJobShouldHaveByNow(t *testing.T) {
	const (
		succeeded = "{spec: {nodeName: a}, status: {phase: Succeeded}}"
		leaving   = "{metadata: {deletionTimestamp: '2026-01-01T12:00:00Z'}, spec: {nodeName: a}, status: {phase: Running}}"
		sidecar   = `{spec: {nodeName: a, containers: [{name: proxy}, {name: pytorch}]}, status: {phase: Running,
 containerStatuses: [{name: proxy, state: {running: {}}}, {name: pytorch, state: {terminated: {finishedAt: '2026-01-01T%sZ'}}}]}}`
		limited = "{spec: {runPolicy: {activeDeadlineSeconds: %d}}, status: {startTime: '2026-01-01T11:58:00Z', conditions: [{type: Running, status: 'True'}]}}"
	)
	for name, tc := range map[string]struct {
		kind, job string
		pods      []string
		cause     Cause
		summary   string
	}{
		"all is well":                   {"pytorchjob", pair + isRunning, []string{working, working}, "", ""},
		"a pod is missing":              {"pytorchjob", pair + isRunning, []string{working}, Unknown, "1 of the 2 pod(s)"},
		"its old one is on its way out": {"pytorchjob", pair + isRunning, []string{working, leaving}, "", ""},
		"an initializer runs alone":     {"trainjob", "{spec: {trainer: {numNodes: 4}}, status: {jobsStatus: [{ready: 1}]}}", []string{working}, "", ""},
		"its pods are done":             {"pytorchjob", pair + isRunning, []string{succeeded, succeeded}, Unknown, "has not ended it"},
		"its status stands still":       {"pytorchjob", pair + "status: {conditions: [{type: Created, status: 'True'}]}", []string{working, working}, Unknown, "has not noticed"},
		"a sidecar outlives it":         {"pytorchjob", pair + isRunning, []string{working, fmt.Sprintf(sidecar, "11:50:00")}, Sidecar, "container proxy runs on"},
		"or may yet follow":             {"pytorchjob", pair + isRunning, []string{working, fmt.Sprintf(sidecar, "11:59:58")}, "", ""},
		"past its deadline":             {"pytorchjob", fmt.Sprintf(limited, 40), []string{working}, Overdue, "at 2026-01-01T11:58:40Z"},
		"before it":                     {"pytorchjob", fmt.Sprintf(limited, 400), []string{working}, "", ""},
		"a wrapper's complaint":         {"appwrapper", "status: {phase: Resetting, conditions: [{type: Unhealthy, status: 'True', message: no luck}]}", nil, Unhealthy, "no luck"},
		"a wrapper's failure":           {"appwrapper", "status: {phase: Failed, conditions: [{type: Unhealthy, status: 'True', message: no luck}]}", nil, OtherFailure, "no luck"},
	} {
		v := judged(t, noon, tc.kind, tc.job, tc.pods...)
		assert.Equal(t, tc.cause, v.Cause, name)
		assert.Contains(t, v.summary, tc.summary, name)
	}
}

func TestAJobThatLoops(t *testing.T) {
	for created, want := range map[string]jobs.State{"11:59:55": jobs.Restarting, "11:00:00": jobs.Running} {
		in := inspectorAt(t, noon, "pytorchjob")
		in.replacements = map[types.UID]int{"": 15}
		v := judgedBy(t, in, pair+isRunning, working, "{metadata: {creationTimestamp: '2026-01-01T"+created+"Z'}, "+working[1:])
		assert.Equal(t, want, v.State, created)
		assert.Equal(t, want == jobs.Restarting, v.Stuck(), created)
		assert.Equal(t, 15, v.allRestarts())
	}
}

func TestAFinishedJobThatHoldsGPUsIsStuck(t *testing.T) {
	for _, end := range []string{"Failed", "Succeeded"} {
		job := pair + "status: {conditions: [{type: " + end + ", status: 'True'}]}"
		assert.True(t, judged(t, noon, "pytorchjob", job, holdsGPUs).Stuck(), end)
		assert.False(t, judged(t, noon, "pytorchjob", job, working).Stuck(), end)
	}
}

func TestRemediesFitTheSchedulersMessage(t *testing.T) {
	for message, want := range map[string]string{
		`0/3 nodes are available: persistentvolumeclaim "data" not found.`:                         "Create that PersistentVolumeClaim",
		"0/3 nodes are available: pod has unbound immediate PersistentVolumeClaims.":               "waits for a volume",
		"0/3 nodes are available: 1 Insufficient nvidia.com/gpu, 2 node(s) had untolerated taint.": "Wait for room",
		"0/3 nodes are available: 3 node(s) didn't match Pod's node affinity/selector.":            "however empty",
		"Scheduling is blocked due to non-empty scheduling gates":                                  "scheduling gate",
	} {
		assert.Contains(t, schedulingRemedy(message), want)
	}
}

func TestIdleGPUs(t *testing.T) {
	const unplaced = "status: {phase: Pending}"
	assert.EqualValues(t, 0, judged(t, noon, "pytorchjob", pair+isRunning, holdsGPUs, holdsGPUs).idleGPUs())
	assert.EqualValues(t, 8, judged(t, noon, "pytorchjob", pair+isRunning, holdsGPUs, unplaced).idleGPUs())
	assert.EqualValues(t, 8, judged(t, noon, "pytorchjob", pair+isRunning, holdsGPUs, strings.Replace(working, "nodeName: a", "nodeName: lost", 1)).idleGPUs())
	assert.EqualValues(t, 0, judged(t, noon, "pytorchjob", "spec: {elasticPolicy: {minReplicas: 1}, pytorchReplicaSpecs: {Worker: {replicas: 2}}}", holdsGPUs, unplaced).idleGPUs())
}
