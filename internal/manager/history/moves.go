package history

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"example.com/training-operator/internal/jobs/explain"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/manager/recovery"
	"example.com/training-operator/internal/manager/steering"
	"example.com/training-operator/internal/runs"
	"example.com/training-operator/internal/runs/suspects"
)

// The webhook steers only new pods. This file replaces those that stay on a bad node, and those that wait for nodes in vain.

const (
	// moveWindow is for how long after a crash its pod is moved. Later, it has recovered where it is.
	moveWindow = time.Minute
	// recheckPause is how often a pod that waits for other nodes is judged again.
	recheckPause = 15 * time.Second
)

// steer goes by what the webhooks know, so that a pod's replacement is steered as intended.
func (r *recorder) steer(ctx context.Context, run *runs.Run, s scene, sightings []*explain.Sighting) (again time.Time, err error) {
	avoidance := r.steering.Of(s.job.ref(), slices.ContainsFunc(s.pods, (*pod).hasGPUs))
	again, err = r.releaseWaiting(ctx, s, avoidance)
	if err != nil || !r.env.Settings().AvoidBadNodes {
		return again, err
	}
	for _, p := range s.pods {
		fault := explain.NodeFaultOf(p.Pod, sightings)
		if fault != "" && p.isLive() {
			again = kube.Earlier(again, s.now.Add(recheckPause))
			err = errors.Join(err, r.moveUnstarted(ctx, run, s, p, fault))
		}
	}
	due, failure := r.moveCrashed(ctx, run, s, avoidance)
	return kube.Earlier(again, due), errors.Join(err, failure)
}

// livePod reads the whole of a pod, and returns nil if it has gone or is being deleted.
func (r *recorder) livePod(ctx context.Context, p *pod) (*corev1.Pod, error) {
	live, err := kube.Get[corev1.Pod](ctx, r.env.Client, kube.Pod.Ref(p.Namespace, p.Name))
	if live == nil || live.UID != p.UID || live.DeletionTimestamp != nil || kube.Ended(live.Status.Phase) {
		return nil, err
	}
	return live, nil
}

func (j *job) event(pod *corev1.Pod, eventType, reason, message string) kube.JobEvent {
	return kube.JobEvent{Job: j.ref(), Cause: string(pod.UID), Type: eventType, Reason: reason, Message: message}
}

// avoided returns the hostnames that a pod without a node may not use.
func (p *pod) avoided() []string {
	if p.Spec.NodeName != "" || !p.deleted().IsZero() || kube.PodCondition(p.Pod, corev1.PodScheduled).Reason != corev1.PodReasonUnschedulable {
		return nil
	}
	return strings.Fields(p.Annotations[steering.AvoidsAnnotation])
}

// waive ends a wait whose cause the manager cannot see, such as other nodes that never have room.
func (s scene) waive(status *runs.Status) {
	waitedInVain := func(p *pod) bool {
		return len(p.avoided()) > 0 && s.now.Sub(p.CreationTimestamp.Time) >= suspects.Lifetime
	}
	status.AvoidsNone = status.AvoidsNone && s.runningSince().IsZero() || slices.ContainsFunc(s.pods, waitedInVain)
}

// releaseWaiting replaces a pod that waits for other nodes without need or hope, since its affinity cannot change.
func (r *recorder) releaseWaiting(ctx context.Context, s scene, avoidance steering.Avoidance) (again time.Time, err error) {
	hasAsked, canHold := false, false
	for _, p := range s.pods {
		avoided := p.avoided()
		if len(avoided) == 0 {
			continue
		}
		again = s.now.Add(recheckPause)
		isCurrent := !slices.ContainsFunc(avoided, func(host string) bool { return !slices.Contains(avoidance.Required, host) })
		// The pause also keeps a replica whose cache is behind from causing a loop.
		if s.now.Sub(p.CreationTimestamp.Time) < recheckPause || isCurrent && hasAsked && canHold {
			continue
		}
		live, err := r.livePod(ctx, p)
		if live == nil || live.Spec.NodeName != "" {
			return again, err
		}
		if isCurrent && !hasAsked {
			hasAsked = true
			canHold = r.steering.OthersCanHold(ctx, s.job.Job, live, avoided)
		}
		if isCurrent && canHold {
			continue
		}
		message := fmt.Sprintf("Pod %s has not started, and is replaced by one that may use the nodes that it had to avoid.", p.Name)
		if err := recovery.ReplaceUnstarted(ctx, r.env, live, s.job.event(live, corev1.EventTypeNormal, "AvoidanceLifted", message)); err != nil {
			return again, err
		}
	}
	return again, nil
}

