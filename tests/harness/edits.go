package harness

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
)

// An Edit changes a job, and fails if the job has no place for the change.
// Those that are about pods go through an AppWrapper to the job that it wraps.
type Edit func(job *unstructured.Unstructured) error

// fields is part of a job. The kinds have no Go types here, as their modules are no dependency.
type fields = map[string]any

// All applies edits in order.
func All(edits ...Edit) Edit {
	return func(job *unstructured.Unstructured) error {
		for _, edit := range edits {
			if err := edit(job); err != nil {
				return fmt.Errorf("cannot edit %s %s: %w", job.GetKind(), job.GetName(), err)
			}
		}
		return nil
	}
}

// Named names the job, and the one that it wraps.
func Named(name string) Edit {
	return func(job *unstructured.Unstructured) error {
		job.SetName(name)
		unwrapped(job).SetName(name)
		return nil
	}
}

// InNamespace moves the job.
func InNamespace(namespace string) Edit {
	return func(job *unstructured.Unstructured) error {
		job.SetNamespace(namespace)
		return nil
	}
}

// Label adds a label.
func Label(key, value string) Edit {
	return func(job *unstructured.Unstructured) error {
		job.SetLabels(labels.Merge(job.GetLabels(), labels.Set{key: value}))
		return nil
	}
}

// Annotation adds an annotation.
func Annotation(key, value string) Edit {
	return func(job *unstructured.Unstructured) error {
		return unstructured.SetNestedField(job.Object, value, "metadata", "annotations", key)
	}
}

// OwnedBy makes a stored object the job's controller.
func OwnedBy(owner *unstructured.Unstructured) Edit {
	return func(job *unstructured.Unstructured) error {
		job.SetOwnerReferences([]metav1.OwnerReference{*metav1.NewControllerRef(owner, owner.GroupVersionKind())})
		return nil
	}
}

// Suspended creates the job suspended.
func Suspended() Edit { return policy("suspend", true) }

// Deadline sets activeDeadlineSeconds.
func Deadline(seconds int64) Edit { return policy("activeDeadlineSeconds", seconds) }

// ManagedBy hands the job to another controller.
func ManagedBy(controller string) Edit { return policy("managedBy", controller) }

// BackoffLimit is for a v1 job.
func BackoffLimit(retries int64) Edit { return All(isV1, policy("backoffLimit", retries)) }

// KeepPods gives a v1 job the cleanPodPolicy None.
func KeepPods() Edit { return All(isV1, policy("cleanPodPolicy", "None")) }

// policy sets a field that a v1 job has in its runPolicy, and other kinds in their spec.
func policy(name string, value any) Edit {
	return func(job *unstructured.Unstructured) error {
		if isV1(job) == nil {
			return unstructured.SetNestedField(job.Object, value, "spec", "runPolicy", name)
		}
		return unstructured.SetNestedField(job.Object, value, "spec", name)
	}
}

// Nodes sets a TrainJob's number of pods.
func Nodes(n int) Edit { return ofTrainJob(int64(n), "trainer", "numNodes") }

// Runtime points a TrainJob to a ClusterTrainingRuntime.
func Runtime(name string) Edit { return RuntimeOfKind("ClusterTrainingRuntime", name) }

// RuntimeOfKind is Runtime for either kind.
func RuntimeOfKind(kind, name string) Edit {
	return ofTrainJob(fields{"kind": kind, "name": name}, "runtimeRef")
}

func ofTrainJob(value any, path ...string) Edit {
	return func(job *unstructured.Unstructured) error {
		if job.GetKind() != "TrainJob" {
			return fmt.Errorf("only a TrainJob has %s", strings.Join(path, "."))
		}
		return unstructured.SetNestedField(job.Object, value, append([]string{"spec"}, path...)...)
	}
}

// OnePod shrinks a TrainJob to the size that the other fixtures have.
func OnePod() Edit {
	return func(job *unstructured.Unstructured) error {
		if job.GetKind() == "TrainJob" {
			return Nodes(1)(job)
		}
		return nil
	}
}

// Replicas gives a v1 job of one role these roles instead, each with a copy of its pod.
func Replicas(counts map[string]int) Edit {
	return func(job *unstructured.Unstructured) error {
		roles, err := rolesOf(job)
		if err != nil || len(roles) != 1 {
			return errors.Join(err, errors.New("it must have just one role"))
		}
		model := slices.Collect(maps.Values(roles))[0].(fields)
		clear(roles)
		for name, n := range counts {
			model["replicas"] = int64(n)
			roles[name] = runtime.DeepCopyJSON(model)
		}
		return nil
	}
}

// RestartPolicy sets that of every role of a v1 job. Beside a pod's policies, there is ExitCode.
func RestartPolicy(policy corev1.RestartPolicy) Edit {
	return func(job *unstructured.Unstructured) error {
		roles, err := rolesOf(job)
		for _, role := range roles {
			role.(fields)["restartPolicy"] = string(policy)
		}
		return err
	}
}

