package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// JobFieldManager marks what the charm wrote to a job or its pod. It differs from
// FieldManager so that no job ever looks like an object that the charm applied.
const JobFieldManager = FieldManager + "-action"

// CreateJob stores a JSON manifest. A field that the kind lacks is an error.
func (c *Client) CreateJob(ctx context.Context, ref Ref, manifest []byte) error {
	_, err := c.do(ctx, request{
		action: "create " + ref.String(), method: http.MethodPost, path: ref.Kind.Ref(ref.Namespace, "").path(),
		query:  url.Values{"fieldManager": {JobFieldManager}, "fieldValidation": {"Strict"}},
		accept: acceptMeta, contentType: "application/json", body: manifest,
	})
	return err
}

// PatchJob sends a JSON merge patch.
func (c *Client) PatchJob(ctx context.Context, ref Ref, patch []byte) error {
	_, err := c.do(ctx, request{
		action: "patch " + ref.String(), method: http.MethodPatch, path: ref.path(), query: url.Values{"fieldManager": {JobFieldManager}},
		accept: acceptMeta, contentType: "application/merge-patch+json", body: patch,
	})
	return err
}

// DeleteJob deletes a job and its pods. It fails with a conflict unless the job meets the preconditions.
func (c *Client) DeleteJob(ctx context.Context, ref Ref, preconditions metav1.Preconditions) error {
	if !ref.Kind.Namespaced || ref.Name == "" {
		return fmt.Errorf("cannot delete %s: it is not one job", ref)
	}
	body, err := json.Marshal(metav1.DeleteOptions{Preconditions: &preconditions, PropagationPolicy: new(metav1.DeletePropagationBackground)})
	if err != nil {
		return err
	}
	_, err = c.do(ctx, request{action: "delete " + ref.String(), method: http.MethodDelete, path: ref.path(), contentType: "application/json", body: body})
	return err
}
