package explain

import (
	"context"
	"strings"

	"example.com/training-operator/internal/gpu"
	"example.com/training-operator/internal/jobs"
	"example.com/training-operator/internal/queues/backlog"
)

// Waiter names a job to a backlog.
func Waiter(j jobs.Job) backlog.Waiter {
	return backlog.Waiter{UID: j.UID, Namespace: j.Namespace, LocalQueue: j.Queue, Priority: j.Priority, Created: j.Created}
}

func (in *inspector) whyQueued(ctx context.Context, v *Verdict) (err error) {
	if v.Wait, err = in.waitOf(ctx, v.Job); err != nil {
		return err
	}
	if v.summary, v.remedy = v.Wait.Why, v.Wait.Advice; v.Wait.ByAction {
		v.remedy = "Run: " + in.ActionCommand("resume-jobs", v.Job)
	}
	return nil
}

// waitOf reads the runs or the queues once, for the first job that waits.
func (in *inspector) waitOf(ctx context.Context, j jobs.Job) (wait *backlog.Wait, err error) {
	if in.wait != nil {
		return in.wait, nil
	}
	if in.queued == nil && in.backlog == nil {
		if err := in.readQueuedRuns(ctx, j); err != nil {
			return nil, err
		}
	}
	if run := in.queued[j.UID]; run != nil {
		return waitIn(run), nil
	}
	if in.backlog == nil {
		if in.backlog, err = in.Backlog(ctx); err != nil {
			return nil, err
		}
	}
	return in.backlog.Why(Waiter(j)), nil
}

// Unqueued returns the unfinished jobs that reach no queue: those that name one which does not exist, and those that use GPUs without one.
func Unqueued(ctx context.Context, c *jobs.Cluster, b *backlog.Backlog) (tally jobs.Tally, err error) {
	q, err := c.Parse(jobs.Filter{})
	if err != nil {
		return tally, err
	}
	err = c.Each(ctx, q, func(j jobs.Job) error {
		switch {
		case j.Finished():
		case j.Queue != "" && j.Suspended:
			if wait := b.Why(Waiter(j)); wait.For == backlog.UnknownQueue {
				tally.Add(j.ID(), wait.Why)
			}
		// A wrapped job is queued with its AppWrapper.
		case j.Queue == "" && j.GPUs != gpu.Count{} && !strings.HasPrefix(j.Owner, "AppWrapper ") && b.QueueOf(j.Namespace) == nil:
			tally.Add(j.ID(), "it asks for GPUs, and no quota counts them")
		}
		return nil
	})
	return tally, err
}
