// Package snapshot is the cluster as the charm has read it: what package
// observe produces, and package plan judges. Nobody changes one once it is made.
package snapshot

import (
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/training-operator/internal/components"
	"example.com/training-operator/internal/kube"
)

// WebhookConfig also holds a mutating configuration, with the fields that the two share.
type WebhookConfig = admissionv1.ValidatingWebhookConfiguration

// A Snapshot holds what every hook reads, whose cost does not grow with the
// number of jobs or namespaces, and the answers to further queries.
type Snapshot struct {
	// Time is when the reading began.
	Time    time.Time
	Cluster components.Cluster

	// Labelled holds what bears the application's labels. It may be a moment old.
	Labelled kube.Inventory
	// Served has the managed kinds that the cluster serves, and Unlisted those that could not be read.
	Served   map[kube.Kind]bool
	Unlisted map[kube.Kind]error
	// Exact holds what was read with no lag. A nil entry does not exist.
	Exact kube.Inventory

	// Sweepable are the CRDs that bear the labels by which Juju deletes.
	Sweepable kube.Inventory
	// WebhookConfigs are everyone's.
	WebhookConfigs map[kube.Ref]*WebhookConfig
	// LocalQueues are everyone's.
	LocalQueues kube.Inventory
	// State is the Secret with the charm's state, or nil.
	State *corev1.Secret

	Answers map[Query]Answer
}

// Controller returns what was read of a component, or nil.
func (s *Snapshot) Controller(id string) *Controller {
	return s.Answers[Query{Topic: ControllerOf, Component: id}].Controller
}

// Owned returns the objects that the application applied, CRDs included.
func (s *Snapshot) Owned(app components.App) kube.Inventory {
	owned := kube.Inventory{}
	for ref, meta := range s.Labelled {
		if exact, read := s.Exact[ref]; read {
			meta = exact
		}
		if app.Owns(ref, meta) {
			owned[ref] = meta
		}
	}
	return owned
}

// Webhooks returns those in a component's configurations.
func (s *Snapshot) Webhooks(c components.Instance) []admissionv1.ValidatingWebhook {
	var hooks []admissionv1.ValidatingWebhook
	for _, ref := range c.WebhookRefs() {
		if config := s.WebhookConfigs[ref]; config != nil {
			hooks = append(hooks, config.Webhooks...)
		}
	}
	return hooks
}

// Bundles returns the caBundle of each of them.
func (s *Snapshot) Bundles(c components.Instance) [][]byte {
	var bundles [][]byte
	for _, hook := range s.Webhooks(c) {
		bundles = append(bundles, hook.ClientConfig.CABundle)
	}
	return bundles
}

// A CRD is the little that the charm reads of a live one.
type CRD struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct{ Versions []struct{ Name string } }
	Status            struct{ StoredVersions []string }
}
