package convert

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"example.com/training-operator/internal/gpu"
	"example.com/training-operator/internal/jobs/roles"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/queues"
)

// This file has what would convert without an error, and then mean something else.

const (
	v1Labels     = "training.kubeflow.org/"
	replicaIndex = "metadata.labels['" + v1Labels + "replica-index']"
	kueuePrefix  = "kueue.x-k8s.io/"
	// defaultsNote is about what no field of the job says.
	defaultsNote = "A TrainJob succeeds only when all its nodes have, and fails after six restarts unless the option job-restarts or its runtime says otherwise."
)

// admissionKeys are the labels and annotations that Kueue gives the pods of a job which it admits.
var admissionKeys = []string{"podset", "workload", "workload-slice-name", "local-queue-name", "cluster-queue-name", "podset-unconstrained-topology"}

// undoQueueing takes out of a queued job what Kueue and the manager put in.
func (c *converter) undoQueueing(job object) {
	labels := kube.Field[object](job, "metadata", "labels")
	// Kueue gives every job this one, queued or not.
	takeIf(labels, queues.PriorityLabel, "default")
	if labels[queues.NameLabel] == nil {
		return
	}
	// The namespace's default queue takes the TrainJob too, and suspends it until its turn.
	takeIf(labels, queues.NameLabel, "default")
	if suspended, _ := take[bool](kube.Field[object](job, "spec", "runPolicy"), "suspend"); !suspended {
		c.note("Kueue has admitted the job, so its nodeSelector and tolerations may have gained those of one type of GPU. Take them out to let the queue choose.")
	}
	specs := kube.Field[object](job, "spec", c.kind.ReplicaField)
	for name := range specs {
		template := kube.Field[object](specs, name, "template")
		roles.Withdraw(template)
		for _, key := range admissionKeys {
			delete(kube.Field[object](template, "metadata", "labels"), kueuePrefix+key)
			delete(kube.Field[object](template, "metadata", "annotations"), kueuePrefix+key)
		}
		delete(kube.Field[object](template, "metadata", "annotations"), queues.UnpinnedAnnotation)
		pod := kube.Field[object](template, "spec")
		if gates, gated := take[[]any](pod, "schedulingGates"); gated {
			pod["schedulingGates"] = slices.DeleteFunc(gates, roles.IsTopologyGate)
		}
	}
}

// keepProcesses has torchrun start a process for each GPU, as under the v1 operator.
// Trainer knows a GPU only by "gpu" in its resource's name, and otherwise starts one for each CPU.
func (c *converter) keepProcesses(trainer object) {
	if !c.rules.Torchrun || trainer["numProcPerNode"] != nil {
		return
	}
	var count gpu.Count
	for name, amount := range kube.Field[object](trainer, "resourcesPerNode", "limits") {
		if strings.Contains(strings.ToLower(name), "gpu") {
			return
		}
		if quantity, err := strconv.ParseInt(fmt.Sprint(amount), 10, 32); err == nil {
			count.Add(name, quantity)
		}
	}
	// CUDA shows a process only one slice.
	if processes := max(count.Whole, min(count.Slices, 1)); processes > 0 {
		trainer["numProcPerNode"] = processes
		c.note(fmt.Sprintf("Trainer does not know the job's GPUs by their name, so numProcPerNode says %d. Change it with their number.", processes))
	} else {
		c.note("Without GPUs, torchrun now starts a process for each CPU requested, not for each on the node. Set numProcPerNode to choose.")
	}
}

// checkLabels returns a value in which the pod's index comes from where a TrainJob has it,
// if that is the same number, and reports every other use of the v1 operator's labels.
func (c *converter) checkLabels(path string, value any, sameIndex bool) any {
	switch v := value.(type) {
	case string:
		switch {
		case v == replicaIndex && sameIndex:
			return indexField
		case v == replicaIndex:
			c.lose(path, "a TrainJob's pods lack that label, so the value is empty; use "+c.rules.RankEnv+", which counts the master too")
		case strings.Contains(v, v1Labels):
			c.lose(path, "a TrainJob's pods lack the labels "+v1Labels+"*, so this is empty or matches nothing; their job's name is in jobset.sigs.k8s.io/jobset-name")
		}
	case []any:
		for i := range v {
			v[i] = c.checkLabels(fmt.Sprintf("%s[%d]", path, i), v[i], sameIndex)
		}
	case object:
		for field := range v {
			if strings.HasSuffix(path, ".matchLabels") {
				c.checkLabels(path, field, false)
			}
			v[field] = c.checkLabels(path+"."+field, v[field], sameIndex)
		}
	}
	return value
}
