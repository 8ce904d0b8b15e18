// Package jobrules finds stored jobs that crash or stall a controller.
//
// New jobs are refused by the policies in manifests/*/job-rules.yaml. The same
// rules are written here in Go, since a dry run of each stored job would take
// minutes and need the very webhook that is down. tests/e2e/operate checks
// that the two agree.
package jobrules

import (
	"context"
	"encoding/json"
	"slices"

	"example.com/training-operator/internal/kube"
)

// A Finding is a stored job, or runtime, that breaks a rule.
type Finding struct {
	Job    kube.Ref
	Reason string
}

type storedJob struct {
	Metadata     struct{ Namespace, Name string }
	Spec, Status json.RawMessage
}

// FindStored reads every object of the kinds, a page at a time, and returns
// those that break a rule. Jobs that can stop a whole controller come first.
// An empty namespace means all. Finished jobs count too: a controller decodes
// and defaults them like any other when it starts.
func FindStored(ctx context.Context, client *kube.Client, kinds []kube.Kind, namespace string) ([]Finding, error) {
	var severe, minor []Finding
	for _, kind := range kinds {
		err := kube.Search(ctx, client, kind, kube.Selector{Namespace: namespace}, func(job *storedJob) error {
			v := check(kind, *job)
			finding := Finding{Job: kind.Ref(job.Metadata.Namespace, job.Metadata.Name), Reason: v.reason}
			switch {
			case v.onlyItself:
				minor = append(minor, finding)
			case v.reason != "":
				severe = append(severe, finding)
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return slices.Concat(severe, minor), nil
}

// Breaks reports whether a job in JSON breaks a rule. Decoding such a job can take hours.
func Breaks(kind kube.Kind, manifest []byte) bool {
	var job storedJob
	return json.Unmarshal(manifest, &job) != nil || check(kind, job).reason != ""
}

// A violation is the first rule that a job breaks, if any.
type violation struct {
	reason string
	// onlyItself is set if the controller recovers, and only this job never runs.
	onlyItself bool
}

func check(kind kube.Kind, job storedJob) violation {
	checkShape, known := shapeRules[kind.Group]
	if !known {
		return violation{}
	}
	var spec shape
	// What does not fit is left empty, and the value rules name it.
	_ = json.Unmarshal(job.Spec, &spec)
	for _, part := range []json.RawMessage{job.Spec, job.Status} {
		if reason := checkValues(part); reason != "" {
			return violation{reason: reason}
		}
	}
	return checkShape(spec)
}
