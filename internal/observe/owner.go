package observe

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"example.com/training-operator/internal/components"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/queues"
	"example.com/training-operator/internal/snapshot"
	"example.com/training-operator/internal/upstream"
)

// findOwner follows the signs of another installation back to whoever runs it.
// What a departed one left behind leads nowhere.
func (o *Observer) findOwner(ctx context.Context, in components.Instance, suspects snapshot.Suspects) (*snapshot.Owner, error) {
	for _, config := range suspects.Webhooks {
		if owner, err := o.behindWebhooks(ctx, in, config); owner != nil || err != nil {
			return owner, err
		}
	}
	if suspects.Roles {
		if owner, err := o.withRights(ctx, in); owner != nil || err != nil {
			return owner, err
		}
	}
	for _, lease := range suspects.Leases {
		name, _, _ := strings.Cut(*lease.Spec.HolderIdentity, "_")
		pod, err := o.Client.Meta(ctx, kube.Pod.Ref(lease.Namespace, name))
		if err != nil {
			return nil, err
		}
		if pod != nil && pod.DeletionTimestamp == nil {
			_, thisCharm := components.AppOf(pod)
			return &snapshot.Owner{Name: fmt.Sprintf("pod %s in namespace %s", name, lease.Namespace), ThisCharm: thisCharm}, nil
		}
	}
	return nil, nil
}

// otherApp returns the other application of this charm whose labels an object bears, if it is still there.
func (o *Observer) otherApp(ctx context.Context, in components.Instance, meta *metav1.ObjectMeta) (*snapshot.Owner, error) {
	app, labelled := components.AppOf(meta)
	if !labelled || app == o.App {
		return nil, nil
	}
	deployment, err := kube.Get[appsv1.Deployment](ctx, o.Client, app.Ref(kube.Deployment, app.Instance(in.Component).Base))
	if err != nil {
		return nil, err
	}
	// Juju's StatefulSet counts too, since the owner may be halfway through its first hook.
	if deployment == nil {
		if units, err := o.Client.Meta(ctx, app.Ref(kube.StatefulSet, app.Name)); units == nil {
			return nil, err
		}
	}
	return &snapshot.Owner{Name: fmt.Sprintf("application %s in namespace %s", app.Name, app.Model), ThisCharm: true, ConfigMaps: mountedBy(deployment)}, nil
}

// mountedBy returns the ConfigMaps of a Deployment, which may be nil.
func mountedBy(d *appsv1.Deployment) (refs []kube.Ref) {
	if d == nil {
		return nil
	}
	for _, volume := range d.Spec.Template.Spec.Volumes {
		if volume.ConfigMap != nil {
			refs = append(refs, kube.ConfigMap.Ref(d.Namespace, volume.ConfigMap.Name))
		}
	}
	return refs
}

func (o *Observer) behindWebhooks(ctx context.Context, in components.Instance, config *snapshot.WebhookConfig) (*snapshot.Owner, error) {
	if owner, err := o.otherApp(ctx, in, &config.ObjectMeta); owner != nil || err != nil {
		return owner, err
	}
	var followed []kube.Ref
	for _, hook := range config.Webhooks {
		target := hook.ClientConfig.Service
		if target == nil {
			return &snapshot.Owner{Name: "a server outside the cluster (see " + config.Name + ")"}, nil
		}
		ref := kube.Service.Ref(target.Namespace, target.Name)
		if slices.Contains(followed, ref) || ref == in.Ref(kube.Service, in.Service) {
			continue
		}
		followed = append(followed, ref)
		service, err := kube.Get[corev1.Service](ctx, o.Client, ref)
		if err != nil {
			return nil, err
		}
		if service == nil || len(service.Spec.Selector) == 0 {
			continue
		}
		owner, err := o.otherDeployment(ctx, in, target.Namespace, func(pod corev1.PodTemplateSpec) bool {
			return labels.SelectorFromSet(service.Spec.Selector).Matches(labels.Set(pod.Labels))
		})
		if owner != nil || err != nil {
			return owner, err
		}
	}
	return nil, nil
}

