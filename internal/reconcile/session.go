// Package reconcile is the one path that every hook takes: read Juju, observe
// the cluster, plan, apply what differs, wait, probe admission, and publish.
package reconcile

import (
	"context"
	"encoding/json"
	"time"

	"golang.org/x/sync/errgroup"

	"training-operator/internal/config"
	"training-operator/internal/juju"
	"training-operator/internal/kube"
	"training-operator/internal/relations"
	"training-operator/internal/upstream"
	"training-operator/internal/workload"
)

// A Unit is the world as one dispatch finds it.
type Unit struct {
	Env     juju.Env
	Juju    juju.Tools
	Catalog *upstream.Catalog
	// Connect is only called by those who need the cluster.
	Connect func() (*kube.Client, error)
	// Now is the clock that certificates are judged by.
	Now func() time.Time
}

// Site names the unit's application.
func (u Unit) Site() workload.Site { return workload.Site{App: u.Env.App, Model: u.Env.Model} }

// A Session is a unit that has read what Juju has to say.
type Session struct {
	Unit
	Leader bool

	leaderSince time.Time
	options     json.RawMessage
	relations   *relations.Set
	kubeMinor   int

	// The rest is set by Prepare.
	Kube   *kube.Client
	Config config.Config
	wishes relations.Wishes
}

// Open reads leadership, options and the list of relations.
func (u Unit) Open(ctx context.Context) (*Session, error) {
	s := &Session{Unit: u, leaderSince: time.Now()}
	var group errgroup.Group
	group.Go(func() (err error) { s.Leader, err = u.Juju.IsLeader(ctx); return })
	group.Go(func() (err error) { s.options, err = u.Juju.Config(ctx); return })
	group.Go(func() (err error) { s.relations, err = relations.List(ctx, u.Env, u.Juju); return })
	return s, group.Wait()
}

// Prepare connects, validates the options and reads the relations. Everything
// that looks at the workload needs it first.
func (s *Session) Prepare(ctx context.Context) (err error) {
	if s.Kube, err = s.Connect(); err != nil {
		return waiting("%v", err)
	}
	if s.Config, err = config.Parse(s.options, s.Catalog.Runtimes); err != nil {
		return err
	}
	if s.wishes, err = s.relations.Read(ctx); err != nil {
		return err
	}
	if s.wishes.HasIssuer && s.Config.TLSSecret != "" {
		return blocked("both webhook-tls-secret and the certificates relation supply a certificate; reset the option or remove the relation")
	}
	return nil
}

// confirmLeader asks again before Juju's 30-second promise runs out.
func (s *Session) confirmLeader(ctx context.Context) error {
	if time.Since(s.leaderSince) > 20*time.Second {
		asked := time.Now()
		leader, err := s.Juju.IsLeader(ctx)
		if err != nil {
			return err
		}
		s.Leader, s.leaderSince = leader, asked
	}
	if !s.Leader {
		return waiting("leadership moved to another unit")
	}
	return nil
}
