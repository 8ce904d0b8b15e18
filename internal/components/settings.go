package components

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/yaml"

	"example.com/training-operator/internal/config"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/pebble"
	"example.com/training-operator/internal/queues"
)

// Settings are what a component's settings.yaml makes of the options.
type Settings struct {
	Args []string `json:"args"`
	// Rules are added to upstream's. NamespaceRules hold in the model's namespace only.
	Rules          []rbacv1.PolicyRule `json:"rules"`
	NamespaceRules []rbacv1.PolicyRule `json:"namespaceRules"`
	// ExtraPorts go in the Service and the mesh's policy.
	ExtraPorts map[string]int `json:"extraPorts"`
}

// options is what a component's own templates see.
type options struct {
	Instance
	Config  config.Config
	Cluster Cluster
	// Ports and Rates are those in effect.
	Ports Ports
	Rates Rates
	// User and Group run the pods. AssignedUsers is set if the cluster chooses them for every namespace.
	UserID, Group int64
	AssignedUsers bool
}

func (r Renderer) options(in Instance, tuned bool) options {
	o := options{Instance: in, Config: r.Config, Cluster: r.Cluster, Ports: in.PortsIn(r.Config), Rates: in.RatesIn(r.Config, tuned)}
	o.UserID, o.Group, o.AssignedUsers = r.Cluster.podUser()
	return o
}

// Own returns those of the component's own kinds that are enabled.
func (o options) Own() []JobKind { return o.EnabledKinds(o.Config) }

// OwnQueued returns those of its kinds, enabled or not, that Kueue can queue.
func (o options) OwnQueued() []JobKind {
	return slices.DeleteFunc(slices.Clone(o.Kinds), func(k JobKind) bool { return !queues.CanQueue(k.Kind) })
}

// QueueLabel is on the jobs that Kueue starts and stops.
func (options) QueueLabel() string { return queues.NameLabel }

// ProbeLabel and ResumeLabel are the constants.
func (options) ProbeLabel() string  { return ProbeLabel }
func (options) ResumeLabel() string { return ResumeLabel }

// QueuedKinds returns the enabled kinds, of any component, that Kueue can queue.
func (o options) QueuedKinds() []kube.Kind { return o.registry.QueuedKinds(o.Config) }

// V1Kinds returns the enabled kinds of the training operator.
func (o options) V1Kinds() []JobKind {
	return slices.DeleteFunc(o.registry.JobKinds(), func(k JobKind) bool { return !k.IsV1() || !k.EnabledIn(o.Config) })
}

// Manager returns the application's.
func (o options) Manager() Instance { return o.Application().Instance(o.registry.Component(ManagerID)) }

// Gates returns those of the component's own feature gates that the options set.
func (o options) Gates() map[string]bool {
	gates := maps.Clone(o.Config.FeatureGates)
	maps.DeleteFunc(gates, func(name string, _ bool) bool { _, own := o.FeatureGates[name]; return !own })
	return gates
}

// Settings renders a component's settings.yaml. tuned is false for an image
// that lacks the flags for rates.
func (r Renderer) Settings(in Instance, tuned bool) (Settings, error) {
	var settings Settings
	for _, file := range in.template(settingsFile) {
		text, err := r.Registry.expand(file, r.options(in, tuned))
		if err != nil {
			return settings, err
		}
		if err := yaml.UnmarshalStrict([]byte(text), &settings); err != nil {
			return settings, fmt.Errorf("cannot read %s: %w", file, err)
		}
	}
	if level := r.Config.LogLevel; level != "" && in.DebugLevel != "" {
		settings.Args = append(settings.Args, "--zap-log-level="+strings.Replace(level, "debug", in.DebugLevel, 1))
	}
	return settings, nil
}

// PortsIn returns the ports that it listens on under the options.
func (c *Component) PortsIn(cfg config.Config) Ports {
	ports := c.Ports
	ports.Pebble = pebble.Port
	if cfg.HostNetwork && c.FirstHostPort != 0 {
		for i, port := range []*int{&ports.Webhook, &ports.Metrics, &ports.Health, &ports.Pebble} {
			if *port != 0 {
				*port = c.FirstHostPort + i
			}
		}
	}
	return ports
}

// rockUser is _daemon_, which rocks run as.
const rockUser = 584792

// podUser keeps to the ranges that OpenShift gives a namespace.
func (c Cluster) podUser() (user, group int64, assigned bool) {
	if c.Namespace == nil {
		return rockUser, rockUser, false
	}
	// A range is START/SIZE or START-END.
	start := func(annotation string) int64 {
		ranges := c.Namespace.Annotations["openshift.io/sa.scc."+annotation]
		first, _ := strconv.ParseInt(ranges[:max(strings.IndexAny(ranges, "/-"), 0)], 10, 32)
		return first
	}
	user = start("uid-range")
	return cmp.Or(user, rockUser), cmp.Or(start("supplemental-groups"), user, rockUser), user != 0
}
