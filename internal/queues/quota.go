package queues

import (
	"fmt"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"

	"example.com/training-operator/internal/input"
	"example.com/training-operator/internal/resources"
)

// This file reads the keys quota and borrow of a queue.

func (q *Queue) readQuota(node yaml.Node) error {
	names, entries, err := input.Map(node)
	if err != nil {
		return fmt.Errorf("quota is not a map of resources to quantities: %w", err)
	}
	q.Quota, q.Types = Amounts{}, map[string][]TypeQuota{}
	for _, name := range names {
		if !isResource(name) {
			return fmt.Errorf("%s is not a resource that pods request, such as cpu, memory or nvidia.com/gpu", input.Quote(name))
		}
		if entry := entries[name]; entry.Kind == yaml.MappingNode {
			q.Types[name], err = readTypes(name, entry)
		} else {
			q.Quota[name], err = readAmount(name, "the quota of "+name, entry)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// isResource refuses what no node can have, since a misspelt resource would leave the real one unlimited.
func isResource(name string) bool {
	builtin := slices.Contains([]string{"cpu", "memory", "ephemeral-storage", "pods"}, name) || strings.HasPrefix(name, "hugepages-")
	ofResourceQuota := strings.HasPrefix(name, "requests.") || strings.HasPrefix(name, "limits.")
	return len(validation.IsQualifiedName(name)) == 0 && (builtin || resources.IsExtended(name)) && !ofResourceQuota
}

func readTypes(name string, node yaml.Node) (types []TypeQuota, err error) {
	keys, entries, err := input.Map(node)
	switch {
	case err != nil:
		return nil, fmt.Errorf("among the types of %s, %w", name, err)
	case !resources.IsExtended(name):
		return nil, fmt.Errorf("%s has no types, so give it one quantity", name)
	case len(keys) == 0:
		return nil, fmt.Errorf("%s names no type; give it types or one number", name)
	}
	for _, key := range keys {
		if key == "" || len(validation.IsValidLabelValue(key)) > 0 {
			return nil, fmt.Errorf("type %s is not the value of a node label, such as NVIDIA-L4", input.Quote(key))
		}
		amount, err := readAmount(name, "the quota of "+key, entries[key])
		if err != nil {
			return nil, err
		}
		types = append(types, TypeQuota{key, amount})
	}
	return types, nil
}

func readAmount(name, what string, node yaml.Node) (resource.Quantity, error) {
	amount, ok := input.Quantity(strings.TrimSpace(node.Value))
	if !ok {
		return amount, fmt.Errorf("%s, %s, is not a quantity; write digits, such as 8, 500m or 256Gi", what, input.Quote(node.Value))
	}
	// Kubernetes rounds 1.2Ti up to whole bytes too, but gives out only whole devices.
	if name != "cpu" && !amount.RoundUp(0) && (resources.IsExtended(name) || name == "pods") {
		return amount, fmt.Errorf("%s, %s, is a fraction; give a whole number", what, input.Quote(node.Value))
	}
	return amount, nil
}

func (q *Queue) readBorrow(node yaml.Node) error {
	if node.Kind != yaml.MappingNode {
		if err := boolean("borrow", &q.Borrow)(node); err != nil {
			return fmt.Errorf("%w, nor a cap such as {nvidia.com/gpu: 16}", err)
		}
		return nil
	}
	names, entries, err := input.Map(node)
	if err != nil {
		return fmt.Errorf("in borrow, %w", err)
	}
	q.Borrow, q.BorrowCaps = true, Amounts{}
	for _, name := range names {
		if entries[name].Kind == yaml.MappingNode {
			return fmt.Errorf("borrow takes one number for %s, which holds for all its types together", input.Quote(name))
		}
		if q.BorrowCaps[name], err = readAmount(name, "the cap on "+input.Quote(name), entries[name]); err != nil {
			return err
		}
	}
	return nil
}
