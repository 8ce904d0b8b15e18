package kube

import (
	"fmt"
	"strings"
)

// A Verb says what happens to an object.
type Verb string

// Repaired is an update that undoes someone else's edit. The values are in the
// results of actions, so they stay as released.
const (
	Created  Verb = "created"
	Updated  Verb = "updated"
	Repaired Verb = "mended"
	Deleted  Verb = "deleted"
)

// A Change is a write, made or planned.
type Change struct {
	Verb Verb
	Ref  Ref
	// Fields are the ones that were edited or removed, for Repaired.
	Fields []string
}

func (c Change) String() string {
	text := fmt.Sprintf("%s %s", c.Verb, c.Ref)
	if len(c.Fields) > 0 {
		text += ": " + strings.Join(c.Fields[:min(len(c.Fields), 10)], ", ")
	}
	return text
}
