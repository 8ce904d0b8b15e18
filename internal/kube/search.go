package kube

import (
	"context"
	"errors"
	"net/url"
)

// A Selector narrows a list. An empty part matches everything.
type Selector struct {
	Namespace      string
	Labels, Fields string
}

// Search visits the objects that match a selector, a page at a time. It stops at visit's first error.
func Search[T any](ctx context.Context, c *Client, kind Kind, s Selector, visit func(*T) error) error {
	_, err := eachPage(ctx, c, kind.Ref(s.Namespace, ""), acceptJSON, url.Values{"limit": {pageSize}, "labelSelector": {s.Labels}, "fieldSelector": {s.Fields}}, visit)
	return err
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

var errStopped = errors.New("the visitor has seen enough")

// Each is Search until visit returns false.
func Each[T any](ctx context.Context, c *Client, kind Kind, s Selector, visit func(T) bool) error {
	err := Search(ctx, c, kind, s, func(item *T) error {
		if !visit(*item) {
			return errStopped
		}
		return nil
	})
	if errors.Is(err, errStopped) {
		return nil
	}
	return err
}
