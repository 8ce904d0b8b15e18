package webhooks

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"example.com/training-operator/internal/jobrules"
	"example.com/training-operator/internal/jobs/roles"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/manager/queueing"
	"example.com/training-operator/internal/queues"
	"example.com/training-operator/internal/queues/backlog"
)

// A queuedJob is a review of a job, with the queues that it is judged by.
type queuedJob struct {
	*review
	state *queueing.State
	// entry is nil if the namespace is in none of the charm's queues.
	entry *queues.Queue
	// kinds are those that Kueue queues.
	kinds []kube.Kind
}

// queuedJob returns nil if there are no queues, or the job breaks a rule for which a policy refuses it.
func (h handlers) queuedJob(ctx context.Context, r *review) (*queuedJob, error) {
	state, err := h.queues(ctx)
	settings := h.env.Settings()
	if state == nil || settings.Queues == nil || r.kind == nil || jobrules.Breaks(r.kind.Kind, r.Object.Raw) {
		return nil, err
	}
	j := &queuedJob{review: r, state: state, kinds: settings.Queues.Kinds}
	state.With(func(b *backlog.Backlog) { j.entry = b.QueueOf(r.Namespace) })
	return j, nil
}

// ownerOf names the job that Kueue counts this one as a part of, if there is one.
func (j *queuedJob) ownerOf(job *unstructured.Unstructured) string {
	if job == nil {
		return ""
	}
	owner := metav1.GetControllerOf(job)
	if owner == nil || !slices.Contains(j.kinds, kube.OwnerRef("", owner).Kind) {
		return ""
	}
	return owner.Kind + " " + owner.Name
}

// isCounted reports whether Kueue gives the job a Workload of its own, if it names a queue.
func (j *queuedJob) isCounted() bool {
	return slices.Contains(j.kinds, j.kind.Kind) && j.ownerOf(j.object) == ""
}

func queueOf(job *unstructured.Unstructured) string {
	if job == nil {
		return ""
	}
	return job.GetLabels()[queues.NameLabel]
}

// read returns nil for a job that its own controller's webhook will refuse in better words.
func (h handlers) read(ctx context.Context, j *queuedJob, content *unstructured.Unstructured) (*roles.Job, *queues.Workload, error) {
	job, err := roles.Read(ctx, h.env.Client, j.kind, content)
	if kube.IsUnavailable(err) || kube.IsUnauthorized(err) {
		return nil, nil, err
	} else if err != nil || len(job.Roles) == 0 {
		return nil, nil, nil
	}
	w, err := job.Workload()
	return job, w, err
}

// completeQueuedJob gives a new job its queue, and asks Kueue for its type and placement.
// It does not wait for the namespace's LocalQueue, as Kueue's own webhook would.
func (h handlers) completeQueuedJob(ctx context.Context, r *review) error {
	j, err := h.queuedJob(ctx, r)
	if j == nil || !j.isCounted() {
		return err
	}
	if j.entry != nil && queueOf(r.object) == "" {
		r.setLabel(queues.NameLabel, queues.DefaultQueue)
	}
	if j.entry != nil && roles.NoteWrappedClaims(kube.Field[[]any](r.object.Object, "spec", "components")) {
		r.changed = true
	}
	if j.entry != nil {
		if err := r.noteHold(false); err != nil {
			return err
		}
		// A LimitRange may yet come while the job waits.
		r.changed = roles.WriteRequests(r.kind, r.object) || r.changed
	}
	job, w, err := h.read(ctx, j, r.object.DeepCopy())
	if job == nil {
		return err
	}
	if j.entry != nil && j.state.HasLimitRange(r.Namespace) {
		if err := job.AdoptRuntimeResources(); err != nil {
			return err
		}
	}
	var entry *queues.Queue
	var choosesNodes bool
	j.state.With(func(b *backlog.Backlog) {
		entry, _ = b.Governs(w)
		choosesNodes = entry != nil && (b.Spec.Places() || len(entry.Types) > 0)
	})
	if entry == nil {
		return nil
	}
	if choosesNodes {
		if err := job.Inherit(ctx, h.env.Client); err != nil {
			return err
		}
		if w, err = job.Workload(); err != nil {
			return err
		}
	}
	var requests []queues.Request
	j.state.With(func(b *backlog.Backlog) { requests = b.Requests(w) })
	r.object = job.Unstructured
	r.changed = true
	return job.Ask(requests, "")
}

// placeWorkload keeps a new Workload from Kueue's sight, if it is held, would overtake others, or could exceed a quota.
func (h handlers) placeWorkload(ctx context.Context, r *review) error {
	state, err := h.queues(ctx)
	w := &queues.Workload{}
	if state == nil || r.isDryRun() || json.Unmarshal(r.Object.Raw, w) != nil || !w.Active() {
		return err
	}
	w.Namespace = r.Namespace
	stop, why := queues.OnHold, state.HoldOf(w)
	if why == "" {
		stop, why = queues.SetAside, state.Arrive(w)
	}
	if why == "" {
		return nil
	}
	now := h.env.Clock.Now()
	r.object.SetAnnotations(w.StopAnnotations(stop, why, now))
	r.changed = true
	h.env.Record(ctx, w.Stop(stop, why, now).Event)
	return unstructured.SetNestedField(r.object.Object, false, "spec", "active")
}

// warn tells the submitter at once that a job will wait for ever. It is still accepted, as what it lacks may be about to come.
func (j *queuedJob) warn(w *queues.Workload) {
	say := func(format string, args ...any) {
		j.warnings = append(j.warnings, "this job will not start: "+fmt.Sprintf(format, args...))
	}
	queue := queueOf(j.object)
	priority := j.object.GetLabels()[queues.PriorityLabel]
	j.state.With(func(b *backlog.Backlog) {
		if known := b.Priorities(); priority != "" && !slices.Contains(known, priority) {
			say("there is no priority %s. Use one of %s", priority, strings.Join(known, ", "))
		}
		switch known := b.LocalQueues(j.Namespace); {
		case len(known) == 0:
			say("its namespace has no queue %s. Take out the label %s", queue, queues.NameLabel)
		case !slices.Contains(known, queue):
			say("its namespace has no queue %s. Take out the label %s, or use one of %s", queue, queues.NameLabel, strings.Join(known, ", "))
		case w != nil && b.NeverFits(w) != "":
			say("it %s", b.NeverFits(w))
		}
	})
}
