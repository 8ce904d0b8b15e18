package harness

import (
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/runs"
)

// RunOf returns a stored job's TrainingRun, or nil.
func (w *World) RunOf(job *unstructured.Unstructured) *runs.Run {
	return Must(runs.Of(w.Ctx, Must(kube.NewClient(w.Config)), job.GetNamespace(), job.GetName(), job.GetUID()))
}

// AwaitRun waits until a job's run passes a check, and returns its status.
func (w *World) AwaitRun(job *unstructured.Unstructured, what string, check func(runs.Status) bool) (status runs.Status) {
	w.T.Helper()
	w.Until("the run of "+job.GetName()+" "+what, func() error {
		run := w.RunOf(job)
		if run == nil {
			return Want(false, "no run")
		}
		status = run.Status
		return Want(check(status), string(Must(json.Marshal(status))))
	})
	return status
}

// RunSays is AwaitRun for a state and a reason.
func (w *World) RunSays(job *unstructured.Unstructured, state, reason string) runs.Status {
	w.T.Helper()
	return w.AwaitRun(job, "is "+state+" "+reason, func(s runs.Status) bool { return s.State == state && s.Reason == reason })
}

// CreateAs submits a job in a user's name, once that user has the right.
func (w *World) CreateAs(user string, job *unstructured.Unstructured) (created *unstructured.Unstructured, err error) {
	config := rest.CopyConfig(w.Config)
	config.Impersonate.UserName = user
	client := Must(dynamic.NewForConfig(config)).Resource(resourceOf(kindOf(job))).Namespace(job.GetNamespace())
	w.Until(user+" may submit jobs", func() error {
		created, err = client.Create(w.Ctx, job, metav1.CreateOptions{})
		return Want(!kube.IsUnauthorized(err), err)
	})
	return created, err
}
