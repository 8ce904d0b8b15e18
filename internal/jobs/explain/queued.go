package explain

import (
	"context"
	"strings"

	"example.com/training-operator/internal/gpu"
	"example.com/training-operator/internal/jobs"
	"example.com/training-operator/internal/queues/backlog"
)

func waiter(j jobs.Job) backlog.Waiter {
	return backlog.Waiter{UID: j.UID, Namespace: j.Namespace, LocalQueue: j.Queue, Priority: j.Priority, Created: j.Created}
}

// whyQueued reads the queues once, for the first job that waits.
func (in *inspector) whyQueued(ctx context.Context, v *Verdict) (err error) {
	if in.backlog == nil {
		if in.backlog, err = in.Backlog(ctx); err != nil {
			return err
		}
	}
	v.Wait = in.backlog.Why(waiter(v.Job))
	if v.summary, v.remedy = v.Wait.Why, v.Wait.Advice; v.Wait.ByAction {
		v.remedy = "Run: " + in.ActionCommand("resume-jobs", v.Job)
	}
	return nil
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
			if wait := b.Why(waiter(j)); wait.For == backlog.UnknownQueue {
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
