package runs

import (
	"slices"
	"time"

	"example.com/training-operator/internal/kube"
)

// NodesLabel is on a run that steers pods. Its value is Suspects if the run has any, and otherwise Avoids.
const (
	NodesLabel = kube.Prefix + "nodes"
	Suspects   = "suspects"
	Avoids     = "avoids"
)

// SilentLabel is on the run of a job that has the cause silent.
const SilentLabel = kube.Prefix + "silent"

// The reasons of the attempts that may be the fault of a node. They are causes of package explain.
const (
	Crash     = "crash"
	NodeFault = "node-fault"
)

// A Suspicion is one job's evidence against a node.
type Suspicion struct {
	Node     string `json:"node"`
	Evidence string `json:"evidence"`
	// Since is when the job failed there.
	Since time.Time `json:"since"`
	// Certain is set if the kubelet has said so itself.
	Certain bool `json:"certain,omitempty"`
}

// A Failure is an attempt that ended on a node.
type Failure struct {
	Node string
	At   time.Time
	// Certain is as in a Suspicion.
	Certain bool
}

// MayBlameNode reports whether it ended in a way that a bad node would explain.
func (a Attempt) MayBlameNode() bool {
	return (a.Reason == Crash || a.Reason == NodeFault) && a.Rank != nil && a.Rank.Node != ""
}

// Failures returns those of the attempts, oldest first.
func Failures(attempts []Attempt) (failures []Failure) {
	for _, a := range attempts {
		if a.MayBlameNode() {
			failures = append(failures, Failure{Node: a.Rank.Node, At: a.End, Certain: a.Reason == NodeFault})
		}
	}
	return failures
}

// NodesOf returns the distinct nodes of some failures, in order of name.
func NodesOf(failures []Failure) (nodes []string) {
	for _, f := range failures {
		nodes = append(nodes, f.Node)
	}
	slices.Sort(nodes)
	return slices.Compact(nodes)
}
