package reconcile

import (
	"context"
	"maps"
	"slices"

	"training-operator/internal/kube"
	"training-operator/internal/workload"
)

// isUsersRuntime picks out a runtime that has the name of one of upstream's,
// but that the charm never installed.
func isUsersRuntime(w Write) bool {
	return w.Object.Kind == kube.ClusterRuntime && w.live != nil && !kube.AppliedByCharm(w.live)
}

// spareRuntimesInUse takes the runtimes that a TrainJob names out of prunes.
func spareRuntimesInUse(ctx context.Context, client *kube.Client, prunes kube.Inventory) error {
	hasRuntimes := func() bool {
		return slices.ContainsFunc(slices.Collect(maps.Keys(prunes)), func(ref kube.Ref) bool { return ref.Kind == kube.ClusterRuntime })
	}
	if !hasRuntimes() {
		return nil
	}
	type trainJob struct {
		Spec struct{ RuntimeRef struct{ Name, Kind string } }
	}
	return kube.Each(ctx, client, workload.TrainJob, "", func(job trainJob) bool {
		if used := job.Spec.RuntimeRef; used.Kind != "TrainingRuntime" {
			delete(prunes, kube.ClusterRuntime.Ref("", used.Name))
		}
		return hasRuntimes()
	})
}

// anyRuntime returns a runtime for the probe, without which no TrainJob is admitted.
func (s *Session) anyRuntime(ctx context.Context) (string, error) {
	if len(s.Config.Runtimes) > 0 {
		return s.Config.Runtimes[0], nil
	}
	all, err := s.Kube.ListMeta(ctx, kube.ClusterRuntime, "", "")
	if err != nil {
		return "", err
	}
	if len(all) == 0 {
		return "", blocked("there is no ClusterTrainingRuntime for a TrainJob to use; set trainer-runtimes, or create one")
	}
	return all.DeletionOrder()[0].Name, nil
}
