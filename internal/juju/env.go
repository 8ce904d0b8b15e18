// Package juju is the charm's side of the hook environment and the hook tools.
package juju

import (
	"cmp"
	"fmt"
	"strings"
)

// Env describes the hook or action being run.
type Env struct {
	// Hook and Action: exactly one is set.
	Hook, Action string

	Unit, App        string
	Model, ModelUUID string
	CharmDir         string

	// RelationID is set in relation hooks, as "endpoint:7".
	RelationID string
	// DepartingUnit is set in relation-departed.
	DepartingUnit string
}

// ReadEnv reads the variables that Juju sets for dispatch.
func ReadEnv(getenv func(string) string) (Env, error) {
	for _, name := range []string{"JUJU_DISPATCH_PATH", "JUJU_UNIT_NAME", "JUJU_MODEL_NAME"} {
		if getenv(name) == "" {
			return Env{}, fmt.Errorf("cannot run: %s is not set; this program is started by Juju", name)
		}
	}
	env := Env{
		Unit:          getenv("JUJU_UNIT_NAME"),
		Model:         getenv("JUJU_MODEL_NAME"),
		ModelUUID:     getenv("JUJU_MODEL_UUID"),
		CharmDir:      cmp.Or(getenv("JUJU_CHARM_DIR"), "."),
		RelationID:    getenv("JUJU_RELATION_ID"),
		DepartingUnit: getenv("JUJU_DEPARTING_UNIT"),
	}
	env.App, _, _ = strings.Cut(env.Unit, "/")
	path := getenv("JUJU_DISPATCH_PATH")
	if action, ok := strings.CutPrefix(path, "actions/"); ok {
		env.Action = action
	} else {
		env.Hook = strings.TrimPrefix(path, "hooks/")
	}
	return env, nil
}
