package workload

import (
	"encoding/json"
	"strings"

	"training-operator/internal/kube"
)

const exemptProbe = "exempt"

func (a App) probePrefix() string { return "charm-probe-" + kube.Digest(a.Model, a.Name)[:8] }

// ProbeName is the same at every hook, so that one finds the job that an earlier one left.
// It differs by component, as one's job may be run by an object of another's kind, under the same name.
func (in Instance) ProbeName() string {
	return App{Name: in.App, Model: in.Model}.probePrefix() + in.Suffix
}

// IsProbe reports whether a name is that of a probe, or of what runs one.
func (a App) IsProbe(name string) bool { return strings.HasPrefix(name, a.probePrefix()) }

// Probe returns the smallest job of a kind that should be admitted, or nil if
// the component has none. It is suspended, so any image will do that the
// cluster's policies allow.
func (r Renderer) Probe(in Instance, kind JobKind, namespace, runtime string) ([]byte, error) {
	contents, err := r.parse(struct {
		JobKind
		Image, Runtime string
		Labels         map[string]string
	}{kind, in.ImageIn(r.Config), runtime, r.Config.Labels}, in.ID+"/probe.yaml")
	if len(contents) == 0 {
		return nil, err
	}
	content := contents[0]
	content.SetName(in.ProbeName())
	content.SetNamespace(namespace)
	r.label(in.Component, content)
	labels := content.GetLabels()
	// Juju's webhook only adds labels and refuses nothing, so it is spared the call.
	labels[noJujuWebhook], labels[ProbeLabel] = "true", "true"
	// Only this value passes accept-jobs' refusal, so an ordinary probe shows when that has been lifted.
	if !r.Config.AcceptJobs {
		labels[ProbeLabel] = exemptProbe
	}
	content.SetLabels(labels)
	job, err := kube.NewObject(kind.Kind, content)
	if err != nil {
		return nil, err
	}
	return json.Marshal(job)
}
