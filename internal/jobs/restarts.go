package jobs

import (
	"context"

	"k8s.io/apimachinery/pkg/types"

	"training-operator/internal/kube"
)

// wholeRestarts are those of a job that restarts as a whole. An eviction causes one that is not counted.
type wholeRestarts struct {
	made, counted, allowed int
}

// RestartsLeft returns how many more failures the job survives, if it restarts as a whole.
func (j Job) RestartsLeft() (int, bool) {
	return max(j.whole.allowed-j.whole.counted, 0), j.whole.allowed > 0
}

func (in *inspector) readRestarts(ctx context.Context) error {
	type jobSet struct {
		Metadata struct{ Namespace, Name string }
		Spec     struct{ FailurePolicy struct{ MaxRestarts int } }
		Status   struct{ Restarts, RestartsCountTowardsMax int }
	}
	in.restarts = map[types.NamespacedName]wholeRestarts{}
	for _, child := range in.kind.Children {
		if !child.Restarts {
			continue
		}
		return kube.Search(ctx, in.Client, child.kind(), Filter{Namespace: in.namespace, Name: in.name}.selector(), func(s *jobSet) error {
			if restarts := (wholeRestarts{s.Status.Restarts, s.Status.RestartsCountTowardsMax, s.Spec.FailurePolicy.MaxRestarts}); restarts != (wholeRestarts{}) {
				in.restarts[types.NamespacedName(s.Metadata)] = restarts
			}
			return nil
		})
	}
	return nil
}
