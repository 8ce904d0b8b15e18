package plan

import (
	"errors"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/queues"
)

// An Op is what a step does.
type Op int

const (
	// Apply writes Object.
	Apply Op = iota
	// Delete removes the object that Live describes.
	Delete
	// Disown leaves an object to the installer that has applied over it.
	Disown
	// RemoveJujuLabels keeps a CRD out of Juju's clean-up.
	RemoveJujuLabels
	// ReleaseLease frees the Lease of a controller that has ended.
	ReleaseLease
	// RemoveFinalizer takes Finalizer off an object whose controller has gone.
	RemoveFinalizer
	// SyncLogs gives the log targets to the Pebble of Pod.
	SyncLogs
	// Verify has the controller reconcile a suspended job of the charm's own.
	Verify
	// ChangeWorkload makes WorkloadChange.
	ChangeWorkload
	// Ungate applies Ungating.
	Ungate
)

// ErrLabelsReturn is the failure of RemoveJujuLabels when Juju's webhook puts them back.
var ErrLabelsReturn = errors.New("the labels of Juju cannot be kept off the CRD")

// A Stage orders steps. Those of one stage go out together, but for Prunes, which go a kind at a time.
type Stage int

// The stages, in order.
const (
	// Labels come off the CRDs first, so that removing even a blocked application costs no job.
	Labels Stage = iota
	// Claim is a component's ClusterRole: of two applications that start at once, only one can create it.
	Claim
	Basics
	// EarlyWebhooks trust a CA that could not be announced, before a pod can load its certificate.
	EarlyWebhooks
	Secrets
	// Webhooks precede the CRDs, so that no job gets in unchecked.
	Webhooks
	// Files name the Pebble identity, so they wait until its key is stored.
	Files
	// CRDs that are new are awaited, because a controller that starts sooner exits.
	CRDs
	Deployments
	// Resources are of a component's own kinds, and need its webhooks to answer.
	Resources
	// Pods has log targets, the release of a Lease, a second try for a crashed pod, and the test job.
	Pods
	// Jobs are the steps on their Workloads, when the queues are removed.
	Jobs
	// Prunes delete webhooks first and rights last, since a webhook must not outlive its pods.
	Prunes
	// Stages counts them.
	Stages
)

// A StepID names a step alike in every plan.
type StepID struct {
	Op  Op
	Ref kube.Ref
}

// A Step is one thing to do to the cluster.
type Step struct {
	StepID
	Stage Stage
	// Verb and Fields describe it for the log.
	Verb   kube.Verb
	Fields []string
	// Needs are earlier steps. If one of them fails, this one is left out.
	Needs []StepID
	// Component is nil for what belongs to none.
	Component *Component

	Object kube.Object
	Live   *metav1.ObjectMeta
	// Inherit names the field managers whose fields the charm takes over.
	Inherit        []string
	Pod            *corev1.Pod
	WorkloadChange queues.Change
	Ungating       queues.Ungating
	// Finalizer is also removed by Delete.
	Finalizer string
}

// Change describes the step.
func (s Step) Change() kube.Change { return kube.Change{Verb: s.Verb, Ref: s.Ref, Fields: s.Fields} }

// Exclusive picks out the writes that must not overwrite what another leader,
// or cert-controller, wrote after the plan was made.
func (s Step) Exclusive() bool {
	return s.Stage == Claim || s.Stage == Secrets || s.Stage == EarlyWebhooks || s.Stage == Webhooks
}

// Writes reports whether the step changes an object, as opposed to checking a pod.
func (s Step) Writes() bool { return s.Op != SyncLogs && s.Op != Verify }
