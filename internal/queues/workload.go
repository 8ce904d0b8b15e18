package queues

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"example.com/training-operator/internal/kube"
)

// A Workload is Kueue's record of one job.
type Workload struct {
	header
	Spec struct {
		QueueName string
		Active    *bool
		Priority  int32
		PodSets   []PodSet
		// MaximumExecutionTimeSeconds is the limit that its owner has set, or 0.
		MaximumExecutionTimeSeconds int64
	}
	Status struct {
		Conditions                          []metav1.Condition
		Admission                           *Admission
		AdmissionChecks                     []CheckState
		AccumulatedPastExecutionTimeSeconds int64
		UnhealthyNodes                      []struct{}
	}
}

// An Admission is the quota that Kueue has reserved for a Workload.
type Admission struct {
	ClusterQueue      string
	PodSetAssignments []Assignment
}

// IsPlaced reports whether Kueue has given nodes to any of its pods.
func (w *Workload) IsPlaced() bool {
	return w.Status.Admission != nil && slices.ContainsFunc(w.Status.Admission.PodSetAssignments, func(a Assignment) bool { return a.Hosts != nil })
}

// RefusedByLimitRange reports whether that is why Kueue last passed it over.
func (w *Workload) RefusedByLimitRange() bool {
	return w.Pending() && strings.Contains(w.Condition("QuotaReserved").Message, "LimitRange")
}

// AssignmentOf is empty unless the Workload has an admission.
func (w *Workload) AssignmentOf(podSet string) Assignment {
	if w.Status.Admission == nil {
		return Assignment{}
	}
	for _, assignment := range w.Status.Admission.PodSetAssignments {
		if assignment.Name == podSet {
			return assignment
		}
	}
	return Assignment{}
}

// IsAssigned reports whether Kueue has given a node, by its hostname, to any of its pods.
func (w *Workload) IsAssigned(host string) bool {
	return w.Status.Admission != nil && slices.ContainsFunc(w.Status.Admission.PodSetAssignments, func(a Assignment) bool { return a.Hosts[host] > 0 })
}

// HostsByRank returns the node that Kueue has assigned to each pod of a running pod set. It returns none while Kueue replaces a node.
func (w *Workload) HostsByRank(podSet string) []string {
	if !w.HoldsQuota() || len(w.Status.UnhealthyNodes) > 0 {
		return nil
	}
	return w.AssignmentOf(podSet).HostsByRank()
}

// Demand is what all of its pods request of a resource, in Kueue's units.
func (w *Workload) Demand(name string) (total int64) {
	for _, p := range w.Spec.PodSets {
		total += p.Demand(name)
	}
	return total
}

// Finished reports whether its job has ended.
func (w *Workload) Finished() bool {
	return meta.IsStatusConditionTrue(w.Status.Conditions, "Finished")
}

// Active is false while it may neither run nor wait.
func (w *Workload) Active() bool { return w.Spec.Active == nil || *w.Spec.Active }

// HoldsQuota reports whether Kueue has admitted it, and nothing has stopped it since.
func (w *Workload) HoldsQuota() bool { return w.Status.Admission != nil && w.Active() && !w.Finished() }

// Pending reports whether Kueue may admit it.
func (w *Workload) Pending() bool { return w.Status.Admission == nil && w.Active() }

// Condition is empty if it has none of that type.
func (w *Workload) Condition(name string) metav1.Condition {
	return *cmp.Or(meta.FindStatusCondition(w.Status.Conditions, name), &metav1.Condition{})
}

// Admitted is when it last got quota, if it holds any.
func (w *Workload) Admitted() time.Time { return w.Condition("QuotaReserved").LastTransitionTime.Time }

