// Package change suspends, resumes and prunes users' jobs.
package change

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"example.com/training-operator/internal/jobs"
	"example.com/training-operator/internal/jobs/explain"
	"example.com/training-operator/internal/kube"
)

// A fault that hits this many jobs will hit the rest.
const maxFailures = 10

// Params choose the jobs.
type Params struct {
	jobs.Filter
	DryRun bool `json:"dry-run"`
}

// A Report says what became of the jobs that an action chose, or in a dry run what would.
type Report struct {
	Changed jobs.Tally `result:",inline"`
	Skipped jobs.Tally `result:"skipped"`
	Failed  jobs.Tally `result:"failed"`
	DryRun  bool       `result:"dry-run"`
	Message string     `result:"message"`
}

// A skipError leaves a job as it is, for the reason given.
type skipError string

func (e skipError) Error() string { return string(e) }

const errGone = skipError("it is gone")

// record returns an error if it is no use going on.
func (r *Report) record(ctx context.Context, j jobs.Job, err error) error {
	switch _, skipped := errors.AsType[skipError](err); {
	case err == nil:
		r.Changed.Add(j.ID(), "")
	case skipped:
		r.Skipped.Add(j.ID(), err.Error())
	case apierrors.IsNotFound(err):
		r.Skipped.Add(j.ID(), errGone.Error())
	default:
		r.Failed.Add(j.ID(), err.Error())
		if r.Failed.Count == maxFailures || kube.IsUnauthorized(err) || ctx.Err() != nil {
			return err
		}
	}
	return nil
}

// report lets walk fill a report, and fails if any job did. The report holds what
// was done even then. which names the jobs that the action is for, and done what it does to them.
func report(ctx context.Context, c *jobs.Cluster, p Params, which, done string, walk func(jobs.Query, *Report) error) (*Report, error) {
	q, err := c.Resolve(ctx, p.Filter)
	if err != nil {
		return nil, err
	}
	r := &Report{DryRun: p.DryRun, Changed: jobs.Tally{Rows: []jobs.Row{}}}
	err = walk(q, r)
	if r.Message = fmt.Sprintf("%d %s", r.Changed.Count, done); p.DryRun && r.Changed.Count > 0 {
		r.Message = fmt.Sprintf("nothing has changed yet; with dry-run=false, %d would be %s", r.Changed.Count, done)
	}
	switch {
	case kube.IsUnauthorized(err):
		return r, err
	case err != nil:
		// It is about a job, so it must not be reworded as a fault of the charm's.
		return r, fmt.Errorf("stopped early, so run it again once this is fixed: %s", err.Error())
	case r.Failed.Count > 0:
		return r, fmt.Errorf("%d of the jobs could not be changed: %s", r.Failed.Count, r.Failed.Rows[0].Why)
	case r.Changed.Count+r.Skipped.Count == 0:
		r.Message = q.NoMatch(which)
	}
	return r, nil
}

// eachUnfinished reads nothing but the jobs, unless the query names states, which only their pods tell apart.
func eachUnfinished(ctx context.Context, c *jobs.Cluster, q jobs.Query, visit func(jobs.Job) error) error {
	unfinished := func(j jobs.Job) error {
		if j.Finished() || j.Deleting || !q.HasAge(c.Now().Sub(j.Created)) {
			return nil
		}
		return visit(j)
	}
	if q.State == "" {
		return c.Each(ctx, q, unfinished)
	}
	return explain.Each(ctx, c, q, func(v explain.Verdict) error { return unfinished(v.Job) })
}

// Suspend suspends the unfinished jobs that match, which ends their pods.
func Suspend(ctx context.Context, c *jobs.Cluster, p Params) (*Report, error) {
	return report(ctx, c, p, "unfinished job", "suspended", func(q jobs.Query, r *Report) error {
		return eachUnfinished(ctx, c, q, func(j jobs.Job) error { return r.record(ctx, j, setSuspend(ctx, c, j, true, p.DryRun)) })
	})
}

