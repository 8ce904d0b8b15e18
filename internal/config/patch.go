package config

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"
)

// AllComponents is the key of the patch that every component gets.
const AllComponents = "all"

func patchForm(components []string) string {
	return fmt.Sprintf("YAML that maps %s or %s to a strategic merge patch of the Deployment", strings.Join(components, ", "), AllComponents)
}

func deploymentPatches(components []string) func(string) (map[string]json.RawMessage, error) {
	return func(text string) (map[string]json.RawMessage, error) {
		entries, err := yamlEntries(text, "deployment-patch")
		patches := map[string]json.RawMessage{}
		for _, id := range slices.Sorted(maps.Keys(entries)) {
			node := entries[id]
			if id != AllComponents && !slices.Contains(components, id) {
				return nil, fmt.Errorf("%s is not a component", quote(id))
			}
			if isNull(&node) {
				continue
			}
			keepAsText(&node, false)
			// The decoder's errors are not shown: they quote values, and a proxy's URL may hold a password.
			var patch map[string]any
			var encoded []byte
			failure := node.Decode(&patch)
			if failure == nil {
				encoded, failure = json.Marshal(patch)
			}
			if failure != nil {
				return nil, fmt.Errorf("the patch for %s, at line %d, is not a map in which each key is given once", id, node.Line)
			}
			patches[id] = encoded
		}
		return patches, err
	}
}

// textFields are the fields of a Deployment that hold only strings.
var textFields = []string{"annotations", "labels", "matchLabels", "nodeSelector", "value", "values", "name", "args", "command"}

// keepAsText stops YAML from reading 1.10 or true as anything but text where
// Kubernetes wants a string.
func keepAsText(node *yaml.Node, isText bool) {
	if node.Kind == yaml.ScalarNode && isText && !isNull(node) {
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
