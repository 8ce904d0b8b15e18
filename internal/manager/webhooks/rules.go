package webhooks

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"example.com/training-operator/internal/jobs/roles"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/queues"
)

// This file refuses, in the namespaces of the charm's queues, what Kueue would count wrongly or never start.
// Controllers' own writes do not come here.

const strictMessage = "Kueue cannot queue a v1 MPIJob, and the queue of this namespace is strict. Submit a TrainJob on the runtime mpi-distributed"

func (h handlers) checkQueuedJob(ctx context.Context, r *review) error {
	j, err := h.queuedJob(ctx, r)
	if j == nil {
		return err
	}
	if !queues.CanQueue(r.kind.Kind) {
		if j.entry != nil && j.entry.Strict {
			return refusal(strictMessage)
		}
		return nil
	}
	job, w, err := h.read(ctx, j, r.object.DeepCopy())
	if err != nil {
		return err
	}
	if j.entry != nil {
		if why := cmp.Or(j.checkQueueKept(), j.checkSpec(), j.checkWrapped(), j.checkRuntimeResources(job)); why != "" {
			return refusal(why)
		}
	}
	if r.old == nil && j.isCounted() && queueOf(r.object) != "" {
		j.warn(w)
	}
	return nil
}

func (j *queuedJob) specChanged() bool {
	return j.old == nil || !reflect.DeepEqual(j.old.Object["spec"], j.object.Object["spec"])
}

// checkQueueKept is for a job that Kueue has seen. Its pods have Kueue's label, and so would not wait as other pods do.
func (j *queuedJob) checkQueueKept() string {
	wasQueued := queueOf(j.old) != "" && j.ownerOf(j.old) == ""
	if wasQueued && (queueOf(j.object) == "" || j.ownerOf(j.object) != "") {
		return "without its queue's label, or under another job's control, this job would pass by the quota of its namespace"
	}
	return ""
}

func (j *queuedJob) checkSpec() string {
	if !j.isCounted() || queueOf(j.object) == "" || !j.specChanged() {
		return ""
	}
	if j.old != nil && roles.Suspended(j.kind, j.old) && !roles.Suspended(j.kind, j.object) {
		return "only Kueue starts a queued job, when the quota has room. Leave suspend as it is"
	}
	if queueOf(j.object) == queues.DefaultQueue && j.isRemote(j.object) && !j.isRemote(j.old) {
		return "this queue sends no job to another cluster, so with managedBy " + queues.MultiKueue + " the job would hold quota and never run. Leave managedBy out"
	}
	// A restore must not lose the job, though it will not start as it is.
	_, isRestored := j.object.GetLabels()["velero.io/restore-name"]
	known := roles.Known(j.kind.Name)
	specs := kube.Field[map[string]any](j.object.Object, "spec", j.kind.ReplicaField)
	for _, role := range slices.Sorted(maps.Keys(specs)) {
		if !slices.Contains(known, role) {
			return fmt.Sprintf("Kueue would not count the role %s against the quota. Spell it as one of %s", role, strings.Join(known, ", "))
		}
		if j.old == nil && !isRestored && kube.Field[string](specs, role, "template", "metadata", "annotations", queues.WorkloadAnnotation) != "" {
			return "this is a copy of a job that Kueue has started, and would never start itself. Submit the original manifest, " +
				"or take from each pod template what Kueue added: labels, annotations and schedulingGates of kueue.x-k8s.io"
		}
	}
	return ""
}

func (j *queuedJob) isRemote(job *unstructured.Unstructured) bool {
	return job != nil && roles.Policy(j.kind, job)["managedBy"] == queues.MultiKueue
}

// checkRuntimeResources is needed because Trainer adds a TrainJob's resourcesPerNode to those of its runtime, and Kueue counts only the job's.
func (j *queuedJob) checkRuntimeResources(job *roles.Job) string {
	path := []string{"spec", "trainer", "resourcesPerNode"}
	own := kube.Field[map[string]any](j.object.Object, path...)
	if job == nil || queueOf(j.object) == "" || j.old != nil && reflect.DeepEqual(own, kube.Field[map[string]any](j.old.Object, path...)) {
		return ""
	}
	uncounted := slices.DeleteFunc(j.entry.Resources(), func(name string) bool {
		_, given := job.RuntimeResources[corev1.ResourceName(name)]
		return !given || kube.Field[any](own, "limits", name) != nil || kube.Field[any](own, "requests", name) != nil
	})
	if len(uncounted) == 0 {
		return ""
	}
	return fmt.Sprintf("runtime %s gives each node %s, which Kueue would not count against the quota. Name that in resourcesPerNode too",
		kube.Field[string](j.object.Object, "spec", "runtimeRef", "name"), strings.Join(uncounted, ", "))
}
