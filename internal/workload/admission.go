package workload

import (
	"fmt"

	"sigs.k8s.io/yaml"

	"training-operator/internal/kube"
)

// probeLabels spare a probe the call to Juju's webhook, which only adds labels
// and refuses nothing.
var probeLabels = map[string]string{noJujuWebhook: "true"}

// Probe returns, as JSON, the smallest job of a kind that should be admitted.
// It is never run, so any image will do that the cluster's policies allow.
func (c *Component) Probe(kind JobKind, image, runtime string) ([]byte, error) {
	text, err := expand(c.ID+"/probe.yaml", struct {
		JobKind
		Image, Runtime string
		Labels         map[string]string
	}{kind, image, runtime, probeLabels})
	if err != nil {
		return nil, err
	}
	return yaml.YAMLToJSON([]byte(text))
}

// Refusal returns the objects that turn away new jobs of the kinds.
func (s Site) Refusal(kinds []JobKind, hasPolicies bool) ([]kube.Object, error) {
	if len(kinds) == 0 {
		return nil, nil
	}
	type refusal struct {
		kube.Kind
		Message string
	}
	data := struct {
		Name, Model string
		Refusals    []refusal
	}{Name: s.Model + "-" + s.App + "-job-kinds", Model: s.Model}
	for _, kind := range kinds {
		data.Refusals = append(data.Refusals, refusal{kind.Kind, fmt.Sprintf(
			"new %ss are turned off: ask an administrator to add %s to the job-kinds option of Juju application %s in model %s",
			kind.Name, kind.Option, s.App, s.Model)})
	}
	if hasPolicies {
		return s.objects(data, "refusal/policy.yaml")
	}
	return s.objects(data, "refusal/webhook.yaml")
}

// PurgeMarker returns the object whose presence stops hooks from installing anything.
func (s Site) PurgeMarker() (kube.Object, error) {
	objects, err := s.objects(s.PurgeMarkerRef(), "refusal/purged.yaml")
	if err != nil {
		return kube.Object{}, err
	}
	return objects[0], nil
}

// PurgeMarkerRef names that object.
func (s Site) PurgeMarkerRef() kube.Ref { return s.Ref(kube.ConfigMap, s.App+"-purged") }
