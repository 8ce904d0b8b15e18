package recovery

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/manager/api"
	"example.com/training-operator/internal/manager/control"
	"example.com/training-operator/internal/queues"
	"example.com/training-operator/internal/runtimes"
)

// LostNodes ends the pods of jobs on unreachable nodes, which would otherwise stay Terminating for ever.
func LostNodes(ctx context.Context, env *control.Env) error {
	r := &lostNodes{env: env}
	return env.Run(ctx, control.Reconciler{Name: "lost-nodes", Reconcile: r.reconcile, Watch: func(ctx context.Context, queue control.Queue) {
		env.OnSettings(ctx, func() { queue.Add(control.Only) })
		// Nodes that fall silent together are marked one after another.
		env.Nodes.OnChange(ctx, func(string, *queues.Node) { queue.AddAfter(control.Only, batchTime) })
	}})
}

const (
	batchTime = 200 * time.Millisecond
	// recheckInterval finds a pod that has come to a lost node since, as one that tolerates every taint can.
	recheckInterval = time.Minute
	// placedTimeout stands in for lost-node-timeout: Kueue gives a placed job another node only once its pod on the lost one is gone.
	placedTimeout = 2 * time.Minute
	evictionPoll  = 5 * time.Second

	restartsOption = "job-restarts"
)

type lostNodes struct {
	env *control.Env
	// looked is set after this process's first look at the nodes.
	looked bool
}

func (r *lostNodes) reconcile(ctx context.Context, _ string) (again time.Time, err error) {
	nodes := kube.Nodes{Unreachable: map[string]time.Time{}}
	for node := range r.env.Nodes.All() {
		nodes.Total++
		if !node.UnreachableSince.IsZero() {
			nodes.Unreachable[node.Name] = node.UnreachableSince
		}
	}
	outageEnded := r.noteOutage(nodes)
	if nodes.MostlyLost() || len(nodes.Unreachable) == 0 {
		return time.Time{}, nil
	}
	again = r.env.Clock.Now().Add(recheckInterval)
	for node, since := range nodes.Unreachable {
		due, failure := r.clear(ctx, node, since, outageEnded)
		again = kube.Earlier(again, due)
		err = errors.Join(err, failure)
	}
	return again, err
}

// noteOutage returns when the last one ended, or zero if every node has come back since.
func (r *lostNodes) noteOutage(nodes kube.Nodes) (ended time.Time) {
	r.env.Report.Update(func(report *api.Report, isFirst bool) {
		// The first manager cannot know that there was none.
		wasOutage := isFirst && !r.looked || report.Outage != nil && report.Outage.Ended.IsZero()
		switch {
		case nodes.MostlyLost():
			report.Outage = &api.Outage{Unreachable: len(nodes.Unreachable)}
		case len(nodes.Unreachable) == 0:
			report.Outage = nil
		case wasOutage:
			report.Outage = &api.Outage{Ended: r.env.Clock.Now().UTC().Truncate(time.Second)}
		}
		if report.Outage != nil {
			ended = report.Outage.Ended
		}
	})
	r.looked = true
	return ended
}

// clear ends those of a node's pods that are due, and returns when the next one is.
func (r *lostNodes) clear(ctx context.Context, node string, since, outageEnded time.Time) (next time.Time, err error) {
	pods, err := kube.ListByField[corev1.PodList](ctx, r.env.Client, kube.Pod, "", "spec.nodeName="+node)
	owners := newOwners(r.env)
	for i := range pods.Items {
		pod := &pods.Items[i]
		wait, option := Patience(r.env.Settings().Settings, pod)
		if option == "" || !holdsUpItsJob(pod) {
			continue
		}
		job, failure := owners.jobOf(ctx, &pod.ObjectMeta)
		if err = errors.Join(err, failure); job == nil {
			continue
		}
		due := slices.MaxFunc([]time.Time{since, outageEnded, pod.CreationTimestamp.Time}, time.Time.Compare).Add(wait)
		if due.After(r.env.Clock.Now()) {
			next = kube.Earlier(next, due)
			continue
		}
		// Kubernetes slows its evictions, or stops them, when many nodes of a zone are lost.
		if option == restartsOption && pod.DeletionTimestamp == nil && !kube.Ended(pod.Status.Phase) && pod.Status.Phase != corev1.PodUnknown {
			timeout := r.env.Settings().LostNodeTimeout
			if timeout == 0 || due.Add(timeout-wait).After(r.env.Clock.Now()) {
				next = kube.Earlier(next, r.env.Clock.Now().Add(evictionPoll))
				continue
			}
			option = "lost-node-timeout"
		}
		message := fmt.Sprintf("Force-deleting pod %s: node %s has been unreachable since %s, and option %s has the pod replaced",
			pod.Name, node, since.UTC().Format(time.RFC3339), option)
		err = errors.Join(err, r.end(ctx, *job, pod, message))
	}
	return next, err
}

