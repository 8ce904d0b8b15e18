package workload

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"training-operator/internal/kube"
	"training-operator/internal/pki"
)

const (
	appLabel   = kube.Prefix + "application"
	modelLabel = kube.Prefix + "model"

	// PodLabel selects a component's pods.
	PodLabel = "control-plane"
)

// A Site is one application of this charm.
type Site struct {
	App, Model string
}

// SiteOf returns the application whose labels an object bears, if any.
func SiteOf(meta *metav1.ObjectMeta) (Site, bool) {
	if meta == nil {
		return Site{}, false
	}
	site := Site{App: meta.Labels[appLabel], Model: meta.Labels[modelLabel]}
	return site, site.App != "" && site.Model != ""
}

// Owns reports whether an object bears the application's labels.
func (s Site) Owns(meta *metav1.ObjectMeta) bool {
	site, ok := SiteOf(meta)
	return ok && site == s
}

// OwnerSelector matches the objects that the application owns.
func (s Site) OwnerSelector() string {
	return appLabel + "=" + s.App + "," + modelLabel + "=" + s.Model
}

func (s Site) labels() map[string]string {
	return map[string]string{appLabel: s.App, modelLabel: s.Model}
}

// An Instance is a component with the names that it has in one application.
type Instance struct {
	*Component
	Site
	// Base names the Deployment and the ClusterRoleBinding.
	Base                                string
	Service, Account, Secret, ConfigMap string
	ClusterRole, Scraper, Selector      string
}

// Instance names a component's objects.
func (s Site) Instance(c *Component) Instance {
	base := s.App + c.suffix
	in := Instance{
		Component:   c,
		Site:        s,
		Base:        base,
		Service:     fit(base + "-workload"),
		Account:     base + "-workload",
		Secret:      base + "-webhook-cert",
		ConfigMap:   base + "-pebble",
		ClusterRole: c.role,
		Scraper:     base + "-metrics",
		Selector:    fit(s.Model + "-" + base),
	}
	// Juju takes MODEL-APP for the charm's own role: "operator" in model "training".
	if in.ClusterRole == s.Model+"-"+s.App {
		in.ClusterRole += "-workload"
	}
	return in
}

// Ref names one of the application's objects.
func (s Site) Ref(kind kube.Kind, name string) kube.Ref { return kind.Ref(s.Model, name) }

// CertificateNames says what the component's certificates must be called.
func (in Instance) CertificateNames() pki.Names {
	return pki.Names{CA: in.caName, DNS: in.Service + "." + in.Model + ".svc"}
}

// fit shortens a name to the 63 characters of a Service or a label value.
func fit(name string) string {
	if len(name) <= 63 {
		return name
	}
	return strings.TrimRight(name[:54], "-") + "-" + kube.Digest(name)[:8]
}
