// Package workload describes the controllers that the charm runs, and renders
// their Kubernetes objects. It does no I/O beyond reading the charm's own files.
package workload

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"training-operator/internal/config"
	"training-operator/internal/kube"
	"training-operator/internal/upstream"
)

// WebhookPort is where every component serves its webhooks.
const WebhookPort = 9443

// A Component is one controller, as data.
type Component struct {
	// ID names its directory in manifests/ and its results in actions.
	ID string
	// Title names it in messages.
	Title  string
	Module upstream.Module
	Kinds  []JobKind
	// WebhookSets have names that are compiled into the controller, so a
	// cluster holds only one of each component. The first is the validating one.
	WebhookSets []WebhookSet
	Metrics     Metrics
	ImageOption string
	// HasCertController is set if it copies its Secret's CAs to its webhooks
	// by itself, and replaces certificates that it dislikes.
	HasCertController bool
	// MinKubernetes is the oldest minor version that accepts its CRDs; 0 for any.
	MinKubernetes int
	// Borrowable is set if someone else's installation will do.
	Borrowable bool

	suffix string
	role   string
	caName string
	// configured is set if it reads manifests/ID/config.yaml.
	configured bool
	image      func(config.Config) string
	args       func(Instance, config.Config) []string
}

// Components lists every component, those that others need first.
var Components = []*Component{Operator, JobSet, Trainer}

// Enabled reports whether the options call for the component.
func (c *Component) Enabled(cfg config.Config) bool { return len(c.EnabledKinds(cfg)) > 0 }

// EnabledKinds returns those of its kinds that job-kinds includes.
func (c *Component) EnabledKinds(cfg config.Config) []JobKind {
	return slices.DeleteFunc(slices.Clone(c.Kinds), func(k JobKind) bool { return !cfg.Enabled(k.Option) })
}

// ImageIn returns the image that the options choose for it.
func (c *Component) ImageIn(cfg config.Config) string { return c.image(cfg) }

// A JobKind is a kind that users submit.
type JobKind struct {
	kube.Kind
	// Option is the word in job-kinds that enables it.
	Option string
	// SharedWith names another project whose CRD has the same name.
	SharedWith string

	// The shape of the smallest valid v1 job.
	ReplicaField, Container string
	Roles                   []string
}

// Metrics says how a component serves its metrics.
type Metrics struct {
	Port       int
	TLS, Token bool
}

// A WebhookSet is a validating or mutating webhook configuration.
type WebhookSet struct {
	Kind     kube.Kind
	Name     string
	Webhooks []Webhook
}

// Ref names the configuration.
func (s WebhookSet) Ref() kube.Ref { return s.Kind.Ref("", s.Name) }

// A Webhook is one handler of a component.
type Webhook struct {
	Name       string
	Path       string
	Kind       kube.Kind
	Operations []string
	// Only narrows it to objects with certain labels.
	Only *metav1.LabelSelectorRequirement
	// Option is the word in job-kinds without which the handler does not exist.
	Option string
}

var (
	onCreate = []string{"CREATE"}
	onWrite  = []string{"CREATE", "UPDATE"}
)

// webhook derives the path the way controller-runtime does.
func webhook(verb, name, option string, kind kube.Kind, operations []string, only *metav1.LabelSelectorRequirement) Webhook {
	path := strings.Join([]string{"/" + verb, strings.ReplaceAll(kind.Group, ".", "-"), kind.Version, strings.ToLower(kind.Name)}, "-")
	return Webhook{Name: name, Path: path, Kind: kind, Operations: operations, Only: only, Option: option}
}

func customKind(group, version, name string) kube.Kind {
	return kube.Kind{Group: group, Version: version, Name: name, Resource: strings.ToLower(name) + "s", Namespaced: true}
}
