package components

import (
	"cmp"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
	"sigs.k8s.io/yaml"

	"example.com/training-operator/internal/config"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/queues"
	"example.com/training-operator/internal/upstream"
	"example.com/training-operator/manifests"
)

// A Registry holds every component that the charm can run.
type Registry struct {
	// Components come after those that they require.
	Components []*Component

	files     fs.FS
	templates sync.Map
}

// Builtin returns the components in manifests. Tests load them too, so a
// mistake there cannot be released.
var Builtin = sync.OnceValue(func() *Registry {
	registry, err := Load(manifests.Files)
	if err != nil {
		panic(err)
	}
	return registry
})

// Load reads each directory that has a component.yaml.
func Load(files fs.FS) (*Registry, error) {
	r := &Registry{files: files}
	paths, err := fs.Glob(files, "*/component.yaml")
	if err != nil {
		return nil, err
	}
	var group errgroup.Group
	r.Components = make([]*Component, len(paths))
	for i, file := range paths {
		group.Go(func() (err error) {
			if r.Components[i], err = r.load(file); err != nil {
				return fmt.Errorf("cannot load %s: %w", file, err)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	slices.SortStableFunc(r.Components, func(a, b *Component) int { return a.Order - b.Order })
	for i, c := range r.Components {
		for _, id := range c.Requires {
			if !slices.Contains(r.Components[:i], r.Component(id)) {
				return nil, fmt.Errorf("cannot load component %s: it requires %s, which must exist and have a lower order", c.ID, id)
			}
		}
	}
	return r, nil
}

func (r *Registry) load(file string) (*Component, error) {
	text, err := fs.ReadFile(r.files, file)
	if err != nil {
		return nil, err
	}
	id := path.Dir(file)
	c := &Component{ID: id, Suffix: "-" + id, Command: "/manager", registry: r}
	c.Metrics.Job, c.Certificate.CA = id, id+"-ca"
	if err := yaml.UnmarshalStrict(text, c); err != nil {
		return nil, err
	}
	for i := range c.Kinds {
		complete(&c.Kinds[i].Kind)
	}
	for _, kinds := range [][]kube.Kind{c.Resources, c.Finalizer.Kinds} {
		for i := range kinds {
			complete(&kinds[i])
		}
	}
	if c.HasRuntimes() {
		complete(&c.RuntimeKind)
		c.Resources = append(c.Resources, c.RuntimeKind)
	} else if id == queues.ComponentID {
		c.Resources = queues.Applied
	}
	return c, c.listFiles()
}

func complete(kind *kube.Kind) { kind.Resource = cmp.Or(kind.Resource, strings.ToLower(kind.Name)+"s") }

// Component returns the one with an ID, or nil.
func (r *Registry) Component(id string) *Component {
	if i := slices.IndexFunc(r.Components, func(c *Component) bool { return c.ID == id }); i >= 0 {
		return r.Components[i]
	}
	return nil
}

// Enabled returns the components that the options call for.
func (r *Registry) Enabled(cfg config.Config) []*Component {
	return slices.DeleteFunc(slices.Clone(r.Components), func(c *Component) bool { return !c.Enabled(cfg) })
}

// Kinds returns the Kinds of all components.
func (r *Registry) Kinds() []JobKind {
	var kinds []JobKind
	for _, c := range r.Components {
		kinds = append(kinds, c.Kinds...)
	}
	return kinds
}

// JobKinds returns the kinds that users submit.
func (r *Registry) JobKinds() []JobKind {
	return slices.DeleteFunc(r.Kinds(), func(k JobKind) bool { return k.Internal })
}

// QueuedKinds returns the enabled kinds whose jobs Kueue can queue.
func (r *Registry) QueuedKinds(cfg config.Config) (kinds []kube.Kind) {
	for _, kind := range r.Kinds() {
		if cfg.Enabled(kind.Option) && queues.CanQueue(kind.Kind) {
			kinds = append(kinds, kind.Kind)
		}
	}
	return kinds
}

// FinalizerOf returns the finalizer that a component puts on objects of a kind, if one does.
func (r *Registry) FinalizerOf(kind kube.Kind) string {
	for _, c := range r.Components {
		if slices.Contains(c.Finalizer.Kinds, kind) {
			return c.Finalizer.Name
		}
	}
	return ""
}

// Managed lists every kind that the charm applies and may delete.
func (r *Registry) Managed() []kube.Kind {
	kinds := slices.Clone(kube.Managed)
	for _, c := range r.Components {
		kinds = append(kinds, c.Resources...)
	}
	return kinds
}

// Choices returns what an application's options may name.
func (r *Registry) Choices(app App, index upstream.Index) config.Choices {
	choices := config.Choices{Runtimes: index.Runtimes, OwnSecrets: []string{app.StateRef().Name, app.LogTargetsRef().Name, app.SettingsRef().Name}}
	choices.FeatureGates, choices.UnqueuedNamespaces = map[string][]string{}, app.unqueuedNamespaces()
	for _, kind := range r.JobKinds() {
		choices.JobKinds = append(choices.JobKinds, kind.Option)
	}
	for _, c := range r.Components {
		in := app.Instance(c)
		maps.Copy(choices.FeatureGates, c.FeatureGates)
		choices.Components = append(choices.Components, c.ID)
		choices.OwnSecrets = append(choices.OwnSecrets, in.Secret, in.Scraper)
		if c.ImageOption != "" {
			choices.ImageOptions = append(choices.ImageOptions, c.ImageOption)
		}
	}
	return choices
}
