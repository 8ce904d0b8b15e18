package components

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"

	"example.com/training-operator/internal/config"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/upstream"
	charm "example.com/training-operator/internal/version"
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
	// HasLocalQueues is set if there is one, whoever made it.
	HasLocalQueues bool
	// KueueGone is set once the charm has removed its Kueue, and no other runs.
	KueueGone bool
}

// labels returns what every object of a component bears, c being nil for the charm's own.
func (r Renderer) labels(c *Component) map[string]string {
	id, version := CharmID, r.Registry.Components[0].Module.Version
	if c != nil {
		id, version = c.ID, cmp.Or(c.Module.Version, charm.Number)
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

// parse renders a template into manifests.
func (r Renderer) parse(data any, file string) ([]*unstructured.Unstructured, error) {
	text, err := r.Registry.expand(file, data)
	if err != nil {
		return nil, err
	}
	var contents []*unstructured.Unstructured
	for documents := yaml.NewYAMLReader(bufio.NewReader(strings.NewReader(text))); ; {
		document, err := documents.Read()
		if errors.Is(err, io.EOF) {
			return contents, nil
		} else if err == nil && len(bytes.TrimSpace(document)) == 0 {
			continue
		}
		content, parseErr := kube.Parse(document)
		if err := cmp.Or(err, parseErr); err != nil {
			return nil, fmt.Errorf("cannot render %s: %w", file, err)
		}
		contents = append(contents, content)
	}
}

// objects renders templates as objects of a component, or with nil of the charm.
func (r Renderer) objects(c *Component, data any, files ...string) ([]kube.Object, error) {
	// Every hook renders everything, and waits for nothing else meanwhile.
	var group errgroup.Group
	objects := make([][]kube.Object, len(files))
	for i, file := range files {
		group.Go(func() error {
			contents, err := r.parse(data, file)
			if err == nil {
				objects[i], err = r.ownAll(c, contents)
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return slices.Concat(objects...), nil
}

// ownAll makes manifests the objects of a component, or with nil of the charm.
func (r Renderer) ownAll(c *Component, contents []*unstructured.Unstructured) (objects []kube.Object, err error) {
	for _, content := range contents {
		object, failure := r.object(c, content)
		objects, err = append(objects, object), cmp.Or(err, failure)
	}
	return objects, err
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
