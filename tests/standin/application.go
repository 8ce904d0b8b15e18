package standin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/juju/charm/v12"
)

// DeployOptions are the flags of `juju deploy`.
type DeployOptions struct {
	Trust  bool
	Config map[string]string
	// Units is 1 if zero. Unit 0 leads.
	Units int
	// Base is an Ubuntu release such as "20.04"; the charm's first if empty.
	// With SkipHooks it may be one that the charm lacks.
	Base string
	// SkipHooks creates the application as if another charm had installed it.
	// No hook runs, nor does stop at the first Refresh.
	SkipHooks bool
	// Prepare is called before the first hook, to set callbacks and faults.
	Prepare func(*Application)
}

// An Application is a deployed charm.
type Application struct {
	Name  string
	Model *Model

	address, base string
	refusals      refusals

	// mu guards what follows, and the state of the units and relations.
	mu        sync.Mutex
	charm     *archive
	revision  int
	settings  charm.Settings
	units     []*Unit
	leader    *Unit
	relations []*Relation
	status    Status
	version   string
	history   []StatusChange
	logs      []LogLine
	runs      []Run
	faults    faults
	// tokenAnchor is the Secret that a rotated token is bound to.
	token, tokenAnchor string
}

// Deploy creates an application from a packed charm and runs its first hooks.
// If only a hook fails, the application is returned with the error.
func (m *Model) Deploy(ctx context.Context, name, charmPath string, options DeployOptions) (*Application, error) {
	archive, err := m.controller.unpack(charmPath)
	if err != nil {
		return nil, err
	}
	if err := charm.ValidateName(name); err != nil {
		return nil, fmt.Errorf("cannot deploy %s: %w", name, err)
	}
	a := &Application{Name: name, Model: m, charm: archive, base: cmp.Or(options.Base, archive.bases()[0])}
	if err := archive.supports(a.base); err != nil && !options.SkipHooks {
		return nil, fmt.Errorf("cannot deploy %s: %w", name, err)
	}
	if a.settings, err = archive.Config().ParseSettingsStrings(options.Config); err != nil {
		return nil, fmt.Errorf("cannot deploy %s: %w", name, err)
	}
	if _, taken := m.apps.LoadOrStore(name, a); taken {
		return nil, fmt.Errorf("cannot deploy %s: application already exists", name)
	}
	if err := a.createObjects(ctx); err != nil {
		return nil, fmt.Errorf("cannot create the objects of %s: %w", name, err)
	}
	if err := a.SetRights(ctx, options.Trust); err != nil {
		return nil, err
	}
	for range max(1, options.Units) {
		unit, err := a.newUnit()
		if err != nil {
			return nil, err
		}
		unit.foreign = options.SkipHooks
	}
	if options.Prepare != nil {
		options.Prepare(a)
	}
	if !options.SkipHooks {
		_, err = each(a.Units(), func(u *Unit) ([]Run, error) { return u.install(ctx) })
	}
	return a, err
}

// each goes on after a failure, as one unit's error does not stop the others.
func each(units []*Unit, do func(*Unit) ([]Run, error)) ([]Run, error) {
	var all []Run
	var failures error
	for _, u := range units {
		runs, err := do(u)
		all, failures = append(all, runs...), errors.Join(failures, err)
	}
	return all, failures
}

func (a *Application) fireAll(ctx context.Context, events ...event) ([]Run, error) {
	return each(a.Units(), func(u *Unit) ([]Run, error) { return u.fire(ctx, events...) })
}

// Trust is `juju trust --scope=cluster`, or with false its --remove.
func (a *Application) Trust(ctx context.Context, trusted bool) ([]Run, error) {
	if err := a.SetRights(ctx, trusted); err != nil {
		return nil, err
	}
	return a.fireAll(ctx, hook("config-changed"))
}

// Config sets and resets options. Like Juju, it fires no hook if no value changes.
func (a *Application) Config(ctx context.Context, set map[string]string, reset ...string) ([]Run, error) {
	changed, err := a.configure(set, reset)
	if err != nil || !changed {
		return nil, err
	}
	return a.fireAll(ctx, hook("config-changed"))
}

func (a *Application) configure(set map[string]string, reset []string) (changed bool, err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	parsed, err := a.charm.Config().ParseSettingsStrings(set)
	if err != nil {
		return false, fmt.Errorf("cannot configure %s: %w", a.Name, err)
	}
	for _, name := range reset {
		if _, ok := a.charm.Config().Options[name]; !ok {
			return false, fmt.Errorf("cannot configure %s: unknown option %q", a.Name, name)
		}
	}
	before := a.effectiveSettings()
	maps.Copy(a.settings, parsed)
	for _, name := range reset {
		delete(a.settings, name)
	}
	return !maps.Equal(before, a.effectiveSettings()), nil
}

func (a *Application) effectiveSettings() charm.Settings {
	settings := a.charm.Config().DefaultSettings()
	maps.Copy(settings, a.settings)
	return settings
}

// UpdateStatus fires update-status on every unit.
func (a *Application) UpdateStatus(ctx context.Context) ([]Run, error) {
	return a.fireAll(ctx, hook("update-status"))
}

// RefreshOptions vary a refresh.
type RefreshOptions struct {
	// SkipUpgradeCharm leaves that hook out, as Juju does for a unit in error.
	SkipUpgradeCharm bool
}

// Refresh is `juju refresh --path`. Pods are replaced from the highest ordinal down.
func (a *Application) Refresh(ctx context.Context, charmPath string, options RefreshOptions) ([]Run, error) {
	next, err := a.Model.controller.unpack(charmPath)
	if err != nil {
		return nil, err
	}
	if err := a.switchCharm(next); err != nil {
		return nil, fmt.Errorf("cannot refresh %s: %w", a.Name, err)
	}
	units := a.Units()
	slices.Reverse(units)
	return each(units, func(u *Unit) ([]Run, error) { return u.replacePod(ctx, options) })
}

func (a *Application) switchCharm(next *archive) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if from, to := a.charm.Meta().Name, next.Meta().Name; from != to {
		return fmt.Errorf("its charm is %s, not %s", from, to)
	}
	// Juju lets only a charm with containers change its base.
	if err := next.supports(a.base); err != nil && len(next.Meta().Containers) == 0 {
		return err
	}
	for _, r := range a.relations {
		was, now := a.charm.Meta().CombinedRelations()[r.Endpoint], next.Meta().CombinedRelations()[r.Endpoint]
		if was.Interface != now.Interface || was.Role != now.Role {
			return fmt.Errorf("would break relation %s", r.ID)
		}
	}
	a.charm, a.settings = next, next.Config().FilterSettings(a.settings)
	a.revision++
	return nil
}
