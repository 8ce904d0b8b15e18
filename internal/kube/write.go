package kube

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// neverMatches is older than any object, so an apply that carries it can only create.
const neverMatches = "1"

// ApplyOptions say how to treat the live object.
type ApplyOptions struct {
	// Live is its metadata as last read, or nil if it did not exist.
	Live *metav1.ObjectMeta
	// Exclusive makes the apply fail with a conflict if anyone has written it since.
	Exclusive bool
	// Inherit names the field managers whose fields become the charm's first,
	// so that the apply removes those that are not wanted.
	Inherit []string
}

// immutableFields are those for whose sake an object is deleted and made again. None of these kinds holds anything to lose.
var immutableFields = map[string]string{
	ClusterRoleBinding.Name: "roleRef",
	RoleBinding.Name:        "roleRef",
	ConfigMap.Name:          "immutable",
	"LocalQueue":            "spec.clusterQueue",
}

// Apply makes the live object what it should be.
func (c *Client) Apply(ctx context.Context, object Object, options ApplyOptions) error {
	live, version := options.Live, neverMatches
	if live != nil {
		adopted, err := c.inherit(ctx, object, live, options.Inherit)
		if err != nil {
			return err
		}
		version = adopted.ResourceVersion
	}
	if !options.Exclusive {
		version = ""
	}
	_, err := c.apply(ctx, object, version, acceptMeta, forReal)
	field, replaceable := immutableFields[object.Kind.Name]
	if live != nil && replaceable && apierrors.IsInvalid(err) && strings.Contains(err.Error(), field) {
		if _, err = c.Delete(ctx, object.Ref, live); err == nil {
			_, err = c.apply(ctx, object, "", acceptMeta, forReal)
		}
	}
	if without, found := object.withoutImmutable(err); found {
		if _, err = c.apply(ctx, without, version, acceptMeta, forReal); err == nil {
			_, err = c.apply(ctx, object, "", acceptMeta, forReal)
		}
	}
	return err
}

// withoutImmutable takes out of a runtime the fields that the API server has refused to change.
// Trainer's CRD copies those rules from JobSet's. They do not keep a field from being removed, or added.
func (o Object) withoutImmutable(err error) (without Object, found bool) {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || o.Kind.Name != "ClusterTrainingRuntime" || status.ErrStatus.Details == nil {
		return o, false
	}
	o.content = o.content.DeepCopy()
	for _, cause := range status.ErrStatus.Details.Causes {
		if !strings.Contains(cause.Message, "Value is immutable") || strings.Contains(cause.Field, "[") {
			return o, false
		}
		unstructured.RemoveNestedField(o.content.Object, strings.Split(cause.Field, ".")...)
		found = true
	}
	return o, found
}

// Disown takes the charm's fields out of an object, and leaves those of others.
func (c *Client) Disown(ctx context.Context, ref Ref, live *metav1.ObjectMeta) error {
	empty := &unstructured.Unstructured{}
	empty.SetAPIVersion(ref.Kind.APIVersion())
	empty.SetKind(ref.Kind.Name)
	empty.SetName(ref.Name)
	// With its UID, the apply cannot create the object again.
	empty.SetUID(live.UID)
	_, err := c.apply(ctx, Object{Ref: ref, content: empty}, "", acceptMeta, forReal)
	return err
}

// Preview sends an object through validation and admission, and returns it as it would be stored.
func Preview[T any](ctx context.Context, c *Client, object Object) (*T, error) {
	body, err := c.apply(ctx, object, "", "", dryRun)
	// Apply changes such a field in two writes, of which only the first can be tried.
	if without, found := object.withoutImmutable(err); found {
		body, err = c.apply(ctx, without, "", "", dryRun)
	}
	if err != nil {
		return nil, err
	}
	return decode[T](object.Ref, body)
}

// A mode says in whose name a write is made, and whether it is stored.
type mode struct{ manager, dryRun string }

var (
	forReal = mode{manager: FieldManager}
	dryRun  = mode{manager: FieldManager, dryRun: metav1.DryRunAll}
	onJob   = mode{manager: JobFieldManager}
)

func (m mode) query() url.Values {
	query := url.Values{"fieldManager": {m.manager}}
	if m.dryRun != "" {
		query.Set("dryRun", m.dryRun)
	}
	return query
}

func (c *Client) apply(ctx context.Context, object Object, version, accept string, m mode) ([]byte, error) {
	body, err := object.manifest(version)
	if err != nil {
		return nil, err
	}
	query := m.query()
	query.Set("force", "true")
	query.Set("fieldValidation", "Ignore")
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
	return c.delete(ctx, ref, metav1.Preconditions{UID: &live.UID}, nil)
}

// PurgeCRD deletes a CRD and so every object of its kind.
func (c *Client) PurgeCRD(ctx context.Context, live *metav1.ObjectMeta) error {
	_, err := c.delete(ctx, CRD.Ref("", live.Name), metav1.Preconditions{UID: &live.UID}, nil)
	return err
}

func (c *Client) delete(ctx context.Context, ref Ref, only metav1.Preconditions, graceSeconds *int64) (bool, error) {
	options := metav1.DeleteOptions{GracePeriodSeconds: graceSeconds, Preconditions: &only, PropagationPolicy: new(metav1.DeletePropagationBackground)}
	_, err := c.do(ctx, request{action: "delete " + ref.String(), method: http.MethodDelete, path: ref.path(), body: options})
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	return err == nil, err
}

// Create stores a JSON manifest, and returns its metadata.
func (c *Client) Create(ctx context.Context, kind Kind, namespace string, manifest []byte) (*metav1.ObjectMeta, error) {
	return c.create(ctx, "create a "+kind.Name, kind.Ref(namespace, ""), manifest, forReal)
}

// TryCreate sends a manifest through validation and every webhook, and
// stores nothing. A field that the kind lacks is an error.
func (c *Client) TryCreate(ctx context.Context, kind Kind, namespace string, manifest any) error {
	_, err := c.create(ctx, "submit a dry-run "+kind.Name, kind.Ref(namespace, ""), manifest, dryRun)
	return err
}

func (c *Client) create(ctx context.Context, action string, collection Ref, manifest any, m mode) (*metav1.ObjectMeta, error) {
	query := m.query()
	query.Set("fieldValidation", "Strict")
	return c.doForMeta(ctx, collection, request{action: action, method: http.MethodPost, path: collection.path(), query: query, body: manifest})
}

func (c *Client) doForMeta(ctx context.Context, ref Ref, r request) (*metav1.ObjectMeta, error) {
	r.accept = acceptMeta
	body, err := c.do(ctx, r)
	if err != nil {
		return nil, err
	}
	object, err := decode[metav1.PartialObjectMetadata](ref, body)
	if err != nil {
		return nil, err
	}
	return &object.ObjectMeta, nil
}
