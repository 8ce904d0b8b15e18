package jobs

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"text/template"

	"sigs.k8s.io/yaml"

	"example.com/training-operator/internal/components"
	"example.com/training-operator/internal/kube"
)

// Traits are the facts that differ between kinds, from a component's jobs.yaml.
type Traits struct {
	// PodLabel holds the job's name on its pods.
	PodLabel string
	// PodSelector tells them from the pods of another kind's job of that name.
	PodSelector string
	// JobSet is set if the job's pods come from a JobSet of its name.
	JobSet bool
	// SurviveEviction is a sentence that says how a job outlives the eviction of a pod, if it can.
	SurviveEviction string
	// ReplacesPods is set if the job goes on when a pod with restartPolicy OnFailure is deleted.
	ReplacesPods bool
	// SmokeTest is the template of the job that smoke-test runs.
	SmokeTest string
	// Conversion is nil for a kind that Trainer v2 does not replace.
	Conversion *Mapping
}

// A Mapping says how a job becomes a TrainJob.
type Mapping struct {
	// Impossible says why none does.
	Impossible string
	Runtime    string
	// Roles become the nodes, in order of rank. A job with another role does not convert.
	Roles []string
	// PortName names the container's port on which ranks meet, and Port is its default.
	PortName string
	Port     int64
	// RankEnv gets the node's index. Env holds templates of the other variables
	// that the v1 operator sets; one that comes out empty is left out.
	RankEnv string
	Env     map[string]string
	// ReservedEnv are variables that only the runtime may set.
	ReservedEnv []string
	// Torchrun is set if the job may leave the number of processes to torchrun.
	Torchrun bool
	// Note is a difference that every converted job has.
	Note string
}

// A Kind is a kind of job that users submit.
type Kind struct {
	components.JobKind
	Traits
	Component *components.Component

	// The rest says how this application runs it, and is set by LoadKinds.
	Enabled    bool
	Controller kube.Ref
	// WatchNamespace is the only namespace that the controller looks at; empty for all.
	WatchNamespace string
}

// Kinds returns the kinds of all components, each with its traits.
func Kinds(registry *components.Registry) (kinds []*Kind, err error) {
	for _, component := range registry.Components {
		var traits map[string]Traits
		files, err := component.Files()
		if err != nil {
			return nil, err
		}
		text, err := fs.ReadFile(files, "jobs.yaml")
		if err == nil {
			err = yaml.UnmarshalStrict(text, &traits)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("cannot load the job kinds of %s: %w", component.ID, err)
		}
		for _, kind := range component.Kinds {
			if !kind.Internal {
				kinds = append(kinds, &Kind{JobKind: kind, Traits: traits[kind.Option], Component: component})
			}
		}
	}
	return kinds, nil
}

// Render fills in one of the templates among the traits.
func Render(text string, data any) (string, error) {
	t, err := template.New("").Funcs(template.FuncMap{
		"join": strings.Join,
		"json": func(value any) (string, error) {
			encoded, err := json.Marshal(value)
			return string(encoded), err
		},
	}).Parse(text)
	if err != nil {
		return "", err
	}
	var out strings.Builder
	err = t.Execute(&out, data)
	return out.String(), err
}