func holdsUpItsJob(pod *corev1.Pod) bool {
	stopped := kube.Ended(pod.Status.Phase) || pod.Status.Phase == corev1.PodUnknown
	// Only a finalizer keeps such a pod.
	forceDeleted := stopped && pod.DeletionGracePeriodSeconds != nil && *pod.DeletionGracePeriodSeconds == 0
	// A pod that has ended blocks nothing, unless the manager marked it as lost and was cut off before deleting it.
	done := kube.Ended(pod.Status.Phase) && pod.DeletionTimestamp == nil && kube.PodCondition(pod, corev1.DisruptionTarget).Reason != kube.NodeLost
	return !forceDeleted && !done
}

// Patience returns how long a pod may stay on an unreachable node, and by which option. That is empty for ever.
func Patience(settings api.Settings, pod *corev1.Pod) (wait time.Duration, option string) {
	timeout := settings.LostNodeTimeout
	if timeout == 0 && settings.Queues != nil && settings.Queues.Spec.Places() && pod.Labels[queues.PodSetLabel] != "" {
		return placedTimeout, "placement"
	}
	// Upstream's Job replaces a pod when Kubernetes evicts it. A restart as a whole needs it to be gone by then.
	eviction, evicted := evictedAfter(pod)
	if evicted && pod.Labels[runtimes.RestartsWholeLabel] != "" && (timeout == 0 || eviction < timeout) {
		return eviction, restartsOption
	}
	if timeout > 0 {
		return timeout, "lost-node-timeout"
	}
	return 0, ""
}

// evictedAfter returns how long a pod tolerates an unreachable node, unless that is for ever.
func evictedAfter(pod *corev1.Pod) (time.Duration, bool) {
	for _, t := range pod.Spec.Tolerations {
		if (t.Key == corev1.TaintNodeUnreachable || t.Key == "") && (t.Effect == corev1.TaintEffectNoExecute || t.Effect == "") {
			if t.TolerationSeconds == nil || *t.TolerationSeconds > math.MaxInt32 {
				return 0, false
			}
			return time.Duration(*t.TolerationSeconds) * time.Second, true
		}
	}
	return 0, true
}

// end does for one pod what Kubernetes does when its Node is deleted.
func (r *lostNodes) end(ctx context.Context, job kube.Job, pod *corev1.Pod, message string) error {
	// The Event goes first, in case the manager is cut off.
	r.env.Record(ctx, kube.JobEvent{Job: job, Cause: string(pod.UID), Type: corev1.EventTypeWarning, Reason: kube.NodeLost, Message: message})
	// A Job lets go only of a pod that has ended. The v1 operator would fail
	// a job for that, and also for a running pod that is being deleted.
	phase := corev1.PodUnknown
	if slices.Contains(pod.Finalizers, batchv1.JobTrackingFinalizer) {
		phase = corev1.PodFailed
	}
	if !kube.Ended(pod.Status.Phase) {
		if err := r.env.Client.MarkDisrupted(ctx, pod, phase, kube.NodeLost, message); err != nil && !apierrors.IsNotFound(err) {
			return err
		}
	}
	_, err := r.env.Client.ForceDelete(ctx, pod)
	return err
}
