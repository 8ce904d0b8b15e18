package change

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"example.com/training-operator/internal/jobs"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/queues"
)

// setQueued suspends or resumes a job through its Workload, since Kueue would undo a change of the job.
// One that waits is suspended too, or it would take the quota of one that was.
func setQueued(ctx context.Context, c *jobs.Cluster, j jobs.Job, suspend, dryRun bool) error {
	return kube.Retry(ctx, 5*time.Second, apierrors.IsConflict, func() error {
		w, err := queues.WorkloadOf(ctx, c.Client, kube.Job{Ref: j.Ref(), UID: j.UID})
		if err != nil {
			return err
		} else if w == nil {
			return skipError("Kueue has made no Workload for it; see explain-job")
		}
		change := w.Resume("An administrator has resumed the job with resume-jobs.")
		if c.App.QueueSpec(c.Config).QueueOf(j.Namespace, false) != nil {
			// Only the manager knows when Kueue may admit it.
			change = w.Stop(queues.SetAside, "An administrator has resumed the job with resume-jobs. It waits for its turn.", c.Now())
		}
		switch stop, _ := w.Stopped(); {
		case !suspend && w.Active() && !j.Suspended:
			return errRuns
		case !suspend && stop != queues.Suspended:
			return skipError("suspend-jobs did not suspend it")
		case suspend && !w.Active() && !stop.IsTemporary():
			return skipError("it is suspended already")
		case suspend:
			change = w.Stop(queues.Suspended, "An administrator has suspended the job with suspend-jobs. resume-jobs queues it again.", c.Now())
		}
		if dryRun {
			return nil
		}
		if err := change.Apply(ctx, c.Client); err != nil {
			return err
		}
		if err := c.Client.Record(ctx, change.Event); err != nil {
			c.Progress(ctx, j.String()+" gets no Event: "+err.Error())
		}
		return nil
	})
}

// errRuns is for a job that resume-jobs has nothing to say about.
const errRuns = skipError("it runs")
