package workload

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"text/template"

	"training-operator/internal/config"
	"training-operator/internal/kube"
)

var functions = template.FuncMap{"json": toJSON, "has": slices.Contains[[]string], "digest": kube.Digest, "lower": strings.ToLower}

// toJSON quotes a value for YAML, of which JSON is a part.
func toJSON(value any) string {
	text, err := json.Marshal(value)
	if err != nil {
		panic(fmt.Sprintf("cannot quote a %T: %v", value, err))
	}
	return string(text)
}

func evaluate(condition string, cfg config.Config) (bool, error) {
	t, err := template.New("").Funcs(functions).Parse("{{if " + condition + "}}yes{{end}}")
	var text strings.Builder
	if err == nil {
		err = t.Execute(&text, cfg)
	}
	return text.Len() > 0, err
}

// expand renders a template. A component leaves out those that it has no use
// for, so a missing one is empty.
func (r *Registry) expand(file string, data any) (string, error) {
	t, err := r.template(file)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	var text strings.Builder
	if err == nil {
		err = t.Execute(&text, data)
	}
	if err != nil {
		return "", fmt.Errorf("cannot render %s: %w", file, err)
	}
	return text.String(), nil
}

func (r *Registry) template(file string) (*template.Template, error) {
	if t, ok := r.templates.Load(file); ok {
		return t.(*template.Template), nil
	}
	text, err := fs.ReadFile(r.files, file)
	if err != nil {
		return nil, err
	}
	t, err := template.New(file).Funcs(functions).Parse(string(text))
	if err == nil {
		r.templates.Store(file, t)
	}
	return t, err
}
