package explain

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/runs"
)

// silence goes by the runs, since only the manager reads the logs of running jobs.
func (in *inspector) silence(ctx context.Context, v Verdict) (finding, error) {
	if in.silent == nil {
		if err := in.readSilent(ctx, v); err != nil {
			return finding{}, err
		}
	}
	since := in.silent[v.UID]
	if since.IsZero() {
		return finding{}, nil
	}
	return found(Silent, "the job is running, but no rank has logged a line since %s", stamp(since)), nil
}

// readSilent finds none while the manager is down, as the jobs may have logged since.
func (in *inspector) readSilent(ctx context.Context, first Verdict) error {
	in.silent = map[types.UID]time.Time{}
	if recording, err := IsRecording(ctx, in.Cluster); !recording {
		return err
	}
	selector := kube.Selector{Namespace: in.only.Namespace, Labels: runs.SilentLabel}
	if in.onPod != nil {
		selector.Fields = "metadata.name=" + runs.Name(first.Name, first.UID)
	}
	return kube.Search(ctx, in.Client, runs.Kind, selector, func(run *runs.Run) error {
		in.silent[run.Spec.UID] = run.Status.SilentSince
		return nil
	})
}
