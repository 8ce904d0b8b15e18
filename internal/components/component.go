// Package components loads the components that the charm can run, each from its
// directory in manifests, and renders their Kubernetes objects. It does no I/O
// beyond reading the charm's own files.
package components

import (
	"io/fs"
	"slices"

	"example.com/training-operator/internal/config"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/queues"
	"example.com/training-operator/internal/upstream"
)

// A Component is one controller, as its component.yaml describes it.
type Component struct {
	// ID is the name of its directory, and of its results in actions.
	ID string `json:"-"`
	// Title names it in messages.
	Title string `json:"title"`
	// Order sorts the components. One comes after those that it requires.
	Order    int      `json:"order"`
	Requires []string `json:"requires"`
	// WithoutIt tells a user how to do without it.
	WithoutIt string `json:"withoutIt"`
	// Shareable is set if someone else's installation will do.
	Shareable bool `json:"shareable"`
	// MinKubernetes is the oldest minor version that it runs on.
	MinKubernetes int `json:"minKubernetes"`

	Module   upstream.Module `json:"module"`
	Upstream upstream.Source `json:"upstream"`

	// ImageOption names the option with its image. Without one, it runs Image.
	ImageOption string `json:"imageOption"`
	Image       string `json:"image"`
	Command     string `json:"command"`
	// DebugLevel is the value of --zap-log-level that shows its debug lines; empty if it has no such flag.
	DebugLevel string                          `json:"debugLevel"`
	Rates      struct{ Upstream, Tuned Rates } `json:"rates"`

	// Suffix follows the application's name in the names of its objects.
	Suffix      string `json:"suffix"`
	ClusterRole string `json:"clusterRole"`
	// WebhookConfigs are the names that upstream gives its configurations.
	WebhookConfigs WebhookConfigs `json:"webhookConfigs"`
	// TrustsManager keeps the manager's updates from its webhooks, which would refuse them.
	TrustsManager bool `json:"trustsManager"`
	// LeaseName is that of its leader election's Lease, if it has one.
	LeaseName string `json:"lease"`
	// Creates is the resource that it makes for a job. The right to do so tells
	// its controller from others that only watch the same kinds.
	Creates string `json:"creates"`

	Ports Ports `json:"ports"`
	// FirstHostPort starts the ports that it has instead on its node's network.
	FirstHostPort int `json:"firstHostPort"`
	Metrics       struct {
		// Job names the scrape job.
		Job        string
		TLS, Token bool
	} `json:"metrics"`
	Certificate struct {
		CA string
		// Mounts are where it reads its key pair, besides controller-runtime's usual place.
		Mounts []string
		// CertController is set if it copies its Secret's CAs to its webhooks by
		// itself, and replaces certificates that it dislikes.
		CertController bool
	} `json:"certificate"`

	Kinds []JobKind `json:"kinds"`
	// Resources are the custom kinds of which the charm applies objects.
	Resources []kube.Kind `json:"resources"`
	// RuntimeKind is one more such kind, if its jobs name a runtime.
	RuntimeKind kube.Kind `json:"runtimeKind"`
	// Finalizer is one that only its controller removes, with the kinds that get it.
	Finalizer struct {
		Name  string
		Kinds []kube.Kind
	} `json:"finalizer"`
	// FeatureGates are those that the option feature-gates may name, each with those that it needs.
	FeatureGates map[string][]string `json:"featureGates"`
	// GateMinKubernetes has the oldest minor version for those gates that need a newer one than the component.
	GateMinKubernetes map[string]int `json:"gateMinKubernetes"`
	// GateKinds has, for a gate, a kind that Kubernetes does not serve by default and without which the controller would not start.
	GateKinds map[string]kube.Kind `json:"gateKinds"`

	registry *Registry
	// files are the names in its directory.
	files []string
}

// WebhookConfigs name a component's configurations. Either may be empty.
type WebhookConfigs struct{ Validating, Mutating string }

// Ports are where a controller listens. It has no listener whose port is 0.
type Ports struct {
	Webhook, Metrics, Health, Pebble int
}

// A JobKind is a kind that the controller reconciles, and that the charm probes.
type JobKind struct {
	kube.Kind
	// Option is the word in job-kinds that enables it; empty if it comes with the component.
	Option string `json:"option"`
	// Internal is set if users do not submit it as a job.
	Internal bool `json:"internal"`
	// SharedWith names another project whose CRD has the same name.
	SharedWith string `json:"sharedWith"`

	// The shape of the smallest valid job, for kinds that share a template.
	ReplicaField string   `json:"replicaField"`
	Container    string   `json:"container"`
	Roles        []string `json:"roles"`
}

// IsV1 reports whether it is one of the training operator's kinds, which share a runPolicy.
func (k JobKind) IsV1() bool { return k.ReplicaField != "" }

// EnabledIn reports whether the options allow the kind, given that its component runs.
func (k JobKind) EnabledIn(cfg config.Config) bool { return k.Option == "" || cfg.Enabled(k.Option) }

// switches turn on the components that have no word in job-kinds.
var switches = map[string]func(config.Config) bool{
	ManagerID:          func(config.Config) bool { return true },
	queues.ComponentID: config.Config.UsesKueue,
	"lws": func(cfg config.Config) bool {
		return cfg.Enabled("trainjob") && slices.Contains(cfg.Runtimes, "torch-distributed-with-cache")
	},
}

// HasOwnSwitch reports whether other options than job-kinds turn it on.
func (c *Component) HasOwnSwitch() bool { return switches[c.ID] != nil }

// Enabled reports whether the options call for the component.
func (c *Component) Enabled(cfg config.Config) bool {
	if c.HasOwnSwitch() {
		return switches[c.ID](cfg)
	}
	return len(c.EnabledKinds(cfg)) > 0
}

// EnabledKinds returns those of its kinds that the options allow.
func (c *Component) EnabledKinds(cfg config.Config) []JobKind {
	return slices.DeleteFunc(slices.Clone(c.Kinds), func(k JobKind) bool { return !k.EnabledIn(cfg) })
}

// KindOf returns the kind that a CRD defines, if it is one of the component's Kinds.
func (c *Component) KindOf(crd string) (JobKind, bool) {
	i := slices.IndexFunc(c.Kinds, func(k JobKind) bool { return k.CRDName() == crd })
	if i < 0 {
		return JobKind{}, false
	}
	return c.Kinds[i], true
}

// HasRuntimes reports whether its jobs name one.
func (c *Component) HasRuntimes() bool { return c.RuntimeKind.Name != "" }

// ImageIn returns the image that the options choose for it.
func (c *Component) ImageIn(cfg config.Config) string {
	if c.ImageOption == "" {
		return c.Image
	}
	return cfg.Images[c.ImageOption]
}

// Files returns its directory.
func (c *Component) Files() (fs.FS, error) { return fs.Sub(c.registry.files, c.ID) }
