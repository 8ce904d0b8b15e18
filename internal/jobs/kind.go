// Package jobs reads, explains, suspends, prunes and converts users' jobs. It
// knows nothing of Juju, and what differs by kind comes to it as data.
package jobs

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"training-operator/internal/kube"
)

// A Kind is a kind of job, and how this application runs it.
type Kind struct {
	kube.Kind
	Traits
	// Option is its name in job-kinds.
	Option  string
	Enabled bool
	// ReplicaField is the field of the spec that maps roles to pod templates, if it has one.
	ReplicaField string
	// Container is the main one in those templates, and Roles are those of the smallest job.
	Container string
	Roles     []string

	Controller Controller
	// WatchNamespace is the only namespace that the controller looks at; empty for all.
	WatchNamespace string
}

// A Controller is the Deployment that runs a kind's jobs.
type Controller struct {
	kube.Ref
	// Container has the controller's image, in which Command is its program.
	Container, Command string
}

// A Cluster holds jobs of the kinds, including those that are not enabled.
type Cluster struct {
	Client *kube.Client
	Kinds  []*Kind
	// App and Model name the application, in remedies and in its own jobs.
	App, Model string
	// LostNodeTimeout is the option.
	LostNodeTimeout time.Duration
	Now             func() time.Time
	// Progress tells the user what takes time.
	Progress func(ctx context.Context, message string)
}

func (c *Cluster) options(keep func(*Kind) bool) (names []string) {
	for _, kind := range c.Kinds {
		if keep(kind) {
			names = append(names, kind.Option)
		}
	}
	return names
}

// kindsNamed returns one kind, by any name that kubectl shows, or all if the name is empty.
func (c *Cluster) kindsNamed(name string) ([]*Kind, error) {
	if name = strings.ToLower(strings.TrimSpace(name)); name == "" {
		return c.Kinds, nil
	}
	for _, kind := range c.Kinds {
		if slices.Contains([]string{kind.Option, kind.Resource, kind.CRDName(), kind.Option + "." + kind.Group}, name) {
			return []*Kind{kind}, nil
		}
	}
	return nil, fmt.Errorf("invalid kind %.80q; want one of %s", name, strings.Join(c.options(func(*Kind) bool { return true }), ", "))
}

// enableCommand adds a kind to job-kinds, and keeps those that are there.
func (c *Cluster) enableCommand(kind *Kind) string {
	kinds := c.options(func(k *Kind) bool { return k.Enabled || k == kind })
	return fmt.Sprintf("juju config %s job-kinds=%s", c.App, strings.Join(kinds, ","))
}

// unserved says why the options leave a namespace's jobs without a controller, if they do.
func (c *Cluster) unserved(kind *Kind, namespace string) finding {
	switch {
	case !kind.Enabled:
		return finding{Cause: NoController, summary: kind.Option + " is not in the job-kinds option", remedy: "Run: " + c.enableCommand(kind)}
	case kind.WatchNamespace != "" && kind.WatchNamespace != namespace:
		return finding{
			Cause: NoController, summary: "the watch-namespace option keeps the controller to namespace " + kind.WatchNamespace,
			remedy: fmt.Sprintf("Submit the job there, or run: juju config %s --reset watch-namespace", c.App),
		}
	}
	return finding{}
}
