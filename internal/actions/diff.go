package actions

import (
	"context"
	"fmt"

	"training-operator/internal/juju"
	"training-operator/internal/kube"
	"training-operator/internal/reconcile"
)

const maxFields = 40

type difference struct {
	Object string   `yaml:"object"`
	Would  string   `yaml:"would-be"`
	Fields []string `yaml:"fields,omitempty"`
}

func diff(ctx context.Context, s *reconcile.Session, results juju.Results) error {
	s.Juju.Progress(ctx, "comparing the cluster with what it should be")
	o, err := observe(ctx, s)
	if err != nil {
		return err
	}
	plan, err := s.Preview(ctx, o)
	if err != nil {
		return err
	}
	var differences []difference
	for _, name := range o.Sweepable() {
		differences = append(differences, difference{kube.CRD.Ref("", name).String(), string(kube.Mended), []string{"Juju's clean-up labels"}})
	}
	for _, w := range plan.Writes {
		fields, err := changedFields(ctx, s, w)
		if err != nil {
			return err
		}
		differences = append(differences, difference{w.Ref.String(), string(w.Verb), fields})
	}
	for _, ref := range plan.Prunes.DeletionOrder() {
		differences = append(differences, difference{Object: ref.String(), Would: string(kube.Deleted)})
	}
	results["count"] = fmt.Sprint(len(differences))
	setYAML(results, "changes", differences)
	return nil
}

func changedFields(ctx context.Context, s *reconcile.Session, w reconcile.Write) ([]string, error) {
	// A CRD's schemas take seconds to compare, and nobody would read the result.
	if w.Verb == kube.Created || w.Ref.Kind == kube.CRD {
		return w.Fields, nil
	}
	fields, err := s.Kube.Diff(ctx, w.Object)
	if len(fields) > maxFields {
		fields = append(fields[:maxFields:maxFields], fmt.Sprintf("and %d more", len(fields)-maxFields))
	} else if len(fields) == 0 {
		fields = []string{"only the record of who owns its fields"}
	}
	return fields, err
}
