package roles

import (
	"fmt"
	"strconv"
	"strings"

	"example.com/training-operator/internal/kube"
)

// readAppWrapper goes by the pod sets that its controller has worked out, and finds no role until then.
func (j *Job) readAppWrapper() error {
	components := kube.Items(j.Object, "spec", "components")
	statuses := kube.Items(j.Object, "status", "componentStatus")
	if len(statuses) != len(components) {
		return nil
	}
	for i, component := range components {
		for _, podSet := range kube.Items(statuses[i], "podSets") {
			name := fmt.Sprintf("%s-%d", j.GetName(), len(j.Roles))
			if err := j.addTemplate(name, Count(podSet, "replicas"), follow(component, kube.Field[string](podSet, "path"))); err != nil {
				return err
			}
		}
	}
	return nil
}

// follow takes a path such as template.spec.replicatedJobs[0].template. It returns nil if that leads to no object.
func follow(component object, path string) object {
	var at any = component
	for _, step := range strings.FieldsFunc(path, func(r rune) bool { return strings.ContainsRune(".[]", r) }) {
		items, isList := at.([]any)
		fields, _ := at.(object)
		at = fields[step]
		if i, err := strconv.Atoi(step); isList && err == nil && i >= 0 && i < len(items) {
			at = items[i]
		}
	}
	found, _ := at.(object)
	return found
}
