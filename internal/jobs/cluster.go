// Package jobs is the model of users' jobs, for hooks and actions alike: their
// kinds, whether they are finished or suspended, and which pods are theirs. The
// packages beneath it explain, change, convert and try them. None knows of Juju.
package jobs

import (
	"context"
	"fmt"
	"strings"
	"time"

	"sigs.k8s.io/yaml"

	"example.com/training-operator/internal/components"
	"example.com/training-operator/internal/config"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/queues/backlog"
)

// A Cluster holds jobs of the kinds, including those that are not enabled.
type Cluster struct {
	Client *kube.Client
	Kinds  []*Kind
	App    components.App
	// Unit is the one that runs the action.
	Unit   string
	Config config.Config
	Now    func() time.Time
	// Progress tells the user what takes time.
	Progress func(ctx context.Context, message string)
}

// LoadKinds finds the kinds in a registry, and how the application runs them.
func (c *Cluster) LoadKinds(registry *components.Registry) (err error) {
	c.Kinds, err = Kinds(registry)
	for _, kind := range c.Kinds {
		kind.Enabled = kind.Component.Enabled(c.Config) && kind.EnabledIn(c.Config)
		kind.Controller, kind.WatchNamespace = c.App.Ref(kube.Deployment, c.App.Instance(kind.Component).Base), kind.Component.OnlyNamespace(c.Config)
	}
	return err
}

// Backlog reads the queues, and their jobs.
func (c *Cluster) Backlog(ctx context.Context) (*backlog.Backlog, error) {
	return c.source().Read(ctx, c.Client)
}

// BacklogWithPods reads every pod too.
func (c *Cluster) BacklogWithPods(ctx context.Context) (*backlog.Backlog, error) {
	source := c.source()
	source.WithPods = true
	return source.Read(ctx, c.Client)
}

func (c *Cluster) source() backlog.Source {
	return backlog.Source{Spec: c.App.QueueSpec(c.Config), Owns: c.App.Owns, Now: c.Now()}
}

func (c *Cluster) options(keep func(*Kind) bool) (names []string) {
	for _, kind := range c.Kinds {
		if keep(kind) {
			names = append(names, kind.Option)
		}
	}
	return names
}

// EnableCommand adds a kind to job-kinds, and keeps those that are there.
func (c *Cluster) EnableCommand(kind *Kind) string {
	kinds := c.options(func(k *Kind) bool { return k.Enabled || k == kind })
	return fmt.Sprintf("juju config %s job-kinds=%s", c.App.Name, strings.Join(kinds, ","))
}

// ActionCommand runs an action on one job.
func (c *Cluster) ActionCommand(action string, j Job) string {
	return fmt.Sprintf("juju run %s/leader %s kind=%s %s %s", c.App.Name, action, j.Kind.Option, argument("namespace", j.Namespace), argument("name", j.Name))
}

// ClearCommand ends the suspicion of a node.
func (c *Cluster) ClearCommand(node string) string {
	return fmt.Sprintf("juju run %s/leader clear-nodes %s", c.App.Name, argument("nodes", node))
}

// argument quotes a name such as 2024 or on, which Juju would not take for text.
func argument(key, name string) string {
	var value any
	if yaml.Unmarshal([]byte(name), &value) != nil || value != name {
		return fmt.Sprintf(`%s='"%s"'`, key, name)
	}
	return key + "=" + name
}

// Unserved says why the options leave a namespace's jobs without a controller, if they do.
func (c *Cluster) Unserved(kind *Kind, namespace string) (why, remedy string) {
	switch {
	case !kind.Enabled:
		return kind.Option + " is not in the job-kinds option", "Run: " + c.EnableCommand(kind)
	case kind.WatchNamespace != "" && kind.WatchNamespace != namespace:
		return "the watch-namespace option keeps the controller to namespace " + kind.WatchNamespace,
			fmt.Sprintf("Submit the job there, or run: juju config %s --reset watch-namespace", c.App.Name)
	}
	return "", ""
}
