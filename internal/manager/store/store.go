// Package store caches what the manager needs of a kind. It keeps a small value in place of each
// object, and lists a page at a time, so its memory does not depend on the size of pods and jobs.
package store

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"reflect"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"example.com/training-operator/internal/kube"
)

// A Store holds a value for each object of a selection, by the key NAMESPACE/NAME. Nobody may change one.
type Store[T any] struct{ informer cache.SharedIndexInformer }

// An item is a value in the form that an informer takes. Whole metadata would be larger than most values.
type item[T any] struct {
	namespace, name, version string
	value                    *T
}

func (it *item[T]) GetObjectMeta() metav1.Object {
	return &metav1.ObjectMeta{Namespace: it.namespace, Name: it.name, ResourceVersion: it.version}
}

func (*item[T]) GetObjectKind() schema.ObjectKind { return schema.EmptyObjectKind }

func (it *item[T]) DeepCopyObject() runtime.Object { return new(*it) }

// An Object is the part of a kind that is decoded.
type Object[O any] interface {
	*O
	metav1.Object
}

// New returns a store that is empty until it runs. It leaves out the objects for which keep returns nil.
func New[O, T any, P Object[O]](client *kube.Client, selection kube.Selection, keep func(*O) *T) *Store[T] {
	source := source[O, T, P]{client, selection, keep}
	listWatch := &cache.ListWatch{ListWithContextFunc: source.list, WatchFuncWithContext: source.watch}
	options := cache.SharedIndexInformerOptions{ObjectDescription: selection.Kind.Resource, Indexers: cache.Indexers{}}
	informer := cache.NewSharedIndexInformerWithOptions(cache.ToListWatcherWithWatchListSemantics(listWatch, source), &item[T]{}, options)
	return &Store[T]{informer}
}

// Whole is New for a store that keeps all that is decoded.
func Whole[T any, P Object[T]](client *kube.Client, selection kube.Selection) *Store[T] {
	return New[T, T, P](client, selection, func(object *T) *T { return object })
}

type source[O, T any, P Object[O]] struct {
	client    *kube.Client
	selection kube.Selection
	keep      func(*O) *T
}

// IsWatchListSemanticsUnSupported has the informer call list.
func (source[O, T, P]) IsWatchListSemanticsUnSupported() bool { return true }

func (s source[O, T, P]) itemOf(object P) *item[T] {
	return &item[T]{namespace: object.GetNamespace(), name: object.GetName(), version: object.GetResourceVersion()}
}

func (s source[O, T, P]) list(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
	list := &metav1.List{}
	version, err := kube.Select(ctx, s.client, s.selection, func(object O) {
		it := s.itemOf(&object)
		if it.value = s.keep(&object); it.value != nil {
			list.Items = append(list.Items, runtime.RawExtension{Object: it})
		}
	})
	if err == nil && version == "" {
		err = fmt.Errorf("the cluster does not serve %s", s.selection.Kind.CRDName())
	}
	list.ResourceVersion = version
	return list, err
}

func (s source[O, T, P]) watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	events := make(chan watch.Event)
	watcher := watch.NewProxyWatcher(events)
	ctx, cancel := context.WithCancel(ctx)
	send := func(event watch.EventType, object runtime.Object) {
		select {
		case events <- watch.Event{Type: event, Object: object}:
		case <-ctx.Done():
		}
	}
	go func() {
		<-watcher.StopChan()
		cancel()
	}()
	go func() {
		defer close(events)
		err := kube.Follow(ctx, s.client, s.selection, options.ResourceVersion, func(event watch.EventType, object O) {
			it := s.itemOf(&object)
			if event != watch.Bookmark {
				it.value = s.keep(&object)
			}
			// Most pods are of no concern, and wake no handler.
			if event == watch.Added && it.value == nil {
				event = watch.Bookmark
			} else if event == watch.Modified && it.value == nil {
				event = watch.Deleted
			}
			send(event, it)
		})
		if failure, ok := errors.AsType[*apierrors.StatusError](err); ok {
			send(watch.Error, &failure.ErrStatus)
		}
	}()
	return watcher, nil
}

// Run keeps it current until ctx ends.
func (s *Store[T]) Run(ctx context.Context) { s.informer.RunWithContext(ctx) }

// Synced is closed once it has all that there was at its start.
func (s *Store[T]) Synced() <-chan struct{} { return s.informer.HasSyncedChecker().Done() }

// A Runner is a store of any type.
type Runner interface {
	Run(context.Context)
	Synced() <-chan struct{}
}

// Start runs the stores until ctx ends, and returns once they are full.
func Start(ctx context.Context, stores ...Runner) error {
	for _, s := range stores {
		go s.Run(ctx)
	}
	for _, s := range stores {
		select {
		case <-s.Synced():
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// Get returns nil if there is none.
func (s *Store[T]) Get(key string) *T {
	stored, _, _ := s.informer.GetStore().GetByKey(key)
	return valueOf[T](stored)
}

func valueOf[T any](stored any) *T {
	if it, ok := stored.(*item[T]); ok {
		return it.value
	}
	return nil
}

func values[T any](items []any) iter.Seq[*T] {
	return func(yield func(*T) bool) {
		for _, stored := range items {
			if !yield(valueOf[T](stored)) {
				return
			}
		}
	}
}

// All returns the values in no order.
func (s *Store[T]) All() iter.Seq[*T] { return values[T](s.informer.GetStore().List()) }

// Keys returns those of all values.
func (s *Store[T]) Keys() []string { return s.informer.GetStore().ListKeys() }

// Index returns a function that finds values by what keyOf says of them. Call it before Run.
func (s *Store[T]) Index(name string, keyOf func(*T) string) func(key string) iter.Seq[*T] {
	_ = s.informer.AddIndexers(cache.Indexers{name: func(stored any) ([]string, error) {
		return []string{keyOf(valueOf[T](stored))}, nil
	}})
	return func(key string) iter.Seq[*T] {
		items, _ := s.informer.GetIndexer().ByIndex(name, key)
		return values[T](items)
	}
}

// OnChange calls notify for each value that there is, and then for each change until ctx ends.
// It gives the new value or, for an object that has gone, the last one if that is known.
func (s *Store[T]) OnChange(ctx context.Context, notify func(key string, value *T)) {
	changed := func(stored any) {
		if key, err := cache.DeletionHandlingMetaNamespaceKeyFunc(stored); err == nil {
			notify(key, valueOf[T](stored))
		}
	}
	registration, err := s.informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    changed,
		DeleteFunc: changed,
		UpdateFunc: func(old, stored any) {
			if !reflect.DeepEqual(valueOf[T](old), valueOf[T](stored)) {
				changed(stored)
			}
		},
	})
	// It fails only if the store has stopped.
	if err == nil {
		context.AfterFunc(ctx, func() { _ = s.informer.RemoveEventHandler(registration) })
	}
}
