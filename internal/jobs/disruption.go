package jobs

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	"training-operator/internal/kube"
)

// This file finds what stopped a job from outside. The other ranks then crash, and are not to blame.

const (
	// heartbeatGrace is how long a node may have been dead when it is marked unreachable.
	heartbeatGrace = time.Minute
	// eventLifetime is the API server's default.
	eventLifetime = time.Hour
)

// disruptionOf says who has stopped a pod, or that its node is lost.
func (in *inspector) disruptionOf(ctx context.Context, p *pod) (finding, error) {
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
	return p.disruption(), nil
}

func (in *inspector) nodeLost(p *pod, since time.Time) finding {
	f := found(NodeLost, "node %s, which holds pod %s, has been unreachable for %s", p.Spec.NodeName, p.Metadata.Name, duration.HumanDuration(max(0, in.Now().Sub(since))))
	byHand := fmt.Sprintf("If the node is off, and so writes no more checkpoints, this has its pods replaced, every other workload's too: "+
		"kubectl taint node %s node.kubernetes.io/out-of-service=nodeshutdown:NoExecute", p.Spec.NodeName)
	switch {
	case in.nodes.MostlyLost():
		f.remedy = "Most nodes are unreachable, so nothing is replaced. Check the network between them and the control plane."
	case in.LostNodeTimeout > 0:
		f.remedy = fmt.Sprintf("Wait: the charm has the pod replaced when the node has been unreachable for %s, as lost-node-timeout says.", in.LostNodeTimeout)
	default:
		f.remedy = fmt.Sprintf("Bring the node back, or have the charm replace the pods of jobs on lost nodes: juju config %s lost-node-timeout=60s. %s", in.App, byHand)
	}
	f.at = since.Add(-heartbeatGrace)
	return f
}

// disruption reads the condition that Kubernetes gives a pod before it deletes it.
func (p *pod) disruption() (f finding) {
	for _, c := range p.Status.Conditions {
		if c.Type != string(corev1.DisruptionTarget) || c.Status != "True" {
			continue
		}
		switch name, node := p.Metadata.Name, p.Spec.NodeName; c.Reason {
		case corev1.PodReasonPreemptionByScheduler:
			f = preemptedByScheduler(name)
		case "EvictionByEvictionAPI":
			f = found(Evicted, "pod %s was evicted from node %s, as by a drain, which is no fault of the job", name, node)
		case "DeletionByTaintManager":
			f = found(Evicted, "pod %s was evicted by a taint on node %s, which is no fault of the job", name, node)
		case "DeletionByPodGC", kube.NodeLost:
			f = found(NodeLost, "pod %s was lost with node %s, which is no fault of the job", name, node)
		}
		f.at = c.LastTransitionTime
	}
	if f.Cause != "" {
		f.remedy = "Wait: the job's controller replaces the pod."
	}
	return f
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
func (j Job) afterFailure(f finding) finding {
	f.remedy = strings.TrimSpace("Submit the job again; it needs no correction. " + j.Kind.SurviveEviction)
	return f
}

// failedPods is how the v1 operator says that a pod has failed, or was being deleted.
const failedPods = "replica(s) failed"

var exitedWith = regexp.MustCompile(`exited with code [1-9]`)

// vanishedPod explains a v1 job that failed for a pod which is gone by now, and
// has left no condition to read. crash is the first of the other ranks to end.
func (c *Cluster) vanishedPod(ctx context.Context, j Job, crash finding, pods []Pod) (finding, error) {
	unexplained := crash.Cause == OtherFailure && !slices.ContainsFunc(pods, func(p Pod) bool { return p.Troubled })
	if j.State != Failed || !strings.Contains(j.failure, failedPods) || int64(len(pods)) >= j.wantedPods || crash.Cause != Crash && !unexplained {
		return finding{}, nil
	}
	type event struct {
		InvolvedObject  struct{ Kind, Name, UID string }
		Reason, Message string
		LastTimestamp   time.Time
	}
	// The operator records each exit until the job has failed, and then that. A large job's events are dropped before either.
	var exited, recorded bool
	f := found(Evicted, "a pod was evicted or deleted while it ran, as by a drain, and the job failed for that and by no fault of its own")
	err := kube.Search(ctx, c.Client, kube.Event, kube.Selector{Namespace: j.Namespace}, func(e *event) error {
		about := e.InvolvedObject
		switch {
		case about.UID == string(j.uid):
			exited = exited || exitedWith.MatchString(e.Message)
			recorded = recorded || strings.Contains(e.Message, failedPods)
		case about.Kind != kube.Pod.Name || !j.namesPod(about.Name) || e.LastTimestamp.Sub(j.changed).Abs() > time.Minute:
		case e.Reason == "Preempted":
			f = preemptedByScheduler(about.Name)
		}
		return nil
	})
	crashedLater := crash.at.After(j.changed)
	unrecordedCrash := !recorded && !crashedLater && (crash.Cause == Crash || c.Now().Sub(j.changed) > eventLifetime)
	if err != nil || exited || unrecordedCrash {
		return finding{}, err
	}
	return j.afterFailure(f), nil
}

var rankSuffix = regexp.MustCompile(`^-[a-z]+(-\d+)?$`)

// namesPod reports whether a name is JOB-ROLE-INDEX.
func (j Job) namesPod(name string) bool {
	suffix, own := strings.CutPrefix(name, j.Name)
	return own && rankSuffix.MatchString(suffix)
}

var workloadKind = kube.Kind{Group: "kueue.x-k8s.io", Version: "v1beta2", Name: "Workload", Resource: "workloads", Namespaced: true}

// preemption explains a queued job that had been running.
func (c *Cluster) preemption(ctx context.Context, j Job) (f finding, err error) {
	type workload struct {
		Status struct{ Conditions []condition }
	}
	err = kube.Search(ctx, c.Client, workloadKind, kube.Selector{Namespace: j.Namespace, Labels: "kueue.x-k8s.io/job-uid=" + string(j.uid)}, func(w *workload) error {
		if i := slices.IndexFunc(w.Status.Conditions, func(c condition) bool { return c.Type == "Evicted" && c.Status == "True" && c.Reason == "Preempted" }); i >= 0 {
			f = found(WaitsInQueue, "Kueue preempted the job, which is no fault of it, and it waits again in the queue %q: %s", j.queue, w.Status.Conditions[i].Message)
			f.remedy = "Wait: Kueue starts it again when there is quota. What it has not saved in a checkpoint is done again."
		}
		return nil
	})
	return f, err
}
