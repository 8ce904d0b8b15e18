package config

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"gopkg.in/yaml.v3"
	corev1 "k8s.io/api/core/v1"
)

// tolerations takes a list, one toleration, or either under the key
// "tolerations" as copied from a pod. It reads YAML nodes, so that a value
// such as 1.10 or yes stays the text that was typed.
func tolerations(text string) ([]corev1.Toleration, error) {
	items, err := yamlItems(text)
	if err != nil {
		return nil, err
	}
	var parsed []corev1.Toleration
	for i, item := range items {
		toleration, err := readToleration(item)
		if err == nil {
			err = checkToleration(toleration)
		}
		if err != nil {
			return nil, fmt.Errorf("in item %d, %w", i+1, err)
		}
		parsed = append(parsed, toleration)
	}
	return parsed, nil
}

// yamlItems returns the items of every document in text.
func yamlItems(text string) ([]*yaml.Node, error) {
	var items []*yaml.Node
	// Web pages indent with no-break spaces.
	text = strings.ReplaceAll(text, "\u00a0", " ")
	decoder := yaml.NewDecoder(strings.NewReader(strings.TrimRightFunc(text, isSeparator)))
	for {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return items, nil
		} else if err != nil {
			return nil, fmt.Errorf("%.120s", err)
		}
		node := document.Content[0]
		if node.Kind == yaml.MappingNode && len(node.Content) == 2 && node.Content[0].Value == "tolerations" {
			node = node.Content[1]
		}
		switch {
		case node.Kind == yaml.SequenceNode:
			items = append(items, node.Content...)
		case node.Tag != "!!null":
			items = append(items, node)
		}
	}
}

func readToleration(node *yaml.Node) (corev1.Toleration, error) {
	var t corev1.Toleration
	var fields map[string]string
	if node.Decode(&fields) != nil {
		return t, errors.New("there must be plain fields, each given once")
	}
	for name, value := range fields {
		value = strings.TrimSpace(value)
		switch name {
		case "key":
			t.Key = value
		case "value":
			t.Value = value
		case "operator":
			t.Operator = respell(value, corev1.TolerationOpEqual, corev1.TolerationOpExists)
		case "effect":
			t.Effect = respell(value, effects...)
		case "tolerationSeconds":
			if value == "" {
				continue
			}
			seconds, err := strconv.ParseInt(value, 10, 32)
			if err != nil {
				return t, fmt.Errorf("tolerationSeconds %s is not a whole number", quote(value))
			}
			t.TolerationSeconds = &seconds
		default:
			return t, fmt.Errorf("field %s is unknown", quote(name))
		}
	}
	return t, nil
}

var effects = []corev1.TaintEffect{corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute}

// respell corrects the letter case of a known word.
func respell[T ~string](text string, known ...T) T {
	for _, word := range known {
		if strings.EqualFold(text, string(word)) {
			return word
		}
	}
	return T(text)
}

// checkToleration applies the API server's rules before anything is written.
func checkToleration(t corev1.Toleration) error {
	exists := t.Operator == corev1.TolerationOpExists
	switch {
	case !exists && t.Operator != "" && t.Operator != corev1.TolerationOpEqual:
		return fmt.Errorf("operator %s is not Equal or Exists", quote(string(t.Operator)))
	case t.Key == "" && !exists:
		return errors.New("an empty key needs operator Exists")
	case exists && t.Value != "":
		return errors.New("operator Exists takes no value")
	case t.Key != "" && !IsLabel(t.Key, t.Value):
		return fmt.Errorf("%s is not a taint", quote(t.Key+"="+t.Value))
	case t.Effect != "" && !slices.Contains(effects, t.Effect):
		return fmt.Errorf("effect %s is not NoSchedule, PreferNoSchedule or NoExecute", quote(string(t.Effect)))
	case t.TolerationSeconds != nil && t.Effect != corev1.TaintEffectNoExecute:
		return errors.New("tolerationSeconds needs effect NoExecute")
	}
	return nil
}
