package jobs

import (
	_ "embed"
	"fmt"

	"sigs.k8s.io/yaml"
)

//go:embed table.yaml
var table []byte

// Table returns the traits of each kind, by its name in job-kinds.
func Table() (traits map[string]Traits, err error) {
	if err := yaml.Unmarshal(table, &traits); err != nil {
		return nil, fmt.Errorf("cannot parse the table of job kinds: %w", err)
	}
	return traits, nil
}
