// Package roles reads a job's pod templates as Kueue does, and writes into them what the manager asks of Kueue.
package roles

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"example.com/training-operator/internal/jobs"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/queues"
)

// An object is decoded JSON. Jobs are edited in that form, which keeps the fields that the charm does not know.
type object = map[string]any

// A Job is one of any kind that Kueue queues.
type Job struct {
	*unstructured.Unstructured
	Kind *jobs.Kind
	// Roles are in the order of its Workload's pod sets. There are none if its runtime or its status is missing.
	Roles []*Role
	// RuntimeResources are what a TrainJob's runtime gives each of its nodes.
	RuntimeResources corev1.ResourceList

	// nodeResources are the runtime's as it states them, if the job has no resourcesPerNode.
	nodeResources *corev1.ResourceRequirements
}

// A Role is one pod template.
type Role struct {
	Name  string
	Count int64
	// Template is as the job's owner has it, without what the manager has added.
	Template corev1.PodTemplateSpec

	// edited is the template itself or, in a TrainJob, the manager's patch of it.
	edited object
}

// Read takes out of the content what the manager has asked for before. It fails if the job is not valid.
func Read(ctx context.Context, client *kube.Client, kind *jobs.Kind, content *unstructured.Unstructured) (job *Job, err error) {
	job = &Job{Unstructured: content, Kind: kind}
	switch {
	case kind.IsV1():
		err = job.readReplicaSpecs()
	case kind.JobSet:
		err = job.readTrainJob(ctx, client)
	default:
		err = job.readAppWrapper()
	}
	return job, err
}

// Known returns the roles that Kueue counts of a v1 kind, in its order.
func Known(kind string) []string {
	switch kind {
	case "TFJob":
		return []string{"Chief", "Master", "PS", "Worker", "Evaluator"}
	case "JAXJob":
		return []string{"Worker"}
	}
	return []string{"Master", "Worker"}
}

func (j *Job) readReplicaSpecs() error {
	for _, name := range Known(j.Kind.Name) {
		spec := kube.Field[object](j.Object, "spec", j.Kind.ReplicaField, name)
		if spec == nil {
			continue
		}
		if err := j.addTemplate(strings.ToLower(name), Count(spec, "replicas"), kube.Field[object](spec, "template")); err != nil {
			return err
		}
	}
	return nil
}

// Count reads a number of pods, which is 1 if it is missing.
func Count(o object, path ...string) int64 {
	count, found, _ := unstructured.NestedInt64(o, path...)
	if !found {
		return 1
	}
	return count
}

func (j *Job) addTemplate(name string, count int64, template object) error {
	if template == nil {
		return fmt.Errorf("role %s has no pod template", name)
	}
	Withdraw(template)
	role := &Role{Name: name, Count: count, edited: template}
	j.Roles = append(j.Roles, role)
	return convert(template, &role.Template)
}

// convert goes through JSON, which is how the API server would read the value.
func convert(from, to any) error {
	data, err := json.Marshal(from)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, to)
}

// Workload returns the one that Kueue would make of the job as its owner has it.
func (j *Job) Workload() (*queues.Workload, error) {
	w := &queues.Workload{}
	w.Namespace = j.GetNamespace()
	w.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(j, j.GroupVersionKind())}
	w.Spec.QueueName = j.GetLabels()[queues.NameLabel]
	for _, role := range j.Roles {
		template, err := json.Marshal(role.Template)
		if err != nil {
			return nil, err
		}
		set, err := queues.NewPodSet(role.Name, role.Count, template)
		if err != nil {
			return nil, err
		}
		w.Spec.PodSets = append(w.Spec.PodSets, set)
	}
	return w, nil
}

// Suspended reports whether its spec says so.
func (j *Job) Suspended() bool { return Suspended(j.Kind, j.Unstructured) }

// Suspended reports whether a job's spec says so.
func Suspended(kind *jobs.Kind, job *unstructured.Unstructured) bool {
	return kube.Field[bool](job.Object, strings.Split(kind.SuspendField(), ".")...)
}

// Policy returns the part of a job's spec that has suspend, managedBy and activeDeadlineSeconds.
func Policy(kind *jobs.Kind, job *unstructured.Unstructured) object {
	path := strings.Split(kind.SuspendField(), ".")
	return kube.Field[object](job.Object, slices.Delete(path, len(path)-1, len(path))...)
}
