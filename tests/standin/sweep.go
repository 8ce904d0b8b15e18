package standin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

func v1Resource(group, name string) schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: group, Version: "v1", Resource: name}
}

// The kinds that Juju deletes by label; admission policies are not among them.
// Webhooks go before CRDs, which is the worst order for a guard on CRDs.
var (
	clusterKinds = []schema.GroupVersionResource{
		v1Resource("admissionregistration.k8s.io", "mutatingwebhookconfigurations"),
		v1Resource("admissionregistration.k8s.io", "validatingwebhookconfigurations"),
		v1Resource("apiextensions.k8s.io", "customresourcedefinitions"),
		v1Resource(rbacv1.GroupName, "clusterrolebindings"), v1Resource(rbacv1.GroupName, "clusterroles"),
	}
	namespacedKinds = []schema.GroupVersionResource{
		v1Resource(rbacv1.GroupName, "rolebindings"), v1Resource(rbacv1.GroupName, "roles"),
		v1Resource("apps", "deployments"), v1Resource("apps", "statefulsets"), v1Resource("apps", "daemonsets"),
		v1Resource("", "serviceaccounts"), v1Resource("", "services"), v1Resource("", "configmaps"), v1Resource("", "secrets"),
		v1Resource("networking.k8s.io", "ingresses"),
	}
)

// refusals are the deletions that admission turned down.
type refusals struct {
	mu   sync.Mutex
	list []error
}

// note keeps a refusal, and returns any other failure.
func (r *refusals) note(what string, err error) error {
	if err == nil || apierrors.IsNotFound(err) {
		return nil
	}
	err = fmt.Errorf("cannot delete %s: %w", what, err)
	if !apierrors.IsForbidden(err) && !apierrors.IsInvalid(err) && !apierrors.IsBadRequest(err) && !apierrors.IsInternalError(err) {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.list = append(r.list, err)
	return nil
}

func (r *refusals) all() []error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.list)
}

// SweepErrors returns the deletions that were refused during Remove. Juju stops
// at the first and tries again later; the stand-in goes on, which loses more.
func (a *Application) SweepErrors() []error { return a.refusals.all() }

// SweepErrors returns the deletions that were refused during Destroy.
func (m *Model) SweepErrors() []error { return m.refusals.all() }

// deleteObjects removes Juju's own objects, then those that the webhook labelled.
func (a *Application) deleteObjects(ctx context.Context) error {
	m := a.Model
	return errors.Join(
		a.sweep(ctx, namespacedKinds, m.Name, a.objectMeta("").Labels),
		a.sweep(ctx, clusterKinds, "", a.clusterMeta().Labels),
		a.sweep(ctx, namespacedKinds, m.Name, m.createdBy(a.Name)),
		a.sweep(ctx, clusterKinds, "", m.createdBy(a.Name)),
	)
}

// sweep deletes objects one by one, as remove-application does.
func (a *Application) sweep(ctx context.Context, kinds []schema.GroupVersionResource, namespace string, selector labels.Set) error {
	for _, kind := range kinds {
		client := a.Model.controller.metadata.Resource(kind).Namespace(namespace)
		list, err := client.List(ctx, metav1.ListOptions{LabelSelector: selector.String()})
		if err != nil {
			return fmt.Errorf("cannot list %s: %w", kind.Resource, err)
		}
		for _, item := range list.Items {
			if err := a.refusals.note(kind.Resource+" "+item.Name, client.Delete(ctx, item.Name, metav1.DeleteOptions{})); err != nil {
				return err
			}
		}
	}
	return nil
}

// sweepCollections deletes each kind as a collection, as destroy-model does.
func (m *Model) sweepCollections(ctx context.Context) error {
	for _, kind := range clusterKinds {
		selector := m.labels().String()
		if kind.Resource == "customresourcedefinitions" {
			selector += "," + labelLifecycle + "!=persistent"
		}
		err := m.controller.metadata.Resource(kind).DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{LabelSelector: selector})
		if err := m.refusals.note(kind.Resource, err); err != nil {
			return err
		}
	}
	return nil
}
