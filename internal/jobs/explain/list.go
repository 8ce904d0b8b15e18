package explain

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sort"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"example.com/training-operator/internal/jobs"
	"example.com/training-operator/internal/queues/backlog"
)

// A List counts jobs, and keeps only the newest few.
type List struct {
	Totals
	ByKind      map[string]int         `result:"by-kind"`
	ByState     map[jobs.State]int     `result:"by-state"`
	ByCause     map[Cause]int          `result:"by-reason"`
	ByWait      map[backlog.Reason]int `result:"by-waiting-for"`
	ByNamespace []*Totals              `result:"by-namespace"`
	Newest      []Row                  `result:"jobs"`
	// Message says why there are no jobs.
	Message string `result:"message,omitempty"`
}

// Totals sum up the jobs of one namespace, or of all.
type Totals struct {
	Namespace string
	Jobs      int `result:"total"`
	Running   int
	Stuck     int `result:"stuck"`
	// GPUs are asked for by unfinished jobs, and GPUsInUse held by pods.
	GPUs      int64 `result:"gpus"`
	GPUsInUse int64 `result:"gpus-in-use" yaml:"gpus-in-use"`
	// GPUsIdle are those of the latter whose job has finished, or lacks a pod.
	GPUsIdle int64 `result:"gpus-idle" yaml:"gpus-idle"`
}

func (t *Totals) add(v Verdict) {
	t.Jobs++
	t.GPUsInUse += v.gpusInUse + v.gpusTerminating
	t.GPUsIdle += v.idleGPUs() + v.gpusTerminating
	if !v.Finished() {
		t.GPUs += v.GPUs.Whole
	}
	if v.State == jobs.Running {
		t.Running++
	}
	if v.Stuck() {
		t.Stuck++
	}
}

// A Row is one job in a list.
type Row struct {
	jobs.ID    `yaml:",inline"`
	State      jobs.State
	Age        string
	GPUs       int64          `yaml:",omitempty"`
	Idle       int64          `yaml:"gpus-idle,omitempty"`
	Slices     int64          `yaml:"gpu-slices,omitempty"`
	Restarts   int            `yaml:",omitempty"`
	Attempts   int            `yaml:",omitempty"`
	Reason     Cause          `yaml:",omitempty"`
	WaitingFor backlog.Reason `yaml:"waiting-for,omitempty"`
	Position   int            `yaml:",omitempty"`
	// Terminating names a pod that is being deleted, and still holds GPUs.
	Terminating string `yaml:",omitempty"`
	created     time.Time
	uid         types.UID
}

// ListJobs counts the jobs that match, and keeps at most limit of them.
func ListJobs(ctx context.Context, c *jobs.Cluster, f jobs.Filter, limit int) (*List, error) {
	q, err := c.Parse(f)
	if err != nil {
		return nil, err
	}
	l := &List{ByKind: map[string]int{}, ByState: map[jobs.State]int{}, ByCause: map[Cause]int{}, ByWait: map[backlog.Reason]int{}}
	namespaces := map[string]*Totals{}
	err = Each(ctx, c, q, func(v Verdict) error {
		if namespaces[v.Namespace] == nil {
			namespaces[v.Namespace] = &Totals{Namespace: v.Namespace}
		}
		namespaces[v.Namespace].add(v)
		l.count(v, c.Now(), limit)
		return nil
	})
	l.ByNamespace = slices.SortedFunc(maps.Values(namespaces), func(a, b *Totals) int { return cmp.Or(b.Jobs-a.Jobs, strings.Compare(a.Namespace, b.Namespace)) })
	if err == nil {
		err = countAttempts(ctx, c, l.Newest)
	}
	if err == nil && l.Jobs == 0 {
		l.Message = q.NoMatch("job")
		if err = c.RequireNamespace(ctx, q.Namespace); errors.Is(err, jobs.ErrNoNamespace) {
			l.Message, err = err.Error(), nil
		}
	}
	return l, err
}

func (l *List) count(v Verdict, now time.Time, limit int) {
	l.add(v)
	l.ByKind[v.Kind.Option]++
	l.ByState[v.State]++
	row := Row{ID: v.ID(), State: v.State, Age: age(now, v.Created), GPUs: v.GPUs.Whole, Idle: v.idleGPUs(), Slices: v.GPUs.Slices, Restarts: v.allRestarts(), created: v.Created}
	row.uid = v.UID
	row.Idle += v.gpusTerminating
	row.Terminating = v.terminatingPod
	if v.leftGPUs() > 0 {
		l.ByCause[PodsLeft]++
	} else if v.Stuck() {
		l.ByCause[v.Cause]++
	}
	if v.Stuck() || v.State == jobs.Failed {
		row.Reason = v.Cause
	}
	if v.Wait != nil {
		l.ByWait[v.Wait.For]++
		row.WaitingFor, row.Position = v.Wait.For, v.Wait.Position
	}
	at := sort.Search(len(l.Newest), func(i int) bool { return l.Newest[i].created.Before(v.Created) })
	l.Newest = slices.Insert(l.Newest, at, row)[:min(len(l.Newest)+1, limit)]
}
