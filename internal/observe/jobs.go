package observe

import (
	"context"
	"encoding/json"

	"example.com/training-operator/internal/components"
	"example.com/training-operator/internal/jobrules"
	"example.com/training-operator/internal/jobs"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/snapshot"
)

// These reads page through users' jobs, so no hook makes them while all is well.

// Unfinished counts the jobs of a kind that have neither succeeded nor failed.
func (o *Observer) Unfinished(ctx context.Context, kind kube.Kind) (count int, err error) {
	err = kube.Search(ctx, o.Client, kind, kube.Selector{}, func(j *jobs.Object) error {
		if !o.App.IsProbe(j.Name) && !j.Status.Finished() {
			count++
		}
		return nil
	})
	return count, err
}

// InvalidJobs finds the stored objects of a component's CRDs that would crash or stall it.
func (o *Observer) InvalidJobs(ctx context.Context, c *components.Component) ([]snapshot.InvalidJob, error) {
	if c.IsManager() {
		return nil, nil
	}
	var kinds []kube.Kind
	for _, crd := range o.Catalog.CRDsOf(c.ID) {
		var outline struct {
			Spec struct {
				Group, Scope string
				Names        struct{ Kind, Plural string }
			}
		}
		if err := json.Unmarshal(crd.Outline, &outline); err != nil {
			return nil, err
		}
		spec := outline.Spec
		kinds = append(kinds, kube.Kind{Group: spec.Group, Version: crd.Versions[0], Name: spec.Names.Kind, Resource: spec.Names.Plural, Namespaced: spec.Scope == "Namespaced"})
	}
	return jobrules.FindStored(ctx, o.Client, kinds, "")
}
