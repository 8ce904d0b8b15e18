package change

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"example.com/training-operator/internal/jobs"
	"example.com/training-operator/internal/jobs/roles"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/queues"
)

// This file starts the jobs that were waiting when Kueue was turned off.

// kueueIsGone reports whether the charm has turned its own off, and nobody else has installed one since.
func kueueIsGone(ctx context.Context, c *jobs.Cluster) (bool, error) {
	if c.Config.UsesKueue() {
		return false, nil
	}
	ref := kube.CRD.Ref("", queues.WorkloadKind.CRDName())
	crd, err := c.Client.Meta(ctx, ref)
	if crd == nil || !c.App.Owns(ref, crd) {
		return false, err
	}
	configs, err := kube.List[admissionv1.MutatingWebhookConfigurationList](ctx, c.Client, kube.MutatingWebhooks, "", "")
	for _, config := range configs.Items {
		for _, hook := range config.Webhooks {
			if slices.ContainsFunc(hook.Rules, func(r admissionv1.RuleWithOperations) bool {
				return slices.Contains(r.Resources, queues.FlavorKind.Resource)
			}) {
				return false, nil
			}
		}
	}
	return err == nil, err
}

// startStranded takes a job out of its queue, and resumes it.
func startStranded(ctx context.Context, c *jobs.Cluster, j jobs.Job, dryRun bool) error {
	w, err := queues.WorkloadOf(ctx, c.Client, kube.Job{Ref: j.Ref(), UID: j.UID})
	if err != nil {
		return err
	}
	if w != nil && !w.Active() {
		if stop, _ := w.Stopped(); stop != queues.Suspended && !stop.IsTemporary() {
			return skipError("it was held or out of time, and did not wait; to start it too, first run " + queues.RequeueCommand(w.Namespace, w.Name))
		}
	}
	if dryRun {
		return nil
	}
	if err := requireOldPodsGone(ctx, c, j); err != nil {
		return err
	}
	err = kube.Retry(ctx, 5*time.Second, apierrors.IsConflict, func() error { return leaveQueue(ctx, c, j) })
	if err != nil || w == nil {
		return err
	}
	// Kueue would otherwise admit it, for nothing, when it is turned on again.
	_, err = c.Client.DeleteJob(ctx, queues.WorkloadKind.Ref(w.Namespace, w.Name), metav1.Preconditions{UID: &w.UID})
	return err
}

func leaveQueue(ctx context.Context, c *jobs.Cluster, j jobs.Job) error {
	content, err := kube.Get[unstructured.Unstructured](ctx, c.Client, j.Ref())
	if content == nil || content.GetUID() != j.UID {
		return cmp.Or(err, error(errGone))
	}
	job, err := roles.Read(ctx, c.Client, j.Kind, content)
	if err == nil {
		err = job.Ask(make([]queues.Request, len(job.Roles)), "")
	}
	if err != nil {
		return err
	}
	labels := content.GetLabels()
	delete(labels, queues.NameLabel)
	delete(labels, queues.HeldLabel)
	content.SetLabels(labels)
	if err := unstructured.SetNestedField(content.Object, false, strings.Split(j.Kind.SuspendField(), ".")...); err != nil {
		return err
	}
	return c.Client.UpdateJob(ctx, j.Ref(), content)
}
