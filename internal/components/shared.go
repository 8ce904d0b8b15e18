package components

import (
	"fmt"
	"slices"

	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/pebble"
)

// This file renders the objects that belong to no one component.

type refusal struct {
	kube.Kind
	Message string
	// Allowed is the CEL condition on which a job is let in all the same.
	Allowed string
}

// Refusal returns the objects that turn away new jobs: of the disabled kinds,
// and with accept-jobs off of the others too.
func (r Renderer) Refusal(disabled, others []JobKind) ([]kube.Object, error) {
	var refusals []refusal
	where := fmt.Sprintf("Juju application %s in model %s", r.App.Name, r.App.Model)
	for _, kind := range disabled {
		if kind.Option != "" {
			refusals = append(refusals, refusal{kind.Kind, fmt.Sprintf(
				"new %ss are turned off: ask an administrator to add %s to the job-kinds option of %s", kind.Name, kind.Option, where), "false"})
		}
	}
	if !r.Config.AcceptJobs {
		var parents []string
		for _, kind := range r.Registry.JobKinds() {
			parents = append(parents, kind.APIVersion())
		}
		// A job that exists may still need children, and the charm goes on probing.
		allowed := fmt.Sprintf("object.metadata.?ownerReferences.orValue([]).exists(o, o.apiVersion in %s) || request.userInfo.username == %q && object.metadata.?labels[?%q].orValue('') == %q",
			toJSON(slices.Compact(parents)), "system:serviceaccount:"+r.App.Model+":"+r.App.Name, ProbeLabel, exemptProbe)
		for _, kind := range others {
			if kind.Option != "" {
				refusals = append(refusals, refusal{kind.Kind, "new jobs are not accepted for now: the accept-jobs option of " + where + " is false", allowed})
			}
		}
	}
	if len(refusals) == 0 {
		return nil, nil
	}
	file := "charm/refusal-webhook.yaml"
	if r.Cluster.HasPolicies {
		file = "charm/refusal-policy.yaml"
	}
	return r.objects(nil, struct {
		Name, Model string
		Refusals    []refusal
	}{r.App.PolicyPrefix() + "job-kinds", r.App.Model, refusals}, file)
}

// Guard returns the policy that refuses to delete the CRDs. With outlivesModel
// it stays when the model's namespace goes.
func (r Renderer) Guard(crds []string, outlivesModel bool) ([]kube.Object, error) {
	if outlivesModel {
		r.Cluster.Namespace = nil
	}
	return r.objects(nil, struct {
		App
		Guard string
		CRDs  []string
	}{r.App, r.App.GuardName(), slices.Compact(slices.Sorted(slices.Values(crds)))}, "charm/guard.yaml")
}

// LogTargets returns the Secret from which new pods read the targets.
func (r Renderer) LogTargets(targets map[string]pebble.LogTarget) (kube.Object, error) {
	layer, err := pebble.Layer{LogTargets: targets}.YAML()
	if err != nil {
		return kube.Object{}, err
	}
	return r.Secret(r.App.LogTargetsRef().Name, map[string][]byte{"layer.yaml": []byte(layer)})
}

// Secret returns one with the given data.
func (r Renderer) Secret(name string, data map[string][]byte) (kube.Object, error) {
	return r.one("charm/secret.json", secretView{name, data})
}

type secretView struct {
	Name string
	Data map[string][]byte
}

// PurgeMarker returns the object whose presence stops hooks from installing anything.
func (r Renderer) PurgeMarker() (kube.Object, error) {
	return r.one("charm/purged.yaml", r.App.PurgeMarkerRef())
}

func (r Renderer) one(file string, data any) (kube.Object, error) {
	objects, err := r.objects(nil, data, file)
	if err != nil {
		return kube.Object{}, err
	}
	return objects[0], nil
}
