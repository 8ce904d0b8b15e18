// Package relations reads what related applications ask of the charm, and
// tells them what they need, each in its library's format.
package relations

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"training-operator/internal/juju"
	"training-operator/internal/pebble"
	"training-operator/internal/pki"
)

const charmName = "training-operator"

// An endpoint is one entry of metadata.yaml. Any of its functions may be nil.
type endpoint struct {
	name string
	// read adds one relation's data to the wishes.
	read func(ctx context.Context, s *Set, id string, w *Wishes) error
	// app returns what the leader publishes, or nil to leave it as it is.
	// The workload is nil when this hook could not find out about it.
	app func(s *Set, w *Workload) (juju.Bag, error)
	// appFor is app for what differs between relations.
	appFor func(ctx context.Context, s *Set, id string, w *Workload) (juju.Bag, error)
	// unit returns what every unit publishes.
	unit func(ctx context.Context, s *Set) (juju.Bag, error)
}

var endpoints = []endpoint{metrics, dashboard, links, mesh, provideCrossModel, requireCrossModel, logging, certificates}

// Endpoints lists the names that the charm handles.
func Endpoints() []string {
	var names []string
	for _, e := range endpoints {
		names = append(names, e.name)
	}
	return names
}

// Wishes are what the relations ask of the workload.
type Wishes struct {
	// Scraped is set while a Prometheus is related.
	Scraped bool
	// Meshed is set once a mesh has answered. MeshLabels is nil if the answer was unusable.
	Meshed     bool
	MeshLabels map[string]string
	// InMeshRelation is set even before that.
	InMeshRelation bool
	LogTargets     map[string]pebble.LogTarget
	// HasIssuer is set while a certificate provider is related.
	HasIssuer bool
	Issued    []pki.Issued
	// Complaints describe data that had to be ignored.
	Complaints []string
}

func (w *Wishes) complain(id, format string, args ...any) {
	w.Complaints = append(w.Complaints, "relation "+id+": "+fmt.Sprintf(format, args...))
}

// Workload is what the relations need to know about the running controllers.
type Workload struct {
	Scrapes []Scrape
	// Requests are the certificate signing requests, as PEM text.
	Requests []string
}

// A Set is the unit's current relations.
type Set struct {
	env   juju.Env
	tools juju.Tools
	// ids holds the relations of each of endpoints.
	ids [][]string
}

// List finds the unit's relations.
func List(ctx context.Context, env juju.Env, tools juju.Tools) (*Set, error) {
	s := &Set{env: env, tools: tools, ids: make([][]string, len(endpoints))}
	var group errgroup.Group
	for i, e := range endpoints {
		group.Go(func() error {
			ids, err := tools.RelationIDs(ctx, e.name)
			// Older Jujus still list a relation during its own broken hook.
			s.ids[i] = slices.DeleteFunc(ids, func(id string) bool { return env.Hook == e.name+"-relation-broken" && id == env.RelationID })
			return err
		})
	}
	return s, group.Wait()
}

// Read collects the other sides' data. Bad data is a complaint, not an error.
func (s *Set) Read(ctx context.Context) (Wishes, error) {
	var w Wishes
	for i, e := range endpoints {
		for _, id := range s.ids[i] {
			if e.read == nil {
				continue
			}
			if err := e.read(ctx, s, id, &w); err != nil {
				return Wishes{}, err
			}
		}
	}
	return w, nil
}

// Publish writes whatever has changed in this unit's bags and, on the leader,
// in the application's.
func (s *Set) Publish(ctx context.Context, leader bool, w *Workload) error {
	var errs []error
	for i, e := range endpoints {
		if len(s.ids[i]) == 0 {
			continue
		}
		if e.unit != nil {
			bag, err := e.unit(ctx, s)
			errs = append(errs, err, s.write(ctx, s.ids[i], s.tools.UpdateUnitBag, s.env.Unit, bag))
		}
		if e.app != nil && leader {
			bag, err := e.app(s, w)
			errs = append(errs, err, s.write(ctx, s.ids[i], s.tools.UpdateAppBag, s.env.App, bag))
		}
		if e.appFor != nil && leader {
			for _, id := range s.ids[i] {
				bag, err := e.appFor(ctx, s, id, w)
				errs = append(errs, err, s.write(ctx, []string{id}, s.tools.UpdateAppBag, s.env.App, bag))
			}
		}
	}
	return errors.Join(errs...)
}

func (s *Set) write(ctx context.Context, ids []string, update func(context.Context, string, string, juju.Bag) error, owner string, bag juju.Bag) error {
	if len(bag) == 0 {
		return nil
	}
	var errs []error
	for _, id := range ids {
		errs = append(errs, update(ctx, id, owner, bag))
	}
	return errors.Join(errs...)
}

// encode makes a bag whose values are JSON text.
func encode(values map[string]any) (juju.Bag, error) {
	bag := juju.Bag{}
	for key, value := range values {
		text, err := json.Marshal(value)
		if err != nil {
			return nil, fmt.Errorf("cannot encode %s: %w", key, err)
		}
		bag[key] = string(text)
	}
	return bag, nil
}
