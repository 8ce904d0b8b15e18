package manager_test

import (
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"example.com/training-operator/internal/components"
	"example.com/training-operator/tests/fleet"
	"example.com/training-operator/tests/harness"
)

// The operator goes by the real time, so this deadline is short.
func testDeadlines(f rig) {
	long := f.Start(f.Jobs, 2, 1, harness.Deadline(3600))
	f.dieOnce(func(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, "/events") })
	short := f.Send("pytorchjob", f.Jobs, 2, 1, harness.Deadline(3))
	f.Await(short.Unstructured, "Failed")
	require.Contains(f.T, short.Event("DeadlinePassed"), "activeDeadlineSeconds")
	require.Len(f.T, short.Events("DeadlinePassed"), 1)
	require.Equal(f.T, long.Pods, f.ReadyPods(long.Unstructured, 2))
}

func (f rig) suspend(j *fleet.Job, suspend bool) {
	f.T.Helper()
	patch := fmt.Appendf(nil, `{"spec": {"runPolicy": {"suspend": %t}}}`, suspend)
	harness.Must(f.ClientFor(j.Unstructured).Patch(f.Ctx, j.GetName(), types.MergePatchType, patch, metav1.PatchOptions{}))
}

func testResume(f rig) {
	const state = `{.spec.runPolicy.suspend} {.metadata.labels.charm\.training-operator/resume}`
	var jobs []*fleet.Job
	for range 2 {
		j := f.Start(f.Jobs, 2, 1, harness.RestartPolicy(corev1.RestartPolicyNever))
		for _, pod := range j.Pods {
			f.SlowToStop(pod, 3)
		}
		f.suspend(j, true)
		f.suspend(j, false)
		require.Equal(f.T, "true true", f.Field(j.Unstructured, state))
		jobs = append(jobs, j)
	}
	resumed, suspendedAgain := jobs[0], jobs[1]
	f.suspend(suspendedAgain, true)
	f.restart()

	resumed.Event("Resumed")
	old := resumed.Pods
	require.NotEqual(f.T, old[0].UID, resumed.Runs(2).Pods[0].UID)
	require.Empty(f.T, f.Field(resumed.Unstructured, `{.status.conditions[?(@.type=="Failed")].message}`))
	require.NotContains(f.T, f.Field(resumed.Unstructured, "{.metadata.labels}"), components.ResumeLabel)

	f.Until("its pods are gone", func() error { return harness.Want(len(f.PodsOf(suspendedAgain.Unstructured, 0)) == 0) })
	time.Sleep(time.Second)
	require.Equal(f.T, "true", f.Field(suspendedAgain.Unstructured, state))
	f.suspend(suspendedAgain, false)
	require.Equal(f.T, "false", f.Field(suspendedAgain.Unstructured, state))
}

// tests/e2e/jobs has the real Open MPI use them.
func testMPIVariables(f rig) {
	own := harness.Pod(func(pod *corev1.PodSpec) {
		pod.Containers[0].Env = []corev1.EnvVar{{Name: "PRTE_MCA_plm_ssh_agent", Value: "/bin/mine"}}
	})
	job := f.Create(f.NewJob("mpijob", own))
	const env = `{range .spec.mpiReplicaSpecs.%s.template.spec.containers[0].env[*]}{.name}={.value} {end}`
	require.Equal(f.T, "PRTE_MCA_plm_ssh_agent=/bin/mine PRTE_MCA_prte_default_hostfile=/etc/mpi/hostfile", f.Field(job, fmt.Sprintf(env, "Launcher")))
	require.Equal(f.T, "PRTE_MCA_plm_ssh_agent=/bin/mine", f.Field(job, fmt.Sprintf(env, "Worker")))
}
