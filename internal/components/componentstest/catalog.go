// Package componentstest stands in for what `make charm` takes from upstream, so
// that unit tests need no module and parse no schema.
package componentstest

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing/fstest"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"example.com/training-operator/internal/components"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/upstream"
)

const nodeJob = `{"name":"node","template":{"metadata":{"labels":{"trainer.kubeflow.org/trainjob-ancestor-step":"trainer"}},` +
	`"spec":{"template":{"spec":{"containers":[{"name":"node","image":"pytorch/pytorch:2"}]}}}}}`

// Catalog gives each of the registry's kinds a CRD and, if its component serves any, a webhook.
func Catalog(registry *components.Registry) *upstream.Catalog {
	files := fstest.MapFS{}
	catalog := &upstream.Catalog{Files: files, Index: upstream.Index{Rules: map[string][]json.RawMessage{}, Webhooks: map[string][]upstream.Webhook{}}}
	catalog.Manager = upstream.Program{SHA256: strings.Repeat("0", 64), Parts: 1}
	files[upstream.PartFile(0)] = &fstest.MapFile{Data: []byte("program")}
	for _, c := range registry.Components {
		var kinds []kube.Kind
		for _, kind := range c.Kinds {
			kinds = append(kinds, kind.Kind)
		}
		for _, kind := range append(kinds, c.Resources...) {
			crd := upstream.CRD{Name: kind.CRDName(), Component: c.ID, Versions: []string{kind.Version}}
			crd.Outline = fmt.Appendf(nil, `{"apiVersion": %q, "kind": %q, "metadata": {"name": %q}, "spec": {"group": %q}}`, kube.CRD.APIVersion(), kube.CRD.Name, crd.Name, kind.Group)
			catalog.CRDs, files[crd.File()] = append(catalog.CRDs, crd), &fstest.MapFile{Data: crd.Outline}
			if c.Ports.Webhook != 0 {
				catalog.Webhooks[c.ID] = append(catalog.Webhooks[c.ID], Webhook(kind))
			}
		}
		if kind := c.RuntimeKind; c.HasRuntimes() {
			for _, name := range []string{"torch-distributed", "torch-distributed-with-cache", "torchtune-llama3.2-1b"} {
				catalog.Runtimes = append(catalog.Runtimes, name)
				files[upstream.RuntimeFile(name)] = &fstest.MapFile{Data: fmt.Appendf(nil,
					`{"apiVersion":%q,"kind":%q,"metadata":{"name":%q},"spec":{"template":{"spec":{"replicatedJobs":[%s]}}}}`, kind.APIVersion(), kind.Name, name, nodeJob)}
			}
		}
	}
	return catalog
}

// Webhook returns a kind's validating webhook, with controller-runtime's path.
func Webhook(kind kube.Kind) upstream.Webhook {
	hook := upstream.Webhook{
		Name: "validator." + kind.CRDName(),
		Path: strings.ToLower(strings.Join([]string{"/validate", strings.ReplaceAll(kind.Group, ".", "-"), kind.Version, kind.Name}, "-")),
	}
	hook.Rule.Rule = admissionv1.Rule{APIGroups: []string{kind.Group}, APIVersions: []string{kind.Version}, Resources: []string{kind.Resource}}
	return hook
}
