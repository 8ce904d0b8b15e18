// Package condition holds what the charm finds, as facts. Package status words them.
package condition

import (
	"fmt"

	"training-operator/internal/kube"
	"training-operator/internal/snapshot"
	"training-operator/internal/workload"
)

// A Reason is the kind of a finding.
type Reason int

// About options.
const (
	InvalidOption Reason = iota + 1
	OptionNeedsCRD
	OptionNeedsNamespace
	OptionNeedsKubernetes
	OptionNamesNoDeployment
	OptionRefused
	TwoCertificateSources
	MissingPullSecret
	RatesAdjusted
	NotAccepting
	RuntimeInUse
	// Note is one from a component's settings.
	Note
)

// About the cluster, and others in it.
const (
	KubernetesTooOld Reason = iota + 100
	ExternalOwner
	UsingExternal
	ExternalTooOld
	NameClash
	UsersObject
	OtherProjectsCRD
	StoredVersion
	Terminating
	CRDNotServed
	AwaitingNamespace
	Purged
	Unguarded
	JujuLabelsGuarded
	JujuLabelsUnguarded
	UnfinishedJobs
	QueuedJobs
	ExternalLacks
	MostNodesLost
	// Failed is a request that failed, with Err.
	Failed
	Contested
	LeadershipLost
)

// About a controller.
const (
	Applying Reason = iota + 200
	RollingOut
	// Checking is a wait that says nothing yet.
	Checking
	AwaitingLease
	AwaitingPod
	PodFault
	NotReady
	Unresponsive
	NoLeader
	NotReconciling
	InvalidJobs
	ProbeRefused
	JobRefused
	WebhookUnreachable
	NoRuntime
)

// About integrations.
const (
	TLSSecretMissing Reason = iota + 300
	CertificateUnusable
	CertificatePending
	CertificateRefused
	CertificateRevoked
	CertificateExpiring
	NoMeshCRD
	NoPebble
	AwaitingToken
	BadRelationData
	UnreadableRelation
	SidecarIdle
	SidecarRunning
)

// A Condition is one finding. Its reason decides which other fields are set.
type Condition struct {
	Reason Reason
	// Component is the zero value for a finding about the whole charm.
	Component workload.Instance
	Object    kube.Ref

	// Option and Value are the setting concerned, and Want is what it should be.
	Option, Value, Want string
	// Detail is someone else's words, or a name.
	Detail string
	Count  int
	Err    error

	Owner *snapshot.Owner
	Fault *kube.Fault
	Rates workload.Rates
	Jobs  []snapshot.InvalidJob
	// Serving is set if an earlier pod still serves.
	Serving bool
}

// Error lets a condition be returned as one. It is no text for users.
func (c Condition) Error() string { return fmt.Sprintf("condition %d on %s", c.Reason, c.Object) }

// Failure is the condition of an error that concerns no one component.
func Failure(err error) Condition { return Condition{Reason: Failed, Err: err} }

// An Area is one of the groups of reasons.
type Area int

// The areas, in the order of their reasons.
const (
	Options Area = iota
	Cluster
	Controller
	Integrations
)

// Area returns the group that the reason is in.
func (r Reason) Area() Area { return Area(r / 100) }
