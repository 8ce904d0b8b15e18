// Package hook is Juju's side of the charm: it reads options and relations into
// what is desired, runs the engine, and publishes relation data and one status.
package hook

import (
	"context"
	"encoding/json"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"example.com/training-operator/internal/components"
	"example.com/training-operator/internal/condition"
	"example.com/training-operator/internal/config"
	"example.com/training-operator/internal/engine"
	"example.com/training-operator/internal/juju"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/plan"
	"example.com/training-operator/internal/relations"
	"example.com/training-operator/internal/status"
	"example.com/training-operator/internal/upstream"
	"example.com/training-operator/internal/watcher"
)

// A Unit is the world as one dispatch finds it.
type Unit struct {
	Env      juju.Env
	Juju     juju.Tools
	Registry *components.Registry
	Catalog  *upstream.Catalog
	// Connect is only called by those who need the cluster.
	Connect func() (*kube.Client, error)
	// Now is the clock that certificates and leadership are judged by.
	Now func() time.Time

	// watcher is set by BesideWatcher, where there is juju-exec.
	watcher *watcher.Hook
}

// App names the unit's application.
func (u Unit) App() components.App { return components.App{Name: u.Env.App, Model: u.Env.Model} }

// Status words what concerns it.
func (u Unit) Status() status.Writer { return status.Writer{App: u.App()} }

func (u Unit) desired() plan.Desired {
	return plan.Desired{App: u.App(), ModelUUID: u.Env.ModelUUID, Registry: u.Registry, Catalog: u.Catalog}
}

// A Session is a unit that has read what Juju has to say.
type Session struct {
	Unit
	// Config holds those of the options that are valid, and Invalid says what is wrong with the rest.
	Config  config.Config
	Invalid error

	leadership *leadership
	relations  *relations.Set
	reporter   *reporter

	// These are set by Engine.
	Kube   *kube.Client
	engine *engine.Engine
	// RelationConditions say what was wrong with the relations.
	RelationConditions []condition.Condition
}

// Open reads leadership, options and the list of relations.
func (u Unit) Open(ctx context.Context) (*Session, error) {
	s := &Session{Unit: u, leadership: &leadership{unit: u}}
	s.reporter = &reporter{unit: u, leads: s.Leader}
	s.Connect = sync.OnceValues(u.Connect)
	var group errgroup.Group
	group.Go(func() error {
		err := s.leadership.ask(ctx)
		if s.Leader() && u.Env.Action == "" {
			go s.dial(ctx)
		}
		return err
	})
	group.Go(func() (err error) { s.relations, err = relations.List(ctx, u.Env, u.Juju); return })
	group.Go(func() error {
		var options json.RawMessage
		if options, s.Invalid = u.Juju.Config(ctx); s.Invalid == nil {
			s.Config, s.Invalid = config.Parse(options, u.Registry.Choices(u.App(), u.Catalog.Index))
		}
		return nil
	})
	return s, group.Wait()
}

// dial opens the connection while Juju's tools are still answering. The engine meets the same errors.
func (s *Session) dial(ctx context.Context) {
	if client, err := s.Connect(); err == nil {
		_, _ = client.MinorVersion(ctx)
	}
}

// Leader reports whether the unit led when Juju was last asked, and is not known to be leaving.
func (s *Session) Leader() bool { return s.leadership.leads() }

// Engine connects and reads the relations, once. Its client writes only while the unit leads.
func (s *Session) Engine(ctx context.Context) (*engine.Engine, error) {
	if s.engine != nil {
		return s.engine, nil
	}
	client, err := s.Connect()
	if err != nil {
		return nil, err
	}
	client.BeforeWrite = s.leadership.confirm
	desired, inputs := s.desired(), s.relations.Read(ctx)
	desired.Config, desired.Invalid, desired.Relations = s.Config, s.Invalid, inputs.Relations
	s.Kube, s.RelationConditions, s.engine = client, inputs.Conditions, engine.New(client, desired, s.Now, s.reporter)
	return s.engine, nil
}
