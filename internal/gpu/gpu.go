// Package gpu tells GPUs from a node's other resources, and counts those that a pod holds.
package gpu

import (
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"example.com/training-operator/internal/resources"
)

var (
	// A device plugin names its resource as it likes, often after the model.
	gpus = regexp.MustCompile(`(?i)gpu|accel|/([tnxih]pu|neuron)|^(nvidia\.com|amd\.com|habana\.ai|huawei\.com|cambricon\.com|hygon\.com)/`)
	// The same vendors also offer network devices, and measure a shared GPU's memory and cores.
	notGPUs = regexp.MustCompile(`(?i)/.*(mem|core|vram|percent|ratio|tiles|monitoring|rdma|roce|sriov|hostdev|mlnx|nic\b|imex|priority)`)
	// Nodes without GPUs offer these.
	others = regexp.MustCompile(`(?i)rdma|sriov|vpc\.|network|infiniband|mellanox|kubevirt|smarter-devices|squat|sgx|qat|fpga|fuse|/(kvm|tun|ib|efa)|(k8s|kubernetes|openshift)\.io/`)
	parts  = regexp.MustCompile(`(?i)/mig-|[.-]shared$|/vgpu|/[cdqt]px_nps|/grid[_-]`)
)

// Is reports whether a resource counts GPUs or the like, whole or in slices.
func Is(resource string) bool {
	if !resources.IsExtended(resource) {
		return false
	}
	if resource == "nvidia.com/gpu" {
		// The manager asks for each pod of a fleet, and the patterns are slow.
		return true
	}
	return gpus.MatchString(resource) && !notGPUs.MatchString(resource)
}

// MayBe reports whether a resource of which a node has so many could be a GPU, though its name does not say so.
func MayBe(resource string, capacity int64) bool {
	return capacity <= 32 && !others.MatchString(resource) && !notGPUs.MatchString(resource)
}

// IsSlice reports whether a resource counts parts of a GPU, or turns on one.
func IsSlice(resource string) bool { return Is(resource) && parts.MatchString(resource) }

// IsSlicedType reports whether the nodes of a type offer slices under the name of whole GPUs.
// NVIDIA's do so with the MIG strategy single, and with time-slicing, and say so only in their product label.
func IsSlicedType(gpuType string) bool {
	return strings.Contains(gpuType, "-MIG-") || strings.HasSuffix(gpuType, "-SHARED")
}

// A Count is a number of GPUs. Slices have no common size, so they are kept apart.
type Count struct{ Whole, Slices int64 }

// Add counts so much of a resource, if that is a GPU.
func (c *Count) Add(resource string, amount int64) {
	if IsSlice(resource) {
		c.Slices += amount
	} else if Is(resource) {
		c.Whole += amount
	}
}

// Of counts those among some resources.
func Of(amounts resources.Amounts) (count Count) {
	for resource, amount := range amounts {
		count.Add(resource, amount)
	}
	return count
}

// OfPod counts those that a pod asks for.
func OfPod(spec *corev1.PodSpec) Count { return Of(resources.OfPod(spec)) }
