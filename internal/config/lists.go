package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"example.com/training-operator/internal/input"
	"example.com/training-operator/internal/queues"
)

// names reads words that are separated by commas or spaces, a YAML list of
// them, a list of {name: WORD} as in a pod, or Helm's {a,b}.
func names(text, key string) ([]string, error) {
	if !input.LooksLikeYAML(text) {
		return strings.FieldsFunc(text, input.IsSeparator), nil
	}
	items, err := input.Items(text, key)
	var found []string
	for _, item := range items {
		item = input.Resolve(item)
		if item.Kind == yaml.ScalarNode {
			found = append(found, strings.FieldsFunc(item.Value, input.IsSeparator)...)
			continue
		}
		keys, fields, err := input.Map(*item)
		if err != nil {
			return nil, errors.New("it is not a list of names")
		}
		if name := fields["name"].Value; len(keys) == 1 && name != "" {
			found = append(found, name)
			continue
		}
		for _, key := range keys {
			if value := fields[key]; !input.IsNull(&value) && (value.Kind != yaml.ScalarNode || value.Value != "") {
				return nil, errors.New("it is a map, and not a list of names; separate the names with commas, in their order")
			}
		}
		found = append(found, keys...)
	}
	return found, err
}

func secretNames(text string) ([]string, error) {
	found, err := names(text, "imagePullSecrets")
	for _, name := range found {
		if _, err := objectName(name); err != nil {
			return nil, err
		}
	}
	slices.Sort(found)
	return slices.Compact(found), err
}

// choose returns the named values in the order of all, so that typing the same
// names in another order restarts nothing.
func choose(all, named []string) ([]string, error) {
	for _, name := range named {
		if !slices.ContainsFunc(all, func(known string) bool { return input.SameName(known, name) }) {
			return nil, fmt.Errorf("%s is unknown", input.Quote(name))
		}
	}
	return slices.DeleteFunc(slices.Clone(all), func(known string) bool {
		return !slices.ContainsFunc(named, func(name string) bool { return input.SameName(known, name) })
	}), nil
}

func runtimes(all []string) func(string) ([]string, error) {
	return func(text string) ([]string, error) {
		named, err := names(text, "runtimes")
		if err != nil {
			return nil, err
		}
		return choose(all, named)
	}
}

// jobKinds also takes kubectl's pytorchjobs.kubeflow.org, and the operator's --enable-scheme=tfjob.
func jobKinds(all []string) func(string) ([]string, error) {
	return func(text string) ([]string, error) {
		named, err := names(text, "job-kinds")
		if err != nil {
			return nil, err
		}
		for i, name := range named {
			name, _, _ = strings.Cut(strings.TrimPrefix(strings.ToLower(name), "--enable-scheme="), ".")
			if singular := strings.TrimSuffix(name, "s"); slices.Contains(all, singular) {
				named[i] = singular
			}
		}
		return choose(all, named)
	}
}

func placement(text string) ([]string, error) {
	words, err := names(text, "placement")
	if err != nil {
		return nil, err
	}
	if len(words) == 1 {
		switch strings.ToLower(words[0]) {
		case "false", "off", "no", "none", "null", "disabled", "0":
			return nil, nil
		case "true", "on", "yes", "enabled", "1":
			return nil, fmt.Errorf("%s does not say by what to place; write node, or a rack's label before it", words[0])
		}
	}
	return queues.Levels(words)
}
