package status

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"example.com/training-operator/internal/components"
	"example.com/training-operator/internal/condition"
	"example.com/training-operator/internal/juju"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/pebble"
	"example.com/training-operator/internal/podhealth"
)

// withoutManager follows a fault that leaves no manager at work.
const withoutManager = " (until then jobs for a queue are refused, and time limits and lost nodes wait)"

func aboutController(c condition.Condition) juju.Status {
	status := controllerStatus(c)
	isDown := slices.Contains([]condition.Reason{condition.PodFault, condition.Unresponsive, condition.NotReady}, c.Reason) && !c.Serving
	if isDown && c.Component.IsManager() {
		status.Message += withoutManager
	}
	return status
}

func controllerStatus(c condition.Condition) juju.Status {
	in := c.Component
	switch c.Reason {
	case condition.Applying:
		return juju.Status{State: juju.Maintenance, Message: "applying Kubernetes objects"}
	case condition.RollingOut, condition.Checking:
		return waiting("waiting for pods: %s", in.Title)
	case condition.AwaitingLease:
		return waiting("waiting for a pod to take the Lease: %s", in.Title)
	case condition.AwaitingPod:
		return waiting("waiting in case this passes: %s", podFault(c))
	case condition.PodFault:
		text := juju.Line(podFault(c), 500)
		if c.Serving {
			text += " (an earlier pod still serves)"
		}
		return blocked("%s", text)
	case condition.NotReady:
		return waiting("the %s is not ready after 2 minutes; see: kubectl -n %s describe deployment %s", in.Title, in.Model, in.Base)
	case condition.Unresponsive:
		return blocked("the %s is unresponsive: pod %s has stopped renewing its Lease; it is restarted if that lasts, or run the restart action", in.Title, c.Object.Name)
	case condition.NoLeader:
		return blocked("no pod of the %s holds %s, so no job is run; check quotas and policies on Leases, and: kubectl -n %s logs deployment/%s", in.Title, c.Object, in.Model, in.Base)
	case condition.NotReconciling:
		if len(c.Jobs) > 0 {
			return blocked("the %s runs no job: %s", in.Title, invalidJobs(c))
		}
		return waiting("the %s has not reconciled a test job; it may be catching up, or see: kubectl -n %s logs deployment/%s", in.Title, in.Model, in.Base)
	case condition.InvalidJobs:
		return blocked("the %s cannot run a stored job: %s", in.Title, invalidJobs(c))
	case condition.ProbeRefused:
		return note("a policy or quota refuses the charm's test %s, so it is checked less fully (the option labels may help): %s", c.Kind.Name, juju.Line(c.Err.Error(), 250))
	case condition.JobRefused:
		return blocked("a valid %s is refused: %v", c.Kind.Name, c.Err)
	case condition.WebhookUnreachable:
		return webhookFailure(c, c.Webhook)
	case condition.NoUnitImage:
		return blocked("the manager runs on the unit's image, and %s names none in a container charm; see whatever has changed it", c.Object)
	case condition.AwaitingManager:
		return waiting("waiting for the manager to apply the options")
	case condition.ManagerBehind:
		return waiting("the manager has not applied the options; see: kubectl -n %s logs deployment/%s", in.Model, in.Base)
	case condition.ManagerFails:
		return blocked("the manager cannot apply the queues, and keeps trying; correct what this names: %s", juju.Line(c.Err.Error(), 400))
	case condition.NoRuntime:
		return blocked("there is no %s for a %s to use; set trainer-runtimes, or create one", c.Object.Kind.Name, c.Kind.Name)
	}
	return blocked("%v", c)
}

func invalidJobs(c condition.Condition) string {
	text := fmt.Sprintf("%s is invalid (%s)", c.Jobs[0].Job, juju.Line(c.Jobs[0].Reason, 160))
	if more := len(c.Jobs) - 1; more > 0 {
		text += fmt.Sprintf(", as are %d more", more)
	}
	return text + "; have its owner correct it, or delete it and so lose that job"
}

