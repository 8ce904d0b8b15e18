package queueing

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/manager/control"
	"example.com/training-operator/internal/queues"
	"example.com/training-operator/internal/queues/backlog"
)

// waitingPods tells each gated pod what it waits for, and lets them all start while Kueue is down.
type waitingPods struct {
	*State
	throttle
	// told has the cause of each pod's latest Event.
	told map[types.UID]string
	// probed is when Kueue was last asked, and downSince is zero if it answered.
	probed, downSince time.Time
}

const (
	waitingInterval = 2 * time.Second
	probeInterval   = 5 * time.Second
	// kueuePatience outlasts a restart of Kueue's container.
	kueuePatience = 10 * time.Second
	// eventLifetime is shorter than the hour for which Kubernetes keeps an Event.
	eventLifetime = 50 * time.Minute
)

func newWaitingPods(s *State) *waitingPods { return &waitingPods{State: s} }

func (p *waitingPods) reconciler() control.Reconciler {
	return control.Reconciler{Name: "waiting-pods", Reconcile: p.reconcile, Watch: func(ctx context.Context, queue control.Queue) {
		p.pods.OnChange(ctx, func(_ string, pod *queues.Pod) {
			if pod != nil && pod.Gate != nil {
				// The handler that marks the view may come after this one.
				p.jobsChanged.Store(true)
				queue.Add(control.Only)
			}
		})
	}}
}

func (p *waitingPods) reconcile(ctx context.Context, _ string) (time.Time, error) {
	if err := p.wait(ctx); err != nil {
		return time.Time{}, nil
	}
	began := time.Now()
	p.mu.Lock()
	v := p.current()
	hasGated := v.HasGatedPods() || p.pinned
	p.mu.Unlock()
	p.spent(began)

	now := p.env.Clock.Now()
	var again time.Time
	if hasGated {
		again = now.Add(waitingInterval)
	}
	if len(v.WaitingPods) == 0 {
		p.downSince = time.Time{}
	} else if p.kueueIsDown(ctx, now) {
		return again, kube.InParallel(v.WaitingPods, func(pod backlog.WaitingPod) error {
			return p.ungate(ctx, queues.Ungating{Pod: pod.Pod, Why: "Kueue is down, so the pod starts without waiting. It counts against the quota."})
		})
	}
	p.tell(ctx, v.WaitingPods, now)
	return again, nil
}

// kueueIsDown matters because no job then gives its quota back.
func (p *waitingPods) kueueIsDown(ctx context.Context, now time.Time) bool {
	if now.Sub(p.probed) >= probeInterval {
		p.probed = now
		if queues.KueueIsDown(ctx, p.env.Client) {
			p.downSince = kube.Earlier(p.downSince, now)
		} else {
			p.downSince = time.Time{}
		}
	}
	return !p.downSince.IsZero() && p.probed.Sub(p.downSince) >= kueuePatience
}

func (p *waitingPods) tell(ctx context.Context, waiting []backlog.WaitingPod, now time.Time) {
	told := map[types.UID]string{}
	var events []kube.JobEvent
	for _, pod := range waiting {
		cause := fmt.Sprint(pod.For, int64(max(now.Sub(pod.Created), 0)/eventLifetime))
		told[pod.UID] = cause
		if p.told[pod.UID] == cause {
			continue
		}
		event := kube.JobEvent{Job: kube.Job{Ref: pod.Ref(), UID: pod.UID}, Cause: cause, Type: corev1.EventTypeNormal, Reason: "Queued", Message: pod.Why}
		if pod.For == backlog.NeverFits {
			event.Type = corev1.EventTypeWarning
		}
		events = append(events, event)
	}
	p.told = told
	_ = kube.InParallel(events, func(event kube.JobEvent) error {
		p.env.Record(ctx, event)
		return nil
	})
}
