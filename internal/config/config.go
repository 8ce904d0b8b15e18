// Package config turns the charm's options into validated values.
package config

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"example.com/training-operator/internal/input"
	"example.com/training-operator/internal/queues"
)

// Choices are the values that come from the components that the charm has.
type Choices struct {
	JobKinds, Runtimes []string
	// FeatureGates has each gate with those that it needs.
	FeatureGates map[string][]string
	// UnqueuedNamespaces cannot have a queue.
	UnqueuedNamespaces []string
	// Components are their IDs, and ImageOptions the options that name their images.
	Components, ImageOptions []string
	// OwnSecrets are the names of the Secrets that the charm writes.
	OwnSecrets []string
}

// Config holds validated options.
type Config struct {
	// Raw is what config-get printed.
	Raw json.RawMessage

	JobKinds   []string
	AcceptJobs bool

	// Images holds the controllers' images by the name of their option.
	Images                            map[string]string
	PyTorchInitImage, MPIKubectlImage string
	ImagePullSecrets                  []string

	Replicas      int
	Resources     corev1.ResourceRequirements
	NodeSelector  map[string]string
	Tolerations   []corev1.Toleration
	PriorityClass string
	HostNetwork   bool
	Labels        map[string]string
	// DeploymentPatches holds strategic merge patches by component ID, or All.
	DeploymentPatches map[string]json.RawMessage

	GangScheduler, WatchNamespace string
	// LogLevel is debug, info, error, a number above 0, or empty.
	LogLevel string
	// Threads, QPS and Burst are 0 when the charm should choose.
	Threads, QPS, Burst int

	TLSSecret   string
	ProtectCRDs bool
	Watcher     bool

	Runtimes        []string
	RuntimeRegistry string
	// RuntimePatches holds strategic merge patches by the runtime's name, or All.
	RuntimePatches map[string]json.RawMessage

	JobRestarts   int
	AvoidBadNodes bool
	// These are 0 for never.
	LostNodeTimeout, HangTimeout time.Duration
	// CleanPodPolicy is empty if it depends on the queues.
	CleanPodPolicy string
	RunRetention   time.Duration

	Kueue        bool
	Queues       []queues.Queue
	GPUTypeLabel string
	// Placement has node labels, from the widest down to a single node's.
	Placement []string

	FeatureGates map[string]bool
}

// Enabled reports whether job-kinds includes kind.
func (c Config) Enabled(kind string) bool { return slices.Contains(c.JobKinds, kind) }

// An Error is a bad value of one option.
type Error struct {
	Option string
	Reason string
	// Want describes the accepted form.
	Want string
}

func (e Error) Error() string {
	return fmt.Sprintf("invalid %s: %s; want %s", e.Option, e.Reason, e.Want)
}

// Errors are all the bad options.
type Errors []Error

func (e Errors) Error() string {
	var texts []string
	for _, bad := range e {
		texts = append(texts, bad.Error())
	}
	return strings.Join(texts, "; ")
}

