// Package runs is the TrainingRun: what the manager records of each job, for its owner and for the action usage.
// manifests/manager/crd.yaml has the same fields.
package runs

import (
	"context"
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"example.com/training-operator/internal/kube"
)

// Kind is the TrainingRun.
var Kind = kube.Kind{Group: "charm.training-operator", Version: "v1", Name: "TrainingRun", Resource: "trainingruns", Namespaced: true}

const (
	// UserAnnotation is on a job, and names who submitted it.
	UserAnnotation = kube.Prefix + "user"
	// WriterAnnotation is on a run, and names the application whose manager last wrote it.
	WriterAnnotation = kube.Prefix + "written-by"

	// JobLabel has the job's name, if that fits a label.
	JobLabel = kube.Prefix + "job"
	// StateLabel repeats the state.
	StateLabel = kube.Prefix + "state"
	// HoldsLabel is on the run of a job that holds quota, and has the digest of its Share's scope.
	HoldsLabel = kube.Prefix + "holds"
)

// The states that a run can have, and a job cannot.
const (
	// Deleted is that of a job that was deleted before it finished.
	Deleted = "deleted"
	// Unfollowed is that of an unfinished job whose kind has left job-kinds.
	Unfollowed = "unknown"
	// Summed is that of a run which stands for those that were dropped.
	Summed = "dropped"
)

// A Run is one TrainingRun. Its times are in UTC, and in whole seconds.
type Run struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              Job    `json:"spec,omitzero"`
	Status            Status `json:"status"`
}

// A Job is the one that a run is about.
type Job struct {
	Kind      string    `json:"kind,omitempty"`
	Name      string    `json:"name,omitempty"`
	UID       types.UID `json:"uid,omitempty"`
	Submitted time.Time `json:"submitted,omitzero"`
}

// A Status is all that is known of a job.
type Status struct {
	State  string `json:"state"`
	Reason string `json:"reason,omitempty"`
	// Message ends in Remedy.
	Message string `json:"message,omitempty"`
	Remedy  string `json:"remedy,omitempty"`
	User    string `json:"user,omitempty"`
	// PartOf names the AppWrapper whose run counts the same pods.
	PartOf string `json:"partOf,omitempty"`

	Queue    string    `json:"queue,omitempty"`
	Position int       `json:"position,omitempty"`
	StartsBy time.Time `json:"startsBy,omitzero"`
	// Stuck is set for a queued job if waiting will not help.
	Stuck     bool       `json:"stuck,omitempty"`
	Awaits    *Share     `json:"awaits,omitempty"`
	Admission *Admission `json:"admission,omitempty"`

	GPUs     int64     `json:"gpus"`
	Restarts int       `json:"restarts"`
	EndTime  time.Time `json:"endTime,omitzero"`
	// Attempts are the first and the latest.
	Attempts []Attempt `json:"attempts,omitempty"`
	Account  `json:",inline"`

	// SilentSince is when a job that has the cause silent last logged. Hangs counts the attempts that hang-timeout has ended.
	SilentSince time.Time `json:"silentSince,omitzero"`
	Hangs       int       `json:"hangs,omitempty"`
	// Suspects is its evidence against nodes. AvoidsNone is set once it has waited for other nodes in vain, until it runs.
	Suspects   []Suspicion `json:"suspects,omitempty"`
	AvoidsNone bool        `json:"avoidsNone,omitempty"`

	Dropped *Dropped `json:"dropped,omitempty"`
}

// A Share is a part of the quotas, as in package backlog.
type Share struct {
	Scope string   `json:"scope,omitempty"`
	Pools []string `json:"pools,omitempty"`
}

// An Admission is the quota that a job holds.
type Admission struct {
	Share  `json:",inline"`
	GPUs   int64     `json:"gpus,omitempty"`
	Since  time.Time `json:"since"`
	EndsBy time.Time `json:"endsBy,omitzero"`
}

// An Attempt lasts from when a job's pods get nodes until one of them fails or is stopped, or the job ends.
type Attempt struct {
	// Number counts from 1.
	Number int       `json:"number"`
	Start  time.Time `json:"start"`
	End    time.Time `json:"end,omitzero"`
	// Nodes are the first few of NodeCount.
	Nodes     []string `json:"nodes,omitempty"`
	NodeCount int      `json:"nodeCount,omitempty"`
	Reason    string   `json:"reason,omitempty"`
	Message   string   `json:"message,omitempty"`
	// Rank is the first to fail, or else one that was stopped.
	Rank *Rank `json:"rank,omitempty"`
	// Excused is set for a crash on a node that has turned out suspect. It does not use up a restart.
	Excused bool `json:"excused,omitempty"`
}

// A Rank is one container of a job, as it ended.
type Rank struct {
	Pod       string    `json:"pod"`
	PodUID    types.UID `json:"podUID,omitempty"`
	Node      string    `json:"node,omitempty"`
	Container string    `json:"container,omitempty"`
	// BatchJobUID is set if the pod's batch Job fails with it.
	BatchJobUID types.UID `json:"batchJobUID,omitempty"`
	// Restarts are those of the container before that.
	Restarts  int32  `json:"restarts,omitempty"`
	ExitCode  int32  `json:"exitCode,omitempty"`
	LastLines string `json:"lastLines,omitempty"`
}

// Ended reports whether it has.
func (a Attempt) Ended() bool { return !a.End.IsZero() }

// LastEnded returns nil if none has.
func LastEnded(attempts []Attempt) *Attempt {
	for i := len(attempts) - 1; i >= 0; i-- {
		if attempts[i].Ended() {
			return &attempts[i]
		}
	}
	return nil
}

// Closed reports whether nothing is left to record. Only such a run is ever pruned.
func (s *Status) Closed() bool { return !s.EndTime.IsZero() && len(s.Holding) == 0 }

// Name returns that of a job's run.
func Name(job string, uid types.UID) string {
	return strings.TrimRight(fmt.Sprintf("%.244s", job), ".-") + "-" + kube.Digest(string(uid))[:8]
}

// Of returns a job's run, or nil if it has none.
func Of(ctx context.Context, client *kube.Client, namespace, job string, uid types.UID) (*Run, error) {
	run, err := kube.Get[Run](ctx, client, Kind.Ref(namespace, Name(job, uid)))
	if run == nil || run.Spec.UID != uid {
		return nil, err
	}
	return run, nil
}

// Second returns a time as a run has it.
func Second(t time.Time) time.Time { return t.UTC().Truncate(time.Second) }

// Later returns the later time.
func Later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// Earlier returns the earlier time.
func Earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}
