package standin

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
)

type relationHook string

const (
	created  relationHook = "created"
	joined   relationHook = "joined"
	changed  relationHook = "changed"
	departed relationHook = "departed"
	broken   relationHook = "broken"
)

// A Relation joins an endpoint to a remote application that the test plays.
type Relation struct {
	// ID is like "metrics-endpoint:7".
	ID                  string
	Endpoint, RemoteApp string

	app         *Application
	remoteUnits []string
	vanished    bool
	bags        map[string]Bag // by the name of a unit or an application
}

// Relate adds a relation with no remote units or data yet, and fires relation-created.
func (a *Application) Relate(ctx context.Context, endpoint, remoteApp string) (*Relation, error) {
	r, err := a.addRelation(endpoint, remoteApp)
	if err != nil {
		return nil, fmt.Errorf("cannot relate %s:%s to %s: %w", a.Name, endpoint, remoteApp, err)
	}
	_, err = a.fireAll(ctx, r.event(created, ""))
	return r, err
}

func (a *Application) addRelation(endpoint, remoteApp string) (*Relation, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	declared, ok := a.charm.Meta().CombinedRelations()[endpoint]
	if !ok || remoteApp == a.Name {
		return nil, fmt.Errorf("no relations found")
	}
	var remotes []string
	for _, r := range a.relations {
		if r.Endpoint == endpoint {
			remotes = append(remotes, r.RemoteApp)
		}
	}
	if slices.Contains(remotes, remoteApp) {
		return nil, fmt.Errorf("relation already exists")
	}
	if declared.Limit > 0 && len(remotes) >= declared.Limit {
		return nil, fmt.Errorf("the endpoint's limit is %d", declared.Limit)
	}
	r := &Relation{
		ID:       fmt.Sprintf("%s:%d", endpoint, a.Model.controller.relationIDs.Add(1)),
		Endpoint: endpoint, RemoteApp: remoteApp, app: a, bags: map[string]Bag{},
	}
	a.relations = append(a.relations, r)
	return r, nil
}

func (r *Relation) event(kind relationHook, remoteUnit string) event {
	return event{
		name:     r.Endpoint + "-relation-" + string(kind),
		relation: r, kind: kind, remoteUnit: remoteUnit, departingUnit: remoteUnit,
	}
}

// catchUp lists what a new unit hears of the remote side.
func (r *Relation) catchUp() []event {
	var events []event
	if len(r.bags[r.RemoteApp]) > 0 {
		events = append(events, r.event(changed, ""))
	}
	for _, name := range r.remoteUnits {
		events = append(events, r.event(joined, name), r.event(changed, name))
	}
	return events
}

// teardown lists the hooks with which a unit leaves the relation.
func (r *Relation) teardown(u *Unit) []event {
	var events []event
	for _, name := range slices.Sorted(slices.Values(r.remoteUnits)) {
		e := r.event(departed, name)
		if u.dying {
			e.departingUnit = u.Name
		}
		events = append(events, e)
	}
	return append(events, r.event(broken, ""))
}

// change makes a change under the lock, and fires the events it returns on every unit.
func (r *Relation) change(ctx context.Context, apply func() ([]event, error)) ([]Run, error) {
	var events []event
	err := locked(r.app, func() (err error) {
		if !slices.Contains(r.app.relations, r) {
			return fmt.Errorf("it is broken")
		}
		events, err = apply()
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("cannot change the relation %s: %w", r.ID, err)
	}
	return r.app.fireAll(ctx, events...)
}

func (r *Relation) update(owner, remoteUnit string, data Bag) []event {
	before := r.bags[owner]
	if r.bags[owner] = before.merged(data); maps.Equal(before, r.bags[owner]) {
		return nil
	}
	return []event{r.event(changed, remoteUnit)}
}

// SetRemoteAppData merges data, where "" deletes, and fires relation-changed if that changes anything.
func (r *Relation) SetRemoteAppData(ctx context.Context, data Bag) ([]Run, error) {
	return r.change(ctx, func() ([]event, error) { return r.update(r.RemoteApp, "", data), nil })
}

// AddRemoteUnit adds a unit such as "loki/0", and fires relation-joined and relation-changed.
func (r *Relation) AddRemoteUnit(ctx context.Context, name string, data Bag) ([]Run, error) {
	return r.change(ctx, func() ([]event, error) {
		if !strings.HasPrefix(name, r.RemoteApp+"/") || slices.Contains(r.remoteUnits, name) {
			return nil, fmt.Errorf("%s is not a new unit of %s", name, r.RemoteApp)
		}
		r.remoteUnits, r.bags[name] = append(r.remoteUnits, name), data.merged(nil)
		return []event{r.event(joined, name), r.event(changed, name)}, nil
	})
}

// SetRemoteUnitData is SetRemoteAppData for a remote unit's bag.
func (r *Relation) SetRemoteUnitData(ctx context.Context, name string, data Bag) ([]Run, error) {
	return r.change(ctx, func() ([]event, error) {
		if !slices.Contains(r.remoteUnits, name) {
			return nil, fmt.Errorf("it has no unit %s", name)
		}
		return r.update(name, name, data), nil
	})
}

// RemoveRemoteUnit fires relation-departed. The unit's data stays readable, as in Juju.
func (r *Relation) RemoveRemoteUnit(ctx context.Context, name string) ([]Run, error) {
	return r.change(ctx, func() ([]event, error) {
		i := slices.Index(r.remoteUnits, name)
		if i < 0 {
			return nil, fmt.Errorf("it has no unit %s", name)
		}
		r.remoteUnits = slices.Delete(r.remoteUnits, i, i+1)
		return []event{r.event(departed, name)}, nil
	})
}

// Break removes the relation: relation-departed for each remote unit, then relation-broken.
func (r *Relation) Break(ctx context.Context) ([]Run, error) {
	a := r.app
	a.mu.Lock()
	i := slices.Index(a.relations, r)
	if i >= 0 {
		a.relations = slices.Delete(a.relations, i, i+1)
	}
	a.mu.Unlock()
	if i < 0 {
		return nil, fmt.Errorf("cannot break the relation %s: it is broken", r.ID)
	}
	return each(a.Units(), func(u *Unit) ([]Run, error) {
		return u.fire(ctx, locked(a, func() []event { return r.teardown(u) })...)
	})
}

// AppData returns the charm's committed application bag.
func (r *Relation) AppData() Bag { return r.committed(r.app.Name) }

// UnitData returns the committed bag of one of the charm's units.
func (r *Relation) UnitData(u *Unit) Bag { return r.committed(u.Name) }

func (r *Relation) committed(owner string) Bag {
	return locked(r.app, func() Bag { return r.bags[owner].merged(nil) })
}
