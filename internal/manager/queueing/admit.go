package queueing

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"

	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/queues"
	"example.com/training-operator/internal/queues/backlog"
)

// This file is the order's part in every start. Jobs and pods are decided on in one view, so that no two get the same GPUs.

func (o *order) admit(ctx context.Context, v *view) error {
	now := o.env.Clock.Now()
	// A pod is let in only once the GPUs that it takes back are sure to come.
	err := kube.InParallel(v.Preempt, func(p backlog.Preemption) error {
		w := v.workloads[p.Workload]
		return o.stopJob(ctx, w, w.Preempt(p.Why, now))
	})
	if err == nil {
		err = kube.InParallel(v.Ungate, func(u queues.Ungating) error {
			return o.noteUnshown(o.ungate(ctx, u), func() bool {
				cached := o.pods.Get(u.Namespace + "/" + u.Name)
				return cached == nil || cached.UID != u.UID || cached.Gate == nil
			})
		})
	}
	return errors.Join(err,
		kube.InParallel(v.Pass, func(key string) error { return o.pass(ctx, v.workloads[key], v.Spec.CheckName()) }),
		kube.InParallel(v.SendBack, func(key string) error {
			w := v.workloads[key]
			return o.apply(ctx, w, w.Stop(queues.SetAside, backlog.SentBack, now))
		}),
		kube.InParallel(v.Repack, func(key string) error { return o.apply(ctx, v.workloads[key], v.workloads[key].Repack(now)) }),
	)
}

func (o *order) pass(ctx context.Context, w *queues.Workload, check string) error {
	if o.holds.of(w) != "" {
		return nil
	}
	err := w.PassCheck(ctx, o.env.Client, check, o.env.Clock.Now())
	// Kueue may write the check back to Pending before the cache is next looked at.
	patience := time.Now().Add(time.Second)
	return o.noteUnshown(err, func() bool {
		cached := o.workloads.Get(w.Key())
		return cached == nil || !cached.HasPendingCheck(check) || cached.ResourceVersion != w.ResourceVersion && time.Now().After(patience)
	})
}

func (s *State) ungate(ctx context.Context, u queues.Ungating) error {
	err := u.Apply(ctx, s.env.Client)
	if err == nil {
		s.env.Record(ctx, u.Event())
	} else if kube.IsPolicyRefusal(err) {
		event := u.Event()
		event.Type = corev1.EventTypeWarning
		event.Reason = "NotUngated"
		event.Message = "The pod waits until the manager may take its gate off: " + err.Error()
		s.env.Record(ctx, event)
	}
	return err
}
