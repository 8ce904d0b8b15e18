package change

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"example.com/training-operator/internal/jobs"
	"example.com/training-operator/internal/kube"
)

// podsPatience is twice the usual grace period.
const podsPatience = time.Minute

// Resume resumes the jobs that Suspend suspended, and those that wait for a Kueue that is gone. Each waits until its old pods
// are gone: one that then ended with an error would count as the job's failure.
func Resume(ctx context.Context, c *jobs.Cluster, p Params) (*Report, error) {
	return report(ctx, c, p, "suspended job", "resumed", func(q jobs.Query, r *Report) error {
		var waiting []jobs.Job
		var deadline time.Time
		isGone := sync.OnceValues(func() (bool, error) { return kueueIsGone(ctx, c) })
		resume := func(j jobs.Job) error {
			if j.Queue == "" {
				return setSuspend(ctx, c, j, false, p.DryRun)
			}
			if gone, err := isGone(); err != nil {
				return err
			} else if gone {
				return startStranded(ctx, c, j, p.DryRun)
			}
			return setSuspend(ctx, c, j, false, p.DryRun)
		}
		try := func(j jobs.Job) error {
			err := resume(j)
			if errors.Is(err, errRuns) {
				return nil
			} else if errors.Is(err, errOldPod) && (deadline.IsZero() || time.Now().Before(deadline)) {
				waiting = append(waiting, j)
				return nil
			}
			return r.record(ctx, j, err)
		}
		err := eachUnfinished(ctx, c, q, func(j jobs.Job) error {
			// Kueue suspends a job a moment after its Workload was stopped.
			if !j.Suspended && (j.Queue == "" || !c.Config.UsesKueue()) {
				return nil
			}
			return try(j)
		})
		if len(waiting) > 0 {
			c.Progress(ctx, fmt.Sprintf("waiting for the old pods of %d job(s) to end", len(waiting)))
		}
		for deadline = time.Now().Add(podsPatience); err == nil && len(waiting) > 0; {
			again := waiting
			err, waiting = kube.Sleep(ctx, time.Second), nil
			for i := 0; err == nil && i < len(again); i++ {
				err = try(again[i])
			}
		}
		return err
	})
}

const errOldPod = skipError("has not ended yet, and could fail the job; run this again when it is gone")

func requireOldPodsGone(ctx context.Context, c *jobs.Cluster, j jobs.Job) error {
	unserved, _ := c.Unserved(j.Kind, j.Namespace)
	return j.Kind.EachPod(ctx, c.Client, j.Namespace, j.Name, func(p *corev1.Pod) error {
		// One that still runs is about to be deleted, unless no controller is there to do so.
		if p.DeletionTimestamp != nil || !kube.Ended(p.Status.Phase) && unserved == "" {
			return fmt.Errorf("its pod %s %w", p.Name, errOldPod)
		}
		return nil
	})
}