// Held returns for how long it has been admitted, over all its starts. A wait for the manager's check does not count.
func (w *Workload) Held(now time.Time) time.Duration {
	held := time.Duration(w.Status.AccumulatedPastExecutionTimeSeconds) * time.Second
	if admitted := w.Condition("Admitted"); w.HoldsQuota() && admitted.Status == metav1.ConditionTrue {
		held += now.Sub(admitted.LastTransitionTime.Time)
	}
	return held
}

// Key names it among all namespaces.
func (w *Workload) Key() string { return w.Namespace + "/" + w.Name }

// Job returns the job that it stands for.
func (w *Workload) Job() kube.Job {
	if owner := metav1.GetControllerOf(w); owner != nil {
		return kube.Job{Ref: kube.OwnerRef(w.Namespace, owner), UID: owner.UID}
	}
	return kube.Job{Ref: WorkloadKind.Ref(w.Namespace, w.Name), UID: w.UID}
}

// IsTrainingJob reports whether its job is of a kind that the charm runs. Someone else's Kueue may queue others.
func (w *Workload) IsTrainingJob() bool {
	kind := w.Job().Kind
	return slices.Contains([]string{"kubeflow.org", "trainer.kubeflow.org", "workload.codeflare.dev"}, kind.Group) && CanQueue(kind)
}

// IsPlain reports whether it stands for pods or a batch Job, as it may under someone else's Kueue.
func (w *Workload) IsPlain() bool {
	return slices.Contains([]string{"", "apps", "batch"}, w.Job().Kind.Group)
}

// EditedByCharm reports whether release 0.1.0 wrote to its pod sets what its job does not have.
// Kueue 0.20 stops such a job: https://github.com/kubernetes-sigs/kueue/pull/14585.
func (w *Workload) EditedByCharm() bool {
	return len(w.pinnedPodSets()) > 0 || slices.ContainsFunc(w.Spec.PodSets, func(p PodSet) bool { return p.edited })
}

// ToleratesEdits reports whether a version of Kueue is known to leave such jobs running.
func ToleratesEdits(kueueVersion string) bool {
	parsed, err := version.ParseGeneric(kueueVersion)
	return err == nil && parsed.LessThan(version.MajorMinor(0, 20))
}

// RunsEdited picks out those that a newer one would stop.
func (w *Workload) RunsEdited() bool { return w.Status.Admission != nil && w.EditedByCharm() }

// pinnedPodSets are those in which release 0.1.0 selected a type.
func (w *Workload) pinnedPodSets() []string { return strings.Fields(w.Annotations[pinnedAnnotation]) }

// UnmarshalJSON drops what no decision needs, as the manager holds thousands.
func (w *Workload) UnmarshalJSON(data []byte) error {
	type plain Workload
	if err := json.Unmarshal(data, (*plain)(w)); err != nil {
		return err
	}
	w.ManagedFields = nil
	w.Labels = nil
	w.Finalizers = nil
	// Kueue leaves the annotation when it makes the pod sets again.
	if slices.ContainsFunc(w.Spec.PodSets, func(p PodSet) bool { return p.Revision != "" }) {
		delete(w.Annotations, pinnedAnnotation)
	}
	return nil
}

// WorkloadOf returns a job's Workload, or nil if it has none.
func WorkloadOf(ctx context.Context, client *kube.Client, job kube.Job) (found *Workload, err error) {
	selector := kube.Selector{Namespace: job.Namespace, Labels: jobUIDLabel + "=" + string(job.UID)}
	err = kube.Search(ctx, client, WorkloadKind, selector, func(w *Workload) error {
		found = w
		return nil
	})
	return found, err
}

// ReadWorkloads returns the unfinished ones that match.
func ReadWorkloads(ctx context.Context, client *kube.Client, match func(*Workload) bool) (found []*Workload, err error) {
	err = kube.Search(ctx, client, WorkloadKind, kube.Selector{}, func(w *Workload) error {
		if !w.Finished() && match(w) {
			// The copy lets go of the page.
			found = append(found, new(*w))
		}
		return nil
	})
	return found, err
}
