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
	"example.com/training-operator/internal/jobs"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/manager/control"
	"example.com/training-operator/internal/manager/store"
)

// Resume resumes the jobs of a kind that have the label for that, once their old pods are gone. An empty namespace means all.
func Resume(ctx context.Context, env *control.Env, kind *jobs.Kind, namespace string) error {
	selection := kube.Selection{Kind: kind.Kind, Namespace: namespace, Labels: components.ResumeLabel, MetadataOnly: true}
	r := &resumer{env, kind, store.Whole[metav1.PartialObjectMetadata](env.Client, selection)}
	if err := store.Start(ctx, r.jobs); err != nil {
		return err
	}
	return env.Run(ctx, control.Reconciler{Name: "resume-" + kind.Option, Reconcile: r.reconcile, Watch: control.Each(r.jobs)})
}

// OldPod returns the name of a pod that a job has from before it was suspended, or nothing.
func OldPod(ctx context.Context, client *kube.Client, kind *jobs.Kind, namespace, name string, uid types.UID) (pod string, err error) {
	err = kind.EachPod(ctx, client, namespace, name, func(p *corev1.Pod) error {
		owner := metav1.GetControllerOf(p)
		// One that still runs is about to be deleted.
		if owner != nil && (owner.UID == uid || !kind.IsV1()) && (p.DeletionTimestamp != nil || !kube.Ended(p.Status.Phase)) {
			pod = p.Name
		}
		return nil
	})
	return pod, err
}

// A resumer finishes what the webhook has put off, or a restart has begun.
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
