package standin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// An ActionResult is what `juju run` reports.
type ActionResult struct {
	Run
	// Results holds strings and, for dotted keys, nested maps like itself.
	Results map[string]any
	// Failure is empty unless the action called action-fail or exited non-zero.
	Failure string
	Logs    []string
}

// Get returns the string at a dotted key, or "" if there is none.
func (r ActionResult) Get(key string) string {
	value, _ := lookUp(r.Results, key).(string)
	return value
}

func lookUp(value any, dotted string) any {
	for key := range strings.SplitSeq(dotted, ".") {
		nested, _ := value.(map[string]any)
		value = nested[key]
	}
	return value
}

type actionState struct {
	ActionResult
	params map[string]any
}

// RunAction runs an action, also on a unit in error. An action that fails is
// a result with a Failure; the error is for one that Juju would not start.
func (u *Unit) RunAction(ctx context.Context, name string, params map[string]any) (ActionResult, error) {
	u.turn.Lock()
	defer u.turn.Unlock()
	spec, ok := u.charm.Actions().ActionSpecs[name]
	if !ok || locked(u.app, func() bool { return u.dead }) {
		return ActionResult{}, fmt.Errorf("cannot run %s: action not defined on unit %s", name, u.Name)
	}
	given := map[string]any{}
	maps.Copy(given, params)
	err := spec.ValidateParams(given)
	if err == nil {
		given, err = spec.InsertDefaults(given)
	}
	if err != nil {
		return ActionResult{}, fmt.Errorf("cannot run %s: %w", name, err)
	}
	action := &actionState{ActionResult{Results: map[string]any{}}, given}
	run, err := u.execute(ctx, &hookContext{unit: u, event: hook(name), action: action})
	result := locked(u.app, func() ActionResult { return action.ActionResult })
	result.Run = run
	if exit := new(HookError); errors.As(err, &exit) {
		result.Failure, err = cmp.Or(result.Failure, fmt.Sprintf("exit status %d", run.ExitCode)), nil
	}
	return result, err
}

func (h *hookContext) actionGet(in invocation) (any, error) {
	if len(in.args) == 1 {
		return lookUp(h.action.params, in.args[0]), nil
	}
	return h.action.params, nil
}

var (
	resultKey    = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]*[a-z0-9])?$`)
	reservedKeys = []string{"stdout", "stderr", "stdout-encoding", "stderr-encoding"}
)

func (h *hookContext) actionSet(in invocation) (any, error) {
	for _, arg := range in.args {
		dotted, _, ok := strings.Cut(arg, "=")
		if !ok {
			return nil, fmt.Errorf("argument %q must be of the form key...=value", arg)
		}
		for key := range strings.SplitSeq(dotted, ".") {
			if !resultKey.MatchString(key) {
				return nil, fmt.Errorf("key %q must start and end with lowercase alphanumeric, and contain only lowercase alphanumeric and hyphens", key)
			}
			if slices.Contains(reservedKeys, key) {
				return nil, fmt.Errorf("cannot set reserved action key %q", key)
			}
		}
	}
	for _, arg := range in.args {
		dotted, value, _ := strings.Cut(arg, "=")
		keys, level := strings.Split(dotted, "."), h.action.Results
		for _, key := range keys[:len(keys)-1] {
			next, ok := level[key].(map[string]any)
			if !ok {
				next = map[string]any{}
				level[key] = next
			}
			level = next
		}
		level[keys[len(keys)-1]] = value
	}
	return nil, nil
}

func (h *hookContext) actionFail(in invocation) (any, error) {
	h.action.Failure = cmp.Or(strings.Join(in.args, ""), "action failed without reason given, check action for errors")
	return nil, nil
}

func (h *hookContext) actionLog(in invocation) (any, error) {
	h.action.Logs = append(h.action.Logs, strings.Join(in.args, " "))
	return nil, nil
}