// Pod edits the pod of every role. For a TrainJob it edits an empty pod, which
// becomes the job's only patch of its runtime.
func Pod(edit func(*corev1.PodSpec)) Edit {
	return func(job *unstructured.Unstructured) error {
		if job.GetKind() == "TrainJob" {
			pod, err := editAs(fields{}, edit)
			maps.DeleteFunc(pod, func(_ string, value any) bool { return value == nil })
			template := func(spec fields) fields { return fields{"template": fields{"spec": spec}} }
			node := template(template(pod))
			node["name"] = "node"
			patch := fields{"manager": "example.com/tests", "trainingRuntimeSpec": template(fields{"replicatedJobs": []any{node}})}
			return errors.Join(err, ofTrainJob([]any{patch}, "runtimePatches")(job))
		}
		roles, err := rolesOf(job)
		for _, role := range roles {
			template := role.(fields)["template"].(fields)
			if template["spec"], err = editAs(template["spec"].(fields), edit); err != nil {
				break
			}
		}
		return err
	}
}

// trainer is the spec.trainer of a TrainJob, as far as the fixtures use it.
type trainer struct {
	NumNodes  int32                       `json:"numNodes"`
	Image     string                      `json:"image,omitempty"`
	Command   []string                    `json:"command,omitempty"`
	Env       []corev1.EnvVar             `json:"env,omitempty"`
	Resources corev1.ResourceRequirements `json:"resourcesPerNode,omitzero"`
}

// Container edits the first container of every role, or what a TrainJob says about its trainer.
func Container(edit func(*corev1.Container)) Edit {
	return func(job *unstructured.Unstructured) error {
		if job.GetKind() != "TrainJob" {
			return Pod(func(pod *corev1.PodSpec) { edit(&pod.Containers[0]) })(job)
		}
		spec := job.Object["spec"].(fields)
		var lost, err error
		spec["trainer"], err = editAs(spec["trainer"].(fields), func(t *trainer) {
			container := func() corev1.Container {
				return corev1.Container{Image: t.Image, Command: t.Command, Env: t.Env, Resources: t.Resources}
			}
			c := container()
			edit(&c)
			t.Image, t.Command, t.Env, t.Resources = c.Image, c.Command, c.Env, c.Resources
			if !reflect.DeepEqual(c, container()) {
				lost = errors.New("a trainer has only an image, a command, variables and resources")
			}
		})
		return errors.Join(err, lost)
	}
}

// Script runs shell commands ahead of the job's own.
func Script(commands string) Edit {
	return func(job *unstructured.Unstructured) error {
		missed := errors.New("no container runs a script")
		err := Container(func(c *corev1.Container) {
			if len(c.Command) == 3 && c.Command[1] == "-c" {
				c.Command[2], missed = commands+"; "+c.Command[2], nil
			}
		})(job)
		return errors.Join(err, missed)
	}
}

// Image sets the image. A TrainJob without one has its runtime's.
func Image(image string) Edit { return Container(func(c *corev1.Container) { c.Image = image }) }

// Requests sets the resources that each pod asks for.
func Requests(requests corev1.ResourceList) Edit {
	return Container(func(c *corev1.Container) { c.Resources.Requests = requests })
}

// Limit gives each pod one limit, such as so many GPUs.
func Limit(name corev1.ResourceName, quantity string) Edit {
	return Container(func(c *corev1.Container) {
		c.Resources.Limits = corev1.ResourceList{name: resource.MustParse(quantity)}
	})
}

// Tolerations replaces those of the pods.
func Tolerations(tolerations ...corev1.Toleration) Edit {
	return Pod(func(pod *corev1.PodSpec) { pod.Tolerations = tolerations })
}

// editAs edits fields as a type, which must have a place for each of them.
func editAs[T any](from fields, edit func(*T)) (fields, error) {
	var typed T
	if err := runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(from, &typed, true); err != nil {
		return nil, err
	}
	edit(&typed)
	return runtime.DefaultUnstructuredConverter.ToUnstructured(&typed)
}

func isV1(job *unstructured.Unstructured) error {
	if job.GetAPIVersion() != "kubeflow.org/v1" {
		return errors.New("it is no v1 job")
	}
	return nil
}

func unwrapped(job *unstructured.Unstructured) *unstructured.Unstructured {
	if job.GetKind() != "AppWrapper" {
		return job
	}
	component := job.Object["spec"].(fields)["components"].([]any)[0]
	return &unstructured.Unstructured{Object: component.(fields)["template"].(fields)}
}

// rolesOf returns a v1 job's replica specs, by the name of their role.
func rolesOf(job *unstructured.Unstructured) (fields, error) {
	for name, roles := range unwrapped(job).Object["spec"].(fields) {
		if strings.HasSuffix(name, "ReplicaSpecs") {
			return roles.(fields), nil
		}
	}
	return nil, errors.New("it has no replica specs")
}
