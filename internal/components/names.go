package components

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/pki"
)

const (
	appLabel   = kube.Prefix + "application"
	modelLabel = kube.Prefix + "model"
	// ComponentLabel has a component's ID, or CharmID. Objects of the first format lack it.
	ComponentLabel = kube.Prefix + "component"
	// CharmID stands for the objects that belong to no one component.
	CharmID = "charm"
	// ProbeLabel marks the charm's own jobs.
	ProbeLabel = kube.Prefix + "probe"

	// PodLabel selects a component's pods.
	PodLabel = "control-plane"
	// Container is the controller's, in every component's pods.
	Container = "training-operator"
)

// An App is one application of this charm.
type App struct {
	Name, Model string
}

// AppOf returns the application whose labels an object bears, if any.
func AppOf(meta *metav1.ObjectMeta) (App, bool) {
	if meta == nil {
		return App{}, false
	}
	app := App{Name: meta.Labels[appLabel], Model: meta.Labels[modelLabel]}
	return app, app.Name != "" && app.Model != ""
}

// Labelled reports whether an object bears the application's labels, as a copy of one of its objects does too.
func (a App) Labelled(meta *metav1.ObjectMeta) bool {
	app, ok := AppOf(meta)
	return ok && app == a
}

// Owns reports whether the application applied this very object.
func (a App) Owns(ref kube.Ref, meta *metav1.ObjectMeta) bool {
	return a.Labelled(meta) && kube.AppliedByCharm(ref, meta)
}

// OwnerSelector matches the objects that bear the application's labels.
func (a App) OwnerSelector() string {
	return appLabel + "=" + a.Name + "," + modelLabel + "=" + a.Model
}

// Ref names one of the application's objects.
func (a App) Ref(kind kube.Kind, name string) kube.Ref { return kind.Ref(a.Model, name) }

// StateRef names the Secret with what the charm last accepted and verified.
func (a App) StateRef() kube.Ref { return a.Ref(kube.Secret, a.Name+"-charm-state") }

// LogTargetsRef names the Secret with Pebble's log targets, whose URLs may hold a password.
func (a App) LogTargetsRef() kube.Ref { return a.Ref(kube.Secret, a.Name+"-log-targets") }

// PurgeMarkerRef names the object whose presence stops hooks from installing anything.
func (a App) PurgeMarkerRef() kube.Ref { return a.Ref(kube.ConfigMap, a.Name+"-purged") }

// PolicyPrefix starts the names of the application's admission policies.
func (a App) PolicyPrefix() string { return a.Model + "-" + a.Name + "-" }

// GuardName names the policy, and its binding, that refuse to delete CRDs.
func (a App) GuardName() string { return a.PolicyPrefix() + "protect-crds" }

// An Instance is a component with the names that it has in one application.
type Instance struct {
	*Component
	App, Model string
	// Base names the Deployment, and Binding the ClusterRoleBinding.
	Base, Binding                  string
	Service, Account, Secret       string
	ClusterRole, Scraper, Selector string
	LeaseName                      string
	WebhookConfigs                 WebhookConfigs
}

// Instance names a component's objects.
func (a App) Instance(c *Component) Instance {
	base := a.Name + c.Suffix
	in := Instance{
		Component:      c,
		App:            a.Name,
		Model:          a.Model,
		Base:           base,
		Service:        fit(base + "-workload"),
		Account:        fit(base + "-workload"),
		Secret:         base + "-webhook-cert",
		ClusterRole:    c.ClusterRole,
		Scraper:        base + "-metrics",
		Selector:       fit(a.Model + "-" + base),
		Binding:        base,
		LeaseName:      c.LeaseName,
		WebhookConfigs: c.WebhookConfigs,
	}
	// Each application has a manager of its own.
	if c.IsManager() {
		in.ClusterRole = a.PolicyPrefix() + "training-manager"
		in.Binding = in.ClusterRole
		in.LeaseName = base
		// The API server calls mutating webhooks in order of name, and this must come before Kueue's.
		in.WebhookConfigs = WebhookConfigs{Validating: "charm-" + in.ClusterRole, Mutating: "charm-" + in.ClusterRole}
	}
	// Juju takes MODEL-APP for the charm's own role: "operator" in model "training".
	if in.ClusterRole == a.Model+"-"+a.Name {
		in.ClusterRole += "-workload"
	}
	return in
}

// Ref names one of the instance's objects.
func (in Instance) Ref(kind kube.Kind, name string) kube.Ref { return kind.Ref(in.Model, name) }

// Application returns the one that it belongs to.
func (in Instance) Application() App { return App{Name: in.App, Model: in.Model} }

// User is the name by which the API server knows its pods.
func (in Instance) User() string { return "system:serviceaccount:" + in.Model + ":" + in.Account }

// WebhookRefs names its webhook configurations, the validating one first.
func (in Instance) WebhookRefs() []kube.Ref {
	refs := []kube.Ref{kube.ValidatingWebhooks.Ref("", in.WebhookConfigs.Validating), kube.MutatingWebhooks.Ref("", in.WebhookConfigs.Mutating)}
	return slices.DeleteFunc(refs, func(ref kube.Ref) bool { return ref.Name == "" })
}

// CertificateNames says what the component's certificates must be called.
func (in Instance) CertificateNames() pki.Names {
	return pki.Names{CA: in.Certificate.CA, DNS: in.Service + "." + in.Model + ".svc"}
}

// fit shortens a name to the 63 characters of a Service or a label value.
func fit(name string) string {
	if len(name) <= 63 {
		return name
	}
	return strings.TrimRight(name[:54], "-._") + "-" + kube.Digest(name)[:8]
}
