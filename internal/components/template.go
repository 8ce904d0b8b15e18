package components

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"text/template"
)

var functions = template.FuncMap{"json": toJSON, "lower": strings.ToLower, "list": func(items ...string) []string { return items }}

// toJSON quotes a value for YAML, of which JSON is a part.
func toJSON(value any) string {
	text, err := json.Marshal(value)
	if err != nil {
		panic(fmt.Sprintf("cannot quote a %T: %v", value, err))
	}
	return string(text)
}

// A component's directory may have these templates.
const (
	settingsFile   = "settings.yaml"
	probeFile      = "probe.yaml"
	objectsFile    = "objects.yaml"
	resourcesFile  = "resources.yaml"
	userRolesFile  = "user-roles.yaml"
	jobRulesFile   = "job-rules.yaml"
	queueRulesFile = "queue-rules.yaml"
	// webhooksFile takes the place of common/webhooks.yaml.
	webhooksFile = "webhooks.yaml"
)

var (
	renderedFiles  = []string{settingsFile, probeFile, objectsFile, resourcesFile, userRolesFile, jobRulesFile, queueRulesFile, webhooksFile}
	componentFiles = slices.Concat(renderedFiles, []string{"component.yaml", "jobs.yaml", "files", "runtimes"})
)

// listFiles refuses a file that nothing would read, such as a misnamed template.
func (c *Component) listFiles() error {
	entries, err := fs.ReadDir(c.registry.files, c.ID)
	for _, entry := range entries {
		if c.files = append(c.files, entry.Name()); !slices.Contains(componentFiles, entry.Name()) && !slices.Contains(c.Upstream.CRDs, entry.Name()) {
			return fmt.Errorf("%s is none of %s", entry.Name(), strings.Join(componentFiles, ", "))
		}
	}
	return err
}

// template returns the path of one of the component's templates, or none if it has no use for it.
func (c *Component) template(name string) []string {
	if !slices.Contains(c.files, name) {
		return nil
	}
	return []string{c.ID + "/" + name}
}

func (r *Registry) expand(file string, data any) (string, error) {
	t, err := r.template(file)
	var text strings.Builder
	if err == nil {
		err = t.Execute(&text, data)
	}
	if err != nil {
		return "", fmt.Errorf("cannot render %s: %w", file, err)
	}
	return text.String(), nil
}

// Preload parses the templates that every hook renders. A hook has a core to spare while it asks Juju for its options.
func (r *Registry) Preload() {
	for _, dir := range []string{"common", ManagerID, "operator"} {
		files, _ := fs.Glob(r.files, dir+"/*")
		for _, file := range files {
			if name := path.Base(file); dir == "common" || slices.Contains(renderedFiles, name) {
				// Whoever renders it gets the error.
				_, _ = r.template(file)
			}
		}
	}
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
