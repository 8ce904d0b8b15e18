package jobs

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"

	"example.com/training-operator/internal/gpu"
	"example.com/training-operator/internal/input"
	"example.com/training-operator/internal/kube"
)

// EachPod visits the pods of a job or, without a name, of all the kind's jobs.
func (k *Kind) EachPod(ctx context.Context, client *kube.Client, namespace, name string, visit func(*corev1.Pod) error) error {
	if k.PodLabel == "" {
		return nil
	}
	selector := kube.Selector{Namespace: namespace, Labels: strings.TrimSuffix(k.Label(name)+","+k.PodSelector, ",")}
	return client.EachPod(ctx, selector, func(pod *corev1.Pod) error {
		if name != "" && pod.Labels[k.PodLabel] != name {
			return nil
		}
		return visit(pod)
	})
}

// JobOf returns the name of the kind's job that a pod's labels name, if they do.
func (k *Kind) JobOf(pod *corev1.Pod) string {
	if key, value, _ := strings.Cut(k.PodSelector, "="); pod.Labels[key] != value {
		return ""
	}
	return pod.Labels[k.PodLabel]
}

// A PodCount counts the pods of a job that do their part or have done it, and those that do not yet.
type PodCount struct{ Started, Waiting int64 }

// Add counts a pod, which may be on a node that is lost.
func (c *PodCount) Add(pod *corev1.Pod, lost bool) {
	switch phase := pod.Status.Phase; {
	case phase == corev1.PodFailed || pod.DeletionTimestamp != nil:
	case phase == corev1.PodSucceeded || phase == corev1.PodRunning && !lost:
		c.Started++
	default:
		c.Waiting++
	}
}

// LacksPod reports whether the job's other pods can only wait for one that is missing.
func (j Job) LacksPod(c PodCount) bool {
	if j.MinPods > 0 {
		return c.Started < j.MinPods
	}
	return c.Waiting > 0 || c.Started < j.Pods
}

// DeletePodsCommand deletes those of a job's pods that have not ended.
func (j Job) DeletePodsCommand() string {
	return fmt.Sprintf("kubectl -n %s delete pods -l %s --field-selector 'status.phase!=Succeeded,status.phase!=Failed'", j.Namespace, strings.TrimSuffix(j.Kind.PodLabel+"="+j.Name+","+j.Kind.PodSelector, ","))
}

// Label selects what belongs to a job. Without a name, or with one too long for a label, it selects what belongs to any.
func (k *Kind) Label(name string) string {
	if name == "" || len(validation.IsValidLabelValue(name)) > 0 {
		return k.PodLabel
	}
	return k.PodLabel + "=" + name
}

// A container is one of a job's template. Only its GPUs are parsed, as other quantities may not be valid.
type container struct {
	RestartPolicy *corev1.ContainerRestartPolicy
	Resources     limits
}

type limits struct{ Limits map[string]json.RawMessage }

func withGPUsOnly(containers []container) (parsed []corev1.Container) {
	for _, c := range containers {
		gpus := corev1.ResourceList{}
		for name, raw := range c.Resources.Limits {
			var quantity resource.Quantity
			if gpu.Is(name) && !input.IsSlowQuantity(string(raw)) && quantity.UnmarshalJSON(raw) == nil {
				gpus[corev1.ResourceName(name)] = quantity
			}
		}
		parsed = append(parsed, corev1.Container{RestartPolicy: c.RestartPolicy, Resources: corev1.ResourceRequirements{Limits: gpus}})
	}
	return parsed
}

type role struct {
	Replicas *int64
	Template struct {
		Spec struct{ Containers, InitContainers []container }
	}
}

// roles returns those of a job's spec. What does not fit the types counts as absent.
func (k *Kind) roles(spec json.RawMessage) map[string]role {
	var fields map[string]json.RawMessage
	_ = json.Unmarshal(spec, &fields)
	var roles map[string]role
	if k.IsV1() {
		_ = json.Unmarshal(fields[k.ReplicaField], &roles)
		return roles
	}
	var trainer struct {
		NumNodes         *int64
		ResourcesPerNode limits
	}
	_ = json.Unmarshal(fields["trainer"], &trainer)
	node := role{Replicas: trainer.NumNodes}
	node.Template.Spec.Containers = []container{{Resources: trainer.ResourcesPerNode}}
	return map[string]role{"node": node}
}

// size returns what a job's spec asks for.
func (k *Kind) size(spec json.RawMessage) (pods int64, gpus gpu.Count) {
	for _, r := range k.roles(spec) {
		replicas := ptr.Deref(r.Replicas, 1)
		pod := r.Template.Spec
		each := gpu.OfPod(&corev1.PodSpec{Containers: withGPUsOnly(pod.Containers), InitContainers: withGPUsOnly(pod.InitContainers)})
		pods += replicas
		gpus.Whole += replicas * each.Whole
		gpus.Slices += replicas * each.Slices
	}
	return pods, gpus
}
