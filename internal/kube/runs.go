package kube

import (
	"context"
	"net/http"
	"net/url"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Update replaces an object with a JSON manifest, unless it has changed since that one's resource version.
func (c *Client) Update(ctx context.Context, ref Ref, manifest []byte) (*metav1.ObjectMeta, error) {
	return c.doForMeta(ctx, ref, request{action: "update " + ref.String(), method: http.MethodPut, path: ref.path(), query: forReal.query(), body: manifest})
}

// HasMoreThan reports whether there are more objects of a kind, without reading them all.
func (c *Client) HasMoreThan(ctx context.Context, kind Kind, count int) (bool, error) {
	list, err := read[metav1.PartialObjectMetadataList](ctx, c, kind.Ref("", ""), acceptMetaList, url.Values{"limit": {strconv.Itoa(count)}})
	return list != nil && list.Continue != "", err
}

// TryPodLog is PodLog with a time before each line, for a caller that cannot wait for a second try.
func (c *Client) TryPodLog(ctx context.Context, pod Ref, container string, previous bool, lines int) (string, error) {
	query := logQuery(container, previous, lines)
	query.Set("timestamps", "true")
	body, err := c.send(ctx, request{method: http.MethodGet, path: pod.path() + "/log", query: query})
	return string(body), err
}
