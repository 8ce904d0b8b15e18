package history

import (
	"context"
	"time"

	"example.com/training-operator/internal/jobs/explain"
	"example.com/training-operator/internal/manager/recovery"
	"example.com/training-operator/internal/runs"
)

// intervene does to a job what its run calls for, once that is stored.
func (r *recorder) intervene(ctx context.Context, run *runs.Run, s scene, sightings []*explain.Sighting) (again time.Time, err error) {
	j := s.job
	if j.Deleting || !r.env.Settings().Runs(j.Kind, j.Namespace) || !r.isInnermost(s) {
		return again, nil
	}
	if again, err = r.endHang(ctx, run, s); err != nil || !again.IsZero() || j.Finished() {
		return again, err
	}
	if j.Suspended && j.Queue != "" && len(run.Status.Attempts) > 0 && r.env.Settings().Queues == nil {
		if done, err := recovery.FinishRestart(ctx, r.env, j.Job); !done {
			return s.now.Add(time.Second), err
		}
	}
	if j.Suspended {
		return again, nil
	}
	return r.steer(ctx, run, s, sightings)
}
