package webhooks

import (
	"context"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"example.com/training-operator/internal/input"
	"example.com/training-operator/internal/jobs/roles"
	"example.com/training-operator/internal/queues"
)

// This file has what owners may change of a queued job.

// updateQueuedJob turns a change of suspend into a hold, and keeps the requests that were written out.
func (h handlers) updateQueuedJob(ctx context.Context, r *review) error {
	j, err := h.queuedJob(ctx, r)
	if j == nil || j.entry == nil || !j.isCounted() {
		return err
	}
	if roles.HasWrittenRequests(r.old) && roles.WriteRequests(r.kind, r.object) {
		r.changed = true
	}
	was, is := roles.Suspended(r.kind, r.old), roles.Suspended(r.kind, r.object)
	bySuspend := r.old.GetLabels()[queues.HeldLabel] == queues.HeldBySuspend
	switch {
	case !was && is:
		bySuspend = true
		r.warnings = append(r.warnings, "Kueue suspends the job in a moment. It then stays out of its queue until suspend is set to false")
	case was && !is && bySuspend:
		bySuspend = false
		r.warnings = append(r.warnings, "the job is queued again. It stays suspended until its turn")
	default:
		return r.noteHold(bySuspend)
	}
	// Only Kueue may change the field: it takes from the pod templates what it has added when it suspends a job itself.
	r.changed = true
	if err := unstructured.SetNestedField(r.object.Object, was, strings.Split(r.kind.SuspendField(), ".")...); err != nil {
		return err
	}
	return r.noteHold(bySuspend)
}

// noteHold sets the label by which the manager finds a held job.
func (r *review) noteHold(bySuspend bool) error {
	text := r.object.GetAnnotations()[queues.HoldAnnotation]
	byAnnotation, valid := input.Boolean(text)
	if !valid && strings.TrimSpace(text) != "" {
		return refusal(fmt.Sprintf(`the annotation %s is %s. Set it to "true" to hold the job, or take it off`, queues.HoldAnnotation, input.Quote(text)))
	}
	switch {
	case bySuspend:
		r.setLabel(queues.HeldLabel, queues.HeldBySuspend)
	case byAnnotation:
		r.setLabel(queues.HeldLabel, queues.HeldByAnnotation)
		if r.old != nil && !roles.Suspended(r.kind, r.old) {
			r.warnings = append(r.warnings, "the job runs on, and is held only if it is queued again. Setting suspend to true stops it, and it then loses its pods")
		}
	default:
		r.removeLabel(queues.HeldLabel)
	}
	return nil
}

// checkScale is needed because kubectl scale passes by Kueue's webhook. It takes a running Kueue to queue the larger job again.
func (h handlers) checkScale(ctx context.Context, _ *review) error {
	if queues.KueueIsDown(ctx, h.env.Client) {
		return refusal("Kueue is down, so a larger job would pass by its quota. Scale it when Kueue is back")
	}
	return nil
}
