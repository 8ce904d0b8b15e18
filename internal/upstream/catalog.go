package upstream

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// IndexFile is where a packed charm lists what it took from upstream.
const IndexFile = "upstream/index.json"

// A CRD is a packed CustomResourceDefinition.
type CRD struct {
	Name string `json:"name"`
	// Component is the ID of the component that it belongs to.
	Component string   `json:"component"`
	Digest    string   `json:"digest"`
	Versions  []string `json:"versions"`
	// Outline is the CRD without its schemas: enough to check for drift
	// without reading the file.
	Outline json.RawMessage `json:"outline"`
}

// File is the CRD's path in the packed charm.
func (c CRD) File() string { return "upstream/crds/" + c.Name + ".json" }

// RuntimeFile is a ClusterTrainingRuntime's path in the packed charm.
func RuntimeFile(name string) string { return "upstream/runtimes/" + name + ".json" }

// A Program is the manager's, which is packed with gzip and cut into parts that each fit a ConfigMap.
type Program struct {
	// SHA256 is that of the program itself.
	SHA256 string `json:"sha256"`
	Parts  int    `json:"parts"`
}

// PartFile is a part's path in the packed charm.
func PartFile(i int) string { return fmt.Sprintf("manager/training-manager.gz.%02d", i) }

// A Webhook is one handler of a controller.
type Webhook struct {
	Name     string `json:"name"`
	Path     string `json:"path"`
	Mutating bool   `json:"mutating,omitempty"`
	// Rule is upstream's only one.
	Rule     admissionv1.RuleWithOperations   `json:"rule"`
	Selector *metav1.LabelSelectorRequirement `json:"selector,omitempty"`
}

// Resource names what the webhook is called for, as in "tfjobs.kubeflow.org".
func (w Webhook) Resource() string { return ResourceName(w.Rule.Resources[0], w.Rule.APIGroups[0]) }

// ResourceName spells a resource as kubectl does.
func ResourceName(resource, group string) string {
	if group == "" {
		return resource
	}
	return resource + "." + group
}

// An Index lists what was packed.
type Index struct {
	CRDs     []CRD    `json:"crds"`
	Runtimes []string `json:"runtimes"`
	// Rules and Webhooks are by component, with the charm's differences made.
	Rules    map[string][]json.RawMessage `json:"rules"`
	Webhooks map[string][]Webhook         `json:"webhooks"`
	Manager  Program                      `json:"manager"`
}

// CRDsOf returns a component's CRDs.
func (i Index) CRDsOf(component string) []CRD {
	return slices.DeleteFunc(slices.Clone(i.CRDs), func(crd CRD) bool { return crd.Component != component })
}

// A Catalog is an index together with the files that it names.
type Catalog struct {
	Index
	Files fs.FS
}

// Open reads the index of the charm unpacked in files.
func Open(files fs.FS) (*Catalog, error) {
	data, err := fs.ReadFile(files, IndexFile)
	if err != nil {
		return nil, fmt.Errorf("cannot read the charm's CRD index (pack it with `make charm`): %w", err)
	}
	catalog := &Catalog{Files: files}
	if err := json.Unmarshal(data, &catalog.Index); err != nil {
		return nil, fmt.Errorf("cannot parse %s: %w", IndexFile, err)
	}
	return catalog, nil
}
