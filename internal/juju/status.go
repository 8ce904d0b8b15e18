package juju

import (
	"context"
	"strings"
	"unicode"
)

// A State is what a status says about the workload.
type State string

// The states that a charm may set.
const (
	Active      State = "active"
	Maintenance State = "maintenance"
	Waiting     State = "waiting"
	Blocked     State = "blocked"
)

const maxStatus = 600

// A Status is a state with its reason.
type Status struct {
	State   State
	Message string
}

func (s Status) String() string {
	return strings.TrimSuffix(string(s.State)+": "+s.Message, ": ")
}

// SetUnitStatus sets this unit's status.
func (t Tools) SetUnitStatus(ctx context.Context, s Status) error {
	return t.call(ctx, "status-set", string(s.State), "--", Line(s.Message, maxStatus))
}

// SetAppStatus sets the application's status, unless leadership has moved on:
// the new leader then sets it.
func (t Tools) SetAppStatus(ctx context.Context, s Status) error {
	err := t.call(ctx, "status-set", "--application=true", string(s.State), "--", Line(s.Message, maxStatus))
	if failedWith(err, "not the leader") {
		return nil
	}
	return err
}

// Line makes text one printable line of at most limit characters.
func Line(text string, limit int) string {
	words := strings.FieldsFunc(text, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) })
	line := []rune(strings.Join(words, " "))
	if len(line) > limit {
		return string(line[:limit-3]) + "..."
	}
	return string(line)
}
