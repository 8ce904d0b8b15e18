// Package api is what hooks and the manager tell each other, each in one object of the model's namespace.
// During a refresh, either may read what another release has written.
package api

import (
	"encoding/json"
	"time"

	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/pebble"
	"example.com/training-operator/internal/queues"
)

// The one key of the settings' Secret, and of the report's ConfigMap.
const (
	SettingsKey = "settings.json"
	ReportKey   = "report.json"
)

// Settings are what the options and relations ask of the manager. A change needs no new pod.
type Settings struct {
	// Labels go on the manager's report.
	Labels map[string]string `json:"labels"`
	// Kinds are the words of job-kinds whose controllers the charm runs itself.
	Kinds []string `json:"kinds,omitempty"`
	// WatchNamespace is the only one in which it runs the v1 kinds, if it is set.
	WatchNamespace string `json:"watchNamespace,omitempty"`

	// The timeouts are 0 for never.
	LostNodeTimeout time.Duration `json:"lostNodeTimeout,omitempty"`
	HangTimeout     time.Duration `json:"hangTimeout,omitempty"`
	JobRestarts     int           `json:"jobRestarts,omitempty"`
	AvoidBadNodes   bool          `json:"avoidBadNodes,omitempty"`

	// RunRetention is how long a run outlives its job's end, and TypeLabel has a node's type of GPU.
	RunRetention time.Duration `json:"runRetention,omitempty"`
	TypeLabel    string        `json:"typeLabel,omitempty"`
	// HasKueue is set while the charm runs or uses one, whoever has made the queues.
	HasKueue bool `json:"hasKueue,omitempty"`

	// Queues is nil unless there are queues to make, or to take down.
	Queues *Queues `json:"queues,omitempty"`
	// KueueGone is set once the charm has removed its Kueue, and no other runs.
	KueueGone bool `json:"kueueGone,omitempty"`

	LogTargets map[string]pebble.LogTarget `json:"logTargets,omitempty"`
}

// Queues are the settings for Kueue's objects and jobs.
type Queues struct {
	Spec   queues.Spec       `json:"spec"`
	Labels map[string]string `json:"labels"`
	// Kinds are those that Kueue queues.
	Kinds []kube.Kind `json:"kinds"`
}

// Digest names settings in JSON.
func Digest(settings []byte) string { return kube.Digest(string(settings)) }

// A Report is what the manager has found, for the status. No single job changes it.
type Report struct {
	// Settings is the Digest of those that are in effect.
	Settings string `json:"settings,omitempty"`
	// Failure says why later ones are not, or why the queues cannot be kept as they should be.
	Failure string `json:"failure,omitempty"`

	Queues *QueueReport `json:"queues,omitempty"`
	// Outage is kept until every node is back.
	Outage *Outage `json:"outage,omitempty"`
}

// A QueueReport is there while the manager acts on queues.
type QueueReport struct {
	// Moving counts, by queue, the running jobs that were admitted under a previous ClusterQueue or flavor.
	Moving map[string]int `json:"moving,omitempty"`
	// Retired are ClusterQueues that the option no longer has, and that still have running jobs.
	Retired []string `json:"retired,omitempty"`
	// Unqueued are namespaces that have left their queue with unfinished jobs, and Awaited those that do not exist yet.
	Unqueued []string `json:"unqueued,omitempty"`
	Awaited  []string `json:"awaited,omitempty"`
	// Foreign are users' objects with a name that the manager wants.
	Foreign    []kube.Ref        `json:"foreign,omitempty"`
	Mismatches []queues.Mismatch `json:"mismatches,omitempty"`
	// EditedJobs is set while jobs run whose Workload release 0.1.0 has written to.
	EditedJobs bool `json:"editedJobs,omitempty"`
}

// An Outage is a time in which most nodes are unreachable.
type Outage struct {
	// Unreachable counts them while it lasts.
	Unreachable int `json:"unreachable,omitempty"`
	// Ended is zero until then. The nodes that are still lost get their whole timeout again, as in Kubernetes.
	Ended time.Time `json:"ended,omitzero"`
}

// ReadReport returns nil for one that cannot be read. The manager writes it again.
func ReadReport(data map[string]string) *Report {
	report := &Report{}
	if json.Unmarshal([]byte(data[ReportKey]), report) != nil {
		return nil
	}
	return report
}
