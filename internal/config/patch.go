package config

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"example.com/training-operator/internal/input"
)

// All is the key of the patch that every component, or every runtime, gets.
const All = "all"

func patchForm(targets []string, kind string) string {
	return fmt.Sprintf("YAML that maps %s or %s to a strategic merge patch of the %s", strings.Join(targets, ", "), All, kind)
}

// patches reads an option that maps targets, each of which is a noun, to their patches.
func patches(option, noun string, targets []string) func(string) (map[string]json.RawMessage, error) {
	targets = append([]string{All}, targets...)
	return func(text string) (map[string]json.RawMessage, error) {
		entries, err := input.Entries(text, option)
		found := map[string]json.RawMessage{}
		for _, key := range slices.Sorted(maps.Keys(entries)) {
			node := entries[key]
			i := slices.IndexFunc(targets, func(target string) bool { return input.SameName(target, key) })
			switch {
			case i < 0:
				return nil, fmt.Errorf("%s is not a %s", input.Quote(key), noun)
			case found[targets[i]] != nil:
				return nil, fmt.Errorf("%s is given twice", input.Quote(targets[i]))
			case input.IsNull(&node):
				continue
			}
			if line := slowQuantity(&node, false); line > 0 {
				return nil, fmt.Errorf("the quantity at line %d has over 64 characters, or an exponent beyond 99", line)
			}
			keepAsText(&node, false)
			// The decoder's errors are not shown: they quote values, and a proxy's URL may hold a password.
			var patch map[string]any
			failure := node.Decode(&patch)
			if failure == nil {
				found[targets[i]], failure = json.Marshal(patch)
			}
			if failure != nil {
				return nil, fmt.Errorf("the patch for %s, at line %d, is not a map in which each key is given once", targets[i], node.Line)
			}
		}
		return found, err
	}
}

// A PatchError says why a patch that was read cannot be applied.
type PatchError struct {
	Option, Target string
	Err            error
}

func (e PatchError) Error() string { return fmt.Sprintf("the patch for %s %v", e.Target, e.Err) }

// Reserved returns those of an object's labels or annotations that a patch must leave alone.
func Reserved(all map[string]string) map[string]string {
	own := map[string]string{}
	maps.Copy(own, all)
	maps.DeleteFunc(own, func(key, _ string) bool { return !IsReservedLabel(key) })
	return own
}

// quantityFields are the fields of a workload that hold a quantity, or a map of them.
var quantityFields = []string{"limits", "requests", "overhead", "sizelimit", "divisor"}

// slowQuantity returns the line of one that would hold up the hook, or 0.
func slowQuantity(node *yaml.Node, isQuantity bool) (line int) {
	node = input.Resolve(node)
	if node.Kind == yaml.ScalarNode && isQuantity && input.IsSlowQuantity(node.Value) {
		return node.Line
	}
	for i, child := range node.Content {
		switch {
		case node.Kind != yaml.MappingNode:
			line = cmp.Or(line, slowQuantity(child, isQuantity))
		case i%2 == 1:
			field := strings.ToLower(input.Resolve(node.Content[i-1]).Value)
			line = cmp.Or(line, slowQuantity(child, isQuantity || slices.Contains(quantityFields, field)))
		}
	}
	return line
}

// textFields are the fields of a workload that hold only strings.
var textFields = []string{"annotations", "labels", "matchLabels", "nodeSelector", "value", "values", "name", "args", "command"}

// keepAsText stops YAML from reading 1.10 or true as anything but text where
// Kubernetes wants a string.
func keepAsText(node *yaml.Node, isText bool) {
	if node.Kind == yaml.ScalarNode && isText && !input.IsNull(node) {
		node.Tag = "!!str"
	}
	for i, child := range node.Content {
		switch {
		case node.Kind != yaml.MappingNode:
			keepAsText(child, isText)
		case i%2 == 1:
			keepAsText(child, isText || slices.Contains(textFields, node.Content[i-1].Value))
		}
	}
}
