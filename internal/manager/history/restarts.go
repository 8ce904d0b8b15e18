package history

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"example.com/training-operator/internal/jobs/explain"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/manager/recovery"
	"example.com/training-operator/internal/runs"
)

// This file helps the restarts of a TrainJob as a whole.

// survivorGraceSeconds is the least that a kubelet gives.
const survivorGraceSeconds = 2

// hurryRestart spares a restart the wait for ranks that are slow to exit once their peer has died, and for the Job controller.
// It must come before that controller's deletion, a second later: a kubelet does not shorten a grace period that has begun.
func (r *recorder) hurryRestart(ctx context.Context, j *job, pods []*pod) error {
	restarts := r.jobSets.Get(j.Namespace + "/" + j.Name)
	if !j.Kind.JobSet || j.Suspended || j.Finished() || restarts == nil || restarts.Counted >= restarts.Max {
		return nil
	}
	i := slices.IndexFunc(pods, func(p *pod) bool { return p.hasCrashed() && p.gone.IsZero() && p.batchJob() != "" })
	if i < 0 || len(pods[i].Spec.Containers) == 0 || mainContainer(j, pods[i]) != "node" {
		return nil
	}
	crashed := pods[i]
	siblings := slices.DeleteFunc(slices.Clone(pods), func(p *pod) bool { return p.batchJob() != crashed.batchJob() })
	haveEnded := !slices.ContainsFunc(siblings, func(p *pod) bool { return p.ended().IsZero() })
	// Ranks that are stopped on purpose may be saving a checkpoint, and an eviction must stay the Job's reason.
	if slices.ContainsFunc(siblings, func(p *pod) bool { return p.stopped && !haveEnded || kube.IsDisrupted(p.Pod) }) {
		return nil
	}
	if fails, err := recovery.FailsWithItsPod(ctx, r.env, crashed.Pod); !fails {
		return err
	}
	if haveEnded {
		// The Job controller looks at ended pods after a second, and at a changed Job at once.
		if err := recovery.FailBatchJob(ctx, r.env, crashed.Pod); err != nil {
			return err
		}
		return kube.InParallel(siblings, func(p *pod) error { return r.finishDeletion(ctx, p) })
	}
	survivors := slices.DeleteFunc(siblings, func(p *pod) bool {
		// An owner who has chosen a grace period needs it.
		hasOwnGrace := ptr.Deref(p.Spec.TerminationGracePeriodSeconds, 0) != corev1.DefaultTerminationGracePeriodSeconds
		return !p.isLive() || hasOwnGrace || kube.Container(*p.Pod, "node").State.Running == nil
	})
	if len(survivors) == 0 {
		return nil
	}
	message := fmt.Sprintf("Pod %s has failed, so the job restarts as option job-restarts says. Its other ranks get %d seconds to exit.", crashed.Name, survivorGraceSeconds)
	r.env.Record(ctx, j.event(crashed.Pod, corev1.EventTypeNormal, "StoppingRanks", message))
	return kube.InParallel(survivors, func(p *pod) error { return r.env.Client.DeleteWithin(ctx, p.Pod, survivorGraceSeconds) })
}

// finishDeletion removes a rank that hurryRestart has stopped, once its kubelet has reported its end. That would do so up to a second later.
func (r *recorder) finishDeletion(ctx context.Context, p *pod) error {
	if !p.gone.IsZero() || !kube.Ended(p.Status.Phase) || ptr.Deref(p.DeletionGracePeriodSeconds, 0) != survivorGraceSeconds {
		return nil
	}
	_, err := r.env.Client.ForceDelete(ctx, p.Pod)
	return err
}

// hasCrashed goes by the containers, since the kubelet reports the pod's phase a second later.
func (p *pod) hasCrashed() (crashed bool) {
	for _, c := range p.Status.ContainerStatuses {
		if c.State.Terminated == nil {
			return false
		}
		crashed = crashed || c.State.Terminated.ExitCode != 0
	}
	return crashed && !p.stopped
}

// excuse marks the crashes on nodes that have turned out suspect, and returns how many are new.
// The job must have left the node, or one that crashes everywhere could restart for ever.
func (r *recorder) excuse(run *runs.Run, s scene) (count int) {
	if len(run.Status.Attempts) < 2 || !s.job.Kind.JobSet || s.runningSince().IsZero() {
		return 0
	}
	list := r.steering.Suspects()
	for i := range run.Status.Attempts {
		a := &run.Status.Attempts[i]
		if a.Excused || a.Reason != runs.Crash || !a.MayBlameNode() || list.Find(run.Namespace, a.Rank.Node) == nil {
			continue
		}
		if !slices.ContainsFunc(s.pods, func(p *pod) bool { return p.isLive() && list.Find(run.Namespace, p.Spec.NodeName) != nil }) {
			a.Excused = true
			count++
		}
	}
	return count
}

// refund gives a JobSet back the restarts that a node has cost it. Nothing else can lower its count, and its limit cannot change.
func (r *recorder) refund(ctx context.Context, j *job, count int) error {
	ref := explain.JobSetKind.Ref(j.Namespace, j.Name)
	set, err := kube.Get[explain.Child](ctx, r.env.Client, ref)
	if set == nil || set.Status.RestartsCountTowardsMax == 0 {
		return err
	}
	const path = "/status/restartsCountTowardsMax"
	counted := set.Status.RestartsCountTowardsMax
	err = r.env.Client.PatchStatus(ctx, ref, []kube.PatchOp{kube.Expect(path, counted), kube.Set(path, max(counted-count, 0))})
	if err != nil {
		return errors.Join(errors.New("cannot give the job its restarts back"), err)
	}
	r.env.Record(ctx, kube.JobEvent{
		Job: j.ref(), Cause: fmt.Sprint(set.Status.Restarts, counted), Type: corev1.EventTypeNormal, Reason: "RestartsRefunded",
		Message: fmt.Sprintf("%d of the job's restarts no longer count, since it had crashed on a node that is suspect.", min(count, counted)),
	})
	return nil
}
