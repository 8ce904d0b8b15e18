// Package upstream describes what `make charm` takes from the projects that the
// charm deploys, and reads the result.
package upstream

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// A Module is a Go module at an exact version. The controllers stay out of
// go.mod, so that their dependencies do not constrain the charm's.
type Module struct {
	Path    string `json:"path"`
	Version string `json:"version"`
	// Sum is the go.sum hash of the module's content.
	Sum string `json:"sum"`
	// Main is the import path of the controller's program.
	Main string `json:"main"`
	// Toolchain builds Main when the charm's own Go is too old for it.
	Toolchain string `json:"toolchain"`
}

// A Source names manifests by patterns of paths, and states how the charm
// differs from them. The paths are in the component's module or, if it has
// none, in its own directory.
type Source struct {
	CRDs     []string `json:"crds"`
	Roles    []string `json:"roles"`
	Webhooks []string `json:"webhooks"`
	Runtimes []string `json:"runtimes"`
	// ImageSources are Go files with the default images of the pods that the controller makes.
	ImageSources []string `json:"imageSources"`

	// StoredVersionOnly drops a CRD's other versions, and so the need for a conversion webhook.
	StoredVersionOnly bool `json:"storedVersionOnly"`
	// ReadOnlyVersions maps a CRD's name to one of those versions, which is served after all.
	// It is not converted, so it must spell the spec as the stored version does.
	ReadOnlyVersions map[string]string `json:"readOnlyVersions"`
	// DropRights has entries such as "secrets" or "deployments.apps".
	DropRights []string `json:"dropRights"`
	// DropWebhooks has the resources, spelled likewise, whose webhooks are left out.
	DropWebhooks []string `json:"dropWebhooks"`
	// WebhookSelectors narrows the webhooks of a resource to objects with certain labels.
	WebhookSelectors map[string]metav1.LabelSelectorRequirement `json:"webhookSelectors"`
}
