package jobs

import (
	"context"
	"errors"
	"fmt"
	"time"

	"training-operator/internal/kube"
)

// podsPatience is twice the usual grace period.
const podsPatience = time.Minute

// Resume resumes those of the jobs that Suspend suspended, each once its old pods
// are gone: one that then ended with an error would count as the job's failure.
func (c *Cluster) Resume(ctx context.Context, f Filter, dryRun bool) (*Report, error) {
	q, err := c.parse(f)
	if err != nil {
		return nil, err
	}
	return c.change(ctx, q, "suspended job", func(r *Report) error {
		var waiting []Job
		giveUp := false
		try := func(j Job) error {
			err := c.mayChange(j, false)
			if err == nil && !dryRun {
				err = c.resume(ctx, j)
			}
			if pod, busy := errors.AsType[oldPodError](err); busy && !giveUp {
				waiting = append(waiting, j)
				return nil
			} else if busy {
				err = skipError(fmt.Sprintf("its pod %s has not ended yet, and could fail the job; run this again when it is gone", string(pod)))
			}
			return r.record(ctx, j, err)
		}
		err := c.eachMatch(ctx, q, func(j Job) error {
			if j.State.Finished() || j.deleting || !j.suspended {
				return nil
			}
			return try(j)
		})
		if len(waiting) > 0 {
			c.Progress(ctx, fmt.Sprintf("waiting for the old pods of %d job(s) to end", len(waiting)))
		}
		for deadline := time.Now().Add(podsPatience); err == nil && len(waiting) > 0; {
			again := waiting
			err, waiting, giveUp = kube.Sleep(ctx, time.Second), nil, time.Now().After(deadline)
			for i := 0; err == nil && i < len(again); i++ {
				err = try(again[i])
			}
		}
		return err
	})
}

// An oldPodError names a pod from before the job was suspended.
type oldPodError string

func (e oldPodError) Error() string { return "pod " + string(e) + " has not ended" }

func (c *Cluster) resume(ctx context.Context, j Job) error {
	err := kube.Search(ctx, c.Client, kube.Pod, j.Kind.podSelector(j.Namespace, j.Name), func(p *pod) error {
		// One that still runs is about to be deleted, unless no controller is there to do so.
		if p.Metadata.Labels[j.Kind.PodLabel] == j.Name && (p.Metadata.DeletionTimestamp != nil || !kube.Ended(p.Status.Phase) && c.unserved(j.Kind, j.Namespace).Cause == "") {
			return oldPodError(p.Metadata.Name)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return c.patchSuspend(ctx, j, false)
}
