package standin

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"
)

const many = math.MaxInt

var tools = map[string]tool{
	"config-get":              {"--format= --all -a", 0, 1, (*hookContext).configGet},
	"is-leader":               {"--format=", 0, 0, (*hookContext).isLeader},
	"status-set":              {"--application", 1, 2, (*hookContext).statusSet},
	"status-get":              {"--format= --include-data --application", 0, 0, (*hookContext).statusGet},
	"application-version-set": {"", 1, 1, (*hookContext).versionSet},
	"juju-log":                {"--log-level= -l= --debug", 1, many, (*hookContext).jujuLog},
	"goal-state":              {"--format=", 0, 0, (*hookContext).goalState},
	"network-get":             {"--format= -r= --relation=", 1, 1, (*hookContext).networkGet},
	"relation-ids":            {"--format=", 0, 1, (*hookContext).relationIDs},
	"relation-list":           {"--format= -r= --relation= --app", 0, 0, (*hookContext).relationList},
	"relation-get":            {"--format= -r= --relation= --app", 0, 2, (*hookContext).relationGet},
	"relation-set":            {"-r= --relation= --app --file=", 0, many, (*hookContext).relationSet},
	"action-get":              {"--format=", 0, 1, (*hookContext).actionGet},
	"action-set":              {"", 0, many, (*hookContext).actionSet},
	"action-fail":             {"", 0, 1, (*hookContext).actionFail},
	"action-log":              {"", 1, many, (*hookContext).actionLog},
}

// toolNames includes tools that only say that they are not implemented.
func toolNames() []string {
	return append(slices.Collect(maps.Keys(tools)), "open-port", "close-port", "opened-ports",
		"secret-add", "secret-get", "secret-set", "state-get", "state-set", "state-delete")
}

func (h *hookContext) configGet(in invocation) (any, error) {
	settings := h.unit.app.effectiveSettings()
	if len(in.args) == 1 {
		return settings[in.args[0]], nil
	}
	if !in.on("--all") && !in.on("-a") {
		maps.DeleteFunc(settings, func(_ string, value any) bool { return value == nil })
	}
	return settings, nil
}

func (h *hookContext) isLeader(invocation) (any, error) { return h.unit.leads(), nil }

var errNotLeader = errors.New("this unit is not the leader")

func (h *hookContext) statusSet(in invocation) (any, error) {
	u, a := h.unit, h.unit.app
	status := Status{in.args[0], strings.Join(in.args[1:], "")}
	valid := []string{"maintenance", "blocked", "waiting", "active"}
	switch {
	case !slices.Contains(valid, status.State):
		return nil, fmt.Errorf("invalid status %q, expected one of %v", status.State, valid)
	case !in.on("--application"):
		u.status = status
	case u.leads():
		a.status = status
	default:
		return nil, errNotLeader
	}
	a.history = append(a.history, StatusChange{status, time.Now(), u.Name, in.on("--application")})
	return nil, nil
}

func (h *hookContext) statusGet(in invocation) (any, error) {
	details := func(s Status) map[string]any {
		if !in.on("--include-data") {
			return map[string]any{"status": s.orUnknown().State}
		}
		return map[string]any{"status": s.orUnknown().State, "message": s.Message, "status-data": struct{}{}}
	}
	if !in.on("--application") {
		if in.flags["--format"] == "" && !in.on("--include-data") {
			return h.unit.status.orUnknown().State, nil
		}
		return details(h.unit.status), nil
	}
	if !h.unit.leads() {
		return nil, errNotLeader
	}
	status, units := details(h.unit.app.status), map[string]any{}
	for _, u := range h.unit.app.units {
		units[u.Name] = details(u.shownStatus())
	}
	status["units"] = units
	return map[string]any{"application-status": status}, nil
}

func (h *hookContext) versionSet(in invocation) (any, error) {
	h.unit.app.version = in.args[0]
	return nil, nil
}

func (h *hookContext) jujuLog(in invocation) (any, error) {
	level := strings.ToUpper(cmp.Or(in.flags["--log-level"], in.flags["-l"], "INFO"))
	if in.on("--debug") {
		level = "DEBUG"
	}
	if !slices.Contains([]string{"TRACE", "DEBUG", "INFO", "WARNING", "ERROR"}, level) {
		return nil, fmt.Errorf("invalid log level %q", level)
	}
	a := h.unit.app
	a.logs = append(a.logs, LogLine{time.Now(), h.unit.Name, level, strings.Join(in.args, " ")})
	return nil, nil
}

func (h *hookContext) goalState(invocation) (any, error) {
	if h.unit.app.faults.noGoals {
		return nil, errors.New(`saas application "remote-0" not found`)
	}
	type goals map[string]map[string]string
	goal := func(status string) map[string]string {
		return map[string]string{"status": status, "since": time.Now().UTC().Format("2006-01-02 15:04:05Z")}
	}
	units, relations := goals{}, map[string]goals{}
	for _, u := range h.unit.app.units {
		if units[u.Name] = goal(u.shownStatus().State); u.dying {
			units[u.Name] = goal("dying")
		}
	}
	for _, r := range h.unit.app.relations {
		if relations[r.Endpoint] == nil {
			relations[r.Endpoint] = goals{}
		}
		relations[r.Endpoint][r.RemoteApp] = goal("joined")
		for _, name := range r.remoteUnits {
			relations[r.Endpoint][name] = goal("active")
		}
	}
	return map[string]any{"units": units, "relations": relations}, nil
}

// networkGet gives the address of the application's Service, as units have none.
func (h *hookContext) networkGet(in invocation) (any, error) {
	if _, ok := h.unit.charm.Meta().CombinedRelations()[in.args[0]]; !ok && in.args[0] != "juju-info" {
		return nil, fmt.Errorf("no network config found for binding %q", in.args[0])
	}
	if in.relationID() != "" {
		if _, err := h.relation(in); err != nil {
			return nil, err
		}
	}
	address := h.unit.app.address
	return map[string]any{
		"bind-addresses": []map[string]any{{
			"interface-name": "", "addresses": []map[string]string{{"value": address, "cidr": "", "hostname": ""}},
		}},
		"ingress-addresses": []string{address},
		"egress-subnets":    []string{address + "/32"},
	}, nil
}
