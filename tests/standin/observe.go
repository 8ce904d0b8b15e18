package standin

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

// A Status is a unit's or an application's. Its State is "unknown" until set.
type Status struct{ State, Message string }

func (s Status) String() string { return strings.TrimSuffix(s.State+": "+s.Message, ": ") }

func (s Status) orUnknown() Status { return cmp.Or(s, Status{State: "unknown"}) }

// A StatusChange is one call of status-set.
type StatusChange struct {
	Status
	Time time.Time
	Unit string
	// Application is true if the status is the application's.
	Application bool
}

// A LogLine is a call of juju-log, or a line of a hook's output.
type LogLine struct {
	Time                 time.Time
	Unit, Level, Message string
}

func locked[T any](a *Application, get func() T) T {
	a.mu.Lock()
	defer a.mu.Unlock()
	return get()
}

// Applications returns the model's applications, by name.
func (m *Model) Applications() []*Application {
	var apps []*Application
	for _, a := range m.apps.Range {
		apps = append(apps, a.(*Application))
	}
	slices.SortFunc(apps, func(a, b *Application) int { return strings.Compare(a.Name, b.Name) })
	return apps
}

// Revision counts the application's refreshes.
func (a *Application) Revision() int { return locked(a, func() int { return a.revision }) }

// Units returns the units that are not dead, by ordinal.
func (a *Application) Units() []*Unit {
	return locked(a, func() []*Unit { return slices.Clone(a.units) })
}

// Unit returns the unit with that ordinal, or nil.
func (a *Application) Unit(ordinal int) *Unit {
	for _, u := range a.Units() {
		if u.ordinal == ordinal {
			return u
		}
	}
	return nil
}

// Leader returns the unit that holds the lease, or nil.
func (a *Application) Leader() *Unit { return locked(a, func() *Unit { return a.leader }) }

// Status returns the application status that a leader last set.
func (a *Application) Status() Status {
	return locked(a, func() Status { return a.status.orUnknown() })
}

// StatusHistory returns every status-set of every unit, oldest first.
func (a *Application) StatusHistory() []StatusChange {
	return locked(a, func() []StatusChange { return slices.Clone(a.history) })
}

// WorkloadVersion returns what application-version-set was last given.
func (a *Application) WorkloadVersion() string { return locked(a, func() string { return a.version }) }

// Settings returns each option's value: nil if it is unset and has no default.
func (a *Application) Settings() map[string]any { return locked(a, a.effectiveSettings) }

// Logs returns what `juju debug-log` would show, oldest first.
func (a *Application) Logs() []LogLine {
	return locked(a, func() []LogLine { return slices.Clone(a.logs) })
}

// Runs returns the record of every hook and action, in the order they ended.
func (a *Application) Runs() []Run { return locked(a, func() []Run { return slices.Clone(a.runs) }) }

// Runs returns the records with this unit's name.
func (u *Unit) Runs() []Run {
	return slices.DeleteFunc(u.app.Runs(), func(r Run) bool { return r.Unit != u.Name })
}

// Status returns the status that the unit last set, or "error" after a failed hook.
func (u *Unit) Status() Status { return locked(u.app, u.shownStatus) }

func (u *Unit) shownStatus() Status {
	if u.failedHook != "" {
		return Status{"error", fmt.Sprintf("hook failed: %q", u.failedHook)}
	}
	return u.status.orUnknown()
}

func (a *Application) logOutput(u *Unit, level, output string) {
	for line := range strings.Lines(output) {
		a.logs = append(a.logs, LogLine{time.Now(), u.Name, level, strings.TrimSuffix(line, "\n")})
	}
}
