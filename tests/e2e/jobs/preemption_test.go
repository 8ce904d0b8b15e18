package jobs_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"example.com/training-operator/internal/queues"
	"example.com/training-operator/tests/harness"
	"example.com/training-operator/tests/sandbox"
)

// The job saves only when it is stopped, and a step takes longer than torchrun would wait by itself.
func TestAPreemptedJobLosesNoStep(t *testing.T) {
	w := harness.NewSlim(t)
	w.Load(sandbox.ImageKueue)
	w.Deploy(harness.AppName, "job-kinds=pytorchjob", "queues=q: {namespaces: ["+w.Jobs+"], quota: {cpu: 200m}, preempt: true}")
	w.Active()
	patient := harness.Pod(func(pod *corev1.PodSpec) { pod.TerminationGracePeriodSeconds = new(int64(90)) })
	job := w.Train("pytorchjob", harness.TrainingOptions{Steps: 1000, SaveEvery: 1000, Pause: 38 * time.Second, Edit: func(job *unstructured.Unstructured) {
		require.NoError(t, patient(job))
	}})
	first := job.AwaitStep()

	cpu := harness.Requests(corev1.ResourceList{"cpu": resource.MustParse("200m")})
	urgent := w.Create(w.NewJob("pytorchjob", harness.OnePod(), cpu, harness.Label(queues.PriorityLabel, "high")))
	w.AwaitSuccess(urgent)
	next := job.AwaitResume(first.Time)

	require.Equal(t, []int{first.N + 1}, job.Resumes(), "it has finished the step that was under way")
	require.Equal(t, first.N+2, next.N)
	requireNoStepLost(t, job, 1)
	w.Delete(job.Unstructured)
	w.OK(w.App.Remove(w.Ctx))
}
