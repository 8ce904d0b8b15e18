package backlog

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"example.com/training-operator/internal/gpu"
	"example.com/training-operator/internal/queues"
	"example.com/training-operator/internal/resources"
)

// A shape is what a job needs of quotas and nodes. The jobs of a sweep share one.
type shape struct {
	podSets []*podSet
	// needs has its GPUs first, as they are what people wait for.
	needs []*need
	// selected is the type of GPU that its owner's node selector names, if any.
	selected string
	// ownTopology is set if its owner has asked for one, and constrained if its GPU pods select nodes by more than their type.
	ownTopology, constrained bool
	// unknownDevices says why its claims cannot be counted, if that is so.
	unknownDevices string
	// avoid is as in a Request. The constraints of its GPU pods have those hosts ruled out.
	avoid string
}

type podSet struct {
	count       int64
	requests    resources.Amounts
	constraints queues.Constraints
	hasGPUs     bool
	selected    string
	ownTopology bool
	together    string
	// plain is set for a gated pod, of which only the GPUs count.
	plain bool
	// unbooked is what all its pods together use beyond their requests.
	unbooked resources.Amounts
}

func podCount(podSets []*podSet) (pods int64) {
	for _, p := range podSets {
		pods += p.count
	}
	return pods
}

// A need is a job's of one resource, in Kueue's units. Pod sets that select different types have one each.
type need struct {
	resource, selected string
	total, largestPod  int64
	// unbooked is the part of total that Kueue does not see.
	unbooked int64
	// podSets are those that request it, with the largest pods first.
	podSets []*podSet
}

func (b *Backlog) shapeOf(w *queues.Workload) *shape {
	var key strings.Builder
	for _, p := range w.Spec.PodSets {
		key.WriteString(p.Shape.Value())
		if w.PinnedByCharm(p.Name) {
			key.WriteString("pinned")
		}
		if len(p.Unseen.Claims) > 0 {
			key.WriteString(w.Namespace)
		}
	}
	s := b.shapes[key.String()]
	if s == nil {
		s = b.newShape(w)
		b.shapes[key.String()] = s
	}
	hosts := b.avoidedBy(w)
	if len(hosts) == 0 || w.Status.Admission != nil && w.Active() {
		return s
	}
	fmt.Fprint(&key, w.Namespace, hosts)
	if b.shapes[key.String()] == nil {
		b.shapes[key.String()] = b.shapeAvoiding(w, s, hosts)
	}
	return b.shapes[key.String()]
}

func (b *Backlog) newShape(w *queues.Workload) *shape {
	s := &shape{}
	sharedClaims := map[queues.ClaimRef]bool{}
	for _, p := range w.Spec.PodSets {
		set := &podSet{count: p.Count, requests: p.Requests, constraints: w.OwnConstraints(p, b.Spec.TypeLabel), hasGPUs: p.HasGPUs()}
		set.ownTopology = p.OwnTopology
		set.together = p.Together
		set.plain = p.Plain
		var unknown string
		set.unbooked, unknown = b.unbookedOf(w.Namespace, p, sharedClaims)
		s.unknownDevices = cmp.Or(s.unknownDevices, unknown)
		set.hasGPUs = set.hasGPUs || gpu.Of(set.unbooked) != gpu.Count{}
		s.podSets = append(s.podSets, set)
		s.ownTopology = s.ownTopology || p.OwnTopology
		if !set.hasGPUs {
			continue
		}
		spec := set.constraints.Spec()
		set.selected = spec.NodeSelector[b.Spec.TypeLabel]
		s.selected = cmp.Or(s.selected, set.selected)
		delete(spec.NodeSelector, b.Spec.TypeLabel)
		s.constrained = s.constrained || len(spec.NodeSelector) > 0 || spec.Affinity != nil
	}
	for _, set := range s.podSets {
		s.addNeed("pods", set, 1)
		for name, amount := range set.requests {
			s.addNeed(name, set, amount)
		}
		for name := range set.unbooked {
			if set.requests[name] == 0 {
				s.addNeed(name, set, 0)
			}
		}
	}
	slices.SortStableFunc(s.needs, func(a, b *need) int {
		return cmp.Or(strings.Count(b.resource, "/")-strings.Count(a.resource, "/"), strings.Compare(a.resource, b.resource))
	})
	for _, n := range s.needs {
		slices.SortStableFunc(n.podSets, func(a, b *podSet) int { return cmp.Compare(b.requests[n.resource], a.requests[n.resource]) })
	}
	return s
}

func (s *shape) addNeed(name string, set *podSet, perPod int64) {
	if set.count == 0 || set.plain && !gpu.Is(name) {
		return
	}
	selected := ""
	if resources.IsExtended(name) {
		selected = cmp.Or(set.selected, s.selected)
	}
	i := slices.IndexFunc(s.needs, func(n *need) bool { return n.resource == name && n.selected == selected })
	if i < 0 {
		i = len(s.needs)
		s.needs = append(s.needs, &need{resource: name, selected: selected})
	}
	n := s.needs[i]
	// The bound keeps an absurd request from overflowing.
	n.total = min(n.total+min(perPod, unbounded/set.count)*set.count+set.unbooked[name], unbounded)
	n.unbooked = min(n.unbooked+set.unbooked[name], unbounded)
	n.largestPod = max(n.largestPod, perPod)
	n.podSets = append(n.podSets, set)
}

func (s *shape) gpus() int64 {
	var count gpu.Count
	for _, n := range s.needs {
		count.Add(n.resource, n.total)
	}
	return count.Whole
}

// asks words an amount of the need, as in "40 GPUs" or "64Gi of memory".
func (n *need) asks(amount int64) string {
	isWholeGPU := gpu.Is(n.resource) && !gpu.IsSlice(n.resource)
	switch {
	case isWholeGPU && amount == 1:
		return "1 GPU"
	case isWholeGPU:
		return n.number(amount) + " GPUs"
	case n.resource == "pods":
		return n.number(amount) + " pods"
	}
	return n.number(amount) + " of " + n.resource
}

func (n *need) number(amount int64) string {
	return new(resources.Quantity(n.resource, amount)).String()
}

func (n *need) borrowing(amount int64) string {
	if amount <= 0 {
		return ""
	}
	return ", and can borrow " + n.number(amount)
}

func (n *need) isGPU() bool { return gpu.Is(n.resource) }

// hasUnbooked reports whether it needs anything that Kueue does not see.
func (s *shape) hasUnbooked() bool {
	return s.unknownDevices != "" || slices.ContainsFunc(s.needs, func(n *need) bool { return n.unbooked > 0 })
}
