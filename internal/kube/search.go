package kube

import (
	"context"
	"net/url"

	corev1 "k8s.io/api/core/v1"
)

// A Selector narrows a list. An empty part matches everything.
type Selector struct {
	Namespace      string
	Labels, Fields string
	// Cached takes all matches at once from the API server's cache, which may be a moment behind. A read from etcd decodes every object, matching or not.
	Cached bool
}

func (s Selector) query() url.Values {
	query := url.Values{"limit": {pageSize}, "labelSelector": {s.Labels}, "fieldSelector": {s.Fields}}
	if s.Cached {
		query.Del("limit")
		query.Set("resourceVersion", "0")
	}
	return query
}

// Search visits the objects that match a selector, a page at a time. It stops at visit's first error.
func Search[T any](ctx context.Context, c *Client, kind Kind, s Selector, visit func(*T) error) error {
	_, err := eachPage(ctx, c, kind.Ref(s.Namespace, ""), acceptJSON, s.query(), visit)
	return err
}

// EachPod is Search for whole pods, which protobuf carries far more cheaply.
func (c *Client) EachPod(ctx context.Context, s Selector, visit func(*corev1.Pod) error) error {
	return eachWhole(ctx, c, Pod, s, func(list corev1.PodList) ([]corev1.Pod, string) { return list.Items, list.Continue }, visit)
}

// EachNode is the same for all nodes.
func (c *Client) EachNode(ctx context.Context, visit func(*corev1.Node) error) error {
	return eachWhole(ctx, c, Node, Selector{}, func(list corev1.NodeList) ([]corev1.Node, string) { return list.Items, list.Continue }, visit)
}

func eachWhole[L, T any](ctx context.Context, c *Client, kind Kind, s Selector, open func(L) (items []T, next string), visit func(*T) error) error {
	for query := s.query(); ; {
		list, err := readList[L](ctx, c, kind.Ref(s.Namespace, ""), query)
		items, next := open(list)
		for i := 0; err == nil && i < len(items); i++ {
			err = visit(&items[i])
		}
		if query.Set("continue", next); err != nil || next == "" {
			return err
		}
	}
}

// eachPage follows a list to its end, and returns its resource version. That is empty if the cluster does not serve the kind.
func eachPage[T any](ctx context.Context, c *Client, collection Ref, accept string, query url.Values, visit func(*T) error) (version string, err error) {
	for {
		list, err := read[page[T]](ctx, c, collection, accept, query)
		if list == nil {
			return "", err
		}
		for i := range list.Items {
			if err := visit(&list.Items[i]); err != nil {
				return "", err
			}
		}
		if list.Metadata.Continue == "" {
			return list.Metadata.ResourceVersion, nil
		}
		query.Set("continue", list.Metadata.Continue)
	}
}
