package workload

import (
	"encoding/json"
	"fmt"
	"path"
	"strings"
	"text/template"

	"training-operator/internal/kube"
	"training-operator/manifests"
)

// toJSON quotes a value for YAML, of which JSON is a part.
func toJSON(value any) string {
	text, err := json.Marshal(value)
	if err != nil {
		panic(fmt.Sprintf("cannot quote a %T: %v", value, err))
	}
	return string(text)
}

func expand(file string, data any) (string, error) {
	t, err := template.New(path.Base(file)).Funcs(template.FuncMap{"json": toJSON}).ParseFS(manifests.Files, file)
	var text strings.Builder
	if err == nil {
		err = t.Execute(&text, data)
	}
	if err != nil {
		return "", fmt.Errorf("cannot render %s: %w", file, err)
	}
	return text.String(), nil
}

// objects renders manifests as the application's objects.
func (s Site) objects(data any, files ...string) ([]kube.Object, error) {
	var objects []kube.Object
	for _, file := range files {
		text, err := expand(file, data)
		if err != nil {
			return nil, err
		}
		// Values are quoted onto one line, so only the template can start a document.
		for document := range strings.SplitSeq(text, "\n---\n") {
			if strings.TrimSpace(document) == "" {
				continue
			}
			object, err := kube.NewObject([]byte(document), s.Model, s.labels())
			if err != nil {
				return nil, fmt.Errorf("cannot render %s: %w", file, err)
			}
			objects = append(objects, object)
		}
	}
	return objects, nil
}
