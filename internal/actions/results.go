package actions

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"example.com/training-operator/internal/juju"
)

// resultsOf flattens what an action returns. A struct's fields are named by their
// `result` tags, and a map's entries by their keys. Juju holds only text, so a slice
// becomes a YAML list with a line for each item, and a field with the option yaml a YAML document.
func resultsOf(value any) juju.Results {
	results := juju.Results{}
	flatten(results, "", reflect.ValueOf(value))
	return results
}

func flatten(results juju.Results, key string, v reflect.Value) {
	under := func(name string) string { return strings.Trim(key+"."+name, ".") }
	switch v = reflect.Indirect(v); v.Kind() {
	case reflect.Invalid:
	case reflect.Struct:
		for field, value := range v.Fields() {
			tag := strings.Split(field.Tag.Get("result"), ",")
			switch {
			case tag[0] == "-", field.Tag.Get("result") == "" && !field.Anonymous, slices.Contains(tag[1:], "omitempty") && value.IsZero():
			case slices.Contains(tag[1:], "yaml"):
				results[under(tag[0])] = toYAML(value.Interface())
			default:
				flatten(results, under(tag[0]), value)
			}
		}
	case reflect.Map:
		for name, value := range v.Seq2() {
			flatten(results, under(name.String()), value)
		}
	case reflect.Slice:
		results[key], _ = rowsOf(v.Interface())
	default:
		results[key] = fmt.Sprint(v)
	}
}

// quotedKeys hold users' text, which is quoted whether or not YAML needs that.
var quotedKeys = []string{"namespace", "name", "node", "status", "object", "message", "field", "why", "command", "user", "pod", "last-lines"}

// rowsOf marshals a slice of structs, and returns how many fit in a result.
// Whole rows are left out rather than have the list cut inside one.
func rowsOf(items any) (text string, shown int) {
	var rows strings.Builder
	for _, item := range reflect.ValueOf(items).Seq2() {
		var row yaml.Node
		if err := row.Encode(item.Interface()); err != nil {
			return err.Error(), 0
		}
		row.Style = yaml.FlowStyle
		for pair := range slices.Chunk(row.Content, 2) {
			if slices.Contains(quotedKeys, pair[0].Value) {
				pair[1].Style = yaml.DoubleQuotedStyle
			}
		}
		line := "- " + toYAML(&row)
		if rows.Len()+len(line) > juju.MaxValue {
			break
		}
		rows.WriteString(line)
		shown++
	}
	return cmp.Or(rows.String(), "[]"), shown
}

func toYAML(value any) string {
	text, err := yaml.Marshal(value)
	if err != nil {
		return err.Error()
	}
	return string(text)
}
