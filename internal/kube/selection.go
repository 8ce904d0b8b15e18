package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/watch"
)

// A Selection is some objects of one kind: those with the labels, or the one with the name.
type Selection struct {
	Kind                    Kind
	Namespace, Labels, Name string
	// Fields is a field selector. It only saves work: a server that lacks the fields sends every object.
	Fields string
	// MetadataOnly spares the API server from sending specs, schemas and keys.
	MetadataOnly bool
}

func (s Selection) collection() Ref { return s.Kind.Ref(s.Namespace, "") }

func (s Selection) query() url.Values {
	if s.Name != "" {
		return url.Values{"fieldSelector": {"metadata.name=" + s.Name}}
	}
	return url.Values{"labelSelector": {s.Labels}, "fieldSelector": {s.Fields}}
}

func (s Selection) accept(asMetadata string) string {
	if s.MetadataOnly {
		return acceptJSON + asMetadata
	}
	return acceptJSON
}

// withoutFields returns the selection to try when the server has refused this one's fields.
func (s Selection) withoutFields(err error) (Selection, bool) {
	refused := s.Fields != "" && apierrors.IsBadRequest(err)
	s.Fields = ""
	return s, refused
}

// Select visits the objects as they are now, and returns the resource version
// to watch from. That is empty if the cluster does not serve the kind.
func Select[T any](ctx context.Context, c *Client, s Selection, visit func(T)) (version string, err error) {
	query := s.query()
	query.Set("limit", pageSize)
	// One page of a selector that matches little scans every object, and a cache that never fills is of no use.
	query.Set("timeout", "60s")
	version, err = eachPage(ctx, c, s.collection(), s.accept(asMetaList), query, func(object *T) error { visit(*object); return nil })
	if wider, refused := s.withoutFields(err); refused {
		return Select(ctx, c, wider, visit)
	}
	return version, err
}

// Follow reports each change after a resource version, and bookmarks, until the
// API server ends the request.
func Follow[T any](ctx context.Context, c *Client, s Selection, version string, visit func(watch.EventType, T)) error {
	call := c.rest.Get().AbsPath(s.collection().path()).SetHeader("Accept", s.accept(asMeta)).MaxRetries(0).
		Param("watch", "true").Param("allowWatchBookmarks", "true").Param("resourceVersion", version)
	for name, values := range s.query() {
		call.Param(name, values[0])
	}
	stream, err := call.Stream(ctx)
	if wider, refused := s.withoutFields(err); refused {
		return Follow(ctx, c, wider, version, visit)
	}
	if err == nil {
		defer func() { _ = stream.Close() }()
		err = followEvents(stream, visit)
	}
	if err != nil {
		return fmt.Errorf("cannot watch %s: %w", s.collection(), err)
	}
	return nil
}

func followEvents[T any](stream io.Reader, visit func(watch.EventType, T)) error {
	for decoder := json.NewDecoder(stream); ; {
		var event struct {
			Type   watch.EventType
			Object json.RawMessage
		}
		if err := decoder.Decode(&event); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if event.Type == watch.Error {
			failure := new(apierrors.StatusError)
			err := json.Unmarshal(event.Object, &failure.ErrStatus)
			return errors.Join(failure, err)
		}
		var object T
		if err := json.Unmarshal(event.Object, &object); err != nil {
			return err
		}
		visit(event.Type, object)
	}
}
