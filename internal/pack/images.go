package pack

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"training-operator/internal/upstream"
)

var (
	runtimeImage  = regexp.MustCompile(`"image":"([^"]+)"`)
	operatorImage = regexp.MustCompile(`ImageDefault = "([^"]+)"`)
)

// Images lists every image that the charm in root can make a cluster pull
// while its image options are at their defaults.
func Images(ctx context.Context, root string) ([]string, error) {
	text, err := os.ReadFile(filepath.Join(root, "config.yaml"))
	if err != nil {
		return nil, err
	}
	var config struct {
		Options map[string]struct{ Default string }
	}
	if err := yaml.Unmarshal(text, &config); err != nil {
		return nil, fmt.Errorf("cannot parse config.yaml: %w", err)
	}
	images := map[string]bool{}
	for name, option := range config.Options {
		if strings.HasSuffix(name, "-image") && option.Default != "" {
			images[option.Default] = true
		}
	}
	collect := func(pattern *regexp.Regexp, text []byte) {
		for _, match := range pattern.FindAllSubmatch(text, -1) {
			images[string(match[1])] = true
		}
	}

	// The operator's source is the only place that names the init containers' images.
	operator, err := download(ctx, upstream.Operator)
	if err != nil {
		return nil, err
	}
	err = eachFile(operator, []string{"pkg/config/config.go"}, func(source []byte) error {
		collect(operatorImage, source)
		return nil
	})
	if err != nil {
		return nil, err
	}
	files, err := Upstream(ctx)
	if err != nil {
		return nil, err
	}
	for name, data := range files {
		if match, _ := filepath.Match(upstream.RuntimeFile("*"), name); match {
			collect(runtimeImage, data)
		}
	}
	return slices.Sorted(maps.Keys(images)), nil
}
