// Package condition holds what the charm finds, as facts. Package status words them.
package condition

import (
	"fmt"
	"time"

	"example.com/training-operator/internal/components"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/podhealth"
	"example.com/training-operator/internal/queues"
	"example.com/training-operator/internal/snapshot"
)

// A Condition is one finding. Its reason decides which other fields are set.
type Condition struct {
	Reason Reason
	// Component is the zero value for a finding about the whole charm.
	Component components.Instance
	Object    kube.Ref
	Err       error
	// Message is someone else's words, or a parser's.
	Message string
	// Command is a remedy to paste.
	Command string
	// Count is of the jobs or nodes concerned.
	Count int

	// Option has Value, and should have WantedForm.
	Option, Value, WantedForm string
	// Minor is a version of Kubernetes, such as 34.
	Minor int
	Rates components.Rates

	// Names are those of the queues or namespaces concerned.
	Names    []string
	Mismatch queues.Mismatch

	Owner   *snapshot.Owner
	Missing queues.MissingSetting
	// Adoptable is set if a user may hand Object over to the charm.
	Adoptable bool
	// StoredVersion is one of a CRD that is not among PackedVersions.
	StoredVersion  string
	PackedVersions []string

	Kind                    components.JobKind
	Runtime, Webhook, Image string
	Fault                   *podhealth.Fault
	Jobs                    []snapshot.InvalidJob
	// Serving is set if an earlier pod still serves.
	Serving bool

	Relation string
	// Issuer names what supplies a certificate, which is good until Expires.
	Issuer  string
	Expires time.Time
}

// Error lets a condition be returned as one. It is no text for users.
func (c Condition) Error() string { return fmt.Sprintf("condition %s on %s", c.Reason.Name, c.Object) }

// Failure is the condition of an error that concerns no one component.
func Failure(err error) Condition { return Condition{Reason: Failed, Err: err} }
