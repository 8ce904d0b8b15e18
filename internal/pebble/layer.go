// Package pebble builds the charm's one layer and talks to a running Pebble.
package pebble

import (
	"fmt"
	"strings"

	"gopkg.in/yaml.v3"
)

// Name is the label of the layer and the name of its only service. The rock's
// own service has it too.
const Name = "training-operator"

// A Layer is the part of Pebble's plan that the charm uses.
type Layer struct {
	Services   map[string]Service   `yaml:"services,omitempty"`
	LogTargets map[string]LogTarget `yaml:"log-targets,omitempty"`
}

// A Service is a program that Pebble runs.
type Service struct {
	Override  string `yaml:"override"`
	Command   string `yaml:"command"`
	Startup   string `yaml:"startup"`
	OnSuccess string `yaml:"on-success"`
	OnFailure string `yaml:"on-failure"`
}

// A LogTarget is a Loki that gets the service's output.
type LogTarget struct {
	Override string            `yaml:"override"`
	Type     string            `yaml:"type"`
	Location string            `yaml:"location"`
	Services []string          `yaml:"services"`
	Labels   map[string]string `yaml:"labels,omitempty"`
}

// NewLogTarget sends every service's output to a Loki push URL.
func NewLogTarget(url string, labels map[string]string) LogTarget {
	return LogTarget{Override: "replace", Type: "loki", Location: url, Services: []string{"all"}, Labels: labels}
}

// NewLayer runs command, whose words must need no quoting.
func NewLayer(command []string) (Layer, error) {
	for _, word := range command {
		if strings.ContainsAny(word, " \t\r\n'\"\\#[]") {
			return Layer{}, fmt.Errorf("cannot put %q on Pebble's command line", word)
		}
	}
	// Pebble ends with the service, so that Kubernetes sees a crash and its last words.
	service := Service{Override: "replace", Command: strings.Join(command, " "), Startup: "enabled", OnSuccess: "shutdown", OnFailure: "shutdown"}
	return Layer{Services: map[string]Service{Name: service}}, nil
}

// YAML returns the layer as Pebble reads it.
func (l Layer) YAML() (string, error) {
	text, err := yaml.Marshal(l)
	return string(text), err
}
