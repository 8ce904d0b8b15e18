package kube

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A Verb says what happens to an object.
type Verb string

// Mended is an update that undoes someone else's edit.
const (
	Created Verb = "created"
	Updated Verb = "updated"
	Mended  Verb = "mended"
	Deleted Verb = "deleted"
)

// A Change is a write, made or planned.
type Change struct {
	Verb Verb
	Ref  Ref
	// Fields are the ones that were edited or removed, for Mended.
	Fields []string
}

func (c Change) String() string {
	text := fmt.Sprintf("%s %s", c.Verb, c.Ref)
	if len(c.Fields) > 0 {
		text += ": " + strings.Join(c.Fields[:min(len(c.Fields), 10)], ", ")
	}
	return text
}

// Drift compares an object with the live one's metadata, and returns nil if
// applying it would change nothing.
//
// The digest shows whether this is what was last applied. The API server's
// record of field owners shows the rest: whoever edits or removes a field takes
// it from its owner. Fields that others merely add are no drift.
func (o Object) Drift(live *metav1.ObjectMeta) *Change {
	if live == nil {
		return &Change{Verb: Created, Ref: o.Ref}
	}
	if live.Annotations[digestAnnotation] != o.content.GetAnnotations()[digestAnnotation] {
		return &Change{Verb: Updated, Ref: o.Ref}
	}
	// Type and name belong to nobody.
	fields := maps.Clone(o.content.Object)
	delete(fields, "apiVersion")
	delete(fields, "kind")
	metadata, _ := fields["metadata"].(map[string]any)
	fields["metadata"] = map[string]any{"labels": metadata["labels"], "annotations": metadata["annotations"]}

	var owned fieldSet
	if i := slices.IndexFunc(live.ManagedFields, isOurs); i >= 0 {
		owned = parseFields(live.ManagedFields[i])
	}
	lost := owned.lacks("", fields)
	if len(lost) == 0 {
		return nil
	}
	slices.Sort(lost)
	return &Change{Verb: Mended, Ref: o.Ref, Fields: lost}
}

func isOurs(entry metav1.ManagedFieldsEntry) bool {
	return entry.Manager == FieldManager && entry.Operation == metav1.ManagedFieldsOperationApply
}

// A fieldSet is Kubernetes' FieldsV1: "f:name" for a field, "k:{...}" for an
// item of a keyed list, and no children for a value that is owned whole.
type fieldSet map[string]fieldSet

func parseFields(entry metav1.ManagedFieldsEntry) fieldSet {
	set := fieldSet{}
	if data, err := json.Marshal(entry.FieldsV1); err != nil || json.Unmarshal(data, &set) != nil {
		return fieldSet{}
	}
	return set
}

// lacks returns the paths of the parts of value that the set does not hold.
func (s fieldSet) lacks(path string, value any) []string {
	var lost []string
	visit := func(child fieldSet, found bool, path string, value any) {
		if !found && !isEmpty(value) {
			lost = append(lost, strings.TrimPrefix(path, "."))
		} else if len(child) > 0 {
			lost = append(lost, child.lacks(path, value)...)
		}
	}
	switch value := value.(type) {
	case map[string]any:
		for name, field := range value {
			child, found := s["f:"+name]
			visit(child, found, path+"."+name, field)
		}
	case []any:
		for i, item := range value {
			child, found := s.item(item)
			visit(child, found, itemPath(path, i, item), item)
		}
	}
	return lost
}

// item finds a list item by its key fields or, in a set of scalars, by its value.
func (s fieldSet) item(item any) (fieldSet, bool) {
	fields, ok := item.(map[string]any)
	if !ok {
		value, _ := json.Marshal(item)
		child, found := s["v:"+string(value)]
		return child, found
	}
	for name, child := range s {
		var key map[string]any
		if text, ok := strings.CutPrefix(name, "k:"); ok && json.Unmarshal([]byte(text), &key) == nil && hasKey(fields, key) {
			return child, true
		}
	}
	return nil, false
}

func hasKey(fields, key map[string]any) bool {
	for name, want := range key {
		// A key field that the manifest leaves out has its default.
		if have, ok := fields[name]; ok && fmt.Sprint(have) != fmt.Sprint(want) {
			return false
		}
	}
	return true
}

func itemPath(path string, i int, item any) string {
	if fields, ok := item.(map[string]any); ok && fields["name"] != nil {
		return fmt.Sprintf("%s[%v]", path, fields["name"])
	}
	return fmt.Sprintf("%s[%d]", path, i)
}

func isEmpty(value any) bool {
	switch value := value.(type) {
	case map[string]any:
		return !slices.ContainsFunc(slices.Collect(maps.Values(value)), func(v any) bool { return !isEmpty(v) })
	case []any:
		return len(value) == 0
	}
	return value == nil
}