func mayChange(c *jobs.Cluster, j jobs.Job, suspend bool) error {
	switch {
	case j.Finished():
		return skipError("it has finished")
	case j.Kind.PodLabel == "":
		return skipError("its kind cannot be suspended")
	case suspend && slices.ContainsFunc(c.Kinds, func(k *jobs.Kind) bool { return strings.HasPrefix(j.Owner, k.Name+" ") }):
		return skipError("it belongs to " + j.Owner + ", which would fail without its pods; it stops when that does")
	case j.Queue != "" && !c.Config.UsesKueue():
		return skipError("it is in a queue of a Kueue that the charm does not use; use the stopPolicy of that queue")
	case j.Queue != "":
		// Its Workload has the rest.
	case j.Suspended == suspend:
		return skipError(map[bool]string{true: "it is suspended already", false: "it is resumed already"}[suspend])
	case !suspend && !j.SuspendedByAction:
		return skipError("suspend-jobs did not suspend it")
	case suspend && !j.Kind.Enabled:
		why, _ := c.Unserved(j.Kind, j.Namespace)
		return skipError("no controller would end its pods: " + why)
	}
	return nil
}

// setSuspend changes only the job as it was judged. Controllers write a
// job's status all the time, so a conflict means judging it again.
func setSuspend(ctx context.Context, c *jobs.Cluster, j jobs.Job, suspend, dryRun bool) error {
	var mark *types.UID
	if suspend {
		mark = &j.UID
	}
	for attempt := 1; ; attempt++ {
		err := mayChange(c, j, suspend)
		if err == nil && j.Queue != "" {
			return setQueued(ctx, c, j, suspend, dryRun)
		}
		if err == nil && !dryRun && !suspend {
			err = requireOldPodsGone(ctx, c, j)
		}
		if err != nil || dryRun {
			return err
		}
		patch := j.Kind.SuspendPatch(suspend)
		patch["metadata"] = map[string]any{"resourceVersion": j.ResourceVersion, "annotations": map[string]any{jobs.SuspendedAnnotation: mark}}
		if err := c.Client.PatchJob(ctx, j.Ref(), patch); !apierrors.IsConflict(err) || attempt == 5 {
			return err
		}
		fresh, err := j.Kind.Get(ctx, c.Client, j.Namespace, j.Name)
		if fresh == nil || fresh.UID != j.UID {
			return cmp.Or(err, error(errGone))
		}
		j = *fresh
	}
}

// Prune deletes the finished jobs that match. Their age counts from their end,
// so that a long job's results are kept as long as a short one's.
func Prune(ctx context.Context, c *jobs.Cluster, p Params) (*Report, error) {
	switch q, err := c.Parse(p.Filter); {
	case err != nil:
		return nil, err
	case strings.TrimSpace(p.OlderThan) == "":
		return nil, errors.New("older-than is empty; give an age such as 30d, or 0s for every finished job")
	case q.State != "" && slices.ContainsFunc(q.States, func(s jobs.State) bool { return !s.Finished() }):
		return nil, fmt.Errorf("invalid state %.80q; only succeeded and failed jobs are pruned", p.State)
	}
	return report(ctx, c, p, "finished job", "deleted", func(q jobs.Query, r *Report) error {
		return c.Each(ctx, q, func(j jobs.Job) error {
			if !j.Finished() || j.Deleting || !slices.Contains(q.States, j.Reported) || !q.HasAge(c.Now().Sub(j.Changed)) {
				return nil
			}
			return r.record(ctx, j, prune(ctx, c, j, p.DryRun))
		})
	})
}

func prune(ctx context.Context, c *jobs.Cluster, j jobs.Job, dryRun bool) error {
	switch {
	case j.Owner != "":
		return skipError("it belongs to " + j.Owner + ", which might run it again; it goes when that does")
	case dryRun:
		return nil
	}
	deleted, err := c.Client.DeleteJob(ctx, j.Ref(), metav1.Preconditions{UID: &j.UID, ResourceVersion: &j.ResourceVersion})
	if apierrors.IsConflict(err) {
		return skipError("it changed after it was read")
	} else if err == nil && !deleted {
		return errGone
	}
	return err
}
