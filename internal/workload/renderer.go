package workload

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"training-operator/internal/config"
	"training-operator/internal/kube"
	"training-operator/internal/upstream"
)

// A Renderer makes the objects of one application with one set of options.
type Renderer struct {
	App       App
	ModelUUID string
	Registry  *Registry
	Catalog   *upstream.Catalog
	Config    config.Config
	Cluster   Cluster
}

// Cluster is what the objects depend on of the cluster.
type Cluster struct {
	Minor int
	// HasPolicies is set if it serves ValidatingAdmissionPolicies.
	HasPolicies bool
	// Namespace is the model's, or nil if unknown.
	Namespace *metav1.ObjectMeta
}

// labels returns what every object of a component bears, c being nil for the charm's own.
func (r Renderer) labels(c *Component) map[string]string {
	id, version := CharmID, r.Registry.Components[0].Module.Version
	if c != nil {
		id, version = c.ID, c.Module.Version
	}
	// Juju reserves name and managed-by.
	labels := map[string]string{
		"app.kubernetes.io/instance":  r.App.Name,
		"app.kubernetes.io/component": id,
		"app.kubernetes.io/part-of":   "kubeflow",
		versionLabel:                  strings.TrimPrefix(version, "v"),
	}
	maps.Copy(labels, r.Config.Labels)
	labels[appLabel], labels[modelLabel], labels[ComponentLabel] = r.App.Name, r.App.Model, id
	return labels
}

const versionLabel = "app.kubernetes.io/version"

// parse renders templates into manifests.
func (r Renderer) parse(data any, files ...string) ([]*unstructured.Unstructured, error) {
	var contents []*unstructured.Unstructured
	for _, file := range files {
		text, err := r.Registry.expand(file, data)
		if err != nil {
			return nil, err
		}
		// Values are quoted onto one line, so only the template can start a document.
		for document := range strings.SplitSeq(text, "\n---\n") {
			if !strings.Contains(document, "apiVersion") {
				continue
			}
			content, err := kube.Parse([]byte(document))
			if err != nil {
				return nil, fmt.Errorf("cannot render %s: %w", file, err)
			}
			contents = append(contents, content)
		}
	}
	return contents, nil
}

// objects renders templates as objects of a component, or with nil of the charm.
func (r Renderer) objects(c *Component, data any, files ...string) ([]kube.Object, error) {
	contents, err := r.parse(data, files...)
	if err != nil {
		return nil, err
	}
	objects := make([]kube.Object, len(contents))
	for i, content := range contents {
		if objects[i], err = r.object(c, content); err != nil {
			return nil, err
		}
	}
	return objects, nil
}

// admissionKinds would go on refusing requests after the model has gone.
var admissionKinds = []kube.Kind{kube.ValidatingWebhooks, kube.MutatingWebhooks, kube.Policy, kube.PolicyBinding}

func (r Renderer) object(c *Component, content *unstructured.Unstructured) (kube.Object, error) {
	kinds := r.Registry.Managed()
	i := slices.IndexFunc(kinds, func(k kube.Kind) bool { return k.Name == content.GetKind() })
	if i < 0 {
		return kube.Object{}, fmt.Errorf("cannot manage kind %q: list it under resources in component.yaml", content.GetKind())
	}
	content.SetNamespace(cmp.Or(content.GetNamespace(), r.App.Model))
	r.label(c, content)
	if model := r.Cluster.Namespace; model != nil && slices.Contains(admissionKinds, kinds[i]) {
		content.SetOwnerReferences([]metav1.OwnerReference{{APIVersion: "v1", Kind: kube.Namespace.Name, Name: model.Name, UID: model.UID}})
	}
	return kube.NewObject(kinds[i], content)
}

// label adds the common labels. Those in the manifest win, as selectors depend on them.
func (r Renderer) label(c *Component, content *unstructured.Unstructured) {
	labels := r.labels(c)
	maps.Copy(labels, content.GetLabels())
	content.SetLabels(labels)
}
