package jobs

import (
	"errors"
	"io/fs"
	"strings"

	"sigs.k8s.io/yaml"

	"training-operator/internal/kube"
)

// Traits are the facts that differ between kinds, from a component's jobs.yaml.
type Traits struct {
	// NodesField is the field of the spec with numNodes and resourcesPerNode.
	NodesField string `json:"nodesField"`

	// PodLabel holds the job's name on its pods.
	PodLabel string `json:"podLabel"`
	// PodSelector tells them from the pods of another kind's job of that name.
	PodSelector string `json:"podSelector"`
	// Children stand between a job and its pods, and get the warnings if those are refused.
	Children []Child `json:"children"`

	// Suspend and ManagedBy are fields of the spec.
	Suspend   Path `json:"suspend"`
	ManagedBy Path `json:"managedBy"`
	// Conditions maps the type of a true condition to a state, and Phases a status.phase.
	Conditions map[string]State `json:"conditions"`
	Phases     map[string]State `json:"phases"`
	// Kueue is set if Kueue queues jobs of the kind.
	Kueue bool `json:"kueue"`

	// SurviveEviction is a sentence that says how a job outlives the eviction of a pod, if it can.
	SurviveEviction string `json:"surviveEviction"`

	// SmokeTest is the template of the job that smoke-test runs.
	SmokeTest string `json:"smokeTest"`
	// Conversion is nil for a kind that Trainer v2 does not replace.
	Conversion *Mapping `json:"conversion"`
}

// LoadTraits reads a component's directory, and returns its kinds by their names in job-kinds.
func LoadTraits(component fs.FS) (traits map[string]Traits, err error) {
	text, err := fs.ReadFile(component, "jobs.yaml")
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	err = yaml.UnmarshalStrict(text, &traits)
	return traits, err
}

// A Path is the dotted name of a nested field.
type Path string

// Fields returns its parts.
func (p Path) Fields() []string { return strings.Split(string(p), ".") }

// A Child is a kind of object that has the job's PodLabel, or else its name.
type Child struct {
	Group    string `json:"group"`
	Version  string `json:"version"`
	Resource string `json:"resource"`
	SameName bool   `json:"sameName"`
	// Restarts marks the JobSet, which counts the job's restarts.
	Restarts bool `json:"restarts"`
}

func (c Child) kind() kube.Kind {
	return kube.Kind{Group: c.Group, Version: c.Version, Resource: c.Resource, Namespaced: true}
}

// A Mapping says how a job becomes a TrainJob.
type Mapping struct {
	// Impossible says why none does.
	Impossible string `json:"impossible"`
	Runtime    string `json:"runtime"`
	// Roles become the nodes, in order of rank. A job with another role does not convert.
	Roles []string `json:"roles"`
	// PortName names the container's port on which ranks meet, and Port is its default.
	PortName string `json:"portName"`
	Port     int64  `json:"port"`
	// RankEnv gets the node's index. Env holds templates of the other variables
	// that the v1 operator sets; one that comes out empty is left out.
	RankEnv string            `json:"rankEnv"`
	Env     map[string]string `json:"env"`
	// ReservedEnv are variables that only the runtime may set.
	ReservedEnv []string `json:"reservedEnv"`
	// Note is a difference that every converted job has.
	Note string `json:"note"`
}
