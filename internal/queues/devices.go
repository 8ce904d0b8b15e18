package queues

import (
	"regexp"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/training-operator/internal/gpu"
	"example.com/training-operator/internal/kube"
)

// Kueue refuses a claim on a DeviceClass that its configuration does not name, and reads that only at its start.
// So it is told to ignore claims, and the manager counts their GPUs.

// The kinds of dynamic resource allocation.
var (
	DeviceClassKind   = kube.Kind{Group: "resource.k8s.io", Version: "v1", Name: "DeviceClass", Resource: "deviceclasses"}
	ClaimKind         = kube.Kind{Group: "resource.k8s.io", Version: "v1", Name: "ResourceClaim", Resource: "resourceclaims", Namespaced: true}
	ClaimTemplateKind = kube.Kind{Group: "resource.k8s.io", Version: "v1", Name: "ResourceClaimTemplate", Resource: "resourceclaimtemplates", Namespaced: true}
)

// A DeviceClass is what a quota needs to know of one.
type DeviceClass struct {
	Name string
	// Resource is the one whose quota its devices count against. It is empty unless they are GPUs.
	Resource string
}

// A StoredDeviceClass is the part of one that is decoded.
type StoredDeviceClass struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		ExtendedResourceName string
		Selectors            []struct{ CEL struct{ Expression string } }
	}
}

var (
	// The driver gpu.nvidia.com serves what a device plugin calls nvidia.com/gpu.
	gpuDriver = regexp.MustCompile(`(?:^|["'])gpu\.([a-z0-9.-]+)`)
	// The same driver serves the slices of a GPU.
	selectsMIG = regexp.MustCompile(`==\s*["']mig["']`)
)

// DeviceClass goes by the resource that it declares, or else by the driver that it selects or is named after.
func (c *StoredDeviceClass) DeviceClass() *DeviceClass {
	class := &DeviceClass{Name: c.Name}
	if gpu.Is(c.Spec.ExtendedResourceName) {
		class.Resource = c.Spec.ExtendedResourceName
		return class
	}
	texts := []string{c.Name}
	for _, selector := range c.Spec.Selectors {
		texts = append(texts, selector.CEL.Expression)
	}
	text := strings.Join(texts, " ")
	if driver := gpuDriver.FindStringSubmatch(text); driver != nil && !selectsMIG.MatchString(text) {
		class.Resource = driver[1] + "/gpu"
	}
	return class
}

// A ClaimRef is a pod's reference to a claim of its own, made from a template, or to one that pods share.
type ClaimRef struct {
	Template string `json:"resourceClaimTemplateName,omitempty"`
	Shared   string `json:"resourceClaimName,omitempty"`
}

func (r ClaimRef) String() string {
	if r.Template != "" {
		return ClaimTemplateKind.Name + " " + r.Template
	}
	return ClaimKind.Name + " " + r.Shared
}

// A Claim is a ResourceClaim, or a template of one.
type Claim struct {
	Namespace string
	Ref       ClaimRef
	// Requests has the alternatives of each.
	Requests [][]DeviceRequest
}

// A DeviceRequest is for Count devices of a class, or for all that a node has.
type DeviceRequest struct {
	DeviceClassName, AllocationMode string
	Count                           int64
	// AdminAccess takes no device from anyone.
	AdminAccess bool
}

// A StoredClaim is the part of a ResourceClaim or a template that is decoded.
type StoredClaim struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		claimSpec
		Spec *claimSpec
	}
}

type claimSpec struct {
	Devices struct {
		Requests []struct {
			Exactly        *DeviceRequest
			FirstAvailable []DeviceRequest
		}
	}
}

// Claim returns nil for one that Kubernetes has made from a template.
func (c *StoredClaim) Claim() *Claim {
	if c.Annotations["resource.kubernetes.io/pod-claim-name"] != "" {
		return nil
	}
	claim := &Claim{Namespace: c.Namespace, Ref: ClaimRef{Shared: c.Name}}
	spec := c.Spec.claimSpec
	if c.Spec.Spec != nil {
		claim.Ref = ClaimRef{Template: c.Name}
		spec = *c.Spec.Spec
	}
	for _, request := range spec.Devices.Requests {
		alternatives := request.FirstAvailable
		if request.Exactly != nil {
			alternatives = []DeviceRequest{*request.Exactly}
		}
		claim.Requests = append(claim.Requests, alternatives)
	}
	return claim
}
