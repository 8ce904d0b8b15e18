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

var errStopped = errors.New("the visitor has seen enough")

// Each is Search for every object of a kind, until visit returns false. An empty namespace means all.
func Each[T any](ctx context.Context, c *Client, kind Kind, namespace string, visit func(T) bool) error {
	err := Search(ctx, c, kind, Selector{Namespace: namespace}, func(item *T) error {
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
