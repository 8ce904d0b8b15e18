package standin

import (
	"context"
	"errors"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"

	"example.com/training-operator/tests/sandbox"
)

func (a *Application) objectMeta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: name, Labels: labels.Set{labelName: a.Name, labelManagedBy: "juju"}}
}

func (a *Application) clusterMeta() metav1.ObjectMeta {
	meta := a.objectMeta(a.Model.Name + "-" + a.Name)
	meta.Labels = labels.Merge(meta.Labels, a.Model.labels())
	return meta
}

func errOf[T any](_ T, err error) error { return err }

// createObjects makes what Juju makes for an application, and gets its token.
func (a *Application) createObjects(ctx context.Context) error {
	kube, ns, opts := a.Model.controller.kube, a.Model.Name, metav1.CreateOptions{}
	core, rbac := kube.CoreV1(), kube.RbacV1()
	own, selector := a.objectMeta(a.Name), labels.Set{labelName: a.Name}
	subjects := []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Name: a.Name, Namespace: ns}}
	err := errors.Join(
		errOf(core.ServiceAccounts(ns).Create(ctx, &corev1.ServiceAccount{ObjectMeta: own}, opts)),
		errOf(core.Secrets(ns).Create(ctx, &corev1.Secret{ObjectMeta: a.objectMeta(a.Name + "-application-config")}, opts)),
		errOf(rbac.Roles(ns).Create(ctx, &rbacv1.Role{ObjectMeta: own}, opts)),
		errOf(rbac.RoleBindings(ns).Create(ctx, &rbacv1.RoleBinding{
			ObjectMeta: own, Subjects: subjects, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: a.Name},
		}, opts)),
		errOf(rbac.ClusterRoles().Create(ctx, &rbacv1.ClusterRole{ObjectMeta: a.clusterMeta()}, opts)),
		errOf(rbac.ClusterRoleBindings().Create(ctx, &rbacv1.ClusterRoleBinding{
			ObjectMeta: a.clusterMeta(), Subjects: subjects, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: a.clusterMeta().Name},
		}, opts)),
		errOf(core.Services(ns).Create(ctx, &corev1.Service{
			ObjectMeta: a.objectMeta(a.Name + "-endpoints"),
			Spec:       corev1.ServiceSpec{Selector: selector, ClusterIP: corev1.ClusterIPNone, PublishNotReadyAddresses: true},
		}, opts)),
		// Units are processes here. Its pods are refused, as their runtime class does not exist.
		errOf(kube.AppsV1().StatefulSets(ns).Create(ctx, &appsv1.StatefulSet{ObjectMeta: own, Spec: appsv1.StatefulSetSpec{
			Replicas: new(int32(0)), ServiceName: a.Name + "-endpoints", Selector: &metav1.LabelSelector{MatchLabels: selector},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: selector}, Spec: corev1.PodSpec{
				ServiceAccountName: a.Name, RuntimeClassName: new("stand-in"), Containers: []corev1.Container{{Name: "charm", Image: sandbox.ImageUnit}},
			}},
		}}, opts)),
	)
	if err != nil {
		return err
	}
	service, err := core.Services(ns).Create(ctx, &corev1.Service{
		ObjectMeta: own, Spec: corev1.ServiceSpec{Selector: selector, Ports: []corev1.ServicePort{{Name: "placeholder", Port: 65535}}},
	}, opts)
	if err != nil {
		return err
	}
	a.address = service.Spec.ClusterIP
	a.token, err = a.issueToken(ctx, nil)
	return err
}

// SetRights changes the application's RBAC as trust does and waits until that
// is in effect, but fires no hook.
func (a *Application) SetRights(ctx context.Context, trusted bool) error {
	rule := func(resources []string, verbs ...string) rbacv1.PolicyRule {
		return rbacv1.PolicyRule{APIGroups: []string{""}, Resources: resources, Verbs: verbs}
	}
	cluster := []rbacv1.PolicyRule{rule([]string{"namespaces"}, "get", "list")}
	local := []rbacv1.PolicyRule{rule([]string{"pods", "services"}, "get", "list", "patch"), rule([]string{"pods/exec"}, "create")}
	if trusted {
		cluster = []rbacv1.PolicyRule{{APIGroups: []string{"*"}, Resources: []string{"*"}, Verbs: []string{"*"}}}
		local = cluster
	}
	kube, ns, opts := a.Model.controller.kube, a.Model.Name, metav1.UpdateOptions{}
	if err := errors.Join(
		errOf(kube.RbacV1().Roles(ns).Update(ctx, &rbacv1.Role{ObjectMeta: a.objectMeta(a.Name), Rules: local}, opts)),
		errOf(kube.RbacV1().ClusterRoles().Update(ctx, &rbacv1.ClusterRole{ObjectMeta: a.clusterMeta(), Rules: cluster}, opts)),
	); err != nil {
		return fmt.Errorf("cannot change the rights of %s: %w", a.Name, err)
	}
	return poll(ctx, "the rights of "+a.Name, func(ctx context.Context) (bool, error) {
		for access, want := range map[*authorizationv1.ResourceAttributes]bool{
			{Verb: "list", Resource: "pods", Namespace: ns}:   true,
			{Verb: "delete", Resource: "pods", Namespace: ns}: trusted,
			{Verb: "delete", Resource: "nodes"}:               trusted,
		} {
			review, err := kube.AuthorizationV1().SubjectAccessReviews().Create(ctx, &authorizationv1.SubjectAccessReview{
				Spec: authorizationv1.SubjectAccessReviewSpec{User: a.User(), ResourceAttributes: access},
			}, metav1.CreateOptions{})
			if err != nil || review.Status.Allowed != want {
				return false, err
			}
		}
		return true, nil
	})
}

// User is the name by which the API server knows the charm.
func (a *Application) User() string { return a.Model.userPrefix() + a.Name }

// RESTConfig returns the charm's own credentials.
func (a *Application) RESTConfig() *rest.Config {
	config := rest.AnonymousClientConfig(a.Model.controller.config)
	config.BearerToken = locked(a, func() string { return a.token })
	return config
}
