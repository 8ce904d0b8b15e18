package jobs

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var noon = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

func TestStatesAndCauses(t *testing.T) {
	const (
		twoRanks    = "spec: {pytorchReplicaSpecs: {Master: {}, Worker: {}}}\n"
		saysRunning = "status: {conditions: [{type: Created, status: 'True'}, {type: Running, status: 'True'}]}\n"
		saysFailed  = "status: {conditions: [{type: Failed, status: 'True'}]}\n"
		queueLabel  = "metadata: {labels: {kueue.x-k8s.io/queue-name: q}}\n"

		running   = "{phase: Running, containerStatuses: [{state: {running: {startedAt: '2026-01-01T11:00:00Z'}}}]}"
		pulling   = "{phase: Pending, containerStatuses: [{state: {waiting: {reason: ContainerCreating}}}]}"
		noImage   = "{phase: Pending, containerStatuses: [{state: {waiting: {reason: ImagePullBackOff}}}]}"
		crashing  = "{phase: Running, containerStatuses: [{name: c, state: {waiting: {reason: CrashLoopBackOff}}, lastState: {terminated: {exitCode: 1}}}]}"
		retrying  = "{phase: Running, containerStatuses: [{state: {running: {startedAt: '2026-01-01T11:59:50Z'}}, lastState: {terminated: {exitCode: 1}}}]}"
		recovered = "{phase: Running, containerStatuses: [{state: {running: {startedAt: '2026-01-01T11:00:00Z'}}, lastState: {terminated: {exitCode: 1}}}]}"
		crashed   = "{phase: Failed, containerStatuses: [{name: c, state: {terminated: {exitCode: 1}}}]}"
		killed    = "{phase: Failed, containerStatuses: [{name: c, state: {terminated: {exitCode: 137, reason: OOMKilled}}}]}"
		evicted   = "{phase: Failed, reason: Evicted, message: 'The node was low on resource: memory.'}"
		shutDown  = "{phase: Failed, reason: Terminated, containerStatuses: [{name: c, state: {terminated: {exitCode: 143}}}]}"
		waiting   = "{phase: Pending, initContainerStatuses: [{state: {running: {startedAt: '2026-01-01T11:00:00Z'}}}]}"
		asRoot    = "{phase: Pending, containerStatuses: [{state: {waiting: {reason: CreateContainerConfigError, message: container has runAsNonRoot and image will run as root}}}]}"
		noSecret  = "{phase: Pending, containerStatuses: [{state: {waiting: {reason: CreateContainerConfigError, message: secret not found}}}]}"
	)
	c := &Cluster{Now: func() time.Time { return noon }}
	for name, tc := range map[string]struct {
		kind, job string
		pods      []string
		state     State
		cause     Cause
	}{
		"a TrainJob is not running because its Job is active": {"trainjob", "status: {jobsStatus: [{active: 1}]}", []string{pulling}, Created, ""},
		"a new job has time to get a controller":              {"pytorchjob", "metadata: {creationTimestamp: '2026-01-01T11:59:50Z'}", nil, Created, ""},
		"an old one has not":                                  {"pytorchjob", twoRanks, nil, Created, NoController},
		"one rank runs while the other is stuck":              {"pytorchjob", twoRanks + saysRunning, []string{running, noImage}, Running, BadImage},
		"a worker waits because its master has no image":      {"pytorchjob", twoRanks, []string{waiting, noImage}, Created, BadImage},
		"an init container never ends":                        {"pytorchjob", twoRanks, []string{waiting}, Created, Init},
		"a crash loop is not running":                         {"pytorchjob", twoRanks + saysRunning, []string{crashing}, Restarting, Crash},
		"nor between two crashes":                             {"pytorchjob", twoRanks + saysRunning, []string{retrying}, Restarting, Crash},
		"an old crash is forgotten":                           {"pytorchjob", twoRanks + saysRunning, []string{recovered}, Running, ""},
		"so is a pod that was replaced":                       {"trainjob", "{}", []string{crashed, running}, Running, ""},
		"ranks crash because one ran out of memory":           {"pytorchjob", twoRanks + saysFailed, []string{crashed, killed}, Failed, OutOfMemory},
		"the node ran out of memory":                          {"pytorchjob", twoRanks + saysFailed, []string{evicted}, Failed, OutOfMemory},
		"a node's shutdown is no crash":                       {"pytorchjob", twoRanks + saysFailed, []string{shutDown}, Failed, OtherFailure},
		"the kubelet refuses root":                            {"trainjob", "{}", []string{asRoot}, Created, PodSecurity},
		"a Secret is missing":                                 {"trainjob", "{}", []string{noSecret}, Created, Init},
		"a suspended job runs until its pods end":             {"trainjob", "spec: {suspend: true}", []string{running}, Running, ""},
		"a resumed one is no longer suspended":                {"trainjob", "status: {conditions: [{type: Suspended, status: 'True'}]}", nil, Created, ""},
		"Kueue holds a job":                                   {"tfjob", queueLabel + "spec: {runPolicy: {suspend: true}}", nil, Queued, WaitsInQueue},
		"but never an MPIJob":                                 {"mpijob", queueLabel + "spec: {runPolicy: {suspend: true}}", nil, Suspended, WaitsForResume},
		"MultiKueue's pods are elsewhere":                     {"tfjob", "spec: {runPolicy: {managedBy: kueue.x-k8s.io/multikueue}}\n" + saysRunning, nil, Running, ""},
	} {
		j, e := newJob(kindOf(t, tc.kind), parsed[stored](t, tc.job)), evidence{}
		for _, status := range tc.pods {
			p := parsed[pod](t, "{spec: {nodeName: a}, status: "+status+"}")
			e.add(p, p.problem(noon), noon)
		}
		j.State = j.stateGiven(e)
		assert.Equal(t, tc.state, j.State, name)
		assert.Equal(t, tc.cause, c.judge(j, e, finding{}).Cause, name)
	}
}

