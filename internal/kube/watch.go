package kube

import (
	"context"
	"encoding/json"
	"fmt"

	"k8s.io/apimachinery/pkg/watch"
)

// Watch passes the objects that match a label selector to see, and then every
// change to them, until ctx or the connection ends.
func Watch[T any](ctx context.Context, c *Client, kind Kind, namespace, selector string, see func(deleted bool, object T)) error {
	collection := kind.Ref(namespace, "")
	stream, err := c.rest.Get().AbsPath(collection.path()).SetHeader("Accept", acceptJSON).
		Param("watch", "true").Param("resourceVersion", "0").Param("labelSelector", selector).Stream(ctx)
	if err != nil {
		return fmt.Errorf("cannot watch %s: %w", collection, err)
	}
	defer func() { _ = stream.Close() }()
	for decoder := json.NewDecoder(stream); ; {
		var event struct {
			Type   watch.EventType
			Object T
		}
		if err := decoder.Decode(&event); err != nil {
			return fmt.Errorf("cannot go on watching %s: %w", collection, err)
		}
		if event.Type != watch.Error && event.Type != watch.Bookmark {
			see(event.Type == watch.Deleted, event.Object)
		}
	}
}
