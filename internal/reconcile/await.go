package reconcile

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"

	"training-operator/internal/juju"
	"training-operator/internal/kube"
	"training-operator/internal/pebble"
)

const (
	pollInterval = 100 * time.Millisecond
	// rolloutTime is how long a hook waits for pods, counted from the rollout's
	// start, so that the next hook does not wait all over again.
	rolloutTime = 2 * time.Minute
	// handoverTime lets kube-proxy take old pods out of the Service.
	handoverTime = 1500 * time.Millisecond
)

// A phase is how far a component's rollout has come.
type phase int

const (
	rolling phase = iota
	// handingOver: the new pods are ready, and the Service may still lead to old ones.
	handingOver
	// draining: old pods answer only on connections that are already open.
	draining
	settled
)

func (r *run) phaseOf(live *Live) phase {
	state := r.state(live)
	switch {
	case !kube.RolledOut(live.Deployment):
		state.rolledOut = time.Time{}
		return rolling
	case !live.draining():
		return settled
	case state.rolledOut.IsZero():
		state.rolledOut = time.Now()
	}
	if time.Since(state.rolledOut) < handoverTime {
		return handingOver
	}
	return draining
}

// await polls until one of the components moves on or gets stuck. No hook will
// come to say so.
func (r *run) await(ctx context.Context, pending []*componentPlan) error {
	var lives []*Live
	var titles []string
	for _, c := range pending {
		lives, titles = append(lives, c.Live), append(titles, c.Title)
	}
	for {
		for _, c := range pending {
			if c.Deployment == nil || r.phaseOf(c.Live) != c.phase {
				return nil
			}
			if c.phase != rolling {
				continue
			}
			if moved, err := r.inspect(ctx, c); moved || err != nil {
				return err
			}
		}
		r.announce(ctx, note(juju.Waiting, "waiting for pods: %s", strings.Join(titles, ", ")))
		if err := kube.Sleep(ctx, pollInterval); err != nil {
			return waiting("pods are still not ready: %s", strings.Join(titles, ", "))
		}
		for _, live := range lives {
			var err error
			if live.Deployment, err = kube.Get[appsv1.Deployment](ctx, r.Kube, live.Ref(kube.Deployment, live.Base)); err != nil {
				return err
			}
		}
		if err := r.readPods(ctx, lives); err != nil {
			return err
		}
	}
}

// inspect looks at a rollout in progress, and reports whether to plan again.
func (r *run) inspect(ctx context.Context, c *componentPlan) (bool, error) {
	rollout, err := r.Kube.Rollout(ctx, c.Deployment, c.Pods)
	if err != nil {
		return false, err
	}
	state, fault := r.state(c.Live), rollout.Fault()
	if fault == nil {
		if time.Since(rollout.Began()) > rolloutTime && time.Since(r.lastChange) > settleTime {
			state.failure = waiting("the %s is not ready after %s; see: kubectl -n %s describe deployment %s", c.Title, rolloutTime, c.Model, c.Base)
		}
		return state.failure != nil, nil
	}
	if launch, ok := c.spec.LaunchOf(c.ImageIn(r.Config)).After(fault); ok {
		state.launch = launch
		return true, nil
	}
	// What this run mended may have been the cause, and Kubernetes is slow to try again.
	if fault.Pod == nil && time.Since(r.lastChange) < 3*time.Second {
		return false, nil
	}
	if fault.Pod != nil && fault.Pod.CreationTimestamp.Time.Before(r.began.Add(-time.Second)) && len(r.changes) > 0 && !state.replacedPod {
		state.replacedPod = true
		ref := c.Ref(kube.Pod, fault.Pod.Name)
		return true, r.delete(ctx, ref, kube.Inventory{ref: &fault.Pod.ObjectMeta})
	}
	if fault.Pod == nil || !r.deleted[fault.Pod.UID] {
		state.failure = r.Explain(c.Live, fault)
	}
	return state.failure != nil, nil
}

// persist repeats try while it fails in a way that may pass, for at most patience.
func persist(ctx context.Context, patience time.Duration, passing func(error) bool, try func() error) error {
	deadline := time.Now().Add(patience)
	for {
		err := try()
		if err == nil || !passing(err) || time.Now().After(deadline) {
			return err
		}
		if slept := kube.Sleep(ctx, pollInterval); slept != nil {
			return errors.Join(err, slept)
		}
	}
}

// Explain words a stuck rollout: cause and remedy first, since Kubernetes' own
// words can be long.
func (s *Session) Explain(live *Live, fault *kube.Fault) error {
	var text string
	switch fault.Cause {
	case kube.CannotPull:
		text = fmt.Sprintf("cannot pull image %s; check %s and image-pull-secrets", live.ImageIn(s.Config), live.ImageOption)
	case kube.OutOfMemory:
		text = fmt.Sprintf("the %s ran out of memory; raise memory-limit", live.Title)
	case kube.Unschedulable:
		text = fmt.Sprintf("the %s pod is unschedulable; check node-selector, tolerations and the requests: %s", live.Title, fault.Detail)
	case kube.CannotCreatePod:
		text = fmt.Sprintf("the cluster refuses to create the %s pod; check its quotas, policies and priority-class: %s", live.Title, fault.Detail)
	case kube.CannotStart:
		text = fmt.Sprintf("the %s cannot start; check %s: %s", live.Title, live.ImageOption, fault.Detail)
	case kube.Crashed:
		text = fmt.Sprintf("the %s crashed; see kubectl -n %s logs %s: %s", live.Title, live.Model, fault.Pod.Name, pebble.LastLine(fault.Detail))
	}
	text = juju.Line(text, 450)
	if len(live.ReadyPods()) > 0 {
		text += " (an earlier pod still serves)"
	}
	return blocked("%s", text)
}
