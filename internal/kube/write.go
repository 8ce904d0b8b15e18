package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// neverMatches is older than any object, so an apply that carries it can only create.
const neverMatches = "1"

// Apply makes the live object what it should be. live is its metadata as last
// read, or nil if it did not exist. With exclusive set, Apply fails with a
// conflict if anyone has written the object since.
func (c *Client) Apply(ctx context.Context, object Object, live *metav1.ObjectMeta, exclusive bool) error {
	version := neverMatches
	if live != nil {
		adopted, err := c.adopt(ctx, object, live)
		if err != nil {
			return err
		}
		version = adopted.ResourceVersion
	}
	if !exclusive {
		version = ""
	}
	_, err := c.apply(ctx, object, version, acceptMeta, false)
	// A binding's role cannot change, and a binding holds nothing to lose.
	if live != nil && apierrors.IsInvalid(err) && strings.Contains(err.Error(), "roleRef") {
		if _, err = c.Delete(ctx, object.Ref, live); err == nil {
			_, err = c.apply(ctx, object, "", acceptMeta, false)
		}
	}
	return err
}

func (c *Client) apply(ctx context.Context, object Object, version, accept string, dryRun bool) ([]byte, error) {
	body, err := object.manifest(version)
	if err != nil {
		return nil, err
	}
	query := url.Values{"fieldManager": {FieldManager}, "force": {"true"}, "fieldValidation": {"Ignore"}}
	if dryRun {
		query.Set("dryRun", metav1.DryRunAll)
	}
	return c.do(ctx, request{
		action: "apply " + object.String(), method: http.MethodPatch, path: object.path(), query: query,
		accept: accept, contentType: "application/apply-patch+yaml", body: body,
	})
}

// Delete removes the object that live describes, and reports whether it was
// still there. It refuses CRDs, which take every job of their kind with them.
func (c *Client) Delete(ctx context.Context, ref Ref, live *metav1.ObjectMeta) (bool, error) {
	if ref.Kind == CRD {
		return false, fmt.Errorf("cannot delete %s: only the purge-crds action may", ref)
	}
	return c.delete(ctx, ref, live)
}

// PurgeCRD deletes a CRD and so every object of its kind.
func (c *Client) PurgeCRD(ctx context.Context, live *metav1.ObjectMeta) error {
	_, err := c.delete(ctx, CRD.Ref("", live.Name), live)
	return err
}

func (c *Client) delete(ctx context.Context, ref Ref, live *metav1.ObjectMeta) (bool, error) {
	body, err := json.Marshal(metav1.DeleteOptions{
		Preconditions:     &metav1.Preconditions{UID: &live.UID},
		PropagationPolicy: new(metav1.DeletePropagationBackground),
	})
	if err != nil {
		return false, err
	}
	_, err = c.do(ctx, request{action: "delete " + ref.String(), method: http.MethodDelete, path: ref.path(), contentType: "application/json", body: body})
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	return err == nil, err
}

// A patch is a JSON merge patch, in which a nil label is a removal.
type patch struct {
	Metadata *metaPatch `json:"metadata,omitempty"`
	Spec     *specPatch `json:"spec,omitempty"`
}

type specPatch struct {
	Template patch `json:"template"`
}

type metaPatch struct {
	ResourceVersion string                      `json:"resourceVersion,omitempty"`
	Labels          map[string]*string          `json:"labels,omitempty"`
	ManagedFields   []metav1.ManagedFieldsEntry `json:"managedFields,omitempty"`
}

// Relabel sets an object's labels, removes those that are nil, and returns the
// metadata as stored.
func (c *Client) Relabel(ctx context.Context, ref Ref, labels map[string]*string) (*metav1.ObjectMeta, error) {
	return c.patch(ctx, ref, patch{Metadata: &metaPatch{Labels: labels}})
}

// RelabelPods is Relabel for a workload's pod template.
func (c *Client) RelabelPods(ctx context.Context, ref Ref, labels map[string]*string) error {
	_, err := c.patch(ctx, ref, patch{Spec: &specPatch{Template: patch{Metadata: &metaPatch{Labels: labels}}}})
	return err
}

func (c *Client) patch(ctx context.Context, ref Ref, p patch) (*metav1.ObjectMeta, error) {
	body, err := json.Marshal(p)
	if err != nil {
		return nil, err
	}
	body, err = c.do(ctx, request{
		action: "patch " + ref.String(), method: http.MethodPatch, path: ref.path(), query: url.Values{"fieldManager": {FieldManager}},
		accept: acceptMeta, contentType: "application/merge-patch+json", body: body,
	})
	if err != nil {
		return nil, err
	}
	object, err := decode[metav1.PartialObjectMetadata](ref, body)
	if err != nil {
		return nil, err
	}
	return &object.ObjectMeta, nil
}

// TryCreate sends a JSON manifest through validation and every webhook, and
// stores nothing. A field that the kind lacks is an error.
func (c *Client) TryCreate(ctx context.Context, kind Kind, namespace string, manifest []byte) error {
	_, err := c.do(ctx, request{
		action: "submit a dry-run " + kind.Name, method: http.MethodPost, path: kind.Ref(namespace, "").path(),
		query:  url.Values{"dryRun": {metav1.DryRunAll}, "fieldValidation": {"Strict"}},
		accept: acceptMeta, contentType: "application/json", body: manifest,
	})
	return err
}
