package backlog

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"example.com/training-operator/internal/queues"
)

// Kueue takes the fullest rack that holds a job's GPUs, and that may have too few nodes for pods which cannot share one.

// NodesApart returns a node in one rack for each GPU pod of an admitted job. It keeps to Kueue's nodes and rack where it can, and returns none if no rack would do.
func (b *Backlog) NodesApart(w *queues.Workload) (nodes []*queues.Node) {
	e := b.arrival(w)
	if !b.Spec.Packs() || len(e.needs) == 0 || !e.needs[0].isGPU() {
		return nil
	}
	n := e.needs[0]
	pods := 0
	assigned := queues.Hosts{}
	for i, assignment := range e.assignments {
		if slices.Contains(n.podSets, e.podSets[i]) {
			pods += int(e.podSets[i].count)
			maps.Copy(assigned, assignment.Hosts)
		}
	}
	isAssigned := func(on *node) bool { return assigned[on.Labels[queues.NodeLevel]] > 0 }
	hasOwnPod := func(on *node) bool {
		return slices.ContainsFunc(on.pods, func(pod *queues.Pod) bool { return pod.Workload == w.Key() && !pod.Terminating })
	}
	first := slices.IndexFunc(b.fleet.nodes, isAssigned)
	if first < 0 {
		return nil
	}
	kueues := b.rackOf(b.fleet.nodes[first])
	unused := b.unusedBookings(n.resource)
	free := func(on *node) int64 { return b.freeNow(on, n.resource) + unused[on] }
	withRoom := map[string][]*node{}
	started := ""
	for _, on := range b.fleet.nodesFor(n.podSets[0], b.fleet.nodes[first].gpuType) {
		if hasOwnPod(on) {
			started = b.rackOf(on)
		}
		if hasOwnPod(on) || isAssigned(on) || free(on) >= n.largestPod {
			withRoom[b.rackOf(on)] = append(withRoom[b.rackOf(on)], on)
		}
	}
	// Each pod is asked about by itself, so this takes the rack that is least likely to fill between two of them.
	rack := cmp.Or(started, kueues)
	if started == "" && len(withRoom[kueues]) < pods {
		for _, other := range slices.Sorted(maps.Keys(withRoom)) {
			if len(withRoom[other]) > len(withRoom[rack]) {
				rack = other
			}
		}
	}
	if len(withRoom[rack]) < pods {
		return nil
	}
	// The fullest go first, since the scheduler would take an empty node.
	spare := func(on *node) int64 {
		if hasOwnPod(on) || isAssigned(on) {
			return 0
		}
		return free(on)
	}
	slices.SortFunc(withRoom[rack], func(x, y *node) int { return cmp.Or(cmp.Compare(spare(x), spare(y)), strings.Compare(x.Name, y.Name)) })
	for _, on := range withRoom[rack][:pods] {
		nodes = append(nodes, on.Node)
	}
	return nodes
}

// unusedBookings returns the GPUs that Kueue keeps on each node for pods that run elsewhere. It gives those to no other job.
func (b *Backlog) unusedBookings(resource string) map[*node]int64 {
	unused := map[*node]int64{}
	for key, pods := range b.fleet.pods {
		e := b.byKey[key]
		if e == nil || !e.runs() || !e.hasScheduled(pods) {
			continue
		}
		b.eachVacancy(e, func(on *node, p *podSet, missing int64) { unused[on] += missing * p.requests[resource] })
	}
	return unused
}

// hasScheduled reports whether those are all its pods, and each has a node.
func (e *entry) hasScheduled(pods []*queues.Pod) bool {
	return int64(len(pods)) >= podCount(e.podSets) && !slices.ContainsFunc(pods, func(pod *queues.Pod) bool { return pod.Node == "" })
}

// rackOf names a node's domain at the last level above the nodes. Two zones may each have a rack of one name.
func (b *Backlog) rackOf(on *node) string {
	var rack strings.Builder
	for _, level := range b.Spec.Levels[:len(b.Spec.Levels)-1] {
		rack.WriteString(on.Labels[level] + "/")
	}
	return rack.String()
}
