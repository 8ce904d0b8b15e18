package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// JobFieldManager marks what the charm wrote to a job or its pod. It differs from
// FieldManager so that no job ever looks like an object that the charm applied.
const JobFieldManager = FieldManager + "-action"

// CreateJob stores a JSON manifest. A field that the kind lacks is an error.
func (c *Client) CreateJob(ctx context.Context, ref Ref, manifest []byte) error {
	_, err := c.create(ctx, "create "+ref.String(), ref.Kind.Ref(ref.Namespace, ""), manifest, onJob)
	return err
}

// PatchJob sends a JSON merge patch.
func (c *Client) PatchJob(ctx context.Context, ref Ref, patch any) error {
	_, err := c.patch(ctx, ref, patch, onJob)
	return err
}

// A PatchOp is one operation of a JSON patch, which can reach into a list.
type PatchOp struct {
	Op    string          `json:"op"`
	Path  string          `json:"path"`
	Value json.RawMessage `json:"value,omitempty"`
}

// Set returns the operation that adds or replaces a field.
func Set[T any](path string, value T) PatchOp {
	text, _ := json.Marshal(value)
	return PatchOp{"add", path, text}
}

// Remove returns the operation that removes a field, which must be there.
func Remove(path string) PatchOp { return PatchOp{Op: "remove", Path: path} }

// Expect returns the operation that requires a field to have a value. A nil one stands for a missing field.
func Expect[T any](path string, value T) PatchOp {
	op := Set(path, value)
	op.Op = "test"
	return op
}

// PointerTo spells a map's key as part of a PatchOp's path.
func PointerTo(key string) string { return strings.NewReplacer("~", "~0", "/", "~1").Replace(key) }

// JSONPatch is PatchJob with such operations. It fails with a conflict if one does not fit the object.
func (c *Client) JSONPatch(ctx context.Context, ref Ref, patch []PatchOp) error {
	return c.jsonPatch(ctx, ref, ref.path(), patch)
}

// PatchStatus is JSONPatch for the status.
func (c *Client) PatchStatus(ctx context.Context, ref Ref, patch []PatchOp) error {
	return c.jsonPatch(ctx, ref, ref.path()+"/status", patch)
}

func (c *Client) jsonPatch(ctx context.Context, ref Ref, path string, patch []PatchOp) error {
	_, err := c.doForMeta(ctx, ref, request{
		action: "patch " + ref.String(), method: http.MethodPatch, path: path, query: onJob.query(), contentType: string(types.JSONPatchType), body: patch,
	})
	// An invalid result has causes.
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok && apierrors.IsInvalid(err) && (status.ErrStatus.Details == nil || len(status.ErrStatus.Details.Causes) == 0) {
		return apierrors.NewConflict(schema.GroupResource{Group: ref.Kind.Group, Resource: ref.Kind.Resource}, ref.Name, err)
	}
	return err
}

// UpdateJob replaces a job, unless it has changed since its resource version.
func (c *Client) UpdateJob(ctx context.Context, ref Ref, job *unstructured.Unstructured) error {
	_, err := c.doForMeta(ctx, ref, request{action: "update " + ref.String(), method: http.MethodPut, path: ref.path(), query: onJob.query(), body: job})
	return err
}

// DeleteJob deletes a job and its pods, and reports whether it was still there.
// It fails with a conflict unless the job meets the preconditions.
func (c *Client) DeleteJob(ctx context.Context, ref Ref, preconditions metav1.Preconditions) (bool, error) {
	if !ref.Kind.Namespaced || ref.Name == "" {
		return false, fmt.Errorf("cannot delete %s: it is not one job", ref)
	}
	return c.delete(ctx, ref, preconditions, nil)
}

// A Job is a user's job, as an Event names it.
type Job struct {
	Ref
	UID types.UID
}

// A JobEvent tells a job's owner what the charm has done to it.
type JobEvent struct {
	Job Job
	// Cause tells this Event from others of the same reason. One is left only once for each.
	Cause                 string
	Type, Reason, Message string
}

// Record leaves an Event on a job.
func (c *Client) Record(ctx context.Context, e JobEvent) error {
	job := e.Job
	now := metav1.Now()
	event := corev1.Event{
		TypeMeta:   metav1.TypeMeta{APIVersion: Event.APIVersion(), Kind: Event.Name},
		ObjectMeta: metav1.ObjectMeta{Name: strings.TrimRight(fmt.Sprintf("%.200s", job.Name), ".-") + "." + Digest(string(job.UID), e.Cause, e.Reason)},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: job.Kind.APIVersion(), Kind: job.Kind.Name, Namespace: job.Namespace, Name: job.Name, UID: job.UID,
		},
		Type: e.Type, Reason: e.Reason, Message: e.Message,
		Source: corev1.EventSource{Component: FieldManager}, FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}
	_, err := c.create(ctx, "create an Event", Event.Ref(job.Namespace, ""), event, forReal)
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}
