package backlog

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"example.com/training-operator/internal/kube"
)

// Kueue frees a job's nodes a moment after its pods have ended, and may split another over racks meanwhile.
// That job would be slow for as long as it runs, so it waits a few seconds at the check, and is placed again.

const (
	// rackTime is how long one admission waits for Kueue to see a rack's room.
	rackTime = 5 * time.Second
	// maxRepacks ends the tries, since a rack may lack more than GPUs.
	maxRepacks = 3
)

// awaitsRack reports whether a job that could pass the check is split, though the pods of one rack leave room for it. It decides when to place it again.
func (b *Backlog) awaitsRack(e *entry) bool {
	if !b.Spec.Packs() || e.repacks >= maxRepacks || !b.isPackedAsOne(e) {
		return false
	}
	n := e.needs[0]
	own := map[*node]int64{}
	racks := sets.New[string]()
	gpuType := ""
	for _, i := range placedPodSets(e) {
		for host, pods := range e.assignments[i].Hosts {
			if on := b.fleet.byHostname[host]; on != nil {
				own[on] += pods * e.podSets[i].requests[n.resource]
				racks.Insert(b.rackOf(on))
				gpuType = on.gpuType
			}
		}
	}
	if len(racks) < 2 || !b.fitsOneRack(n, gpuType, func(on *node) int64 { return on.free(n.resource) }) {
		return false
	}
	isUnbooked := b.fitsOneRack(n, gpuType, func(on *node) int64 { return b.freeNow(on, n.resource) + own[on] })
	if until := e.since.Add(rackTime); !isUnbooked && until.After(b.Now) {
		b.due = kube.Earlier(b.due, until)
	} else {
		b.Repack = append(b.Repack, e.key())
	}
	return true
}

// isPackedAsOne reports whether the manager has asked Kueue to keep all of a job's GPU pods together.
func (b *Backlog) isPackedAsOne(e *entry) bool {
	placed := placedPodSets(e)
	if len(placed) == 0 || !e.needs[0].isGPU() {
		return false
	}
	request := e.requests[placed[0]]
	return request.Pack && (len(placed) == 1 || request.Group)
}

// fitsOneRack takes each pod of a need for its largest.
func (b *Backlog) fitsOneRack(n *need, gpuType string, offers func(*node) int64) bool {
	pods := podCount(n.podSets)
	room := map[string]int64{}
	return slices.ContainsFunc(b.fleet.nodesFor(n.podSets[0], gpuType), func(on *node) bool {
		rack := b.rackOf(on)
		room[rack] += max(offers(on), 0) / max(n.largestPod, 1)
		return room[rack] >= pods
	})
}
