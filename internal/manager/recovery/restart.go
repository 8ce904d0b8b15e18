package recovery

import (
	"context"
	"slices"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/training-operator/internal/components"
	"example.com/training-operator/internal/jobs"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/manager/control"
	"example.com/training-operator/internal/queues"
)

// This file restarts a running job as a whole, or ends it. Each step may be repeated.

// restartEnding marks a Workload that the manager has set aside outside its own queues.
const restartEnding = " The job is queued again."

// Restart has all of a job's pods replaced. It goes through a suspension, since deleting the pods would fail some kinds.
func Restart(ctx context.Context, env *control.Env, job jobs.Job, why string) error {
	w, err := workloadOf(ctx, env, job)
	switch {
	case err != nil:
		return err
	case w == nil:
		return suspend(ctx, env, job, map[string]string{components.ResumeLabel: "true"})
	case !w.HoldsQuota() || w.IsMoving():
		return nil
	case env.Settings().Queues != nil:
		return w.MarkMisplaced(queues.Attempts{}, why).Apply(ctx, env.Client)
	}
	return w.Stop(queues.SetAside, why+restartEnding, env.Clock.Now()).Apply(ctx, env.Client)
}

// FinishRestart gives Kueue back a job that Restart has set aside in users' own queues. It reports whether that is done.
func FinishRestart(ctx context.Context, env *control.Env, job jobs.Job) (done bool, err error) {
	w, err := workloadOf(ctx, env, job)
	if w == nil {
		return err == nil, err
	}
	if _, why := w.Stopped(); !w.IsSetAside() || !strings.HasSuffix(why, restartEnding) {
		return true, nil
	}
	if w.Status.Admission != nil {
		return false, nil
	}
	return true, w.Resume("").Apply(ctx, env.Client)
}

func workloadOf(ctx context.Context, env *control.Env, job jobs.Job) (*queues.Workload, error) {
	if job.Queue == "" || !env.Settings().HasKueue {
		return nil, nil
	}
	return queues.WorkloadOf(ctx, env.Client, kube.Job{Ref: job.Ref(), UID: job.UID})
}

func suspend(ctx context.Context, env *control.Env, job jobs.Job, labels map[string]string) error {
	patch := job.Kind.SuspendPatch(true)
	patch["metadata"] = metav1.ObjectMeta{UID: job.UID, Labels: labels}
	return env.Client.PatchJob(ctx, job.Ref(), patch)
}

// FailsWithItsPod reports whether any crash of a pod fails its Job. A patch or a copy of a runtime may have another policy.
func FailsWithItsPod(ctx context.Context, env *control.Env, pod *corev1.Pod) (bool, error) {
	owner := metav1.GetControllerOf(pod)
	if owner == nil {
		return false, nil
	}
	job, err := kube.Get[batchv1.Job](ctx, env.Client, kube.BatchJob.Ref(pod.Namespace, owner.Name))
	if job == nil || job.UID != owner.UID || job.Spec.PodFailurePolicy == nil {
		return false, err
	}
	for _, rule := range job.Spec.PodFailurePolicy.Rules {
		if rule.Action != batchv1.PodFailurePolicyActionFailJob {
			break
		}
		if codes := rule.OnExitCodes; codes != nil && codes.ContainerName == nil && codes.Operator == batchv1.PodFailurePolicyOnExitCodesOpNotIn && slices.Equal(codes.Values, []int32{0}) {
			return true, nil
		}
	}
	return false, nil
}

// FailBatchJob ends the Job of a TrainJob's pod. Its JobSet then restarts and counts that, or fails, as its failure policy says.
func FailBatchJob(ctx context.Context, env *control.Env, pod *corev1.Pod) error {
	owner := metav1.GetControllerOf(pod)
	if owner == nil || owner.Kind != kube.BatchJob.Name {
		return nil
	}
	patch := []kube.PatchOp{kube.Expect("/metadata/uid", owner.UID), kube.Set("/spec/activeDeadlineSeconds", 1)}
	return env.Client.JSONPatch(ctx, kube.BatchJob.Ref(pod.Namespace, owner.Name), patch)
}

// FailV1Job gives a job the condition that its operator would. The operator then replaces no pod.
func FailV1Job(ctx context.Context, env *control.Env, job jobs.Job, reason, why string) error {
	now := metav1.NewTime(time.Now())
	condition := struct {
		metav1.Condition
		LastUpdateTime metav1.Time `json:"lastUpdateTime"`
	}{metav1.Condition{Type: "Failed", Status: metav1.ConditionTrue, Reason: reason, Message: why, LastTransitionTime: now}, now}
	return env.Client.PatchStatus(ctx, job.Ref(), []kube.PatchOp{
		kube.Expect("/metadata/uid", job.UID),
		kube.Set("/status/conditions/-", condition),
		kube.Set("/status/completionTime", now),
	})
}

// Stop is for a job that cannot be failed. It stays suspended, without its pods and its quota, until someone resumes it.
func Stop(ctx context.Context, env *control.Env, job jobs.Job, why string) error {
	w, err := workloadOf(ctx, env, job)
	switch {
	case err != nil:
		return err
	case w == nil:
		return suspend(ctx, env, job, nil)
	case !w.Active():
		return nil
	}
	why += " To run it again: " + queues.RequeueCommand(w.Namespace, w.Name)
	return w.Stop(queues.OverTime, why, env.Clock.Now()).Apply(ctx, env.Client)
}
