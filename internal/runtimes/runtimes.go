// Package runtimes makes the ClusterTrainingRuntimes that the options ask for.
// It treats upstream's and the charm's own alike.
package runtimes

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"slices"

	"github.com/distribution/reference"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"example.com/training-operator/internal/config"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/upstream"
)

// Kind is that of the runtimes which every namespace can use.
var Kind = kube.Kind{Group: "trainer.kubeflow.org", Version: "v1alpha1", Name: "ClusterTrainingRuntime", Resource: "clustertrainingruntimes"}

// KindNamed returns the kind that a job's runtimeRef names.
func KindNamed(name string) kube.Kind {
	if name == "TrainingRuntime" {
		return kube.Kind{Group: Kind.Group, Version: Kind.Version, Name: name, Resource: "trainingruntimes", Namespaced: true}
	}
	return Kind
}

// AncestorLabel says which part of a TrainJob a replicated job is made from.
const AncestorLabel = "trainer.kubeflow.org/trainjob-ancestor-step"

// A Runtime is the part of one that the charm reads.
type Runtime struct {
	Metadata metav1.ObjectMeta
	Spec     struct {
		MLPolicy json.RawMessage
		Template struct {
			Spec struct{ ReplicatedJobs []replicatedJob }
		}
	}
}

type replicatedJob struct {
	Name     string
	Replicas int32
	Template batchv1.JobTemplateSpec
}

func (r *Runtime) jobs() []replicatedJob { return r.Spec.Template.Spec.ReplicatedJobs }

// Plain reports whether it runs nothing but a job's own container.
func (r *Runtime) Plain() bool { return len(r.jobs()) == 1 && r.jobs()[0].Name == rankContainer }

func (j replicatedJob) pod() corev1.PodSpec { return j.Template.Spec.Template.Spec }

// rankContainer is Trainer's name for the container of a rank, in workers and launchers alike.
const rankContainer = "node"

// Render returns the chosen runtimes: mirrored, with the charm's settings, and then patched.
func Render(catalog *upstream.Catalog, cfg config.Config) ([]*unstructured.Unstructured, error) {
	if err := checkSharedPatch(catalog, cfg); err != nil {
		return nil, err
	}
	var rendered []*unstructured.Unstructured
	for _, name := range cfg.Runtimes {
		runtime, err := render(catalog, cfg, name, cfg.JobRestarts)
		if bad, ok := errors.AsType[config.PatchError](err); ok && errors.Is(bad.Err, errRestartsInPlace) {
			// The patch wants containers to restart in their pods, which rules out restarts as a whole.
			runtime, err = render(catalog, cfg, name, 0)
		}
		if err != nil {
			return nil, err
		}
		rendered = append(rendered, runtime)
	}
	return rendered, nil
}

func render(catalog *upstream.Catalog, cfg config.Config, name string, restarts int) (*unstructured.Unstructured, error) {
	runtime, err := load(catalog, name, cfg.RuntimeRegistry)
	if err != nil {
		return nil, err
	}
	addSettings(runtime, restarts, cfg.GPUTypeLabel)
	for _, target := range []string{config.All, name} {
		if patch := cfg.RuntimePatches[target]; patch != nil {
			if runtime, err = applyPatch(runtime, patch, target == config.All); err != nil {
				return nil, config.PatchError{Option: PatchOption, Target: target, Err: err}
			}
		}
	}
	return runtime, nil
}

// Image finds the images in a packed runtime, whose JSON is compact: each
// container's, and one that an initializer starts by itself.
var Image = regexp.MustCompile(`(?:"image"|_IMAGE","value"):"([^"]+)"`)

func load(catalog *upstream.Catalog, name, registry string) (*unstructured.Unstructured, error) {
	manifest, err := fs.ReadFile(catalog.Files, upstream.RuntimeFile(name))
	if err != nil {
		return nil, fmt.Errorf("cannot read runtime %s: %w", name, err)
	}
	return kube.Parse(Image.ReplaceAllFunc(manifest, func(field []byte) []byte {
		at := Image.FindSubmatchIndex(field)
		return fmt.Appendf(nil, `%s%s"`, field[:at[2]], mirrored(string(field[at[2]:at[3]]), registry))
	}))
}

func mirrored(image, registry string) string {
	named, err := reference.ParseNormalizedNamed(image)
	if err != nil || registry == "" {
		return image
	}
	return registry + named.String()[len(reference.Domain(named)):]
}

// An object is decoded JSON. Runtimes are edited in that form, which keeps the fields that the charm does not know.
type object = map[string]any

var jobsPath = []string{"spec", "template", "spec", "replicatedJobs"}

func hasNamed(items []object, name string) bool {
	return slices.ContainsFunc(items, func(item object) bool { return item["name"] == name })
}

// set sets a nested field. Only a parent that is no object could make it fail, and no packed runtime has one.
func set(o object, value any, path ...string) { _ = unstructured.SetNestedField(o, value, path...) }
