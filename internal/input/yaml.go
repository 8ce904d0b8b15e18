package input

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"
)

// This file reads YAML as nodes, so that a value such as 1.10 or yes stays the
// text that was typed.

var (
	fenced = regexp.MustCompile("(?s)^\\s*```[A-Za-z]*[ \t]*\r?\n(.*?)\\s*```\\s*$")
	quoted = regexp.MustCompile("^\\s*(?:\"([^\"\\\\]*)\"|'([^']*)'|`([^`]*)`)\\s*$")
)

// Unwrap takes off what comes along with a value that was copied from a page:
// a byte order mark, no-break spaces, a Markdown fence, or quotes.
func Unwrap(text string) string {
	text = strings.ReplaceAll(strings.TrimPrefix(text, "\ufeff"), "\u00a0", " ")
	for _, wrapper := range []*regexp.Regexp{fenced, quoted} {
		if match := wrapper.FindStringSubmatch(text); match != nil {
			return strings.Join(match[1:], "")
		}
	}
	return text
}

// Documents returns the documents in text that are not empty. One that has
// only the given key, as when it is copied from a manifest, yields its value.
func Documents(text, key string) ([]*yaml.Node, error) {
	var documents []*yaml.Node
	sizes := map[*yaml.Node]int{}
	size := 0
	decoder := yaml.NewDecoder(strings.NewReader(strings.TrimRightFunc(text, IsSeparator)))
	for {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, syntaxError(text, err)
		}
		node := document.Content[0]
		if size += expandedSize(node, sizes); size > maxExpanded {
			return nil, errors.New("with its aliases written out it is over 1 MiB")
		}
		if node.Kind == yaml.MappingNode && len(node.Content) == 2 && node.Content[0].Value == key && (node.Content[1].Kind != yaml.ScalarNode || IsNull(node.Content[1])) {
			node = node.Content[1]
		}
		if !IsNull(node) {
			documents = append(documents, node)
		}
	}
}

// maxExpanded bounds what a value costs once its aliases are followed.
const maxExpanded = 1 << 20

// expandedSize counts at least a node's bytes with its aliases written out, and stops just beyond the limit.
func expandedSize(node *yaml.Node, known map[*yaml.Node]int) int {
	if size, seen := known[node]; seen {
		return size
	}
	// An anchor that contains itself has no end.
	known[node] = maxExpanded + 1
	size := len(node.Value) + 4
	if node.Kind == yaml.AliasNode {
		size = expandedSize(node.Alias, known)
	}
	for _, child := range node.Content {
		size = min(size+expandedSize(child, known), maxExpanded+1)
	}
	known[node] = size
	return size
}

// Resolve follows an alias.
func Resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

var indentedByTab = regexp.MustCompile(`(?m)^ *\t`)

// syntaxError names the causes for which the parser's own words are of no help.
func syntaxError(text string, err error) error {
	if at := indentedByTab.FindStringIndex(text); at != nil {
		return fmt.Errorf("line %d is indented with a tab, and YAML takes only spaces", strings.Count(text[:at[0]], "\n")+1)
	}
	if bareStar.MatchString(text) {
		return fmt.Errorf(`%.120s (a value that starts with * needs quotes, as in "*")`, err)
	}
	return fmt.Errorf("%.120s", err)
}

var bareStar = regexp.MustCompile(`(^|[\s\[,])\*`)

// Map returns a map's keys as they are written and in that order, and its values with aliases followed.
// Keys that are merged in with << stand where that does.
func Map(node yaml.Node) (keys []string, values map[string]yaml.Node, err error) {
	values = map[string]yaml.Node{}
	node = *Resolve(&node)
	if IsNull(&node) {
		return nil, values, nil
	}
	if node.Kind != yaml.MappingNode {
		return nil, nil, errors.New("it is not a map")
	}
	own := map[string]bool{}
	put := func(key string, value yaml.Node, overrides bool) {
		_, known := values[key]
		if !known {
			keys = append(keys, key)
		}
		if !known || overrides {
			values[key] = value
		}
	}
	for pair := range slices.Chunk(node.Content, 2) {
		key, value := Resolve(pair[0]), Resolve(pair[1])
		switch {
		case key.Kind != yaml.ScalarNode:
			return nil, nil, fmt.Errorf("the key at line %d is a list or a map", key.Line)
		case own[key.Value]:
			return nil, nil, fmt.Errorf("%s is given twice", Quote(key.Value))
		case key.Tag != "!!merge":
			own[key.Value] = true
			put(key.Value, *value, true)
			continue
		}
		sources := []*yaml.Node{value}
		if value.Kind == yaml.SequenceNode {
			sources = value.Content
		}
		for _, source := range sources {
			mergedKeys, merged, err := Map(*source)
			if err != nil {
				return nil, nil, fmt.Errorf("in what << merges, %w", err)
			}
			for _, key := range mergedKeys {
				put(key, merged[key], false)
			}
		}
	}
	return keys, values, nil
}

// IsNull reports whether a value is left empty.
func IsNull(node *yaml.Node) bool { return node.Tag == "!!null" }

// Items returns the items of every document. One that is no list is one item.
func Items(text, key string) ([]*yaml.Node, error) {
	documents, err := Documents(text, key)
	var items []*yaml.Node
	for _, node := range documents {
		if node.Kind == yaml.SequenceNode {
			items = append(items, node.Content...)
		} else {
			items = append(items, node)
		}
	}
	return items, err
}

// Entries returns the entries of every document, each of which must be a map.
func Entries(text, key string) (map[string]yaml.Node, error) {
	documents, err := Documents(text, key)
	all := map[string]yaml.Node{}
	for _, node := range documents {
		_, entries, err := Map(*node)
		if err != nil {
			return nil, err
		}
		for name, value := range entries {
			if _, again := all[name]; again {
				return nil, fmt.Errorf("%s is given twice", Quote(name))
			}
			all[name] = value
		}
	}
	return all, err
}

// LooksLikeYAML tells a list or a map from words that are separated by commas.
var LooksLikeYAML = regexp.MustCompile(`(?m)^\s*([\[{#]|- |---|null\s*$|~\s*$)|:(\s|$)`).MatchString
