package kube

import (
	"context"
	"net/http"
	"net/url"
	"strconv"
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

// TailLog returns the last lines that a container wrote, or that its previous run did.
func (c *Client) TailLog(ctx context.Context, pod Ref, container string, lines int, previous bool) (string, error) {
	body, err := c.do(ctx, request{
		action: "read the log of " + pod.String(), method: http.MethodGet, path: pod.path() + "/log",
		query: url.Values{
			"container": {container}, "previous": {strconv.FormatBool(previous)},
			"tailLines": {strconv.Itoa(lines)}, "limitBytes": {strconv.Itoa(1 << 20)},
		},
	})
	return string(body), err
}
