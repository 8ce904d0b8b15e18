package explain

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"example.com/training-operator/internal/jobs"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/queues"
)

// This file finds what stopped a job from outside. The other ranks then crash, and are not to blame.

const (
	// heartbeatGrace is how long a node may have been dead when it is marked unreachable.
	heartbeatGrace = time.Minute
	// eventLifetime is the API server's default.
	eventLifetime = time.Hour
)

// disruptionOf says who has stopped a pod, or that its node is lost.
func (in *inspector) disruptionOf(ctx context.Context, p *corev1.Pod) (finding, error) {
	if p.Spec.NodeName != "" && !kube.Ended(p.Status.Phase) {
		if in.nodes == nil {
			var err error
			if in.nodes, err = in.Client.Nodes(ctx); err != nil {
				return finding{}, err
			}
		}
		if since, lost := in.nodes.Unreachable[p.Spec.NodeName]; lost {
			return in.nodeLost(p, since), nil
		}
	}
	return disruptionIn(p), nil
}

func (in *inspector) nodeLost(p *corev1.Pod, since time.Time) finding {
	f := found(NodeLost, "node %s, which holds pod %s, has been unreachable since %s", p.Spec.NodeName, p.Name, stamp(since))
	byHand := fmt.Sprintf("If the node is off, and so writes no more checkpoints, this has its pods replaced, every other workload's too: "+
		"kubectl taint node %s node.kubernetes.io/out-of-service=nodeshutdown:NoExecute", p.Spec.NodeName)
	switch {
	case in.nodes.MostlyLost():
		f.remedy = "Most nodes are unreachable, so nothing is replaced. Check the network between them and the control plane."
	case in.Config.LostNodeTimeout > 0:
		f.remedy = fmt.Sprintf("Wait: the charm has the pod replaced when the node has been unreachable for %s, as lost-node-timeout says.", in.Config.LostNodeTimeout)
	default:
		f.remedy = fmt.Sprintf("Bring the node back, or have the charm replace the pods of jobs on lost nodes: juju config %s lost-node-timeout=60s. %s", in.App.Name, byHand)
	}
	f.at = since.Add(-heartbeatGrace)
	return f
}

// disruptionIn reads the condition that Kubernetes gives a pod before it deletes it.
func disruptionIn(p *corev1.Pod) (f finding) {
	c := kube.PodCondition(p, corev1.DisruptionTarget)
	switch node := p.Spec.NodeName; {
	case c.Status != corev1.ConditionTrue:
		return f
	case c.Reason == corev1.PodReasonPreemptionByScheduler:
		f = preemptedByScheduler(p.Name)
	case c.Reason == "EvictionByEvictionAPI":
		f = found(Evicted, "pod %s was evicted from node %s, as by a drain, which is no fault of the job", p.Name, node)
	case c.Reason == "DeletionByTaintManager":
		f = found(Evicted, "pod %s was evicted by a taint on node %s, which is no fault of the job", p.Name, node)
	case c.Reason == "DeletionByPodGC", c.Reason == kube.NodeLost:
		f = lostWithNode(p)
	case c.Reason == kube.NodeFault:
		f = nodeFault(p, "%s", c.Message)
	case c.Reason == kube.Moved:
		f = found(Evicted, "%s", c.Message)
	default:
		return f
	}
	f.at = c.LastTransitionTime.Time
	return f.advise("Wait: the job's controller replaces the pod.")
}

func lostWithNode(p *corev1.Pod) finding {
	return found(NodeLost, "pod %s was lost with node %s, which is no fault of the job", p.Name, p.Spec.NodeName)
}

func preemptedByScheduler(pod string) finding {
	return found(Preempted, "the scheduler preempted pod %s for one of higher priority, which is no fault of the job", pod)
}

// replacement explains ranks that have crashed once, just when another's pod was replaced.
// A crash restarts a container, so only a stop from outside brings a new pod.
func (e evidence) replacement() (f finding) {
	const slowestStart, sameTime = 10 * time.Second, 2 * time.Minute
	if crash := e.live; crash.Cause == Crash && e.newest.Sub(e.oldest) > slowestStart && e.newest.After(crash.started) && e.newest.Sub(crash.at).Abs() < sameTime {
		f = found(Evicted, "a pod was evicted or deleted, as by a drain, and has been replaced. Other ranks lost their peer and restart, which is no fault of the job")
		f.remedy = "Wait: the ranks meet again."
	}
	return f
}

// afterFailure words a disruption as the end of a job.
func (v Verdict) afterFailure(f finding) finding {
	return f.advise(strings.TrimSpace("Submit the job again; it needs no correction. " + v.Kind.SurviveEviction))
}

// failedPods is how the v1 operator says that a pod has failed, or was being deleted.
const failedPods = "replica(s) failed"

var exitedWith = regexp.MustCompile(`exited with code [1-9]`)

// vanishedPod explains a v1 job that failed for a pod which is gone by now, and
// has left no condition to read. crash is the first of the other ranks to end.
func (in *inspector) vanishedPod(ctx context.Context, j Verdict, crash finding, pods, troubled int) (finding, error) {
	unexplained := crash.Cause == OtherFailure && troubled == 0
	if j.State != jobs.Failed || !strings.Contains(j.Failure, failedPods) || int64(pods) >= j.Pods || crash.Cause != Crash && !unexplained {
		return finding{}, nil
	}
	// The operator records each exit until the job has failed, and then that. A large job's events are dropped before either.
	var exited, recorded bool
	f := found(Evicted, "a pod was evicted or deleted while it ran, as by a drain, and the job failed for that and by no fault of its own")
	err := kube.Search(ctx, in.Client, kube.Event, kube.Selector{Namespace: j.Namespace}, func(e *corev1.Event) error {
		about := e.InvolvedObject
		switch {
		case about.UID == j.UID:
			exited = exited || exitedWith.MatchString(e.Message)
			recorded = recorded || strings.Contains(e.Message, failedPods)
		case about.Kind != kube.Pod.Name || !j.namesPod(about.Name) || e.LastTimestamp.Sub(j.Changed).Abs() > time.Minute:
		case e.Reason == "Preempted":
			f = preemptedByScheduler(about.Name)
		}
		return nil
	})
	crashedLater := crash.at.After(j.Changed)
	unrecordedCrash := !recorded && !crashedLater && (crash.Cause == Crash || in.Now().Sub(j.Changed) > eventLifetime)
	if err != nil || exited || unrecordedCrash {
		return finding{}, err
	}
	return j.afterFailure(f), nil
}

var rankSuffix = regexp.MustCompile(`^-[a-z]+(-\d+)?$`)

// namesPod reports whether a name is JOB-ROLE-INDEX.
func (v Verdict) namesPod(name string) bool {
	suffix, own := strings.CutPrefix(name, v.Name)
	return own && rankSuffix.MatchString(suffix)
}

// withTerminatingPod names one that keeps GPUs from a pod that has no node.
func (in *inspector) withTerminatingPod(ctx context.Context, f finding) (finding, error) {
	if !strings.Contains(f.summary, "Insufficient") {
		return f, nil
	}
	var holder *queues.Pod
	err := kube.Search(ctx, in.Client, kube.Pod, kube.Selector{Fields: queues.LivePods}, func(stored *queues.StoredPod) error {
		if pod := stored.Pod(); holder == nil && pod != nil && pod.Terminating && pod.Node != "" && len(pod.GPUs) > 0 {
			holder = pod
		}
		return nil
	})
	if holder != nil {
		f.summary = holder.Lingers() + ", and " + f.summary
	}
	return f, err
}
