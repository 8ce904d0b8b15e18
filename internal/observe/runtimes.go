package observe

import (
	"context"
	"slices"
	"time"

	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/queues"
	"example.com/training-operator/internal/runtimes"
	"example.com/training-operator/internal/snapshot"
)

// webhookPatience covers a pod that is ready a moment before its Service leads to it.
const webhookPatience = 10 * time.Second

// tryRuntime returns a runtime as it is, and as the API server and Trainer would store the wanted one.
func (o *Observer) tryRuntime(ctx context.Context, wanted kube.Object) (a snapshot.Answer) {
	err := kube.Retry(ctx, webhookPatience, kube.IsWebhookFailure, func() (err error) {
		a.Next, err = kube.Preview[runtimes.Runtime](ctx, o.Client, wanted)
		return err
	})
	if kube.IsWebhookFailure(err) {
		return snapshot.Answer{Err: err}
	}
	if a.Refusal, a.Err = verdict(err); err == nil {
		a.Live, a.Err = kube.Get[runtimes.Runtime](ctx, o.Client, wanted.Ref)
	}
	return a
}

// runtimeUsers returns the jobs that name a cluster-wide runtime, or only those that Kueue has started and that run.
func (o *Observer) runtimeUsers(ctx context.Context, trainJobs kube.Kind, onlyStarted bool) ([]runtimes.User, error) {
	if !onlyStarted {
		return runtimes.ReadUsers(ctx, o.Client, trainJobs, runtimes.Kind, kube.Selector{})
	}
	users, err := runtimes.ReadUsers(ctx, o.Client, trainJobs, runtimes.Kind, kube.Selector{Labels: queues.NameLabel})
	return slices.DeleteFunc(users, func(u runtimes.User) bool { return u.Finished || u.Suspended }), err
}