func TestAPodThatNoSchedulerTakes(t *testing.T) {
	p := parsed[pod](t, "{metadata: {creationTimestamp: '2026-01-01T12:00:00Z'}, status: {phase: Pending}}")
	require.Zero(t, p.problem(noon))
	require.Equal(t, Unschedulable, p.problem(noon.Add(time.Hour)).Cause)
}

func TestAKindWhoseStateIsAPhase(t *testing.T) {
	kind := &Kind{Traits: Traits{Suspend: "suspend", Phases: map[string]State{"Running": "running", "Succeeded": "succeeded"}}}
	for job, want := range map[string]State{
		"status: {phase: Succeeded}": Succeeded, "status: {phase: Running}": Running, "status: {phase: Resuming}": Created, "spec: {suspend: true}": Suspended,
	} {
		assert.Equal(t, want, newJob(kind, parsed[stored](t, job)).State, job)
	}
}

func TestGPUs(t *testing.T) {
	j := newJob(kindOf(t, "mpijob"), parsed[stored](t, `
spec:
  mpiReplicaSpecs:
    Launcher: {template: {spec: {containers: [{resources: {limits: {memory: "1e1.5", amd.com/gpu: 1}}}]}}}
    Worker: {replicas: 3, template: {spec: {containers: [{resources: {limits: {nvidia.com/gpu: "2", nvidia.com/gpumem: 4000, nvidia.com/mig-1g.5gb: 1}}}]}}}`))
	require.EqualValues(t, 10, j.GPUs, "a quantity that the controller cannot parse does no harm")
	require.EqualValues(t, 4, j.wantedPods)
}

func TestRefusals(t *testing.T) {
	for w, want := range map[Warning]Cause{
		{Reason: "MPIJobFailed", Message: `worker pod created failed: pods "a" is forbidden: exceeded quota: q`}:         Quota,
		{Reason: "FailedCreatePod", Message: `pods "a" is forbidden: failed quota: q: must specify limits.cpu`}:          Quota,
		{Reason: "FailedCreate", Message: `pods "a" is forbidden: maximum cpu usage per Container is 1, but limit is 2`}: Quota,
		{Reason: "FailedCreate", Message: `admission webhook "policy.example" denied the request: no`}:                   PodSecurity,
		{Reason: "FailedCreate", Message: `Internal error occurred: failed calling webhook "mpod.kb.io"`}:                NoController,
		{Reason: "MPIJobFailedValidation", Message: "MPIJob failed validation because it has no Launcher"}:               OtherFailure,
		{Reason: "FailedCreatePod", Message: `Error creating: pods "a" already exists`}:                                  "",
		{Reason: "FailedCreatePodSandBox", Message: "no network"}:                                                        "",
	} {
		assert.Equal(t, want, (&Cluster{}).refusalIn(w).Cause, w.Message)
	}
}

func TestLogsLoseCredentialsAndTerminalCodes(t *testing.T) {
	for log, want := range map[string]string{
		"\x1b[31mKeyError: 'token'\x1b[0m\r\n 1%\r50%\r99%\n":                  "KeyError: 'token'\n99%\n",
		"SyntaxError: unexpected token: something\n":                           "SyntaxError: unexpected token: something\n",
		"AWS_SECRET_ACCESS_KEY=abcdefgh --password=abcdefgh s3://u:abcdefgh@h": "AWS_SECRET_ACCESS_KEY=[hidden] --password=[hidden] s3://u:[hidden]@h",
		"login hf_abcdefghijklmnopqrstuvwxyzabcdefgh, Bearer abcdefgh":         "login [hidden], Bearer [hidden]",
		"a\n-----BEGIN RSA PRIVATE KEY-----\nAAAA\n":                           "a\n[hidden]",
		"AAAA\n-----END PRIVATE KEY-----\nb":                                   "[hidden]\nb",
	} {
		assert.Equal(t, want, cleanLog(log))
	}
}
