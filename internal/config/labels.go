package config

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"
	"k8s.io/apimachinery/pkg/util/validation"
)

const labelsForm = "key=value,key=value or a YAML map"

var aroundEquals = regexp.MustCompile(`[ \t]*=[ \t]*`)

// pairs reads key=value,key=value or a YAML map, which may be under the given key.
func pairs(text, key string) (map[string]string, error) {
	parsed := map[string]string{}
	if looksLikeYAML(text) {
		entries, err := yamlEntries(text, key)
		for name, node := range entries {
			if node.Kind != yaml.ScalarNode || isNull(&node) {
				return nil, fmt.Errorf("%s has no plain value", quote(name))
			}
			parsed[name] = node.Value
		}
		return parsed, err
	}
	for _, pair := range strings.FieldsFunc(aroundEquals.ReplaceAllString(text, "="), isSeparator) {
		name, value, ok := strings.Cut(pair, "=")
		if !ok {
			return nil, fmt.Errorf("%s is not a label or another pair of key and value", quote(pair))
		}
		// kubectl's selectors may have ==, and a shell's quotes may come along.
		value = unwrap(strings.TrimPrefix(value, "="))
		if earlier, ok := parsed[name]; ok && earlier != value {
			return nil, fmt.Errorf("%s has two values", quote(name))
		}
		parsed[name] = value
	}
	return parsed, nil
}

func labelMap(key string) func(string) (map[string]string, error) {
	return func(text string) (map[string]string, error) {
		labels, err := pairs(text, key)
		for _, name := range slices.Sorted(maps.Keys(labels)) {
			if !IsLabel(name, labels[name]) {
				return nil, fmt.Errorf("%s is not a label", quote(name+"="+labels[name]))
			}
		}
		return labels, err
	}
}

func objectLabels(text string) (map[string]string, error) {
	labels, err := labelMap("labels")(text)
	for _, name := range slices.Sorted(maps.Keys(labels)) {
		if IsReservedLabel(name) {
			return nil, fmt.Errorf("%s is reserved for Juju or the charm", name)
		}
	}
	return labels, err
}

// IsLabel reports whether Kubernetes accepts key and value as a label.
func IsLabel(key, value string) bool {
	return len(validation.IsQualifiedName(key)) == 0 && len(validation.IsValidLabelValue(value)) == 0
}

// IsReservedLabel reports whether a label would take a pod out of its
// Deployment, make Juju see a unit in it, or change who owns an object.
func IsReservedLabel(key string) bool {
	prefix, _, _ := strings.Cut(key, "/")
	return strings.HasSuffix(prefix, "juju.is") || prefix == "charm.training-operator" || slices.Contains([]string{
		"control-plane", "pod-template-hash", "juju-resource-lifecycle", "app.kubernetes.io/name", "app.kubernetes.io/managed-by",
	}, key)
}
