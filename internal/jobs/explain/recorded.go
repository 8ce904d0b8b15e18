package explain

import (
	"context"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/types"

	"example.com/training-operator/internal/components"
	"example.com/training-operator/internal/jobs"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/queues"
	"example.com/training-operator/internal/queues/backlog"
	"example.com/training-operator/internal/runs"
)

// This file reads what the manager has recorded in the runs.

// ManyWorkloads is the number above which waits are read from the runs. Those are seconds behind, so a few Workloads are read themselves.
var ManyWorkloads = 500

// leaseTime is a little more than the manager's Lease lasts.
const leaseTime = 20 * time.Second

// LastLed returns when a manager last renewed or gave up its Lease, and whether it still holds it. The time is zero if there is none.
func LastLed(ctx context.Context, client *kube.Client, app components.App) (at time.Time, held bool, err error) {
	name := app.Instance(components.Builtin().Component(components.ManagerID)).LeaseName
	lease, err := kube.Get[coordinationv1.Lease](ctx, client, app.Ref(kube.Lease, name))
	if lease == nil || lease.Spec.RenewTime == nil {
		return at, false, err
	}
	return lease.Spec.RenewTime.Time, lease.Spec.HolderIdentity != nil && *lease.Spec.HolderIdentity != "", nil
}

// IsRecording reports whether a manager keeps the runs current.
func IsRecording(ctx context.Context, c *jobs.Cluster) (bool, error) {
	at, held, err := LastLed(ctx, c.Client, c.App)
	return held && time.Since(at) < leaseTime, err
}

// readQueuedRuns leaves none if the Workloads are the better source.
func (in *inspector) readQueuedRuns(ctx context.Context, first jobs.Job) error {
	in.queued = map[types.UID]*runs.Status{}
	many, err := in.Client.HasMoreThan(ctx, queues.WorkloadKind, ManyWorkloads)
	if !many {
		return err
	}
	if recording, err := IsRecording(ctx, in.Cluster); !recording {
		return err
	}
	selector := kube.Selector{Namespace: in.only.Namespace, Labels: runs.StateLabel + "=" + string(jobs.Queued)}
	if in.onPod != nil {
		selector.Fields = "metadata.name=" + runs.Name(first.Name, first.UID)
	}
	return kube.Search(ctx, in.Client, runs.Kind, selector, func(run *runs.Run) error {
		// A job that waits for Kueue itself does so for a moment, or needs a closer look.
		if s := run.Status; s.Reason != string(backlog.Kueue) && s.Queue != "" && Cause(s.Reason) != NodeLost {
			s.Attempts = nil
			in.queued[run.Spec.UID] = &s
		}
		return nil
	})
}

func waitIn(run *runs.Status) *backlog.Wait {
	why := strings.TrimSpace(strings.TrimSuffix(run.Message, run.Remedy))
	return &backlog.Wait{Queue: run.Queue, For: backlog.Reason(run.Reason), Position: run.Position, Stuck: run.Stuck, Why: why, Advice: run.Remedy}
}

// outlookOf goes by the same source as waitOf did.
func (in *inspector) outlookOf(ctx context.Context, j jobs.Job) (o backlog.Outlook, err error) {
	waiting := in.queued[j.UID]
	if waiting == nil {
		return in.backlog.Outlook(Waiter(j)), nil
	}
	if waiting.Awaits == nil {
		return o, nil
	}
	o.SetStart(waiting.StartsBy)
	selector := kube.Selector{Labels: runs.HoldsLabel, Cached: true}
	if waiting.Awaits.Scope != "" {
		selector.Labels += "=" + kube.Digest(waiting.Awaits.Scope)
	}
	type holder struct {
		backlog.Job
		backlog.Admission
	}
	var holders []holder
	err = kube.Search(ctx, in.Client, runs.Kind, selector, func(run *runs.Run) error {
		if a := run.Status.Admission; a != nil && backlog.Share(*waiting.Awaits).Overlaps(backlog.Share(a.Share)) {
			job := backlog.Job{Kind: strings.ToLower(run.Spec.Kind), Namespace: run.Namespace, Name: run.Spec.Name}
			holders = append(holders, holder{job, backlog.Admission{GPUs: a.GPUs, Since: a.Since, EndsBy: a.EndsBy}})
		}
		return nil
	})
	slices.SortStableFunc(holders, func(a, b holder) int { return a.Since.Compare(b.Since) })
	for _, h := range holders {
		o.AddHolder(h.Job, h.Admission, in.Now())
	}
	return o, err
}

// An Attempt is one of a run's, as a result shows it.
type Attempt struct {
	Number    int
	Start     string
	End       string   `yaml:",omitempty"`
	Nodes     []string `yaml:",omitempty"`
	Reason    string   `yaml:",omitempty"`
	Message   string   `yaml:",omitempty"`
	Pod       string   `yaml:",omitempty"`
	Node      string   `yaml:",omitempty"`
	ExitCode  int32    `yaml:"exit-code,omitempty"`
	LastLines string   `yaml:"last-lines,omitempty"`
}

func attemptsOf(ctx context.Context, c *jobs.Cluster, j jobs.Job) ([]runs.Attempt, error) {
	run, err := runs.Of(ctx, c.Client, j.Namespace, j.Name, j.UID)
	if run == nil {
		return nil, err
	}
	return run.Status.Attempts, nil
}

// addAttempts also gives the log of the last one that ended, if no pod has one to show.
func (x *Report) addAttempts(attempts []runs.Attempt) {
	for _, a := range attempts {
		row := Attempt{Number: a.Number, Start: stamp(a.Start), Nodes: a.Nodes, Reason: a.Reason, Message: a.Message}
		if a.Ended() {
			row.End = stamp(a.End)
		}
		if a.Rank != nil {
			row.Pod = a.Rank.Pod
			row.Node = a.Rank.Node
			row.ExitCode = a.Rank.ExitCode
			row.LastLines = a.Rank.LastLines
		}
		x.Attempts = append(x.Attempts, row)
	}
	if last := runs.LastEnded(attempts); x.LogOf == "" && last != nil && last.Rank != nil && last.Rank.LastLines != "" {
		x.LogOf = last.Rank.Pod + "/" + last.Rank.Container
		x.Log = last.Rank.LastLines
	}
}

// countAttempts reads the runs of the jobs that a list shows.
func countAttempts(ctx context.Context, c *jobs.Cluster, rows []Row) error {
	var shown []*Row
	for i := range rows {
		shown = append(shown, &rows[i])
	}
	return kube.InParallel(shown, func(row *Row) error {
		run, err := runs.Of(ctx, c.Client, row.Namespace, row.Name, row.uid)
		if run != nil && len(run.Status.Attempts) > 0 {
			row.Attempts = run.Status.Restarts + 1
		}
		return err
	})
}
