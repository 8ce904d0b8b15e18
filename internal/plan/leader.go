package plan

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"example.com/training-operator/internal/components"
	"example.com/training-operator/internal/condition"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/podhealth"
	"example.com/training-operator/internal/snapshot"
)

// The controllers renew their Lease every 2 seconds, exit after 10 without
// success, and take another's 15 seconds after they saw it change.
const (
	renewDeadline = 10 * time.Second
	leaseDuration = 15 * time.Second
	// confirmTime is how long a Lease that looks old is watched, in case it is a node's clock that is wrong.
	confirmTime = 3 * time.Second
	// electionTime allows for a Lease to expire, and for the next attempt to take it.
	electionTime = 25 * time.Second
	// stableTime is how long a controller that has crashed must lead before it is believed.
	stableTime = 10 * time.Second
)

// holderAmong returns the pod whose controller holds the Lease, or nil.
func (c *Component) holderAmong(pods []corev1.Pod) *corev1.Pod {
	host, _, _ := strings.Cut(c.Holder(), "_")
	if host == "" {
		return nil
	}
	// On its node's network a pod has the node's host name, which need not be the node's name.
	onHost := func(pod corev1.Pod) bool {
		return pod.Spec.HostNetwork && !strings.HasPrefix(host, c.Base+"-") && c.Lease.Spec.AcquireTime != nil && !pod.CreationTimestamp.After(c.Lease.Spec.AcquireTime.Time)
	}
	short := func(name string) string { name, _, _ = strings.Cut(strings.ToLower(name), "."); return name }
	for _, match := range []func(corev1.Pod) bool{
		// A host name is cut to 63 characters.
		func(pod corev1.Pod) bool {
			return pod.Name == host || len(host) >= 62 && strings.HasPrefix(pod.Name, host)
		},
		func(pod corev1.Pod) bool { return onHost(pod) && short(pod.Spec.NodeName) == short(host) },
		func(pod corev1.Pod) bool {
			return onHost(pod) && len(c.Pods) <= 1
		},
	} {
		if i := slices.IndexFunc(pods, match); i >= 0 {
			return &pods[i]
		}
	}
	return nil
}

// HasLeader reports whether one of the wanted pods holds the Lease.
func (c *Component) HasLeader() bool { return c.holderAmong(c.Pods) != nil }

func (c *Component) renewed() time.Time {
	if c.Lease == nil || c.Lease.Spec.RenewTime == nil {
		return time.Time{}
	}
	return c.Lease.Spec.RenewTime.Time
}

func (c *Component) acquired() time.Time {
	if c.Lease == nil || c.Lease.Spec.AcquireTime == nil {
		return time.Time{}
	}
	return c.Lease.Spec.AcquireTime.Time
}

// silentFor reports whether the Lease has surely not been renewed for so long.
func (p *planner) silentFor(c *Component, d time.Duration) bool {
	watched := p.since(c.LeaseSince)
	return watched >= d || watched >= confirmTime && !c.LeaseRenewed && p.since(c.renewed()) >= d
}

// holderEnded reports whether the process that holds the Lease is known to be no more.
func (p *planner) holderEnded(c *Component) bool {
	pod := c.holderAmong(c.Running)
	if pod == nil {
		// One that was force-deleted, or is on a lost node, may still run: its Lease must expire.
		return c.holderAmong(c.Ended) != nil || p.silentFor(c, leaseDuration)
	}
	container := kube.Container(*pod, components.Container)
	end := kube.LastEnd(container)
	// A container's times are in whole seconds.
	return end != nil && c.renewed().Before(end.FinishedAt.Add(time.Second)) && (container.State.Running == nil || c.acquired().Before(end.FinishedAt.Time))
}

// planLeaseRelease saves the next controller the wait for a Lease that none gives up by itself.
func (p *planner) planLeaseRelease(c *Component) bool {
	ref := c.Ref(kube.Lease, c.LeaseName)
	// With no container to take it, a crash loop would only be written to.
	anyRuns := slices.ContainsFunc(c.Pods, func(pod corev1.Pod) bool { return kube.Container(pod, components.Container).State.Running != nil })
	if c.Holder() == "" || p.history.failure(ReleaseLease, ref) != nil || !anyRuns && c.holderAmong(c.Ended) == nil || !p.holderEnded(c) {
		return false
	}
	p.Steps = append(p.Steps, Step{
		StepID: StepID{ReleaseLease, ref}, Stage: Pods, Verb: kube.Updated, Fields: []string{"spec.holderIdentity"}, Component: c, Live: &c.Lease.ObjectMeta,
	})
	return true
}

