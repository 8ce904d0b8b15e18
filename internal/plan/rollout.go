package plan

import (
	"maps"
	"slices"
	"strings"
	"time"

	"example.com/training-operator/internal/components"
	"example.com/training-operator/internal/condition"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/pebble"
	"example.com/training-operator/internal/pki"
	"example.com/training-operator/internal/podhealth"
	"example.com/training-operator/internal/snapshot"
)

const (
	// rolloutTime is how long a hook waits for pods, counted from the rollout's
	// start, so that the next hook does not wait all over again.
	rolloutTime = 2 * time.Minute
	// handoverTime lets kube-proxy take old pods out of the Service.
	handoverTime = 1500 * time.Millisecond
	// reactionTime is how long Kubernetes' controllers may take to act on a change.
	reactionTime = 3 * time.Second
	// SettleTime is how long a change may take to reach the API server's caches, the controller's, and kube-proxy.
	SettleTime = 15 * time.Second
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

func (p *planner) phaseOf(c *Component) phase {
	switch {
	case !kube.RolledOut(c.Deployment):
		return rolling
	case len(c.Draining) == 0:
		return settled
	case len(p.handedOver(c)) < len(c.Draining):
		return handingOver
	}
	return draining
}

// handedOver returns the draining pods that the Service no longer leads to.
func (p *planner) handedOver(c *Component) []string {
	named := strings.Fields(pki.BundleComment(c.Store.Bundle()))
	return slices.DeleteFunc(slices.Sorted(maps.Keys(c.Draining)), func(pod string) bool {
		return p.since(c.Draining[pod]) < handoverTime && !slices.Contains(named, pod)
	})
}

// nextBundleComment lists the old pods in the caBundle, since any change there makes the API server reconnect.
// It does so for each in turn: with several replicas, the first one's grace may be over before the rollout is.
func (p *planner) nextBundleComment(c *Component) string {
	named, pods := strings.Fields(pki.BundleComment(c.Store.Bundle())), p.handedOver(c)
	// With no other pod to go to, the open connections are the only ones that work.
	if len(c.ReadyPods()) == 0 || !slices.ContainsFunc(pods, func(pod string) bool { return !slices.Contains(named, pod) }) {
		return ""
	}
	return strings.Join(pods, " ")
}

func (p *planner) since(t time.Time) time.Duration { return p.snap.Time.Sub(t) }

func (p *planner) wait(c condition.Condition) { p.Waiting = append(p.Waiting, c) }

// learnFromFault records that an image must be started in another way, if its pod has shown that.
func (p *planner) learnFromFault(c *Component) {
	if c.phase != rolling || c.Deployment == nil {
		return
	}
	fault, traits := c.Fault(), c.traits()
	if fault == nil || fault.Pod == nil || components.ImageOf(*fault.Pod) != traits.Image || components.AnnotationsOf(c.Deployment).Traits(traits.Image) != traits {
		return
	}
	cfg := p.Renderer.Config
	line := pebble.CrashLine(fault.Detail)
	if launch, next := traits.Launch.After(fault); next {
		traits.Launch = launch
	} else if fault.Cause == podhealth.Crashed && strings.HasPrefix(line, "flag provided but not defined") && c.RatesIn(cfg, true) != c.RatesIn(cfg, false) &&
		(strings.Contains(line, "kube-api-") || strings.Contains(line, "-threads")) {
		traits.NoRateFlags = true
	} else {
		return
	}
	c.Spec.Record(traits)
}

// checkPods judges the pods of a Deployment that is as it should be.
func (p *planner) checkPods(c *Component) {
	if p.planLeaseRelease(c) || p.checkFrozen(c) {
		return
	}
	oldPodsMatter := c.Spec.Certificates.Overlap || len(c.Spec.Withheld) > 0
	switch {
	case c.phase == rolling:
		p.checkRollout(c)
	case c.phase != settled && oldPodsMatter, c.phase == handingOver:
		p.wait(c.condition(condition.RollingOut))
	default:
		p.checkLeader(c)
	}
}

func (p *planner) checkRollout(c *Component) {
	fault := c.Fault()
	justRepaired := p.since(p.history.LastRepair) < reactionTime
	switch {
	case fault == nil:
		if p.since(c.Began()) < rolloutTime || p.since(p.history.LastRepair) < SettleTime || p.since(p.history.Began) < reactionTime {
			p.wait(p.progress(c, condition.RollingOut))
		} else {
			p.report(c.condition(condition.NotReady))
		}
	// What this hook repaired may have been the cause, and Kubernetes is slow to try again.
	case fault.Pod == nil && justRepaired, fault.Pod != nil && p.history.Deleted[fault.Pod.UID]:
		p.wait(c.condition(condition.RollingOut))
	case fault.Pod != nil && !p.history.LastRepair.IsZero() && !p.history.ReplacedPod[c.ID] && fault.Pod.Spec.NodeName != "" &&
		fault.Pod.CreationTimestamp.Time.Before(p.history.Began.Add(-time.Second)):
		p.Steps = append(p.Steps, Step{StepID: StepID{Delete, c.Ref(kube.Pod, fault.Pod.Name)}, Stage: Pods, Verb: kube.Deleted, Component: c, Live: &fault.Pod.ObjectMeta})
	case fault.Pod != nil && p.since(fault.Pod.CreationTimestamp.Time) < fault.Patience:
		waiting := c.condition(condition.RollingOut)
		// Every pod is unscheduled for a moment.
		if fault.Cause != podhealth.NotScheduled || p.since(fault.Pod.CreationTimestamp.Time) > reactionTime {
			waiting.Reason, waiting.Fault = condition.AwaitingPod, fault
		}
		p.wait(waiting)
	default:
		p.report(p.explain(c, fault))
	}
}

// explain adds to a fault what its remedy depends on.
func (p *planner) explain(c *Component, fault *podhealth.Fault) condition.Condition {
	// A controller whose Lease was deleted, and cannot be made again, exits for want of it.
	if c.Lease == nil && fault.Cause == podhealth.Crashed && strings.Contains(pebble.CrashLine(fault.Detail), "leader election lost") {
		return c.NoLeader()
	}
	found := c.condition(condition.PodFault)
	found.Fault, found.Image = fault, c.Spec.Image
	for _, pod := range c.ReadyPods() {
		found.Serving = found.Serving || fault.Pod == nil || pod.UID != fault.Pod.UID
	}
	// A controller that crashes on a stored job has taken the Lease first.
	if fault.Cause == podhealth.Crashed && fault.Container == components.Container && c.Lease != nil && !found.Serving {
		answer, _ := p.askOf(snapshot.InvalidJobs, c.Instance)
		found.Jobs = answer.Jobs
	}
	return found
}

// recentCrash returns the last failure of a controller that may be running again.
func (p *planner) recentCrash(c *Component) *podhealth.Fault {
	for _, pod := range c.Pods {
		container := kube.Container(pod, components.Container)
		if fault := c.LastFailure(pod, container); fault != nil && p.since(kube.LastEnd(container).FinishedAt.Time) < snapshot.CrashMemory {
			return fault
		}
	}
	return nil
}

// progress is the status to show while waiting. A crash loop keeps its own, so that it is one steady status.
func (p *planner) progress(c *Component, reason condition.Reason) condition.Condition {
	if crash := p.recentCrash(c); crash != nil {
		return p.explain(c, crash)
	}
	return c.condition(reason)
}
