package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"gopkg.in/yaml.v3"

	"training-operator/tests/standin"
)

// jujuSocket is abstract, so it is private to the sandbox's network namespace.
const jujuSocket = "@sandbox-juju"

var errJujuUsage = errors.New(`this juju is a stand-in; it has only:
  juju status
  juju config APP [KEY | KEY=VALUE...] [--reset KEY]
  juju run UNIT ACTION [KEY=VALUE...]
  juju debug-log`)

type jujuReply struct{ Output, Error string }

// callJuju is the juju command: it asks the process that holds the model.
func callJuju(args []string) (int, error) {
	conn, err := net.Dial("unix", jujuSocket)
	if err != nil {
		return 1, fmt.Errorf("cannot reach the model from outside its shell: %w", err)
	}
	defer func() { _ = conn.Close() }()
	var reply jujuReply
	if err := errors.Join(json.NewEncoder(conn).Encode(args), json.NewDecoder(conn).Decode(&reply)); err != nil {
		return 1, fmt.Errorf("cannot talk to the model: %w", err)
	}
	fmt.Print(reply.Output)
	if reply.Error != "" {
		fmt.Fprintln(os.Stderr, "ERROR", reply.Error)
		return 1, nil
	}
	return 0, nil
}

func serveJuju(ctx context.Context, app *standin.Application) error {
	listener, err := net.Listen("unix", jujuSocket)
	if err != nil {
		return err
	}
	answer := func(conn net.Conn) {
		defer func() { _ = conn.Close() }()
		var args []string
		var reply jujuReply
		err := json.NewDecoder(conn).Decode(&args)
		if err == nil {
			reply.Output, err = juju(ctx, app, args)
		}
		if err != nil {
			reply.Error = err.Error()
		}
		_ = json.NewEncoder(conn).Encode(reply) // The user may have pressed Ctrl-C.
	}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go answer(conn)
		}
	}()
	return nil
}

func juju(ctx context.Context, app *standin.Application, args []string) (string, error) {
	switch {
	case slices.Equal(args, []string{"status"}):
		return jujuStatus(app)
	case slices.Equal(args, []string{"debug-log"}):
		var out strings.Builder
		for _, line := range app.Logs() {
			fmt.Fprintf(&out, "%s %s %s %s\n", line.Unit, line.Time.Format(time.TimeOnly), line.Level, line.Message)
		}
		return out.String(), nil
	case len(args) >= 2 && args[0] == "config":
		if args[1] != app.Name {
			return "", fmt.Errorf("application %q not found", args[1])
		}
		return jujuConfig(ctx, app, args[2:])
	case len(args) >= 3 && args[0] == "run":
		if args[1] != app.Leader().Name && args[1] != app.Name+"/leader" {
			return "", fmt.Errorf("unit %q not found", args[1])
		}
		return jujuRun(ctx, app.Leader(), args[2], args[3:])
	}
	return "", errJujuUsage
}

func jujuStatus(app *standin.Application) (string, error) {
	status, unit := app.Status(), app.Leader()
	table := fmt.Sprintf("Model\n%s\n\nApp\tVersion\tStatus\tMessage\n%s\t%s\t%s\t%s\n\nUnit\tWorkload\tMessage\n%s*\t%s\t%s\n",
		app.Model.Name, app.Name, app.WorkloadVersion(), status.State, status.Message,
		unit.Name, unit.Status().State, unit.Status().Message)
	var out strings.Builder
	w := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	_, err := w.Write([]byte(table))
	err = errors.Join(err, w.Flush())
	return out.String(), err
}

func jujuConfig(ctx context.Context, app *standin.Application, args []string) (string, error) {
	if len(args) == 0 {
		out, err := yaml.Marshal(app.Settings())
		return string(out), err
	}
	if value, ok := app.Settings()[args[0]]; ok && len(args) == 1 {
		if value == nil {
			return "", nil
		}
		return fmt.Sprintln(value), nil
	}
	set := map[string]string{}
	var reset []string
	for ; len(args) > 0; args = args[1:] {
		switch key, value, isPair := strings.Cut(args[0], "="); {
		case key == "--reset" && isPair:
			reset = append(reset, strings.Split(value, ",")...)
		case key == "--reset" && len(args) > 1:
			args = args[1:]
			reset = append(reset, strings.Split(args[0], ",")...)
		case isPair:
			set[key] = value
		default:
			return "", fmt.Errorf("cannot use %q: expected an option, KEY=VALUE or --reset KEY", key)
		}
	}
	_, err := app.Config(ctx, set, reset...)
	return "", err
}

func jujuRun(ctx context.Context, unit *standin.Unit, action string, args []string) (string, error) {
	params := map[string]any{}
	for _, arg := range args {
		key, text, ok := strings.Cut(arg, "=")
		// Juju reads values as YAML, which gives numbers and booleans their type.
		var value any = text
		if !ok || yaml.Unmarshal([]byte(text), &value) != nil {
			return "", fmt.Errorf("cannot use %q: expected KEY=VALUE, with the value in YAML", arg)
		}
		params[key] = value
	}
	result, err := unit.RunAction(ctx, action, params)
	if err != nil {
		return "", err
	}
	out := strings.Join(append(result.Logs, ""), "\n")
	if len(result.Results) > 0 {
		results, err := yaml.Marshal(result.Results)
		if err != nil {
			return "", fmt.Errorf("cannot print the results: %w", err)
		}
		out += string(results)
	}
	out += result.Stdout + result.Stderr
	if result.Failure != "" {
		return out, fmt.Errorf("action %s failed: %s", action, result.Failure)
	}
	return out, nil
}
