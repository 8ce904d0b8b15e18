package harness

import (
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/yaml"

	"training-operator/internal/kube"
)

// V1Kinds are the default job-kinds.
var V1Kinds = []string{"pytorchjob", "tfjob", "mpijob", "xgboostjob", "paddlejob", "jaxjob"}

// Example returns the smallest job of a kind, from fixtures/KIND.yaml, in the
// jobs' namespace. edits are pairs of old and new text.
func (w *World) Example(kind string, edits ...string) *unstructured.Unstructured {
	w.T.Helper()
	return w.JobFrom("tests/harness/fixtures/"+kind+".yaml", edits...)
}

// JobFrom is Example for any file of the checkout.
func (w *World) JobFrom(path string, edits ...string) *unstructured.Unstructured {
	w.T.Helper()
	job := &unstructured.Unstructured{}
	require.NoError(w.T, yaml.Unmarshal([]byte(strings.NewReplacer(edits...).Replace(w.File(path))), job))
	job.SetNamespace(w.Jobs)
	return job
}

// ClientFor returns a client for a job's kind and namespace.
func (w *World) ClientFor(job *unstructured.Unstructured) dynamic.ResourceInterface {
	return w.Client(kindOf(job), job.GetNamespace())
}

func kindOf(job *unstructured.Unstructured) kube.Kind {
	gvk := job.GroupVersionKind()
	return kube.Kind{Group: gvk.Group, Version: gvk.Version, Resource: strings.ToLower(gvk.Kind) + "s", Namespaced: true}
}

// Try submits a job as a dry run.
func (w *World) Try(job *unstructured.Unstructured) error {
	_, err := w.ClientFor(job).Create(w.Ctx, job, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	return err
}

// Submit submits the example of a kind as a dry run.
func (w *World) Submit(kind string) error { return w.Try(w.Example(kind, "hello-", "dry-")) }

// Refused waits until new jobs of a kind are turned away in plain words.
func (w *World) Refused(kind string) {
	w.T.Helper()
	w.Until(kind+" is refused", func() error {
		err := w.Submit(kind)
		return Want(err != nil && strings.Contains(err.Error(), "add "+kind+" to the job-kinds option") && !kube.IsWebhookFailure(err), err)
	})
}

// Create submits a job for real.
func (w *World) Create(job *unstructured.Unstructured) *unstructured.Unstructured {
	w.T.Helper()
	created, err := w.ClientFor(job).Create(w.Ctx, job, metav1.CreateOptions{})
	require.NoError(w.T, err)
	return created
}

// PodsOf returns a job's pods, once it has at least n.
func (w *World) PodsOf(job *unstructured.Unstructured, n int) (pods []corev1.Pod) {
	w.T.Helper()
	label := "training.kubeflow.org/job-name="
	if job.GetKind() == "TrainJob" {
		label = "jobset.sigs.k8s.io/jobset-name="
	}
	w.Until(job.GetName()+" has pods", func() error {
		pods = Must(w.Clientset.CoreV1().Pods(job.GetNamespace()).List(w.Ctx, metav1.ListOptions{LabelSelector: label + job.GetName()})).Items
		return Want(len(pods) >= n, len(pods))
	})
	return pods
}

// Await waits until a job has a condition, such as Succeeded.
func (w *World) Await(job *unstructured.Unstructured, condition string) {
	w.T.Helper()
	w.K("-n", job.GetNamespace(), "wait", job.GetKind()+"/"+job.GetName(), "--for=condition="+condition, "--timeout=90s")
}

// AwaitSuccess waits until a job has succeeded, whatever its kind calls that.
func (w *World) AwaitSuccess(job *unstructured.Unstructured) {
	w.T.Helper()
	w.Await(job, map[bool]string{true: "Complete", false: "Succeeded"}[job.GetKind() == "TrainJob"])
}

// A Job is a user's job that must survive whatever a test does.
type Job struct {
	*unstructured.Unstructured
	w   *World
	pod corev1.Pod
}

// LongJob returns the example of a kind, made to run until Finish.
func (w *World) LongJob(kind string) *unstructured.Unstructured {
	return w.Example(kind, "hello-", Unique("long")+"-", "'echo ", "'until [ -e /dev/shm/done ]; do sleep 1; done; echo ", "numNodes: 2", "numNodes: 1")
}

// StartJob starts a long job of a kind, and waits until its pod runs.
func (w *World) StartJob(kind string) Job {
	w.T.Helper()
	job := Job{Unstructured: w.Create(w.LongJob(kind)), w: w}
	w.Until("the job runs", func() error {
		job.pod = w.PodsOf(job.Unstructured, 1)[0]
		return Want(job.pod.Status.Phase == corev1.PodRunning, job.pod.Status.Phase)
	})
	return job
}

// Intact requires that the job and its pod are the same ones, and still run.
func (j Job) Intact() {
	t := j.w.T
	t.Helper()
	live, err := j.w.ClientFor(j.Unstructured).Get(j.w.Ctx, j.GetName(), metav1.GetOptions{})
	require.NoError(t, err)
	require.Equal(t, j.GetUID(), live.GetUID())
	require.Nil(t, live.GetDeletionTimestamp())
	pod := j.w.PodsOf(live, 1)[0]
	require.Equal(t, j.pod.UID, pod.UID)
	require.Equal(t, corev1.PodRunning, pod.Status.Phase)
	require.Zero(t, pod.Status.ContainerStatuses[0].RestartCount)
}

// Finish lets the job end, and waits until a controller has seen that.
func (j Job) Finish() {
	j.w.T.Helper()
	j.Intact()
	j.w.K("-n", j.GetNamespace(), "exec", j.pod.Name, "--", "touch", "/dev/shm/done")
	j.w.AwaitSuccess(j.Unstructured)
}

// Traffic is what became of steady submissions.
type Traffic struct {
	Sent   int
	Failed []error
}

func (t Traffic) String() string {
	return fmt.Sprintf("%d of %d submissions failed", len(t.Failed), t.Sent)
}

// UnderTraffic submits dry-run jobs of a kind, 20 a second, during do and until
// every old controller pod is gone.
func (w *World) UnderTraffic(kind string, do func()) (traffic Traffic) {
	w.T.Helper()
	job, stop := w.Example(kind, "hello-", "dry-"), make(chan struct{})
	var sender sync.WaitGroup
	sender.Go(func() {
		ticker := time.NewTicker(50 * time.Millisecond)
		defer ticker.Stop()
		for range 20000 {
			traffic.Sent++
			if err := w.Try(job); err != nil {
				traffic.Failed = append(traffic.Failed, err)
			}
			select {
			case <-stop:
				return
			case <-ticker.C:
			}
		}
	})
	defer func() {
		close(stop)
		sender.Wait()
		w.T.Log(traffic)
	}()
	do()
	w.Drained()
	return
}

// Drained waits until no controller pod is shutting down.
func (w *World) Drained() {
	w.T.Helper()
	w.Until("old pods are gone", func() error {
		for ref, pod := range w.Metadata("control-plane", kube.Pod) {
			if ref.Namespace == w.Model.Name && pod.DeletionTimestamp != nil {
				return Want(false, ref)
			}
		}
		return nil
	})
}
