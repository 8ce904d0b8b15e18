// Package config turns the charm's options into validated values.
package config

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// JobKinds are the values that the job-kinds option accepts.
var JobKinds = []string{"pytorchjob", "tfjob", "mpijob", "xgboostjob", "paddlejob", "jaxjob", "trainjob"}

// Config holds validated options. No string in it has a space, a quote or a
// control character.
type Config struct {
	JobKinds []string

	OperatorImage, TrainerImage, JobSetImage string
	PyTorchInitImage, MPIKubectlImage        string
	ImagePullSecrets                         []string

	Replicas      int
	Resources     corev1.ResourceRequirements
	NodeSelector  map[string]string
	Tolerations   []corev1.Toleration
	PriorityClass string

	GangScheduler, WatchNamespace string
	LogLevel                      string
	// Threads, QPS and Burst are 0 when the controller should keep its own.
	Threads, QPS, Burst int

	TLSSecret string

	Runtimes        []string
	RuntimeRegistry string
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

func (e *Error) Error() string {
	return fmt.Sprintf("invalid %s: %s; want %s", e.Option, e.Reason, e.Want)
}

// Parse validates the output of config-get. runtimes are the names that
// trainer-runtimes may choose from.
func Parse(options []byte, runtimes []string) (Config, error) {
	p := &parser{}
	if err := json.Unmarshal(options, &p.options); err != nil {
		return Config{}, fmt.Errorf("cannot read the options: %w", err)
	}
	c := Config{
		JobKinds:         option(p, "job-kinds", "one or more of "+strings.Join(JobKinds, ", "), required(choices(JobKinds))),
		OperatorImage:    option(p, "training-operator-image", imageForm, required(image)),
		TrainerImage:     option(p, "trainer-image", imageForm, required(image)),
		JobSetImage:      option(p, "jobset-image", imageForm, required(image)),
		PyTorchInitImage: option(p, "pytorch-init-image", imageForm, image),
		MPIKubectlImage:  option(p, "mpi-kubectl-image", imageForm, image),
		ImagePullSecrets: option(p, "image-pull-secrets", "names of Secrets, separated by commas", objectNames),

		Replicas:      p.integer("replicas", 50),
		Resources:     p.resources(),
		NodeSelector:  option(p, "node-selector", "key=value,key=value", labels),
		Tolerations:   option(p, "tolerations", `a YAML or JSON list such as [{"key": "gpu", "operator": "Exists", "effect": "NoSchedule"}]`, tolerations),
		PriorityClass: option(p, "priority-class", "the name of a PriorityClass", objectName),

		GangScheduler:  option(p, "gang-scheduler", "volcano, the name of a scheduler-plugins scheduler, or nothing", scheduler),
		WatchNamespace: option(p, "watch-namespace", "the name of one namespace, or nothing", namespace),
		LogLevel:       option(p, "log-level", "debug, info, error or nothing", logLevel),
		Threads:        unlessDefault(p.integer("controller-threads", 1000), 1),
		QPS:            unlessDefault(p.integer("kube-api-qps", 100000), 20),
		Burst:          unlessDefault(p.integer("kube-api-burst", 100000), 30),

		TLSSecret: option(p, "webhook-tls-secret", "the name of a Secret in the model's namespace", objectName),

		Runtimes:        option(p, "trainer-runtimes", "any of "+strings.Join(runtimes, ", "), choices(runtimes)),
		RuntimeRegistry: option(p, "trainer-runtime-registry", "a registry such as mirror.example:5000/ml", registry),
	}
	if p.err != nil {
		return Config{}, p.err
	}
	return c, nil
}

func unlessDefault(value, standard int) int {
	if value == standard {
		return 0
	}
	return value
}
