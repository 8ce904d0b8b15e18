package jobs

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"training-operator/internal/kube"
)

const (
	// maxRows bounds every list of jobs that a report keeps.
	maxRows = 200
	// A fault that hits this many jobs will hit the rest.
	maxFailures = 10
)

// A Report says what became of the jobs that an action chose, or in a dry run what would.
type Report struct {
	Changed, Skipped, Failed Tally
	// Message says why it is empty.
	Message string
}

// A Tally counts jobs, and keeps the first few.
type Tally struct {
	Count int
	Rows  []Row
}

// A Row is a job, and why it is in its tally.
type Row struct {
	Job
	Why string
}

func (t *Tally) add(j Job, why string) {
	if t.Count++; t.Count <= maxRows {
		t.Rows = append(t.Rows, Row{j, clip(why, 500)})
	}
}

// A skipError leaves a job as it is, for the reason given.
type skipError string

func (e skipError) Error() string { return string(e) }

// record returns an error if it is no use going on.
func (r *Report) record(ctx context.Context, j Job, err error) error {
	skip, skipped := errors.AsType[skipError](err)
	switch {
	case err == nil:
		r.Changed.add(j, "")
	case skipped:
		r.Skipped.add(j, skip.Error())
	case apierrors.IsNotFound(err):
		r.Skipped.add(j, "it is gone")
	default:
		r.Failed.add(j, err.Error())
		if r.Failed.Count == maxFailures || kube.IsUnauthorized(err) || ctx.Err() != nil {
			return err
		}
	}
	return nil
}

// change checks the namespace, lets walk fill a report, and fails if any job did.
// The report holds what was done even then.
func (c *Cluster) change(ctx context.Context, q query, which string, walk func(*Report) error) (*Report, error) {
	if err := c.requireNamespace(ctx, q.Namespace); err != nil {
		return nil, err
	}
	r := &Report{}
	switch err := walk(r); {
	case kube.IsUnauthorized(err):
		return r, err
	case err != nil:
		// It is about a job, so it must not be reworded as a fault of the charm's.
		return r, fmt.Errorf("stopped early, so run it again once this is fixed: %s", err.Error())
	case r.Failed.Count > 0:
		return r, fmt.Errorf("%d of the jobs could not be changed: %s", r.Failed.Count, r.Failed.Rows[0].Why)
	case r.Changed.Count+r.Skipped.Count == 0:
		r.Message = noMatch(which, q.Filter)
	}
	return r, nil
}

// Suspend suspends the unfinished jobs that match, which ends their pods.
func (c *Cluster) Suspend(ctx context.Context, f Filter, dryRun bool) (*Report, error) {
	q, err := c.parse(f)
	if err != nil {
		return nil, err
	}
	return c.change(ctx, q, "unfinished job", func(r *Report) error {
		return c.eachMatch(ctx, q, func(j Job) error {
			if j.State.Finished() || j.deleting {
				return nil
			}
			err := c.mayChange(j, true)
			if err == nil && !dryRun {
				err = c.patchSuspend(ctx, j, true)
			}
			return r.record(ctx, j, err)
		})
	})
}

func (c *Cluster) mayChange(j Job, suspend bool) error {
	switch {
	case j.State.Finished():
		return skipError("it has finished")
	case j.Kind.Suspend == "":
		return skipError("its kind cannot be suspended")
	case suspend && slices.ContainsFunc(c.Kinds, func(k *Kind) bool { return strings.HasPrefix(j.owner, k.Name+" ") }):
		return skipError("it belongs to " + j.owner + ", which would fail without its pods; it stops when that does")
	case j.queue != "":
		return skipError("Kueue suspends and resumes it; use the stopPolicy of its queue")
	case j.suspended == suspend:
		return skipError(map[bool]string{true: "it is suspended already", false: "it is resumed already"}[suspend])
	case !suspend && !j.suspendedByAction:
		return skipError("suspend-jobs did not suspend it")
	case suspend && !j.Kind.Enabled:
		return skipError("no controller would end its pods: " + c.unserved(j.Kind, j.Namespace).summary)
	}
	return nil
}

// patchSuspend changes only the job as it was judged. Controllers write a
// job's status all the time, so a conflict means judging it again.
func (c *Cluster) patchSuspend(ctx context.Context, j Job, suspend bool) error {
	for attempt := 1; ; attempt++ {
		patch, err := suspendPatch(j, suspend)
		if err != nil {
			return err
		}
		if err := c.Client.PatchJob(ctx, j.ref(), patch); !apierrors.IsConflict(err) || attempt == 5 {
			return err
		}
		fresh, err := c.get(ctx, j.Kind, j.Namespace, j.Name)
		switch {
		case err != nil:
			return err
		case fresh == nil || fresh.uid != j.uid:
			return skipError("it is gone")
		}
		j = *fresh
		if err := c.mayChange(j, suspend); err != nil {
			return err
		}
	}
}

func suspendPatch(j Job, suspend bool) ([]byte, error) {
	var spec, mark any = suspend, nil
	for _, field := range slices.Backward(j.Kind.Suspend.Fields()) {
		spec = object{field: spec}
	}
	if suspend {
		mark = j.uid
	}
	return json.Marshal(object{"metadata": object{"resourceVersion": j.version, "annotations": object{suspendedAnnotation: mark}}, "spec": spec})
}

// Prune deletes the finished jobs that match. Their age counts from their end,
// so that a long job's results are kept as long as a short one's.
func (c *Cluster) Prune(ctx context.Context, f Filter, dryRun bool) (*Report, error) {
	q, err := c.parse(f)
	switch {
	case err != nil:
		return nil, err
	case strings.TrimSpace(f.OlderThan) == "":
		return nil, errors.New("older-than is empty; give an age such as 30d, or 0s for every finished job")
	case strings.TrimSpace(f.State) != "" && slices.ContainsFunc(q.states, func(s State) bool { return !s.Finished() }):
		return nil, fmt.Errorf("invalid state %.80q; only succeeded and failed jobs are pruned", f.State)
	}
	return c.change(ctx, q, "finished job", func(r *Report) error {
		return c.each(ctx, q, func(j Job) error {
			if !j.State.Finished() || j.deleting || !slices.Contains(q.states, j.State) || !q.hasAge(c.Now().Sub(j.changed)) {
				return nil
			}
			return r.record(ctx, j, c.prune(ctx, j, dryRun))
		})
	})
}

func (c *Cluster) prune(ctx context.Context, j Job, dryRun bool) error {
	switch {
	case j.owner != "":
		return skipError("it belongs to " + j.owner + ", which might run it again; it goes when that does")
	case dryRun:
		return nil
	}
	err := c.Client.DeleteJob(ctx, j.ref(), metav1.Preconditions{UID: &j.uid, ResourceVersion: &j.version})
	if apierrors.IsConflict(err) {
		return skipError("it changed after it was read")
	}
	return err
}
