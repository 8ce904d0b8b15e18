package juju

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"
)

const toolTimeout = 30 * time.Second

// A Runner runs one hook tool and returns what it printed.
type Runner func(ctx context.Context, stdin []byte, tool string, args ...string) ([]byte, error)

// A ToolError is a failed hook tool. It leaves out the arguments, which may be
// long or private.
type ToolError struct {
	Tool   string
	Stderr string
	Err    error
}

func (e *ToolError) Error() string {
	return strings.TrimSuffix(fmt.Sprintf("cannot run %s: %v: %s", e.Tool, e.Err, e.Stderr), ": ")
}

func (e *ToolError) Unwrap() error { return e.Err }

// Exec runs a hook tool from PATH.
func Exec(ctx context.Context, stdin []byte, tool string, args ...string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, toolTimeout)
	defer cancel()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, tool, args...)
	cmd.Stderr = &stderr
	if stdin != nil {
		cmd.Stdin = bytes.NewReader(stdin)
	}
	out, err := cmd.Output()
	if err != nil {
		return nil, &ToolError{Tool: tool, Stderr: strings.TrimSpace(stderr.String()), Err: err}
	}
	return out, nil
}

// Tools are the hook tools, typed.
type Tools struct {
	Run Runner
}

func query[T any](ctx context.Context, t Tools, tool string, args ...string) (T, error) {
	var value T
	out, err := t.Run(ctx, nil, tool, append([]string{"--format=json"}, args...)...)
	if err != nil || len(bytes.TrimSpace(out)) == 0 {
		return value, err
	}
	if err := json.Unmarshal(out, &value); err != nil {
		return value, &ToolError{Tool: tool, Err: err}
	}
	return value, nil
}

func (t Tools) call(ctx context.Context, tool string, args ...string) error {
	_, err := t.Run(ctx, nil, tool, args...)
	return err
}

// Config returns the application's options as a JSON object.
func (t Tools) Config(ctx context.Context) (json.RawMessage, error) {
	return query[json.RawMessage](ctx, t, "config-get")
}

// IsLeader reports whether this unit leads. A yes holds for 30 seconds.
func (t Tools) IsLeader(ctx context.Context) (bool, error) {
	return query[bool](ctx, t, "is-leader")
}

// SetVersion reports the workload's version.
func (t Tools) SetVersion(ctx context.Context, version string) error {
	return t.call(ctx, "application-version-set", "--", version)
}

// Survivors lists the units that Juju is not about to remove.
func (t Tools) Survivors(ctx context.Context) ([]string, error) {
	type goal struct {
		Units map[string]struct{ Status string }
	}
	state, err := query[goal](ctx, t, "goal-state")
	var units []string
	for name, unit := range state.Units {
		if unit.Status != "dying" {
			units = append(units, name)
		}
	}
	return units, err
}

// Address returns the unit's address on an endpoint, or "" if it has none yet.
func (t Tools) Address(ctx context.Context, endpoint string) (string, error) {
	type network struct {
		Bind []struct{ Addresses []struct{ Value string } } `json:"bind-addresses"`
	}
	info, err := query[network](ctx, t, "network-get", endpoint)
	for _, device := range info.Bind {
		for _, address := range device.Addresses {
			if address.Value != "" {
				return address.Value, nil
			}
		}
	}
	if failedWith(err, "no network config found") {
		return "", nil
	}
	return "", err
}

// A Level is the severity of a log line.
type Level string

// The levels that the charm logs at.
const (
	Info    Level = "INFO"
	Warning Level = "WARNING"
)

// Log writes to Juju's log, or failing that to stderr, which Juju also keeps.
func (t Tools) Log(ctx context.Context, level Level, message string) {
	message = Line(message, 4000)
	if t.call(ctx, "juju-log", "--log-level", string(level), "--", message) != nil {
		fmt.Fprintln(os.Stderr, message)
	}
}

func failedWith(err error, text string) bool {
	return err != nil && strings.Contains(err.Error(), text)
}
