package components

import (
	"cmp"
	"encoding/json"
	"strings"

	"example.com/training-operator/internal/config"
	"example.com/training-operator/internal/kube"
)

const exemptProbe = "exempt"

func (a App) probePrefix() string { return "charm-probe-" + kube.Digest(a.Model, a.Name)[:8] }

// ProbeName names a test job. Each one that is stored needs its own serial, since
// what the last one left may still await the garbage collector; a dry run needs none.
func (in Instance) ProbeName(serial string) string {
	return in.Application().probePrefix() + cmp.Or(serial, "0") + in.Suffix
}

// ProbeNamespace is where test jobs go.
func (in Instance) ProbeNamespace(cfg config.Config) string {
	return cmp.Or(in.OnlyNamespace(cfg), in.Model)
}

// IsProbe reports whether a name is that of a probe, or of what runs one.
func (a App) IsProbe(name string) bool { return strings.HasPrefix(name, a.probePrefix()) }

// Probe returns the smallest job of a kind that should be admitted, or nil if
// the component has none. It is suspended, so any image will do that the
// cluster's policies allow.
func (r Renderer) Probe(in Instance, kind JobKind, serial, runtime string) ([]byte, error) {
	files := in.template(probeFile)
	if len(files) == 0 {
		return nil, nil
	}
	contents, err := r.parse(struct {
		JobKind
		Image, Runtime string
		Labels         map[string]string
	}{kind, in.ImageIn(r.Config), runtime, r.Config.Labels}, files[0])
	if len(contents) == 0 {
		return nil, err
	}
	content := contents[0]
	content.SetName(in.ProbeName(serial))
	content.SetNamespace(in.ProbeNamespace(r.Config))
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
