package reconcile

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"training-operator/internal/kube"
	"training-operator/internal/workload"
)

// CheckOwners fails if someone else runs a component, unless it can be borrowed.
func (s *Session) CheckOwners(ctx context.Context, o *Observation) error {
	for _, live := range o.Components {
		owner, err := s.otherOwner(ctx, o, live)
		switch {
		case err != nil:
			return err
		case owner != "" && !live.Borrowable:
			return blocked("%s already runs the %s, and a cluster holds only one; remove it, or this application", owner, live.Title)
		}
		live.Lender = owner
	}
	return nil
}

// otherOwner follows a component's cluster-wide objects back to whoever runs
// it. What a departed owner left behind is free to take.
func (s *Session) otherOwner(ctx context.Context, o *Observation, live *Live) (string, error) {
	if hooks := live.Webhooks[0]; hooks != nil && !live.Owns(&hooks.ObjectMeta) {
		owner, err := s.ownerOf(ctx, live, &hooks.ObjectMeta, func() (string, error) { return s.behindWebhooks(ctx, live, hooks) })
		if owner != "" || err != nil {
			return owner, err
		}
	}
	ref := kube.ClusterRole.Ref("", live.ClusterRole)
	if o.owned[ref] != nil {
		return "", nil
	}
	role, err := o.lookUp(ctx, s.Kube, ref)
	if role == nil || live.Owns(role) {
		return "", err
	}
	return s.ownerOf(ctx, live, role, func() (string, error) { return s.holderOfRole(ctx, live) })
}

// ownerOf believes this charm's labels, and traces an object that has none.
func (s *Session) ownerOf(ctx context.Context, live *Live, meta *metav1.ObjectMeta, trace func() (string, error)) (string, error) {
	site, labelled := workload.SiteOf(meta)
	if !labelled {
		return trace()
	}
	// Juju's StatefulSet counts too, since the owner may be halfway through its first hook.
	for _, ref := range []kube.Ref{site.Ref(kube.StatefulSet, site.App), site.Ref(kube.Deployment, site.Instance(live.Component).Base)} {
		if found, err := s.Kube.Meta(ctx, ref); found != nil || err != nil {
			return fmt.Sprintf("application %s in namespace %s", site.App, site.Model), err
		}
	}
	return "", nil
}

func (s *Session) behindWebhooks(ctx context.Context, live *Live, hooks *webhookConfig) (string, error) {
	if len(hooks.Webhooks) == 0 {
		return "", nil
	}
	target := hooks.Webhooks[0].ClientConfig.Service
	if target == nil {
		return "a server outside the cluster (see " + hooks.Name + ")", nil
	}
	service, err := kube.Get[corev1.Service](ctx, s.Kube, kube.Service.Ref(target.Namespace, target.Name))
	if service == nil || len(service.Spec.Selector) == 0 {
		return "", err
	}
	return s.otherDeployment(ctx, live, target.Namespace, func(pod corev1.PodTemplateSpec) bool {
		return labels.SelectorFromSet(service.Spec.Selector).Matches(labels.Set(pod.Labels))
	})
}

// holderOfRole finds operators too old to have webhooks.
func (s *Session) holderOfRole(ctx context.Context, live *Live) (string, error) {
	var subjects []rbacv1.Subject
	err := kube.Each(ctx, s.Kube, kube.ClusterRoleBinding, "", func(binding rbacv1.ClusterRoleBinding) bool {
		if binding.RoleRef.Name == live.ClusterRole {
			subjects = append(subjects, binding.Subjects...)
		}
		return true
	})
	if err != nil {
		return "", err
	}
	for _, subject := range slices.DeleteFunc(subjects, func(s rbacv1.Subject) bool { return s.Kind != rbacv1.ServiceAccountKind }) {
		owner, err := s.otherDeployment(ctx, live, subject.Namespace, func(pod corev1.PodTemplateSpec) bool {
			return pod.Spec.ServiceAccountName == subject.Name
		})
		if owner != "" || err != nil {
			return owner, err
		}
	}
	return "", nil
}

// otherDeployment names a Deployment whose pods match, other than the one that
// this application has from itself or from the Python charm.
func (s *Session) otherDeployment(ctx context.Context, live *Live, namespace string, match func(corev1.PodTemplateSpec) bool) (string, error) {
	owner := ""
	err := kube.Each(ctx, s.Kube, kube.Deployment, namespace, func(d appsv1.Deployment) bool {
		ours := d.Namespace == live.Model && d.Spec.Template.Spec.ServiceAccountName == live.Account
		if !ours && d.DeletionTimestamp == nil && match(d.Spec.Template) {
			owner = fmt.Sprintf("Deployment %s in namespace %s", d.Name, d.Namespace)
		}
		return owner == ""
	})
	return owner, err
}

// checkName refuses an object that only happens to have a name that the
// application needs, such as the ClusterRoleBinding "cluster-admin".
func (s *Session) checkName(ctx context.Context, w Write) error {
	if w.live == nil || kube.AppliedByCharm(w.live) || kube.FromPredecessor(w.live) {
		return nil
	}
	taken := w.live.Labels[jujuManagedBy] == "juju" && w.live.Labels["app.kubernetes.io/name"] != ""
	if w.Ref.Kind == kube.ClusterRoleBinding && w.Ref.Name == s.Env.App {
		binding, err := kube.Get[rbacv1.ClusterRoleBinding](ctx, s.Kube, w.Ref)
		if binding == nil {
			return err
		}
		taken = binding.RoleRef.Name != s.Site().Instance(workload.Operator).ClusterRole
	}
	if taken {
		return blocked("%s exists and is someone else's; deploy the charm under another application name", w.Ref)
	}
	return nil
}
