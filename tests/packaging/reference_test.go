package packaging_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"gopkg.in/yaml.v3"
)

const (
	optionsPage = "docs/reference/options.md"
	actionsPage = "docs/reference/actions.md"
)

var update = flag.Bool("update", false, "rewrite the tables of options and actions in docs/reference")

type entry struct {
	Default, Description string
	Params               yaml.Node
}

// each visits a YAML mapping in the file's order.
func each(t *testing.T, mapping yaml.Node, visit func(name string, e entry)) {
	for i := 0; i < len(mapping.Content); i += 2 {
		var e entry
		require.NoError(t, mapping.Content[i+1].Decode(&e))
		visit(mapping.Content[i].Value, e)
	}
}

func (e entry) shownDefault() string {
	if e.Default == "" {
		return ""
	}
	return "`" + e.Default + "`"
}

func TestTheReferenceEqualsTheYAMLFiles(t *testing.T) {
	var config struct{ Options yaml.Node }
	var actions yaml.Node
	require.NoError(t, yaml.Unmarshal(read("config.yaml"), &config))
	require.NoError(t, yaml.Unmarshal(read("actions.yaml"), &actions))

	tables := map[string]string{
		"options":    "| Option | Default | Meaning |\n| --- | --- | --- |\n",
		"actions":    "| Action | Does |\n| --- | --- |\n",
		"parameters": "| Actions | Parameter | Default | Meaning |\n| --- | --- | --- | --- |\n",
	}
	each(t, config.Options, func(name string, e entry) {
		tables["options"] += fmt.Sprintf("| `%s` | %s | %s |\n", name, e.shownDefault(), e.Description)
	})
	// Actions share the row of a parameter that is the same in each.
	var rows []string
	actionsOf := map[string][]string{}
	each(t, *actions.Content[0], func(action string, e entry) {
		tables["actions"] += fmt.Sprintf("| `%s` | %s |\n", action, e.Description)
		each(t, e.Params, func(name string, e entry) {
			row := fmt.Sprintf("`%s` | %s | %s", name, e.shownDefault(), e.Description)
			if actionsOf[row] == nil {
				rows = append(rows, row)
			}
			actionsOf[row] = append(actionsOf[row], action)
		})
	})
	for _, row := range rows {
		tables["parameters"] += fmt.Sprintf("| `%s` | %s |\n", strings.Join(actionsOf[row], "`, `"), row)
	}

	pages := map[string]string{"options": optionsPage, "actions": actionsPage, "parameters": actionsPage}
	for name, table := range tables {
		have, marker := string(read(pages[name])), "<!-- "+name+" -->\n"
		require.Contains(t, have, marker)
		want := regexp.MustCompile(marker+`(\|.*\n)*`).ReplaceAllLiteralString(have, marker+table)
		if *update {
			require.NoError(t, os.WriteFile(filepath.Join(root, pages[name]), []byte(want), 0o644))
			continue
		}
		require.Equal(t, want, have, "run: go test ./tests/packaging -run Reference -update")
	}
}
