package roles

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/queues"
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

// NoteWrappedClaims annotates each pod template in an AppWrapper that has resource claims, since its Workload leaves them out.
// It reports whether there is any.
func NoteWrappedClaims(value any) (found bool) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			found = NoteWrappedClaims(item) || found
		}
	case object:
		var unseen queues.Unseen
		if convert(kube.Field[[]any](value, "spec", "resourceClaims"), &unseen.Claims) == nil && !unseen.IsZero() {
			text, _ := json.Marshal(unseen)
			set(value, string(text), "metadata", "annotations", queues.UnseenAnnotation)
			return true
		}
		for _, field := range value {
			found = NoteWrappedClaims(field) || found
		}
	}
	return found
}
