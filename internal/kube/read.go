package kube

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const pageSize = "250"

type page[T any] struct {
	Metadata metav1.ListMeta `json:"metadata"`
	Items    []T             `json:"items"`
}

// read returns nil if the object, or its whole kind, does not exist.
func read[T any](ctx context.Context, c *Client, ref Ref, accept string, query url.Values) (*T, error) {
	body, err := c.do(ctx, request{action: "read " + ref.String(), method: http.MethodGet, path: ref.path(), accept: accept, query: query})
	if apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return decode[T](ref, body)
}

// Get reads an object, or returns nil if there is none.
func Get[T any](ctx context.Context, c *Client, ref Ref) (*T, error) {
	// Other types may be a mere part of their kind, which only JSON can fill.
	switch any(new(T)).(type) {
	case *appsv1.Deployment, *appsv1.StatefulSet:
		return read[T](ctx, c, ref, acceptProtobuf, nil)
	}
	return read[T](ctx, c, ref, acceptJSON, nil)
}

// Meta reads only an object's metadata, or returns nil if there is no object.
func (c *Client) Meta(ctx context.Context, ref Ref) (*metav1.ObjectMeta, error) {
	object, err := read[metav1.PartialObjectMetadata](ctx, c, ref, acceptMeta, nil)
	if object == nil {
		return nil, err
	}
	return &object.ObjectMeta, nil
}

// ReachService has the API server fetch a path from a Service's HTTPS port.
func (c *Client) ReachService(ctx context.Context, service Ref, path string) error {
	service.Name = "https:" + service.Name + ":443"
	_, err := c.do(ctx, request{action: "reach " + service.String(), method: http.MethodGet, path: service.path() + "/proxy" + path})
	return err
}

// Discoverable reports whether clients can find a CRD's resource yet.
func (c *Client) Discoverable(ctx context.Context, crd, version string) (bool, error) {
	resource, group, _ := strings.Cut(crd, ".")
	list, err := Get[metav1.APIResourceList](ctx, c, Ref{Kind: Kind{Group: group, Version: version}})
	if list == nil {
		return false, err
	}
	return slices.ContainsFunc(list.APIResources, func(r metav1.APIResource) bool { return r.Name == resource }), nil
}

// Serves reports whether the cluster serves a kind's group at that version.
func (c *Client) Serves(ctx context.Context, kind Kind) (bool, error) {
	list, err := Get[struct{}](ctx, c, Ref{Kind: Kind{Group: kind.Group, Version: kind.Version}})
	return list != nil, err
}

// List reads the objects that match a label selector, from the watch cache.
// L is the kind's own list type.
func List[L any](ctx context.Context, c *Client, kind Kind, namespace, selector string) (L, error) {
	return readList[L](ctx, c, kind.Ref(namespace, ""), Selector{Labels: selector, Cached: true}.query())
}

// ListFresh is List for all objects of a kind, with no lag.
func ListFresh[L any](ctx context.Context, c *Client, kind Kind) (L, error) {
	return readList[L](ctx, c, kind.Ref("", ""), nil)
}

// ListByField is List with a field selector.
func ListByField[L any](ctx context.Context, c *Client, kind Kind, namespace, selector string) (L, error) {
	return readList[L](ctx, c, kind.Ref(namespace, ""), Selector{Fields: selector, Cached: true}.query())
}

func readList[L any](ctx context.Context, c *Client, collection Ref, query url.Values) (L, error) {
	list, err := read[L](ctx, c, collection, acceptProtobuf, query)
	if list == nil {
		list = new(L)
	}
	return *list, err
}

// ListMeta is List for metadata alone. It returns nil, rather than an empty
// inventory, if the cluster does not serve the kind.
func (c *Client) ListMeta(ctx context.Context, kind Kind, namespace, selector string) (Inventory, error) {
	list, err := read[metav1.PartialObjectMetadataList](ctx, c, kind.Ref(namespace, ""), acceptMetaList, Selector{Labels: selector, Cached: true}.query())
	if list == nil {
		return nil, err
	}
	found := Inventory{}
	for i := range list.Items {
		meta := &list.Items[i].ObjectMeta
		found[kind.Ref(meta.Namespace, meta.Name)] = meta
	}
	return found, nil
}
