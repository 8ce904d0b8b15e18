package standin

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"path"
	"slices"
	"strconv"
	"strings"

	"sigs.k8s.io/yaml"
)

// A ToolCall is one use of a hook tool.
type ToolCall struct {
	Unit, Tool string
	Args       []string
	Stdin      string
	// Error is the tool's complaint, if it failed.
	Error string
}

func (c *Controller) serveTools() {
	for {
		conn, err := c.socket.Accept()
		if err != nil {
			return
		}
		go func() {
			defer func() { _ = conn.Close() }()
			// Writing fails only if the hook was killed.
			out, err := c.answer(conn)
			var exit *HookError
			switch {
			case errors.As(err, &exit):
				_, _ = conn.Write(append([]byte{byte(exit.Run.ExitCode)}, out...))
			case err != nil:
				_, _ = fmt.Fprintf(conn, "\x01ERROR %v\n", err)
			default:
				_, _ = io.WriteString(conn, "\x00"+out)
			}
		}()
	}
}

// answer reads a request in the format that ./hooktool describes.
func (c *Controller) answer(conn net.Conn) (string, error) {
	request, err := io.ReadAll(conn)
	if err != nil {
		return "", err
	}
	id, rest, _ := strings.Cut(string(request), "\x00")
	count, rest, _ := strings.Cut(rest, "\x00")
	n, _ := strconv.Atoi(count)
	fields := strings.SplitN(rest, "\x00", n+1)
	if n < 1 || len(fields) != n+1 {
		return "", errors.New("cannot parse the request")
	}
	if path.Base(fields[0]) == JujuExec {
		return c.jujuExec(id, fields[1:n])
	}
	c.mu.Lock()
	h := c.contexts[id]
	c.mu.Unlock()
	if h == nil {
		return "", fmt.Errorf("bad request: unknown context %q", id)
	}
	return h.call(ToolCall{Unit: h.unit.Name, Tool: path.Base(fields[0]), Args: fields[1:n], Stdin: fields[n]})
}

// call runs a tool under the application's mutex, and the callbacks outside it.
func (h *hookContext) call(call ToolCall) (out string, err error) {
	a := h.unit.app
	faults := a.currentFaults()
	if faults.onToolCall != nil {
		err = faults.onToolCall(call)
	}
	a.mu.Lock()
	before := len(a.history)
	if err == nil {
		out, err = h.runTool(call)
	}
	if err != nil {
		call.Error = err.Error()
	}
	h.calls = append(h.calls, call)
	changes := slices.Clone(a.history[before:])
	a.mu.Unlock()
	if len(changes) > 0 && faults.onStatus != nil {
		faults.onStatus(changes[0])
	}
	return out, err
}

// A tool declares its command line. A flag that ends in "=" takes a value.
type tool struct {
	flags            string
	minArgs, maxArgs int
	run              func(*hookContext, invocation) (any, error)
}

type invocation struct {
	flags map[string]string
	args  []string
	stdin string
}

func (in invocation) on(flag string) bool { return in.flags[flag] == "true" }

func (h *hookContext) runTool(call ToolCall) (string, error) {
	t, ok := tools[call.Tool]
	if !ok {
		return "", fmt.Errorf("%s is not implemented by the stand-in", call.Tool)
	}
	in, err := t.parse(call)
	if err != nil {
		return "", err
	}
	if strings.HasPrefix(call.Tool, "action-") && h.action == nil {
		return "", errors.New("not running an action")
	}
	value, err := t.run(h, in)
	if err != nil || value == nil && in.flags["--format"] != "json" {
		return "", err
	}
	return render(value, in.flags["--format"])
}

// parse accepts flags anywhere before "--", as Juju does.
func (t tool) parse(call ToolCall) (invocation, error) {
	in, known := invocation{flags: map[string]string{}, stdin: call.Stdin}, strings.Fields(t.flags)
	for i := 0; i < len(call.Args); i++ {
		arg := call.Args[i]
		name, value, hasValue := strings.Cut(arg, "=")
		switch {
		case arg == "--":
			in.args, i = append(in.args, call.Args[i+1:]...), len(call.Args)
		case arg == "-" || !strings.HasPrefix(arg, "-"):
			in.args = append(in.args, arg)
		case slices.Contains(known, name):
			on, err := strconv.ParseBool(value)
			if hasValue && err != nil {
				return in, fmt.Errorf("invalid boolean value %q for option %s", value, name)
			}
			in.flags[name] = strconv.FormatBool(on || !hasValue)
		case !slices.Contains(known, name+"="):
			return in, fmt.Errorf("option provided but not defined: %s", name)
		case hasValue:
			in.flags[name] = value
		case i+1 == len(call.Args):
			return in, fmt.Errorf("option needs an argument: %s", name)
		default:
			i++
			in.flags[name] = call.Args[i]
		}
	}
	if len(in.args) < t.minArgs {
		return in, errors.New("invalid args, too few specified")
	}
	if len(in.args) > t.maxArgs {
		return in, fmt.Errorf("unrecognized args: %q", in.args[t.maxArgs:])
	}
	return in, nil
}

func render(value any, format string) (string, error) {
	switch format {
	case "json":
		out, err := json.Marshal(value)
		return string(out) + "\n", err
	case "", "smart":
		switch v := value.(type) {
		case string:
			return v + "\n", nil
		case []string:
			return strings.Join(append(slices.Clone(v), ""), "\n"), nil
		case bool:
			return map[bool]string{true: "True\n", false: "False\n"}[v], nil
		}
	case "yaml":
	default:
		return "", fmt.Errorf("invalid value %q for option --format: unknown format", format)
	}
	out, err := yaml.Marshal(value)
	return string(out), err
}
