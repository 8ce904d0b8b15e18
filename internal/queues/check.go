package queues

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/training-operator/internal/kube"
)

// Kueue frees a job's quota before its pods have gone, and never sees other pods. So each queue has an
// AdmissionCheck: Kueue reserves quota for a job, and starts it once the manager has counted the live pods.

// A Check is an AdmissionCheck.
type Check struct {
	header
	Spec struct {
		ControllerName string `json:"controllerName"`
	} `json:"spec"`
	Status checkStatus `json:"status,omitzero"`
}

type checkStatus struct {
	Conditions []metav1.Condition `json:"conditions"`
}

type checksStrategy struct {
	AdmissionChecks []checkRule `json:"admissionChecks"`
}

type checkRule struct {
	Name string `json:"name"`
}

// CheckName is that of the application's AdmissionCheck.
func (s Spec) CheckName() string { return s.App + ".live-pods" }

func (s Spec) check() *Check {
	check := &Check{header: headerOf(CheckKind.Ref("", s.CheckName()))}
	check.Spec.ControllerName = kube.Prefix + "manager"
	return check
}

// IsActive must be true for Kueue to use a queue that has the check.
func (c *Check) IsActive() bool { return meta.IsStatusConditionTrue(c.Status.Conditions, "Active") }

// ActivateCheck tells Kueue that the check has a controller.
func ActivateCheck(ctx context.Context, client *kube.Client, name string, now time.Time) error {
	active := metav1.Condition{
		Type:               "Active",
		Status:             metav1.ConditionTrue,
		Reason:             "Active",
		Message:            "The manager admits a job when its queue's live pods leave room for it.",
		LastTransitionTime: metav1.NewTime(now),
	}
	return client.PatchStatus(ctx, CheckKind.Ref("", name), []kube.PatchOp{kube.Set("/status", checkStatus{[]metav1.Condition{active}})})
}

// A CheckState is how far a Workload is with one check.
type CheckState struct{ Name, State string }

// IsPending reports whether the check's controller has yet to answer.
func (c CheckState) IsPending() bool { return c.State == "Pending" }

// HasPendingCheck reports whether it has quota, and has not passed the check. One that was admitted before its queue had the check runs all the same.
func (w *Workload) HasPendingCheck(name string) bool {
	return w.HoldsQuota() && w.pendingCheck(name) >= 0
}

// pendingCheck returns its index, or -1.
func (w *Workload) pendingCheck(name string) int {
	return slices.IndexFunc(w.Status.AdmissionChecks, func(c CheckState) bool { return c.Name == name && c.IsPending() })
}

// IsAdmitted reports whether Kueue lets its job run.
func (w *Workload) IsAdmitted() bool {
	return meta.IsStatusConditionTrue(w.Status.Conditions, "Admitted")
}

// PassCheck lets Kueue start the job. It fails with a conflict if the Workload has lost its quota, or its spec has changed.
func (w *Workload) PassCheck(ctx context.Context, client *kube.Client, name string, now time.Time) error {
	path := fmt.Sprint("/status/admissionChecks/", w.pendingCheck(name))
	return client.PatchStatus(ctx, WorkloadKind.Ref(w.Namespace, w.Name), []kube.PatchOp{
		kube.Expect("/metadata/uid", w.UID),
		kube.Expect("/metadata/generation", w.Generation),
		kube.Expect("/status/admission/clusterQueue", w.Status.Admission.ClusterQueue),
		kube.Expect(path+"/name", name),
		kube.Set(path+"/state", "Ready"),
		kube.Set(path+"/lastTransitionTime", metav1.NewTime(now)),
	})
}

// KueueIsDown reports whether its webhook fails.
func KueueIsDown(ctx context.Context, client *kube.Client) bool {
	probe := Flavor{header: headerOf(FlavorKind.Ref("", ""))}
	probe.GenerateName = "charm-probe-"
	return kube.IsWebhookFailure(client.TryCreate(ctx, FlavorKind, "", probe))
}