// podFault puts the cause and the remedy first, since Kubernetes' own words can be long.
func podFault(c condition.Condition) string {
	in, fault := c.Component, c.Fault
	imageOption := cmp.Or(in.ImageOption, "its image")
	if fault.Container != "" && fault.Container != components.Container {
		return fmt.Sprintf("container %s, which was added to the %s pod, does not run; see whatever injects it, or deployment-patch: %s", fault.Container, in.Title, pebble.CrashLine(fault.Detail))
	}
	// A rollout needs room for a second pod.
	if c.Serving && kube.ContainsAny(fault.Detail, "exceeded quota", "Insufficient", "Too many pods") {
		return fmt.Sprintf("there is no room for the %s pod that a rollout surges by; make room, or replace it with a gap by deployment-patch={all: {spec: {strategy: {type: Recreate}}}}: %s", in.Title, fault.Detail)
	}
	switch fault.Cause {
	case podhealth.CannotPull:
		return fmt.Sprintf("cannot pull image %s; check %s and image-pull-secrets: %s", cmp.Or(kube.Container(*fault.Pod, components.Container).Image, c.Image), imageOption, fault.Detail)
	case podhealth.OutOfMemory:
		return fmt.Sprintf("the %s ran out of memory; raise memory-limit", in.Title)
	case podhealth.Unschedulable:
		if strings.Contains(fault.Detail, "free ports") {
			return fmt.Sprintf("the %s pod is unschedulable; with host-network, replicas needs as many nodes with its ports free: %s", in.Title, fault.Detail)
		}
		return fmt.Sprintf("the %s pod is unschedulable; check the nodes, node-selector, tolerations and the requests: %s", in.Title, fault.Detail)
	case podhealth.NotScheduled:
		return fmt.Sprintf("the %s pod is not scheduled: %s; exempt the model from whatever adds that", in.Title, fault.Detail)
	case podhealth.CannotCreatePod:
		return fmt.Sprintf("the cluster refuses to create the %s pod; %s: %s", in.Title, admissionRemedy(fault.Detail), fault.Detail)
	case podhealth.CannotMount:
		return fmt.Sprintf("the %s pod cannot mount a volume; create what it names, or correct deployment-patch: %s", in.Title, fault.Detail)
	case podhealth.NoSandbox:
		return fmt.Sprintf("the node cannot set up the %s pod; check its network plugin, free addresses and runtime: %s", in.Title, fault.Detail)
	case podhealth.CannotStart:
		return fmt.Sprintf("the %s cannot start; check %s and deployment-patch: %s", in.Title, imageOption, fault.Detail)
	case podhealth.FailsProbe:
		return fmt.Sprintf("the %s does not turn ready; see kubectl -n %s logs %s, and let the kubelet reach it: %s", in.Title, in.Model, fault.Pod.Name, fault.Detail)
	}
	line := juju.Line(pebble.CrashLine(fault.Detail), 200)
	switch {
	case len(c.Jobs) > 0:
		return fmt.Sprintf("the %s crashed: %s; %s", in.Title, line, invalidJobs(c))
	case strings.Contains(line, "exec format error"):
		return fmt.Sprintf("the %s's image is not for its node's architecture; set node-selector or %s", in.Title, imageOption)
	}
	return fmt.Sprintf("the %s crashed; see kubectl -n %s logs %s: %s", in.Title, in.Model, fault.Pod.Name, line)
}

func admissionRemedy(refusal string) string {
	switch {
	case strings.Contains(refusal, "PriorityClass"):
		return "create the PriorityClass, or correct priority-class"
	case kube.ContainsAny(refusal, "must specify", "per Container", "per Pod", "ratio"):
		return "set cpu-limit, memory-limit and the requests to what its quota or LimitRange demands"
	case strings.Contains(refusal, "quota"):
		return "raise the quota, or lower the requests or replicas"
	case strings.Contains(refusal, "failed calling webhook"):
		return "repair the webhook that it names"
	}
	return "satisfy the policy with labels or deployment-patch, or exempt the model"
}

// webhookFailure tells apart the ways in which the API server fails to call a webhook.
func webhookFailure(c condition.Condition, name string) juju.Status {
	text := c.Err.Error()
	switch {
	case kube.ContainsAny(text, "proxyconnect", `": Forbidden`, `": Bad Gateway`, `": Service Unavailable`, `": Gateway Time`, "Proxy Authentication"):
		return blocked("the API server calls webhook %s through its proxy; add .svc to its NO_PROXY", name)
	case kube.ContainsAny(text, "x509:", "tls:"):
		return blocked("the certificate of webhook %s is not trusted by the API server; run the diagnose action", name)
	case kube.ContainsAny(text, "Address is not allowed", "address is not allowed"):
		return blocked("the API server may not call the pod address of webhook %s; set host-network=true", name)
	case kube.ContainsAny(text, "No agent available", "konnectivity"):
		return waiting("the API server has no tunnel to the nodes for webhook %s; check its konnectivity agents", name)
	case kube.ContainsAny(text, "no such host", "server misbehaving"):
		return blocked("the API server cannot resolve the address of webhook %s; check its DNS and NO_PROXY", name)
	case kube.ContainsAny(text, "no endpoints", "connection refused", `" not found`):
		if in := c.Component; in.Component != nil && strings.Contains(text, "https://") && !strings.Contains(text, "."+in.Model+".svc") {
			return waiting("webhook %s has no endpoints, and is not the charm's; start its server, or delete its webhook configuration if that was uninstalled", name)
		}
		return waiting("webhook %s has no endpoints: its Service leads to no ready pod; run the diagnose action", name)
	case kube.ContainsAny(text, "deadline exceeded", "timeout:", "i/o timeout", "Timeout", "no route to host", "unreachable"):
		return blocked("network time-out calling webhook %s; let the API server reach the pod's webhook port (firewall, NetworkPolicy, mesh), or set host-network=true", name)
	case kube.ContainsAny(text, "EOF", "connection reset"):
		return blocked("the connection to webhook %s is cut; exempt its port from the mesh's mutual TLS, or see the pod's log", name)
	case kube.ContainsAny(text, "could not find the requested resource"):
		return blocked("the pod has no handler for webhook %s; use an image that supports this kind, or take it out of job-kinds", name)
	}
	return blocked("webhook %s fails; run the diagnose action: %s", name, text)
}
