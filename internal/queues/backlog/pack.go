package backlog

import (
	"cmp"
	"slices"
	"strings"

	"example.com/training-operator/internal/queues"
)

// The scheduler spreads pods, so a few notebooks would leave no node whole. This file picks the nodes that a gated pod prefers.

// maxPreferred gives the scheduler a choice, since it looks at only some nodes of a large cluster.
const maxPreferred = 32

// nodesFor returns the schedulable nodes of a type that could hold a pod if they were empty.
func (f *fleet) nodesFor(p *podSet, gpuType string) []*node {
	return slices.DeleteFunc(slices.Clone(f.eligibleNodes(p)), func(on *node) bool {
		return !on.Schedulable || gpuType != "" && on.gpuType != gpuType || on.podsThatFit(p) == 0
	})
}

// nodesWithRoom returns those that have its GPUs free.
func (b *Backlog) nodesWithRoom(p *podSet, pool queues.Pool) []*node {
	return slices.DeleteFunc(b.fleet.nodesFor(p, pool.Type), func(on *node) bool { return b.freeNow(on, pool.Resource) < p.requests[pool.Resource] })
}

// freeNow leaves out the GPUs that are promised to pods on their way to a node.
func (b *Backlog) freeNow(on *node, resource string) int64 {
	if b.promised == nil {
		b.findPromised()
	}
	return on.free(resource) - sumOf(b.promised[on], resource)
}

// freeSoon adds those of the pods that are being stopped.
func (b *Backlog) freeSoon(on *node, resource string) int64 {
	free := b.freeNow(on, resource)
	for _, pod := range on.pods {
		if e := b.byKey[pod.Workload]; pod.Terminating || e != nil && (e.preempted || !e.runs()) {
			free += sumOf(pod.GPUs, resource)
		}
	}
	return free
}

func heldOn(on *node, resource string, jobs []*entry) (held int64) {
	for _, pod := range on.pods {
		if !pod.Terminating && slices.ContainsFunc(jobs, func(e *entry) bool { return e.key() == pod.Workload }) {
			held += sumOf(pod.GPUs, resource)
		}
	}
	return held
}

func sumOf(amounts []queues.Amount, resource string) (sum int64) {
	for _, amount := range amounts {
		if amount.Resource == resource {
			sum += amount.Units
		}
	}
	return sum
}

func (b *Backlog) findPromised() {
	b.promised = map[*node][]queues.Amount{}
	for _, pod := range b.fleet.plain {
		if on := b.fleet.byName[pod.PreferredNode]; on != nil {
			b.promised[on] = append(b.promised[on], pod.GPUs...)
		}
	}
	for _, e := range b.ordered {
		if !e.runs() {
			break
		}
		b.eachVacancy(e, b.promise)
	}
}

// eachVacancy visits the nodes on which Kueue has booked more of a job's pods than are there.
func (b *Backlog) eachVacancy(e *entry, visit func(on *node, p *podSet, pods int64)) {
	for i, assignment := range e.assignments {
		for host, count := range assignment.Hosts {
			on := b.fleet.byHostname[host]
			if on == nil {
				continue
			}
			if missing := count - podsOn(on, e.key(), assignment.Name); missing > 0 {
				visit(on, e.podSets[i], missing)
			}
		}
	}
}

// podsOn counts those of a job's pod set that are on a node.
func podsOn(on *node, workload, podSet string) (count int64) {
	for _, pod := range on.pods {
		if pod.Workload == workload && pod.PodSet == podSet {
			count++
		}
	}
	return count
}

func (b *Backlog) promise(on *node, p *podSet, pods int64) {
	for resource, amount := range p.requests {
		b.promised[on] = append(b.promised[on], queues.Amount{Resource: resource, Units: amount * pods})
	}
}

// pickNodes returns the fullest node that has room for a pod, and then others that are in use. It promises the first.
func (l *line) pickNodes(p *podSet, h holding, mayReclaim bool) (picked []*queues.Node) {
	nodes := l.nodesWithRoom(p, h.Pool)
	if len(nodes) == 0 && mayReclaim {
		if on := l.reclaimRoom(l.queue, p, h); on != nil {
			nodes = []*node{on}
		}
	}
	// Services go together, as a node with one may not be whole again for days.
	slices.SortFunc(nodes, func(a, b *node) int {
		return cmp.Or(
			cmp.Compare(b.heldByServices(h.Resource), a.heldByServices(h.Resource)),
			cmp.Compare(l.freeNow(a, h.Resource), l.freeNow(b, h.Resource)),
			strings.Compare(a.Name, b.Name),
		)
	})
	for i, on := range nodes {
		isInUse := l.freeNow(on, h.Resource) < on.Allocatable[h.Resource]
		if i == 0 || isInUse && len(picked) < maxPreferred {
			picked = append(picked, on.Node)
		}
	}
	if len(nodes) > 0 {
		l.promise(nodes[0], p, 1)
	}
	return picked
}