// Parse validates the output of config-get. With Errors it still returns the
// options that are valid. An option that an earlier revision lacked may be absent.
func Parse(options []byte, choices Choices) (Config, error) {
	p := &parser{}
	if err := json.Unmarshal(options, &p.options); err != nil {
		return Config{}, fmt.Errorf("cannot read the options: %w", err)
	}
	c := Config{
		Raw:        options,
		JobKinds:   option(p, "job-kinds", "one or more of "+strings.Join(choices.JobKinds, ", "), required(jobKinds(choices.JobKinds))),
		AcceptJobs: p.boolean("accept-jobs", true),

		Images:           map[string]string{},
		PyTorchInitImage: option(p, "pytorch-init-image", imageForm, image),
		MPIKubectlImage:  option(p, "mpi-kubectl-image", imageForm, image),
		ImagePullSecrets: option(p, "image-pull-secrets", "names of Secrets, separated by commas", secretNames),

		Replicas:          p.integer("replicas", 1, 50),
		Resources:         p.resources(),
		NodeSelector:      option(p, "node-selector", labelsForm, labelMap("nodeSelector")),
		Tolerations:       option(p, "tolerations", `KEY=VALUE:EFFECT, or a YAML list such as [{key: gpu, operator: Exists}]`, tolerations),
		PriorityClass:     option(p, "priority-class", "the name of a PriorityClass", objectName),
		HostNetwork:       p.boolean("host-network", false),
		Labels:            option(p, "labels", labelsForm, objectLabels),
		DeploymentPatches: option(p, "deployment-patch", patchForm(choices.Components, "Deployment"), patches("deployment-patch", "component", choices.Components)),

		GangScheduler:  option(p, "gang-scheduler", "volcano, the name of a scheduler-plugins scheduler, or nothing", scheduler),
		WatchNamespace: option(p, "watch-namespace", "the name of one namespace, or nothing", namespace),
		LogLevel:       option(p, "log-level", "debug, info, error, a verbosity from 0 to 10, or nothing", logLevel),
		Threads:        p.integer("controller-threads", 0, 1000),
		QPS:            p.integer("kube-api-qps", 0, 100000),
		Burst:          p.integer("kube-api-burst", 0, 100000),

		TLSSecret:   option(p, "webhook-tls-secret", "the name of a Secret of your own in the model's namespace", tlsSecret(choices.OwnSecrets)),
		ProtectCRDs: p.boolean("protect-crds", true),
		Watcher:     p.boolean("watcher", true),

		Runtimes:        option(p, "trainer-runtimes", "any of "+strings.Join(choices.Runtimes, ", "), runtimes(choices.Runtimes)),
		RuntimeRegistry: option(p, "trainer-runtime-registry", "a registry such as mirror.example:5000/ml", registry),
		RuntimePatches:  option(p, "runtime-patch", patchForm(choices.Runtimes, "ClusterTrainingRuntime"), patches("runtime-patch", "runtime", choices.Runtimes)),
		FeatureGates:    option(p, "feature-gates", gatesForm(choices.FeatureGates), featureGates(choices.FeatureGates)),

		JobRestarts:     p.integer("job-restarts", 0, 10000),
		AvoidBadNodes:   p.boolean("avoid-bad-nodes", true),
		HangTimeout:     option(p, "hang-timeout", HangForm, HangTimeout),
		LostNodeTimeout: option(p, "lost-node-timeout", timeoutForm, input.Duration),
		CleanPodPolicy:  option(p, "clean-pod-policy", "None, Running, or nothing", cleanPodPolicy),
		RunRetention:    cmp.Or(option(p, "run-retention", retentionForm, retention), defaultRetention),

		Kueue:        p.boolean("kueue", false),
		Queues:       p.queues(choices),
		GPUTypeLabel: cmp.Or(option(p, "gpu-type-label", "the key of a node label, such as "+queues.DefaultTypeLabel, labelKey), queues.DefaultTypeLabel),
		Placement:    option(p, "placement", "nothing, node, or node labels from the widest down, such as example.com/rack,node", placement),
	}
	for _, name := range choices.ImageOptions {
		c.Images[name] = option(p, name, imageForm, required(image))
	}
	if len(p.errors) > 0 {
		return c, p.errors
	}
	return c, nil
}

// Queues reads a value for the option of that name.
func Queues(text string, choices Choices) ([]queues.Queue, error) {
	value, _ := json.Marshal(text)
	p := &parser{options: map[string]json.RawMessage{"queues": value}}
	if all := p.queues(choices); len(p.errors) == 0 {
		return all, nil
	}
	return nil, p.errors
}

func (p *parser) queues(choices Choices) []queues.Queue {
	return option(p, "queues", queues.Form, queues.Parser(choices.UnqueuedNamespaces))
}
