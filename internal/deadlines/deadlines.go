// Package deadlines tells when a v1 job is past its activeDeadlineSeconds. The
// operator has no timer for that: it notices at the job's next event, so the manager causes one.
package deadlines

import (
	"math"
	"time"

	"example.com/training-operator/internal/kube"
)

// Annotation holds when the manager last had the operator look at an overdue job.
const Annotation = kube.Prefix + "deadline-checked"

// Selector picks the unfinished jobs that have a deadline, by the fields that Selectable lists.
const Selector = "spec.runPolicy.activeDeadlineSeconds!=,status.completionTime="

// Selectable are the paths that the CRDs must offer for Selector.
var Selectable = []string{".spec.runPolicy.activeDeadlineSeconds", ".status.completionTime"}

// retryAfter allows for an operator whose clock is behind.
const retryAfter = time.Minute

// Spec is the part of a job's spec that Due reads.
type Spec struct {
	RunPolicy struct {
		// The schema takes numbers that no integer type does.
		ActiveDeadlineSeconds *float64
		Suspend               bool
	}
}

// Status is the part of its status.
type Status struct {
	StartTime, CompletionTime time.Time
}

// Due returns when the operator should next look at a job, or zero for never.
func Due(annotations map[string]string, spec Spec, status Status) time.Time {
	seconds := spec.RunPolicy.ActiveDeadlineSeconds
	if seconds == nil || *seconds > math.MaxInt32 || spec.RunPolicy.Suspend || status.StartTime.IsZero() || !status.CompletionTime.IsZero() {
		return time.Time{}
	}
	due := status.StartTime.Add(time.Duration(max(*seconds, 0)) * time.Second)
	if checked, err := time.Parse(time.RFC3339, annotations[Annotation]); err == nil && !checked.Before(due) {
		return checked.Add(retryAfter)
	}
	return due
}
