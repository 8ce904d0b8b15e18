package plan

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"example.com/training-operator/internal/components"
	"example.com/training-operator/internal/config"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/pebble"
	"example.com/training-operator/internal/pki"
	"example.com/training-operator/internal/upstream"
)

// Desired is what Juju asks of the application.
type Desired struct {
	App       components.App
	ModelUUID string
	Registry  *components.Registry
	Catalog   *upstream.Catalog

	// Config is not used if Invalid is set: the last accepted options are.
	Config    config.Config
	Invalid   error
	Relations Relations
	Request

	// Memo keeps new certificates the same from one round of lookups to the next.
	Memo *pki.Memo
}

// Relations are what related applications ask of the controllers.
type Relations struct {
	// Scraped is set while a Prometheus is related.
	Scraped bool
	// InMeshRelation is set while a mesh is related, and Meshed once it has
	// answered. MeshLabels is nil if the answer was unusable.
	InMeshRelation, Meshed bool
	MeshLabels             map[string]string
	LogTargets             map[string]pebble.LogTarget
	// HasIssuer is set while a certificate provider is related.
	HasIssuer bool
	Issued    []pki.Issued

	// These are set if Juju would not give a relation's data. What it last gave is used.
	MeshUnreadable, LogsUnreadable bool
}

// A Request is what an action wants beyond an ordinary reconcile.
type Request struct {
	// Restart replaces the pods.
	Restart bool
	// Retire has the fingerprints of certificates to replace.
	Retire []string
	// Reinstall overrides an earlier purge.
	Reinstall bool
}

// History is what has come of the steps that this hook has already taken.
type History struct {
	Began time.Time
	// LastRepair is when it last wrote something that a pod may have been missing.
	LastRepair time.Time
	// Failed steps are not planned again.
	Failed map[StepID]error
	// Deleted hides what a cached list may still show.
	Deleted map[types.UID]bool
	// ReplacedPod has the components whose crashed pod has had its second chance.
	ReplacedPod map[string]bool
	// Synced has the pods whose log targets were checked, with nil for success.
	Synced map[types.UID]error
	// Verified has, by component, the holder of the Lease that was seen to reconcile.
	Verified map[string]string
}

// NewHistory returns that of a hook that has done nothing yet.
func NewHistory(began time.Time) History {
	return History{
		Began: began, Failed: map[StepID]error{}, Deleted: map[types.UID]bool{},
		ReplacedPod: map[string]bool{}, Synced: map[types.UID]error{}, Verified: map[string]string{},
	}
}

func (h History) failure(op Op, ref kube.Ref) error { return h.Failed[StepID{op, ref}] }
