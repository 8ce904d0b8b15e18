package explain

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"example.com/training-operator/internal/nodehealth"
	"example.com/training-operator/internal/runs"
	"example.com/training-operator/internal/runs/suspects"
)

// This file puts the blame on a node, where that is due.

func nodeFault(p *corev1.Pod, format string, args ...any) finding {
	f := found(NodeFault, format, args...)
	f.node = p.Spec.NodeName
	return f.advise(fmt.Sprintf("Ask an administrator to check the GPUs, the device plugin and the container runtime of node %s. "+
		"The job needs no correction, unless it names that node, or a RuntimeClass that no node has.", f.node))
}

// NodeFaultOf says what a job holds against the node of a pod that was rejected or cannot start, if that is so.
func NodeFaultOf(p *corev1.Pod, sightings []*Sighting) string {
	if p.Status.Phase == corev1.PodFailed && nodehealth.IsRejection(p.Status.Reason) {
		return "had a pod rejected there with " + p.Status.Reason
	}
	isSetUp := p.Status.PodIP != "" && !p.Spec.HostNetwork || slices.ContainsFunc(slices.Concat(p.Status.InitContainerStatuses, p.Status.ContainerStatuses),
		func(c corev1.ContainerStatus) bool { return c.State.Running != nil || c.State.Terminated != nil })
	isWarned := slices.ContainsFunc(sightings, func(s *Sighting) bool { return s.About.UID == p.UID && nodehealth.LacksRuntime(s.warning.Message) })
	if isWarned && !isSetUp && p.Status.Phase != corev1.PodRunning {
		return "could not start a pod there, for lack of its container runtime"
	}
	return ""
}

// blamedNodes returns those that could explain a finding, the likeliest first.
func blamedNodes(f finding, attempts []runs.Attempt) (nodes []string) {
	if f.Cause != Crash && f.Cause != NodeFault && f.Cause != OtherFailure && f.Cause != None {
		return nil
	}
	if last := runs.LastEnded(attempts); last != nil && last.MayBlameNode() {
		nodes = append(nodes, last.Rank.Node)
	} else if f.Cause == None {
		// A pod that was moved after its crash has ended an attempt of its own.
		return runs.NodesOf(runs.Failures(attempts))
	}
	if f.node != "" {
		nodes = append(nodes, f.node)
	}
	return nodes
}

// blameNode points the remedy at a suspect node on which the job has failed.
func (v Verdict) blameNode(f finding, attempts []runs.Attempt, list suspects.List) finding {
	for _, node := range blamedNodes(f, attempts) {
		suspect := list.Find(v.Namespace, node)
		if suspect == nil || v.Finished() && f.Cause == None {
			continue
		}
		f = f.and("Node %s is suspect: %s", node, suspect.Why())
		switch {
		case f.Cause == NodeFault:
			return f
		case v.Finished():
			return f.advise(fmt.Sprintf("Submit the job again as it is, and ask an administrator to check node %s.", node))
		}
		return f.advise(fmt.Sprintf("Ask an administrator to check node %s. The job probably needs no correction.", node))
	}
	return f
}
