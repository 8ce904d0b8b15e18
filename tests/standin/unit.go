package standin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
)

// ErrUnitInError means that hooks were queued behind one that failed earlier.
var ErrUnitInError = errors.New("the unit is in error; call Retry")

// A Unit runs one hook or action at a time.
type Unit struct {
	// Name is like "training-operator/0".
	Name string
	// Root is the directory that the charm sees as /. A new pod empties it.
	Root string

	app     *Application
	ordinal int

	// turn is held while hooks run, and guards queue, charm and foreign.
	turn    sync.Mutex
	queue   []event
	charm   *archive
	foreign bool // the pod holds a charm that the stand-in does not run

	// The application's mutex guards the rest.
	status               Status
	failedHook           string
	dying, leaving, dead bool
	alsoLeads            bool
	processGroup         int
	// endPod drops what juju-exec runs or has queued.
	endPod   context.CancelFunc
	commands []func()
	// known holds the relations, and their remote units, that hooks have announced.
	known map[*Relation]map[string]bool
}

// An event is a hook that is due.
type event struct {
	name                      string
	relation                  *Relation
	kind                      relationHook
	remoteUnit, departingUnit string
}

func hook(name string) event { return event{name: name} }

// RunHook fires one hook out of turn. Use a Relation for relation hooks.
func (u *Unit) RunHook(ctx context.Context, name string) (Run, error) {
	if strings.Contains(name, "-relation-") {
		return Run{}, fmt.Errorf("cannot run %s without a relation: use the methods of Relation", name)
	}
	runs, err := u.fire(ctx, hook(name))
	if len(runs) == 0 {
		return Run{}, err
	}
	return runs[0], err
}

// Retry runs the failed hook again, and then those that waited for it.
func (u *Unit) Retry(ctx context.Context) ([]Run, error) {
	u.turn.Lock()
	defer u.turn.Unlock()
	if !u.clearError() {
		return nil, fmt.Errorf("cannot retry a hook of %s: it is not in error", u.Name)
	}
	return u.drain(ctx)
}

// Reschedule replaces the unit's pod, as an eviction does.
func (u *Unit) Reschedule(ctx context.Context) ([]Run, error) {
	return u.replacePod(ctx, RefreshOptions{})
}

func (u *Unit) replacePod(ctx context.Context, options RefreshOptions) ([]Run, error) {
	u.turn.Lock()
	defer u.turn.Unlock()
	var runs []Run
	var stopErr error
	wasFailing := u.clearError()
	if !wasFailing && !u.foreign {
		// The pod goes even if stop fails or outlasts its grace period.
		graceful, cancel := context.WithTimeout(ctx, stopGracePeriod)
		u.queue = append(u.queue, hook("stop"))
		runs, stopErr = u.drain(graceful)
		cancel()
		wasFailing = u.clearError()
	}
	u.app.mu.Lock()
	err := u.buildPod(u.app.charm)
	u.app.mu.Unlock()
	if err != nil {
		return runs, err
	}
	u.foreign = false
	if !wasFailing && !options.SkipUpgradeCharm {
		u.queue = append(u.queue, hook("upgrade-charm"))
	}
	u.queue = append(u.queue, hook("config-changed"), hook("start"))
	more, err := u.drain(ctx)
	return slices.Concat(runs, more), errors.Join(stopErr, err)
}

func (u *Unit) clearError() (wasFailing bool) {
	u.app.mu.Lock()
	defer u.app.mu.Unlock()
	wasFailing, u.failedHook = u.failedHook != "", ""
	return wasFailing
}

func (u *Unit) fire(ctx context.Context, events ...event) ([]Run, error) {
	u.turn.Lock()
	defer u.turn.Unlock()
	u.queue = append(u.queue, events...)
	return u.drain(ctx)
}

// drain runs the queue. A hook that fails stays at its head.
func (u *Unit) drain(ctx context.Context) ([]Run, error) {
	var runs []Run
	for ; len(u.queue) > 0; u.queue = u.queue[1:] {
		u.runCommands()
		e := u.queue[0]
		if err := u.begin(e); err != nil {
			return runs, fmt.Errorf("cannot run %s on %s: %w", e.name, u.Name, err)
		}
		run, err := u.execute(ctx, &hookContext{unit: u, event: e})
		runs = append(runs, run)
		err = errors.Join(err, u.finish(e, err == nil))
		if err != nil {
			return runs, err
		}
	}
	return runs, nil
}

// begin shows the unit what the event announces.
func (u *Unit) begin(e event) error {
	u.app.mu.Lock()
	defer u.app.mu.Unlock()
	switch {
	case u.dead:
		return errors.New("the unit has been removed")
	case u.failedHook != "":
		return ErrUnitInError
	case e.relation == nil:
		return nil
	}
	if u.known[e.relation] == nil {
		u.known[e.relation] = map[string]bool{}
	}
	switch e.kind {
	case joined:
		u.known[e.relation][e.remoteUnit] = true
	case departed:
		delete(u.known[e.relation], e.remoteUnit)
	}
	return nil
}

func (u *Unit) finish(e event, passed bool) error {
	u.app.mu.Lock()
	defer u.app.mu.Unlock()
	switch {
	case !passed:
		u.failedHook = e.name
	case e.kind == broken:
		delete(u.known, e.relation)
	case e.name == "remove" && u.leaving:
		u.app.bury(u)
		return u.killPod()
	}
	return nil
}

func (u *Unit) leads() bool { return u.app.leader == u || u.alsoLeads }
