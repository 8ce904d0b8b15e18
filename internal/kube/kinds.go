package kube

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// A Kind says where the API serves a type. The charm knows all the types that
// it uses, which spares it discovery.
type Kind struct {
	Group, Version string
	Name, Resource string
	Namespaced     bool
}

const (
	rbac      = "rbac.authorization.k8s.io"
	admission = "admissionregistration.k8s.io"
)

// The kinds that the charm reads or writes, besides jobs.
var (
	CRD                 = Kind{"apiextensions.k8s.io", "v1", "CustomResourceDefinition", "customresourcedefinitions", false}
	ClusterRole         = Kind{rbac, "v1", "ClusterRole", "clusterroles", false}
	ClusterRoleBinding  = Kind{rbac, "v1", "ClusterRoleBinding", "clusterrolebindings", false}
	Role                = Kind{rbac, "v1", "Role", "roles", true}
	RoleBinding         = Kind{rbac, "v1", "RoleBinding", "rolebindings", true}
	ServiceAccount      = Kind{"", "v1", "ServiceAccount", "serviceaccounts", true}
	Secret              = Kind{"", "v1", "Secret", "secrets", true}
	ConfigMap           = Kind{"", "v1", "ConfigMap", "configmaps", true}
	Service             = Kind{"", "v1", "Service", "services", true}
	Pod                 = Kind{"", "v1", "Pod", "pods", true}
	EndpointSlice       = Kind{"discovery.k8s.io", "v1", "EndpointSlice", "endpointslices", true}
	Deployment          = Kind{"apps", "v1", "Deployment", "deployments", true}
	ReplicaSet          = Kind{"apps", "v1", "ReplicaSet", "replicasets", true}
	StatefulSet         = Kind{"apps", "v1", "StatefulSet", "statefulsets", true}
	DisruptionBudget    = Kind{"policy", "v1", "PodDisruptionBudget", "poddisruptionbudgets", true}
	ValidatingWebhooks  = Kind{admission, "v1", "ValidatingWebhookConfiguration", "validatingwebhookconfigurations", false}
	MutatingWebhooks    = Kind{admission, "v1", "MutatingWebhookConfiguration", "mutatingwebhookconfigurations", false}
	Policy              = Kind{admission, "v1", "ValidatingAdmissionPolicy", "validatingadmissionpolicies", false}
	PolicyBinding       = Kind{admission, "v1", "ValidatingAdmissionPolicyBinding", "validatingadmissionpolicybindings", false}
	AuthorizationPolicy = Kind{"security.istio.io", "v1", "AuthorizationPolicy", "authorizationpolicies", true}
	Namespace           = Kind{"", "v1", "Namespace", "namespaces", false}
	Node                = Kind{"", "v1", "Node", "nodes", false}
	BatchJob            = Kind{"batch", "v1", "Job", "jobs", true}
	LimitRange          = Kind{"", "v1", "LimitRange", "limitranges", true}
	Event               = Kind{"", "v1", "Event", "events", true}
	Lease               = Kind{"coordination.k8s.io", "v1", "Lease", "leases", true}
)

// Managed lists the kinds that the charm applies and may delete, besides its
// components' own, in the order of deletion: webhooks before the pods behind
// them, and pods before their rights. CRDs are deliberately absent.
var Managed = []Kind{
	ValidatingWebhooks, MutatingWebhooks, PolicyBinding, Policy,
	Deployment, DisruptionBudget, AuthorizationPolicy, Service, ConfigMap, Secret,
	RoleBinding, Role, ClusterRoleBinding, ServiceAccount, ClusterRole,
}

// APIVersion is the kind's group and version, as in a manifest.
func (k Kind) APIVersion() string { return path.Join(k.Group, k.Version) }

// CRDName is the name of the CRD that defines a custom kind.
func (k Kind) CRDName() string { return k.Resource + "." + k.Group }

// Ref names an object of the kind. The namespace is dropped if it has none.
func (k Kind) Ref(namespace, name string) Ref {
	if !k.Namespaced {
		namespace = ""
	}
	return Ref{Kind: k, Namespace: namespace, Name: name}
}

// A Ref names an object or, without a name, a collection.
type Ref struct {
	Kind            Kind
	Namespace, Name string
}

func (r Ref) String() string {
	if r.Name == "" {
		return cmp.Or(r.Kind.Resource, r.Kind.APIVersion())
	}
	return r.Kind.Name + " " + strings.TrimPrefix(r.Namespace+"/"+r.Name, "/")
}

// Compare orders objects by kind and name.
func (r Ref) Compare(other Ref) int {
	return cmp.Or(cmp.Compare(r.Kind.Name, other.Kind.Name), cmp.Compare(r.Namespace, other.Namespace), cmp.Compare(r.Name, other.Name))
}

// OwnerRef names the owner of an object in a namespace.
func OwnerRef(namespace string, owner *metav1.OwnerReference) Ref {
	gvk := schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind)
	return Kind{Group: gvk.Group, Version: gvk.Version, Name: gvk.Kind, Resource: strings.ToLower(gvk.Kind) + "s", Namespaced: true}.Ref(namespace, owner.Name)
}

func (r Ref) path() string {
	root, scope := "/apis", ""
	if r.Kind.Group == "" {
		root = "/api"
	}
	if r.Namespace != "" {
		scope = "namespaces/" + r.Namespace
	}
	return path.Join(root, r.Kind.APIVersion(), scope, r.Kind.Resource, r.Name)
}

// An Inventory holds the metadata of live objects.
type Inventory map[Ref]*metav1.ObjectMeta

// DeletionOrder lists the objects in the order of Managed, then by name. Custom
// resources come just before the Deployments, whose pods may have to finalize them.
func (inv Inventory) DeletionOrder() []Ref {
	rank := func(kind Kind) int {
		if i := slices.Index(Managed, kind); i >= 0 {
			return 2 * i
		}
		return 2*slices.Index(Managed, Deployment) - 1
	}
	return slices.SortedFunc(maps.Keys(inv), func(a, b Ref) int {
		return cmp.Or(rank(a.Kind)-rank(b.Kind), strings.Compare(a.String(), b.String()))
	})
}
