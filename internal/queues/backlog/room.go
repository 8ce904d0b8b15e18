package backlog

import (
	"cmp"
	"slices"
)

// This file says whether the nodes could take a job now. A job that is released for room which Kueue
// has given away keeps later jobs from its quota, and may be revised for nothing.

// A room is the GPUs that are free on the nodes, less those of the jobs that are about to start.
type room struct {
	*Backlog
	starting map[resourceOfNode]int64
	// taken counts those jobs.
	taken int
	// fits remembers answers, since thousands of jobs ask the same.
	fits map[needOfType]bool
}

type resourceOfNode struct {
	*node
	resource string
}

func newRoom(b *Backlog) *room {
	return &room{Backlog: b, starting: map[resourceOfNode]int64{}, fits: map[needOfType]bool{}}
}

func (r *room) freeOn(on *node, resource string) int64 {
	return r.freeNow(on, resource) - r.starting[resourceOfNode{on, resource}]
}

// holds is true without placement, where the quota alone admits a job.
func (r *room) holds(n *need, own *quota) bool {
	if !r.Spec.Places() {
		return true
	}
	fits, known := r.fits[needOfType{n, own.Type}]
	if !known {
		fits = r.fleet.holds(n, own.Type, func(on *node) int64 { return r.freeOn(on, n.resource) })
		r.fits[needOfType{n, own.Type}] = fits
	}
	return fits
}

// maxTaken bounds the work in a burst. Room is not scarce while more jobs start at once.
const maxTaken = 16

// take gives a job that starts with those holdings the fullest nodes that hold its pods.
func (r *room) take(e *entry, holdings []holding) {
	if !r.Spec.Places() || r.taken == maxTaken {
		return
	}
	r.taken++
	for _, n := range e.needs {
		i := slices.IndexFunc(holdings, func(h holding) bool { return h.Resource == n.resource && (n.selected == "" || h.Type == n.selected) })
		if i < 0 || !n.isGPU() || n.unbooked > 0 {
			continue
		}
		for _, p := range n.podSets {
			r.takeFor(p, holdings[i])
		}
		clear(r.fits)
	}
}

func (r *room) takeFor(p *podSet, h holding) {
	nodes := r.nodesWithRoom(p, h.Pool)
	slices.SortStableFunc(nodes, func(a, b *node) int { return cmp.Compare(r.freeOn(a, h.Resource), r.freeOn(b, h.Resource)) })
	left := p.count
	perPod := p.requests[h.Resource]
	for _, on := range nodes {
		if pods := min(left, r.freeOn(on, h.Resource)/perPod); pods > 0 {
			r.starting[resourceOfNode{on, h.Resource}] += pods * perPod
			left -= pods
		}
	}
}
