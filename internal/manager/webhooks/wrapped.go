package webhooks

import (
	"fmt"
	"slices"
	"strings"

	"example.com/training-operator/internal/jobs/roles"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/resources"
)

type object = map[string]any

// checkWrapped refuses an AppWrapper whose podSets, by which Kueue counts it, leave out some of what it wraps.
func (j *queuedJob) checkWrapped() string {
	if j.old != nil {
		return ""
	}
	for _, component := range kube.Items(j.object.Object, "spec", "components") {
		kind := kube.Field[string](component, "template", "kind")
		podSets := kube.Items(component, "podSets")
		spec := kube.Field[object](component, "template", "spec")
		switch {
		case kind == "MPIJob" && j.entry.Strict:
			return strictMessage
		// Its controller works out the podSets of a PyTorchJob by itself.
		case kind == "MPIJob" || kind == "PyTorchJob" && podSets == nil:
		case kind == "TrainJob" && j.undercountsTrainJob(spec, podSets):
			return "the podSets of the wrapped TrainJob leave out pods or GPUs, which would pass by the quota. Give them numNodes replicas, and the GPUs of resourcesPerNode"
		case j.undercountsRoles(spec, podSets):
			return "the podSets of the wrapped " + kind + " leave out pods, which would pass by the quota. List each role that has GPUs, with all its replicas"
		}
	}
	return ""
}

func (j *queuedJob) undercountsRoles(spec object, podSets []object) bool {
	for field := range spec {
		if !strings.HasSuffix(field, "ReplicaSpecs") {
			continue
		}
		for name := range kube.Field[object](spec, field) {
			role := kube.Field[object](spec, field, name)
			path := fmt.Sprintf("template.spec.%s.%s.template", field, name)
			i := slices.IndexFunc(podSets, func(podSet object) bool { return podSet["path"] == path })
			if i < 0 && len(j.devicesIn(role)) > 0 || i >= 0 && roles.Count(podSets[i], "replicas") < roles.Count(role, "replicas") {
				return true
			}
		}
	}
	return false
}

func (j *queuedJob) undercountsTrainJob(spec object, podSets []object) bool {
	var pods int64
	for _, podSet := range podSets {
		pods += roles.Count(podSet, "replicas")
	}
	counted := j.devicesIn(spec["runtimePatches"])
	return pods < roles.Count(spec, "trainer", "numNodes") || slices.ContainsFunc(j.devicesIn(kube.Field[object](spec, "trainer", "resourcesPerNode")), func(asked string) bool {
		return !slices.Contains(counted, asked)
	})
}

// devicesIn returns NAME=AMOUNT for each request or limit, at any depth, of a device that the queue's quota names.
func (j *queuedJob) devicesIn(value any) (found []string) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			found = append(found, j.devicesIn(item)...)
		}
	case object:
		for key, field := range value {
			if resources.IsExtended(key) && slices.Contains(j.entry.Resources(), key) {
				found = append(found, fmt.Sprint(key, "=", field))
			}
			found = append(found, j.devicesIn(field)...)
		}
	}
	return found
}
