package pebble

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"time"

	"github.com/canonical/pebble/client"
	"gopkg.in/yaml.v3"
)

// Port is where Pebble listens, on its pod's loopback only.
const Port = 38813

// ErrTooOld means that a Pebble predates certificate identities, which came in 1.26.
var ErrTooOld = errors.New("this Pebble is older than 1.26")

// A Client talks to one Pebble.
type Client struct {
	api *client.Client
	// Version is Pebble's own, such as v1.28.0.
	Version string
}

// Dial connects to a Pebble whose port is forwarded to address. With ErrTooOld
// it still returns a client that knows the version.
func Dial(ctx context.Context, address string, identity tls.Certificate) (*Client, error) {
	// Pebble makes up its certificate at start; the API server's port-forward
	// is what proves which pod this is.
	c, err := connect(ctx, &client.Config{BaseURL: "https://" + address, TLSServerInsecure: true, TLSClientIDCert: &identity}, "tcp", address)
	if err != nil {
		return nil, err
	}
	var major, minor int
	if _, err := fmt.Sscanf(c.Version, "v%d.%d", &major, &minor); err == nil && major == 1 && minor < 26 {
		return c, ErrTooOld
	}
	return c, nil
}

// DialSocket connects to a Pebble in the charm's own pod.
func DialSocket(ctx context.Context, path string) (*Client, error) {
	return connect(ctx, &client.Config{Socket: path}, "unix", path)
}

func connect(ctx context.Context, config *client.Config, network, address string) (*Client, error) {
	api, err := client.New(config)
	if err != nil {
		return nil, err
	}
	// The client takes no context, so the connections carry its deadline.
	deadline, _ := ctx.Deadline()
	api.Requester().Transport().DialContext = func(context.Context, string, string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return conn, conn.SetDeadline(deadline)
	}
	info, err := api.SysInfo()
	if err != nil {
		return nil, fmt.Errorf("cannot reach Pebble: %w", err)
	}
	return &Client{api: api, Version: info.Version}, nil
}

// Plan returns the live plan as YAML.
func (c *Client) Plan() (string, error) {
	plan, err := c.api.PlanBytes(&client.PlanOptions{})
	if err != nil {
		return "", fmt.Errorf("cannot read Pebble's plan: %w", err)
	}
	return string(plan), nil
}

// Services returns the state of each service, such as "active".
func (c *Client) Services() (map[string]string, error) {
	services, err := c.api.Services(&client.ServicesOptions{})
	if err != nil {
		return nil, fmt.Errorf("cannot list Pebble's services: %w", err)
	}
	states := map[string]string{}
	for _, service := range services {
		states[service.Name] = string(service.Current)
	}
	return states, nil
}

// SetLogTargets merges into the layer whatever makes Pebble forward to exactly
// these targets, and reports whether anything had to be. No service restarts.
func (c *Client) SetLogTargets(want map[string]LogTarget) (bool, error) {
	text, err := c.Plan()
	if err != nil {
		return false, err
	}
	var plan Layer
	if err := yaml.Unmarshal([]byte(text), &plan); err != nil {
		return false, errors.New("cannot parse Pebble's plan")
	}
	merge := targetChanges(plan.LogTargets, want)
	if len(merge) == 0 {
		return false, nil
	}
	layer, err := Layer{LogTargets: merge}.YAML()
	if err != nil {
		return false, err
	}
	if err := c.api.AddLayer(&client.AddLayerOptions{Label: Name, Combine: true, LayerData: []byte(layer)}); err != nil {
		return false, fmt.Errorf("cannot merge log targets: %w", err)
	}
	return true, nil
}

func targetChanges(have, want map[string]LogTarget) map[string]LogTarget {
	changes := map[string]LogTarget{}
	for name, target := range want {
		old := have[name]
		if old.Location != target.Location || !slices.Equal(old.Services, target.Services) || !maps.Equal(old.Labels, target.Labels) {
			changes[name] = target
		}
	}
	// Pebble cannot drop a target from its plan, only leave it with no services.
	for name, target := range have {
		if _, wanted := want[name]; !wanted && slices.Contains(target.Services, "all") {
			target.Override, target.Services = "replace", []string{"-all"}
			changes[name] = target
		}
	}
	return changes
}

// StopAll stops every running service, and returns their names.
func (c *Client) StopAll() ([]string, error) {
	states, err := c.Services()
	maps.DeleteFunc(states, func(_, state string) bool {
		return state != string(client.StatusActive) && state != string(client.StatusBackoff)
	})
	if len(states) == 0 {
		return nil, err
	}
	names := slices.Sorted(maps.Keys(states))
	id, err := c.api.Stop(&client.ServiceOptions{Names: names})
	if err != nil {
		return nil, fmt.Errorf("cannot stop %v: %w", names, err)
	}
	change, err := c.api.WaitChange(id, &client.WaitChangeOptions{Timeout: 15 * time.Second})
	if err == nil && change.Err != "" {
		err = errors.New(change.Err)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot stop %v: %w", names, err)
	}
	return names, nil
}
