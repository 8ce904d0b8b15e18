package config

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"gopkg.in/yaml.v3"
)

// This file reads YAML as nodes, so that a value such as 1.10 or yes stays the
// text that was typed.

var (
	fenced = regexp.MustCompile("(?s)^\\s*```[A-Za-z]*[ \t]*\r?\n(.*?)\\s*```\\s*$")
	quoted = regexp.MustCompile("^\\s*(?:\"([^\"\\\\]*)\"|'([^']*)'|`([^`]*)`)\\s*$")
)

// unwrap takes off what comes along with a value that was copied from a page:
// a byte order mark, no-break spaces, a Markdown fence, or quotes.
func unwrap(text string) string {
	text = strings.ReplaceAll(strings.TrimPrefix(text, "\ufeff"), "\u00a0", " ")
	for _, wrapper := range []*regexp.Regexp{fenced, quoted} {
		if match := wrapper.FindStringSubmatch(text); match != nil {
			return strings.Join(match[1:], "")
		}
	}
	return text
}

// yamlDocuments returns the documents in text that are not empty. One that has
// only the given key, as when it is copied from a manifest, yields its value.
func yamlDocuments(text, key string) ([]*yaml.Node, error) {
	var documents []*yaml.Node
	decoder := yaml.NewDecoder(strings.NewReader(strings.TrimRightFunc(text, isSeparator)))
	for {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, fmt.Errorf("%.120s", err)
		}
		node := document.Content[0]
		if node.Kind == yaml.MappingNode && len(node.Content) == 2 && node.Content[0].Value == key && (node.Content[1].Kind != yaml.ScalarNode || isNull(node.Content[1])) {
			node = node.Content[1]
		}
		if !isNull(node) {
			documents = append(documents, node)
		}
	}
}

func isNull(node *yaml.Node) bool { return node.Tag == "!!null" }

// yamlItems returns the items of every document. One that is no list is one item.
func yamlItems(text, key string) ([]*yaml.Node, error) {
	documents, err := yamlDocuments(text, key)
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

// yamlEntries returns the entries of every document, each of which must be a map.
func yamlEntries(text, key string) (map[string]yaml.Node, error) {
	documents, err := yamlDocuments(text, key)
	all := map[string]yaml.Node{}
	for _, node := range documents {
		var entries map[string]yaml.Node
		if node.Decode(&entries) != nil {
			return nil, errors.New("it is not a map in which each key is given once")
		}
		for name, value := range entries {
			if _, again := all[name]; again {
				return nil, fmt.Errorf("%s is given twice", quote(name))
			}
			all[name] = value
		}
	}
	return all, err
}

// looksLikeYAML tells a list or a map from words that are separated by commas.
var looksLikeYAML = regexp.MustCompile(`(?m)^\s*([\[{#]|- |---|null\s*$|~\s*$)|:(\s|$)`).MatchString
