package kube

import (
	"context"
	"net/url"
)

// A Selector narrows a list. An empty part matches everything.
type Selector struct {
	Namespace      string
	Labels, Fields string
}

// Search is Each for the objects that match a selector. It stops at visit's first error.
func Search[T any](ctx context.Context, c *Client, kind Kind, s Selector, visit func(*T) error) error {
	query := url.Values{"limit": {pageSize}, "labelSelector": {s.Labels}, "fieldSelector": {s.Fields}}
	for {
		list, err := read[page[T]](ctx, c, kind.Ref(s.Namespace, ""), acceptJSON, query)
		if list == nil {
			return err
		}
		for i := range list.Items {
			if err := visit(&list.Items[i]); err != nil {
				return err
			}
		}
		if list.Metadata.Continue == "" {
			return nil
		}
		query.Set("continue", list.Metadata.Continue)
	}
}