// moveUnstarted is for a pod whose node lacks its runtime. A job that finds none on several nodes names a runtime that is nowhere.
func (r *recorder) moveUnstarted(ctx context.Context, run *runs.Run, s scene, p *pod, fault string) error {
	failed := runs.NodesOf(r.steering.Standing(runs.Failures(run.Status.Attempts)))
	if len(failed) >= 2*maxBlamed {
		return nil
	}
	live, err := r.livePod(ctx, p)
	if live == nil || live.Status.Phase != corev1.PodPending {
		return err
	}
	hosts := r.steering.Of(s.job.ref(), p.hasGPUs()).Required
	if !r.steering.OthersCanHold(ctx, s.job.Job, live, append(hosts, r.steering.HostnameOf(p.Spec.NodeName))) {
		return nil
	}
	message := fmt.Sprintf("Pod %s is replaced on another node than %s. The job %s.", p.Name, p.Spec.NodeName, strings.TrimSuffix(fault, "."))
	return recovery.ReplaceUnstarted(ctx, r.env, live, s.job.event(live, corev1.EventTypeWarning, kube.NodeFault, message))
}

// moveCrashed is for a v1 job whose containers the kubelet restarts in place.
func (r *recorder) moveCrashed(ctx context.Context, run *runs.Run, s scene, avoidance steering.Avoidance) (again time.Time, err error) {
	j, last := s.job, runs.LastEnded(run.Status.Attempts)
	// With a backoffLimit under 2, the operator fails the job at its first restart.
	mayRestart := j.Kind.IsV1() && r.env.Settings().JobRestarts > 0 && (j.BackoffLimit == nil || *j.BackoffLimit > 1)
	if !mayRestart || last == nil || last.Reason != runs.Crash || !last.MayBlameNode() || s.now.Sub(last.End) > moveWindow {
		return again, nil
	}
	i := slices.IndexFunc(s.pods, func(p *pod) bool { return p.UID == last.Rank.PodUID && p.isLive() && p.hasGPUs() })
	// A job that crashes everywhere stays, so that the kubelet's back-off and its backoffLimit hold.
	if i < 0 || len(runs.NodesOf(r.steering.Standing(runs.Failures(run.Status.Attempts)))) > maxBlamed {
		return again, nil
	}
	if settled := last.End.Add(exitTime + time.Second); j.Pods > 1 && settled.After(s.now) && !isRepeat(last, run.Status.Attempts) {
		// The blame may yet go to another rank.
		return settled, nil
	}
	host := r.steering.HostnameOf(last.Rank.Node)
	if !slices.Contains(avoidance.Preferred, host) {
		return s.now.Add(time.Second), nil
	}
	// One crash is not worth its GPUs, if other pods would take them.
	if !slices.Contains(avoidance.Required, host) && r.pods.anyLacksGPUs() {
		return s.now.Add(recheckPause), nil
	}
	live, err := r.livePod(ctx, s.pods[i])
	if live == nil || live.Spec.RestartPolicy == corev1.RestartPolicyNever || !r.steering.OthersCanHold(ctx, j.Job, live, append(avoidance.Required, host)) {
		return again, err
	}
	message := fmt.Sprintf("Pod %s was the first to fail, and is replaced so that it can leave node %s, as option avoid-bad-nodes says.", live.Name, last.Rank.Node)
	event := j.event(live, corev1.EventTypeWarning, kube.Moved, message)
	if j.Kind.ReplacesPods {
		return again, recovery.ReplaceRunning(ctx, r.env, live, event)
	}
	r.env.Record(ctx, event)
	return again, recovery.Restart(ctx, r.env, j.Job, message)
}

// isRepeat reports whether a crashed pod has also ended the attempt before, a moment ago. Its blame could not settle between such crashes.
func isRepeat(crash *runs.Attempt, attempts []runs.Attempt) bool {
	return slices.ContainsFunc(attempts, func(a runs.Attempt) bool {
		return a.Number == crash.Number-1 && a.MayBlameNode() && a.Rank.PodUID == crash.Rank.PodUID && crash.End.Sub(a.End) < moveWindow
	})
}
