package reconcile

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"training-operator/internal/juju"
	"training-operator/internal/kube"
	"training-operator/internal/pebble"
	"training-operator/internal/workload"
)

// WithPebble calls use with a connection to a pod's Pebble, or returns pebble.ErrTooOld.
func (s *Session) WithPebble(ctx context.Context, live *Live, pod corev1.Pod, use func(*pebble.Client) error) error {
	if live.LaunchOf(pod) != workload.LivePebble {
		return pebble.ErrTooOld
	}
	identity, err := live.Store().PebbleClient()
	if err != nil {
		return fmt.Errorf("cannot load the charm's identity from Secret %s; run the reconcile action", live.Secret)
	}
	return s.Kube.Forward(ctx, live.Ref(kube.Pod, pod.Name), pebble.Port, func(ctx context.Context, address string) error {
		client, err := pebble.Dial(ctx, address, identity)
		if err != nil {
			return err
		}
		return use(client)
	})
}

// planLogs gets the log targets to the pods that already run; new pods read
// them from the ConfigMap. Where a live merge is not possible, it asks for a restart.
func (r *run) planLogs(ctx context.Context, live *Live, memory *workload.Memory) []juju.Status {
	targets := r.wishes.LogTargets
	digest := ""
	if len(targets) > 0 {
		digest = kube.Digest(fmt.Sprint(targets))
	}
	changed := memory.LogTargets != digest && live.Deployment != nil
	memory.LogTargets = digest

	launch := memory.LaunchOf(live.ImageIn(r.Config))
	if !launch.HasPebble() {
		if len(targets) == 0 {
			return nil
		}
		return []juju.Status{note(juju.Active, "logs of the %s are not forwarded: its image has no Pebble", live.Title)}
	}
	merged := launch == workload.LivePebble
	if merged && !r.dryRun && (changed || len(targets) > 0) {
		err := r.mergeTargets(ctx, live, changed)
		if errors.Is(err, pebble.ErrTooOld) {
			r.learn(live, memory, workload.ClosedPebble)
		} else if err != nil {
			r.Juju.Log(ctx, juju.Warning, fmt.Sprintf("cannot update the log targets of the %s in place: %v", live.Title, err))
		}
		merged = err == nil
	}
	if changed && !merged {
		memory.Restart = r.began.UTC().Format(time.RFC3339Nano)
	}
	return nil
}

func (r *run) mergeTargets(ctx context.Context, live *Live, changed bool) error {
	for _, pod := range live.Pods {
		switch {
		// These are on their way out.
		case pod.DeletionTimestamp != nil || pod.Spec.Containers[0].Image != live.ImageIn(r.Config):
			continue
		case !kube.Ready(pod):
			// It may have read the layer already, and cannot be asked yet.
			if changed {
				return fmt.Errorf("pod %s is not ready", pod.Name)
			}
			continue
		}
		if _, done := r.merged.Load(pod.UID); done {
			continue
		}
		err := r.WithPebble(ctx, live, pod, func(client *pebble.Client) error {
			merged, err := client.SetLogTargets(r.wishes.LogTargets)
			if merged {
				r.record(ctx, kube.Change{Verb: kube.Updated, Ref: live.Ref(kube.Pod, pod.Name), Fields: []string{"Pebble log targets"}})
			}
			return err
		})
		if err != nil {
			return err
		}
		r.merged.Store(pod.UID, true)
	}
	return nil
}
