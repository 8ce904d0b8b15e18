// Package recovery has the reconcilers that keep a job from hanging or failing for want of its own controller's notice.
package recovery

import (
	"context"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"example.com/training-operator/internal/components"
	"example.com/training-operator/internal/deadlines"
	"example.com/training-operator/internal/jobs"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/manager/control"
	"example.com/training-operator/internal/manager/store"
)

// V1Jobs keeps the deadlines of one v1 kind, and resumes its jobs once their old pods are gone. An empty namespace means all.
func V1Jobs(ctx context.Context, env *control.Env, kind *jobs.Kind, namespace string) error {
	d := &deadlineKeeper{env, store.New(env.Client, kube.Selection{Kind: kind.Kind, Namespace: namespace, Fields: deadlines.Selector}, deadlineOf(kind))}
	r := &resumer{env, kind, store.Whole[metav1.PartialObjectMetadata](env.Client,
		kube.Selection{Kind: kind.Kind, Namespace: namespace, Labels: components.ResumeLabel, MetadataOnly: true})}
	if err := store.Start(ctx, d.deadlines, r.jobs); err != nil {
		return err
	}
	return env.RunAll(ctx,
		control.Reconciler{Name: "deadlines-" + kind.Option, Reconcile: d.reconcile, Watch: control.Each(d.deadlines)},
		control.Reconciler{Name: "resume-" + kind.Option, Reconcile: r.reconcile, Watch: control.Each(r.jobs)},
	)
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

// OldPod returns the name of a pod that would count as a failure of a v1 job if that were resumed now, or nothing.
func OldPod(ctx context.Context, client *kube.Client, kind *jobs.Kind, namespace, name string, uid types.UID) (pod string, err error) {
	err = kind.EachPod(ctx, client, namespace, name, func(p *corev1.Pod) error {
		owner := metav1.GetControllerOf(p)
		// One that still runs is about to be deleted.
		if owner != nil && owner.UID == uid && (p.DeletionTimestamp != nil || !kube.Ended(p.Status.Phase)) {
			pod = p.Name
		}
		return nil
	})
	return pod, err
}

// A resumer finishes what the webhook has put off.
type resumer struct {
	env  *control.Env
	kind *jobs.Kind
	jobs *store.Store[metav1.PartialObjectMetadata]
}

const podPollInterval = time.Second

func (r *resumer) reconcile(ctx context.Context, key string) (time.Time, error) {
	job := r.jobs.Get(key)
	if job == nil {
		return time.Time{}, nil
	}
	if pod, err := OldPod(ctx, r.env.Client, r.kind, job.Namespace, job.Name, job.UID); pod != "" || err != nil {
		return r.env.Clock.Now().Add(podPollInterval), err
	}
	ref := r.kind.Ref(job.Namespace, job.Name)
	err := r.env.Client.JSONPatch(ctx, ref, []kube.PatchOp{
		kube.Expect("/metadata/uid", job.UID),
		kube.Remove("/metadata/labels/" + kube.PointerTo(components.ResumeLabel)),
		kube.Set("/"+strings.ReplaceAll(r.kind.SuspendField(), ".", "/"), false),
	})
	if err == nil {
		r.env.Record(ctx, kube.JobEvent{
			Job: kube.Job{Ref: ref, UID: job.UID}, Cause: fmt.Sprint(job.Generation, job.ResourceVersion), Type: corev1.EventTypeNormal, Reason: "Resumed",
			Message: "The job's old pods are gone, so the manager has resumed it.",
		})
	}
	return time.Time{}, err
}
