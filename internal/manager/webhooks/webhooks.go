// Package webhooks has the manager's admission webhooks. manifests/manager/webhooks.yaml says when each is called.
package webhooks

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"example.com/training-operator/internal/jobs"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/manager/control"
	"example.com/training-operator/internal/manager/queueing"
	"example.com/training-operator/internal/manager/steering"
)

type handlers struct {
	env      *control.Env
	steering *steering.Steering
	// state returns nil if there are no queues, and fails until they have been read.
	state func() (*queueing.State, error)
}

// Register adds them all to a server.
func Register(server webhook.Server, env *control.Env, steering *steering.Steering, state func() (*queueing.State, error)) {
	h := handlers{env, steering, state}
	for path, handle := range map[string]func(context.Context, *review) error{
		"/mutate-queued-job":     h.completeQueuedJob,
		"/mutate-updated-job":    h.updateQueuedJob,
		"/validate-scale":        h.checkScale,
		"/mutate-gpu-pod":        h.gatePod,
		"/validate-queued-job":   h.checkQueuedJob,
		"/mutate-workload":       h.placeWorkload,
		"/mutate-started-job":    editor(deferGates),
		"/mutate-pod":            h.pinPod,
		"/mutate-event":          calmEvent,
		"/mutate-trainjob":       editor(keepNewerFields),
		"/mutate-mpijob":         editor(completeMPIJob),
		"/mutate-resume":         h.deferResume,
		"/mutate-job":            h.noteSubmission,
		"/mutate-job-pod":        h.completeJobPod,
		"/mutate-jobset":         editor(keepJobSetAffinity),
		"/validate-hang-timeout": checkHangTimeout,
		"/validate-runtime":      h.checkRuntime,
		"/validate-probe":        func(context.Context, *review) error { return nil },
	} {
		server.Register(path, &admission.Webhook{Handler: admission.HandlerFunc(func(ctx context.Context, request admission.Request) admission.Response {
			return h.answer(ctx, request, handle)
		})})
	}
}

// editor makes a handler of one that neither reads the cluster nor fails.
func editor(edit func(*review)) func(context.Context, *review) error {
	return func(_ context.Context, r *review) error {
		edit(r)
		return nil
	}
}

// A review is one request, with what a handler makes of it.
type review struct {
	admission.Request
	// kind is nil unless the object is a job.
	kind *jobs.Kind
	// object is nil for a deletion, and old for a creation.
	object, old *unstructured.Unstructured

	// changed is set by a handler that has edited object.
	changed  bool
	warnings []string
}

// A refusal is an error that turns the request down, in words for the user.
type refusal string

func (r refusal) Error() string { return string(r) }

func (h handlers) answer(ctx context.Context, request admission.Request, handle func(context.Context, *review) error) admission.Response {
	r := &review{Request: request, kind: h.env.KindOf(request.Kind.Group, request.Kind.Kind)}
	var err, oldErr error
	r.object, err = decode(request.Object.Raw, request.Namespace)
	r.old, oldErr = decode(request.OldObject.Raw, request.Namespace)
	if err = errors.Join(err, oldErr); err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	err = handle(ctx, r)
	if refused, ok := errors.AsType[refusal](err); ok {
		return admission.Denied(string(refused))
	} else if err != nil {
		return admission.Errored(http.StatusServiceUnavailable, err)
	}
	if !r.changed {
		return admission.Allowed("").WithWarnings(r.warnings...)
	}
	edited, err := json.Marshal(r.object)
	if err != nil {
		return admission.Errored(http.StatusInternalServerError, err)
	}
	return admission.PatchResponseFromRaw(request.Object.Raw, edited).WithWarnings(r.warnings...)
}

func decode(raw []byte, namespace string) (*unstructured.Unstructured, error) {
	if len(raw) == 0 {
		return nil, nil
	}
	object, err := kube.Parse(raw)
	if err == nil && namespace != "" {
		object.SetNamespace(namespace)
	}
	return object, err
}

// syncPatience is shorter than the API server waits for an answer.
const syncPatience = 4 * time.Second

// queues waits for a replica that has only just been told of them.
func (h handlers) queues(ctx context.Context) (state *queueing.State, err error) {
	err = kube.Retry(ctx, syncPatience, func(error) bool { return true }, func() (err error) {
		state, err = h.state()
		return err
	})
	return state, err
}

func (r *review) isDryRun() bool { return r.DryRun != nil && *r.DryRun }

func (r *review) setLabel(key, value string) {
	r.object.SetLabels(labels.Merge(r.object.GetLabels(), labels.Set{key: value}))
	r.changed = true
}

func (r *review) removeLabel(key string) {
	labels := r.object.GetLabels()
	if _, found := labels[key]; found {
		delete(labels, key)
		r.object.SetLabels(labels)
		r.changed = true
	}
}
