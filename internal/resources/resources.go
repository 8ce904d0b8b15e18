// Package resources says what a pod requests, in the units that Kueue counts in.
package resources

import (
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	helpers "k8s.io/component-helpers/resource"
)

// Amounts holds units by the name of their resource.
type Amounts map[string]int64

// IsExtended reports whether a resource is a device plugin's, or the like.
func IsExtended(name string) bool { return strings.Contains(name, "/") }

// Units are thousandths of a cpu, and whole ones of the rest.
func Units(name string, amount resource.Quantity) int64 {
	const most = 1 << 52
	switch {
	case amount.CmpInt64(most) > 0:
		return most
	case name == "cpu":
		return min(amount.MilliValue(), most)
	}
	return amount.Value()
}

// Quantity is the reverse of Units.
func Quantity(name string, units int64) resource.Quantity {
	switch {
	case name == "cpu":
		return *resource.NewMilliQuantity(units, resource.DecimalSI)
	case IsExtended(name) || name == "pods":
		return *resource.NewQuantity(units, resource.DecimalSI)
	}
	return *resource.NewQuantity(units, resource.BinarySI)
}

// Of converts a list, and leaves out what is zero.
func Of(list corev1.ResourceList) Amounts {
	amounts := make(Amounts, len(list))
	for name, quantity := range list {
		if units := Units(string(name), quantity); units > 0 {
			amounts[string(name)] = units
		}
	}
	return amounts
}

// OfPod returns what the scheduler reserves for a pod, or for one made from a template.
func OfPod(spec *corev1.PodSpec) Amounts {
	pod := corev1.Pod{Spec: corev1.PodSpec{
		Containers:     withRequests(spec.Containers),
		InitContainers: withRequests(spec.InitContainers),
		Overhead:       spec.Overhead,
		Resources:      spec.Resources,
	}}
	return Of(helpers.PodRequests(&pod, helpers.PodResourcesOptions{}))
}

func withRequests(containers []corev1.Container) []corev1.Container {
	defaulted := make([]corev1.Container, len(containers))
	for i := range containers {
		defaulted[i].RestartPolicy = containers[i].RestartPolicy
		defaulted[i].Resources.Requests = Requests(containers[i].Resources)
	}
	return defaulted
}

// Requests returns a container's as the API server defaults them: a limit stands for a request that is missing.
func Requests(container corev1.ResourceRequirements) corev1.ResourceList {
	if len(container.Limits) == 0 {
		return container.Requests
	}
	requests := maps.Clone(container.Limits)
	maps.Copy(requests, container.Requests)
	return requests
}

// A Pod is the part of a pod's spec that OfPod reads. It is far cheaper to decode than the whole.
type Pod struct {
	Containers, InitContainers []struct {
		RestartPolicy *corev1.ContainerRestartPolicy
		Resources     corev1.ResourceRequirements
	}
	Overhead  corev1.ResourceList
	Resources *corev1.ResourceRequirements
}

// Requests is OfPod.
func (p Pod) Requests() Amounts {
	spec := corev1.PodSpec{Overhead: p.Overhead, Resources: p.Resources}
	for _, c := range p.Containers {
		spec.Containers = append(spec.Containers, corev1.Container{Resources: c.Resources})
	}
	for _, c := range p.InitContainers {
		spec.InitContainers = append(spec.InitContainers, corev1.Container{RestartPolicy: c.RestartPolicy, Resources: c.Resources})
	}
	return OfPod(&spec)
}