// withRights finds a controller by what it may do, since old ones have neither webhooks nor a Lease.
func (o *Observer) withRights(ctx context.Context, in components.Instance) (*snapshot.Owner, error) {
	var group errgroup.Group
	var bindings rbacv1.ClusterRoleBindingList
	group.Go(func() (err error) {
		bindings, err = kube.ListFresh[rbacv1.ClusterRoleBindingList](ctx, o.Client, kube.ClusterRoleBinding)
		return
	})
	roles, err := kube.ListFresh[rbacv1.ClusterRoleList](ctx, o.Client, kube.ClusterRole)
	if err = cmp.Or(err, group.Wait()); err != nil {
		return nil, err
	}
	var names []string
	for _, role := range roles.Items {
		if role.Name == in.ClusterRole {
			if owner, err := o.otherApp(ctx, in, &role.ObjectMeta); owner != nil || err != nil {
				return owner, err
			}
		}
		if role.Name == in.ClusterRole || isControllersRole(in.Component, role) {
			names = append(names, role.Name)
		}
	}
	for _, binding := range bindings.Items {
		for _, subject := range binding.Subjects {
			ours := subject.Namespace == in.Model && subject.Name == in.Account
			if ours || !slices.Contains(names, binding.RoleRef.Name) || subject.Kind != rbacv1.ServiceAccountKind {
				continue
			}
			owner, err := o.otherDeployment(ctx, in, subject.Namespace, func(pod corev1.PodTemplateSpec) bool { return pod.Spec.ServiceAccountName == subject.Name })
			if owner != nil || err != nil {
				return owner, err
			}
		}
	}
	return nil, nil
}

// isControllersRole looks for the rights to write the status of a component's
// jobs and to create what runs them. Wildcards say nothing, and an aggregated role is for people.
func isControllersRole(c *components.Component, role rbacv1.ClusterRole) bool {
	allows := func(name string, verbs ...string) bool {
		return slices.ContainsFunc(role.Rules, func(rule rbacv1.PolicyRule) bool {
			return slices.ContainsFunc(rule.Verbs, func(verb string) bool { return verb == rbacv1.VerbAll || slices.Contains(verbs, verb) }) &&
				slices.ContainsFunc(rule.APIGroups, func(group string) bool {
					return slices.ContainsFunc(rule.Resources, func(resource string) bool { return upstream.ResourceName(resource, group) == name })
				})
		})
	}
	return role.AggregationRule == nil && allows(c.Creates, "create") && slices.ContainsFunc(c.Kinds, func(k components.JobKind) bool {
		return k.SharedWith == "" && allows(upstream.ResourceName(k.Resource+"/status", k.Group), "update", "patch")
	})
}

// otherDeployment names a Deployment whose pods match, other than this application's own.
func (o *Observer) otherDeployment(ctx context.Context, in components.Instance, namespace string, match func(corev1.PodTemplateSpec) bool) (owner *snapshot.Owner, err error) {
	err = kube.Search(ctx, o.Client, kube.Deployment, kube.Selector{Namespace: namespace}, func(d *appsv1.Deployment) error {
		ours := d.Namespace == in.Model && d.Spec.Template.Spec.ServiceAccountName == in.Account
		if owner == nil && !ours && d.DeletionTimestamp == nil && match(d.Spec.Template) {
			_, thisCharm := components.AppOf(&d.ObjectMeta)
			owner = &snapshot.Owner{Name: fmt.Sprintf("Deployment %s in namespace %s", d.Name, d.Namespace), ThisCharm: thisCharm, ConfigMaps: mountedBy(d)}
		}
		return nil
	})
	return owner, err
}

// kueueConfiguration returns nil if a ConfigMap has none.
func (o *Observer) kueueConfiguration(ctx context.Context, ref kube.Ref) (*queues.ExternalConfiguration, error) {
	files, err := kube.Get[corev1.ConfigMap](ctx, o.Client, ref)
	if files == nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(files.Data)) {
		if found := queues.ReadExternalConfiguration(files.Data[name]); found != nil {
			return found, nil
		}
	}
	return nil, nil
}
