package watcher

import (
	"context"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/watch"

	"example.com/training-operator/internal/kube"
)

// A cluster is all that the watcher asks of Kubernetes.
type cluster interface {
	list(ctx context.Context, s kube.Selection) (objects []object, version string, err error)
	watch(ctx context.Context, s kube.Selection, version string, visit func(watch.EventType, object)) error
}

// An apiServer connects anew when its token is refused, which reads the pod's current one.
type apiServer struct {
	connect func() (*kube.Client, error)

	mu     sync.Mutex
	client *kube.Client
}

func (a *apiServer) list(ctx context.Context, s kube.Selection) (objects []object, version string, err error) {
	err = a.with(func(client *kube.Client) (err error) {
		version, err = kube.Select(ctx, client, s, func(o object) { objects = append(objects, o) })
		return err
	})
	return objects, version, err
}

func (a *apiServer) watch(ctx context.Context, s kube.Selection, version string, visit func(watch.EventType, object)) error {
	return a.with(func(client *kube.Client) error {
		return kube.Follow(ctx, client, s, version, visit)
	})
}

func (a *apiServer) with(do func(*kube.Client) error) (err error) {
	a.mu.Lock()
	if a.client == nil {
		a.client, err = a.connect()
	}
	client := a.client
	a.mu.Unlock()
	if err != nil {
		return err
	}
	if err = do(client); apierrors.IsUnauthorized(err) {
		a.mu.Lock()
		if a.client == client {
			a.client = nil
		}
		a.mu.Unlock()
	}
	return err
}