// checkFrozen reports a controller that runs and holds the Lease, but has stopped renewing it.
func (p *planner) checkFrozen(c *Component) bool {
	pod := c.holderAmong(c.Pods)
	if pod == nil || kube.Container(*pod, components.Container).State.Running == nil || p.holderEnded(c) {
		return false
	}
	switch {
	// It gets the rest of its deadline to make use of a repair, or to exit.
	case p.silentFor(c, renewDeadline) && p.since(p.history.LastRepair) > SettleTime:
		frozen := c.condition(condition.Unresponsive)
		frozen.Object = c.Ref(kube.Pod, pod.Name)
		p.report(frozen)
	case p.silentFor(c, renewDeadline) || !c.LeaseRenewed && p.since(c.renewed()) > renewDeadline/2:
		// The status stays as it is until this is certain.
		p.wait(c.condition(condition.Checking))
	default:
		return false
	}
	return true
}

func (p *planner) verifiedHolder(c *Component) string {
	return cmp.Or(p.history.Verified[c.ID], p.stored.Verified[c.ID])
}

// checkLeader judges a component whose wanted pods are all ready.
func (p *planner) checkLeader(c *Component) {
	crash := p.recentCrash(c)
	switch {
	case c.LeaseName == "":
		c.Ready = true
	case !c.HasLeader() || p.holderEnded(c):
		p.awaitElection(c, crash)
	case c.IsManager():
		p.checkReport(c)
	case p.verifiedHolder(c) == c.Holder():
		c.Ready = true
	case crash != nil && p.since(c.acquired()) < stableTime && p.since(p.history.Began) < electionTime+stableTime:
		p.wait(p.explain(c, crash))
	default:
		c.unverified = true
	}
}

// NoLeader is the condition of a component whose Lease none of its pods holds.
func (c *Component) NoLeader() condition.Condition {
	found := c.condition(condition.NoLeader)
	found.Object = c.Ref(kube.Lease, c.LeaseName)
	return found
}

func (p *planner) awaitElection(c *Component, crash *podhealth.Fault) {
	lastChance := slices.MaxFunc([]time.Time{c.Began(), c.renewed(), p.history.LastRepair, p.history.Began.Add(5*time.Second - electionTime)}, time.Time.Compare)
	// The second bound is for a stranger that goes on renewing the Lease.
	overdue := p.since(lastChance) > electionTime || p.since(c.Began()) > rolloutTime && p.since(p.history.Began) > 2*electionTime
	switch {
	case !overdue && c.Lease == nil:
		p.wait(c.condition(condition.AwaitingLease))
	case !overdue:
		p.wait(p.progress(c, condition.AwaitingLease))
	case crash != nil && c.Lease != nil:
		p.report(p.explain(c, crash))
	default:
		p.report(c.NoLeader())
	}
}

// planVerification comes last: a job passes the webhooks of other components too.
func (p *planner) planVerification() {
	busy := len(p.Waiting) > 0 || len(p.runnableSteps()) > 0
	for _, c := range p.Components {
		if err := p.history.Failed[c.verification()]; err != nil && c.unverified {
			p.reportUnverified(c, err)
		} else if !busy && p.awaitsTestJob(c) {
			p.Steps = append(p.Steps, Step{StepID: c.verification(), Stage: Pods, Component: c})
		}
	}
}

func (c *Component) verification() StepID { return StepID{Verify, c.Ref(kube.Lease, c.LeaseName)} }

// awaitsTestJob reports whether a component gets one as soon as nothing else is left to do.
func (p *planner) awaitsTestJob(c *Component) bool {
	isDown := func(id string) bool {
		required := p.component(id)
		return required == nil || !required.Ready && !required.unverified
	}
	return c.unverified && p.history.Failed[c.verification()] == nil && !slices.ContainsFunc(c.Requires, isDown)
}

func (p *planner) reportUnverified(c *Component, err error) {
	found, isCondition := err.(condition.Condition)
	if !isCondition {
		found = failureOf(c, err)
	}
	if found.Reason == condition.NotReconciling {
		answer, _ := p.askOf(snapshot.InvalidJobs, c.Instance)
		found.Jobs = answer.Jobs
	}
	p.report(found)
}
