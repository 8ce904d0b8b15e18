package webhooks

import (
	"context"
	"encoding/json"
	"fmt"

	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/queues"
	"example.com/training-operator/internal/runtimes"
)

// checkRuntime guards the runtimes of queued TrainJobs. Kueue reads the live one: it requeues a running job
// whose pod sets then differ, and never frees the quota of one whose runtime is gone.
func (h handlers) checkRuntime(ctx context.Context, r *review) error {
	var live, next runtimes.Runtime
	if json.Unmarshal(r.OldObject.Raw, &live) != nil || r.object != nil && json.Unmarshal(r.Object.Raw, &next) != nil {
		return nil
	}
	ref := runtimes.KindNamed(r.Kind.Kind).Ref(live.Metadata.Namespace, live.Metadata.Name)
	trainJobs := h.env.KindOf(runtimes.Kind.Group, "TrainJob").Kind
	users, err := runtimes.ReadUsers(ctx, h.env.Client, trainJobs, ref.Kind, kube.Selector{Namespace: ref.Namespace, Labels: queues.NameLabel})
	if err != nil {
		// An answer with an error would refuse the request, whatever the failure policy.
		h.env.Log.Error(err, "A change of a runtime goes unchecked.", "runtime", ref.String())
		return nil
	}
	var started []runtimes.User
	for _, user := range users {
		switch {
		case user.Runtime != ref.Name || user.Finished || user.Deleting:
		case r.object == nil:
			return refusal(fmt.Sprintf("%s has not ended, and without this runtime it would keep its quota for ever. Delete the runtime when its queued jobs have ended", user.Job))
		case !user.Suspended:
			started = append(started, user)
		}
	}
	if requeued := runtimes.Requeued(started, &live, &next); len(requeued) > 0 {
		return refusal(fmt.Sprintf("%s runs on this runtime, and Kueue would stop and requeue it for a change of containers or counts. "+
			"Make the change when its queued jobs have ended, or in a copy of the runtime with a new name", requeued[0].Job))
	}
	return nil
}
