package snapshot

import (
	coordinationv1 "k8s.io/api/coordination/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"example.com/training-operator/internal/jobrules"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/queues"
	"example.com/training-operator/internal/runtimes"
)

// A Topic is a kind of question that a plan can have about the cluster.
type Topic int

// Each comment says what of the Query is set, and where the answer is.
const (
	// Metadata of Ref: Snapshot.Exact.
	Metadata Topic = iota
	// SecretData of Ref: Data, and Snapshot.Exact.
	SecretData
	// WholeCRD of Ref: CRD.
	WholeCRD
	// Binding of Ref: Binding.
	Binding
	// ControllerOf Component: Controller.
	ControllerOf
	// OwnerOf Component, given Lookup.Suspects: Owner.
	OwnerOf
	// AllOf the kind of Ref that are not being deleted: Refs.
	AllOf
	// Unfinished jobs of the kind of Ref: Count.
	Unfinished
	// InvalidJobs of Component: Jobs.
	InvalidJobs
	// WithFinalizer are the objects that still have that of Component: Refs.
	WithFinalizer
	// Queued jobs that are suspended: Count.
	Queued
	// KueueConfiguration in the ConfigMap Ref: Configuration.
	KueueConfiguration
	// Serving the kind of Ref: Served.
	Serving
	// DryRunApply of Lookup.Object: Refusal.
	DryRunApply
	// DryRunCreate of Lookup.Manifest, as Ref: Refusal.
	DryRunCreate
	// DryRunRuntime of Lookup.Object: Refusal, or Live and Next.
	DryRunRuntime
	// RuntimeUsers of the kind of Ref that Kueue has started, or AllRuntimeUsers: Users.
	RuntimeUsers
	AllRuntimeUsers
	// EditedWorkloads that run, and SetAsideWorkloads, which the manager would queue again: Workloads.
	EditedWorkloads
	SetAsideWorkloads
	// GatedPods wait in the application's queues: Pods.
	GatedPods
)

// A Query is a question that not every hook has, or that depends on the options.
type Query struct {
	Topic     Topic
	Ref       kube.Ref
	Component string
}

// A Lookup is a query together with what it takes to answer it.
type Lookup struct {
	Query
	Suspects Suspects
	Object   kube.Object
	Manifest []byte
}

// Suspects are signs that someone else runs a component.
type Suspects struct {
	Webhooks []*WebhookConfig
	// Leases have the component's name, in other namespaces.
	Leases []coordinationv1.Lease
	// Roles asks for a search of everyone's ClusterRoles, which is too slow for every hook.
	Roles bool
}

// An Answer holds the part that its topic names.
type Answer struct {
	// Err is set if the question could not be answered.
	Err error

	Data       map[string][]byte
	CRD        *CRD
	Binding    *rbacv1.ClusterRoleBinding
	Controller *Controller
	Owner      *Owner
	Refs       []kube.Ref
	Served     bool
	Count      int
	Jobs       []InvalidJob
	// Configuration is nil if there is none.
	Configuration *queues.ExternalConfiguration
	// Refusal is why the API server turned a dry run down.
	Refusal error

	// Live is nil for a runtime that does not exist yet.
	Live, Next *runtimes.Runtime
	Users      []runtimes.User
	Workloads  []*queues.Workload
	Pods       []*queues.Pod
}

// An Owner is another installation of a component.
type Owner struct {
	// Name is like "Deployment x in namespace y".
	Name string
	// ThisCharm is set if it is another application of this charm, whose removal deletes no CRD.
	ThisCharm bool
	// ConfigMaps are those that its pods mount, if they were found.
	ConfigMaps []kube.Ref
}

// An InvalidJob is a stored one that crashes or stalls its controller.
type InvalidJob = jobrules.Finding
