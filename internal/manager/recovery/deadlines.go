// Package recovery has the reconcilers that keep a job from hanging or failing for want of its own controller's notice.
package recovery

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/training-operator/internal/deadlines"
	"example.com/training-operator/internal/jobs"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/manager/control"
	"example.com/training-operator/internal/manager/store"
)

// Deadlines keeps those of one v1 kind. An empty namespace means all.
func Deadlines(ctx context.Context, env *control.Env, kind *jobs.Kind, namespace string) error {
	d := &deadlineKeeper{env, store.New(env.Client, kube.Selection{Kind: kind.Kind, Namespace: namespace, Fields: deadlines.Selector}, deadlineOf(kind))}
	if err := store.Start(ctx, d.deadlines); err != nil {
		return err
	}
	return env.Run(ctx, control.Reconciler{Name: "deadlines-" + kind.Option, Reconcile: d.reconcile, Watch: control.Each(d.deadlines)})
}

type jobWithDeadline struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              deadlines.Spec
	Status            struct{ StartTime, CompletionTime string }
}

type deadline struct {
	job     kube.Job
	started time.Time
	due     time.Time
}

func deadlineOf(kind *jobs.Kind) func(*jobWithDeadline) *deadline {
	return func(j *jobWithDeadline) *deadline {
		// One job with a time that cannot be read must not fail the list of them all.
		var status deadlines.Status
		status.StartTime, _ = time.Parse(time.RFC3339, j.Status.StartTime)
		status.CompletionTime, _ = time.Parse(time.RFC3339, j.Status.CompletionTime)
		due := deadlines.Due(j.Annotations, j.Spec, status)
		if due.IsZero() {
			return nil
		}
		return &deadline{kube.Job{Ref: kind.Ref(j.Namespace, j.Name), UID: j.UID}, status.StartTime, due}
	}
}

type deadlineKeeper struct {
	env       *control.Env
	deadlines *store.Store[deadline]
}

func (k *deadlineKeeper) reconcile(ctx context.Context, key string) (time.Time, error) {
	d := k.deadlines.Get(key)
	now := k.env.Clock.Now()
	if d == nil {
		return time.Time{}, nil
	} else if d.due.After(now) {
		return d.due, nil
	}
	k.env.Record(ctx, kube.JobEvent{
		Job: d.job, Cause: d.started.String(), Type: corev1.EventTypeWarning, Reason: "DeadlinePassed",
		Message: "The job is past its activeDeadlineSeconds. The manager has the operator look at it, which fails it.",
	})
	annotations := map[string]string{deadlines.Annotation: now.UTC().Format(time.RFC3339)}
	return time.Time{}, k.env.Client.PatchJob(ctx, d.job.Ref, map[string]metav1.ObjectMeta{"metadata": {UID: d.job.UID, Annotations: annotations}})
}
