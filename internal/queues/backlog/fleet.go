package backlog

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	scheduling "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"example.com/training-operator/internal/gpu"
	"example.com/training-operator/internal/queues"
)

// A fleet is the nodes, and the GPUs that pods hold on them.
type fleet struct {
	spec               queues.Spec
	nodes              []*node
	byName, byHostname map[string]*node
	// pods are by the Key of their Workload.
	pods map[string][]*queues.Pod
	// plain are the pods of no queued job, and gated those that have the manager's gate.
	plain, gated []*queues.Pod
	// terminating are the pods that are being deleted, and still hold GPUs.
	terminating []*queues.Pod

	// These remember answers, since thousands of jobs ask the same.
	matching map[queues.Constraints][]*node
	eligible map[*podSet][]*node
	types    map[needOfType]bool
	empty    map[needOfType]bool
}

type node struct {
	*queues.Node
	gpuType string
	hasGPUs bool
	// pods are those that hold GPUs of it.
	pods []*queues.Pod
}

type needOfType struct {
	*need
	gpuType string
}

func newFleet(spec queues.Spec) fleet {
	return fleet{
		spec:       spec,
		byName:     map[string]*node{},
		byHostname: map[string]*node{},
		pods:       map[string][]*queues.Pod{},
		matching:   map[queues.Constraints][]*node{},
		eligible:   map[*podSet][]*node{},
		types:      map[needOfType]bool{},
		empty:      map[needOfType]bool{},
	}
}

func (f *fleet) addNode(n *queues.Node) {
	added := &node{Node: n, gpuType: n.Labels[f.spec.TypeLabel], hasGPUs: gpu.Of(n.Allocatable) != gpu.Count{}}
	f.nodes = append(f.nodes, added)
	f.byName[n.Name] = added
	f.byHostname[n.Labels[queues.NodeLevel]] = added
}

func (f *fleet) addPod(p *queues.Pod) {
	switch {
	case p.Gate != nil:
		f.gated = append(f.gated, p)
	case p.Workload != "":
		f.pods[p.Workload] = append(f.pods[p.Workload], p)
	default:
		f.plain = append(f.plain, p)
	}
	if on := f.byName[p.Node]; on != nil && len(p.GPUs) > 0 {
		on.pods = append(on.pods, p)
		if p.Terminating {
			f.terminating = append(f.terminating, p)
		}
	}
}

// TerminatingOn names a pod that is being deleted and still holds GPUs of a node, or of any if the hostname is empty.
func (b *Backlog) TerminatingOn(host string) string {
	return b.fleet.nameTerminating(func(on *node) bool { return host == "" || on.Labels[queues.NodeLevel] == host })
}

func (f *fleet) nameTerminating(matters func(*node) bool) string {
	pods := slices.DeleteFunc(slices.Clone(f.terminating), func(p *queues.Pod) bool { return !matters(f.byName[p.Node]) })
	if len(pods) == 0 {
		return ""
	}
	pod := slices.MinFunc(pods, func(a, b *queues.Pod) int { return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.Name, b.Name)) })
	return pod.Lingers()
}

func (n *node) free(resource string) int64 {
	free := n.Allocatable[resource]
	for _, pod := range n.pods {
		free -= sumOf(pod.GPUs, resource)
	}
	return free
}

func (n *node) heldByServices(resource string) (held int64) {
	for _, pod := range n.pods {
		if pod.Service && pod.Workload == "" && !pod.Terminating {
			held += sumOf(pod.GPUs, resource)
		}
	}
	return held
}

// typesInUse returns those of the nodes that a job's GPU pods are on.
func (f *fleet) typesInUse(workload string) (types []string) {
	for _, pod := range f.pods[workload] {
		if on := f.byName[pod.Node]; on != nil && len(pod.GPUs) > 0 && !slices.Contains(types, on.gpuType) {
			types = append(types, on.gpuType)
		}
	}
	return types
}

// isReady reports whether a job has pods, and all of them are ready.
func (f *fleet) isReady(workload string) bool {
	pods := f.pods[workload]
	return len(pods) > 0 && !slices.ContainsFunc(pods, func(pod *queues.Pod) bool { return !pod.Ready && !pod.Terminating })
}

// matchingNodes returns those that a pod's selector and affinity allow.
func (f *fleet) matchingNodes(c queues.Constraints) []*node {
	nodes, known := f.matching[c]
	if known {
		return nodes
	}
	affinity := nodeaffinity.GetRequiredNodeAffinity(&corev1.Pod{Spec: c.Spec()})
	candidate := &corev1.Node{}
	for _, n := range f.nodes {
		candidate.ObjectMeta = metav1.ObjectMeta{Name: n.Name, Labels: n.Labels}
		if matches, _ := affinity.Match(candidate); matches {
			nodes = append(nodes, n)
		}
	}
	f.matching[c] = nodes
	return nodes
}

// eligibleNodes returns those on which Kueue could place a pod set's pods when they are ready and have room.
func (f *fleet) eligibleNodes(p *podSet) []*node {
	nodes, known := f.eligible[p]
	if known {
		return nodes
	}
	tolerations := p.constraints.Spec().Tolerations
	for _, n := range f.matchingNodes(p.constraints) {
		// A flavor tolerates the taint of its GPUs, and Kubernetes' own taints pass.
		lasting := func(taint *corev1.Taint) bool {
			tolerated := gpu.Is(taint.Key) && taint.Effect == corev1.TaintEffectNoSchedule && n.hasGPUs
			return taint.Effect != corev1.TaintEffectPreferNoSchedule && !tolerated && !strings.HasPrefix(taint.Key, "node.kubernetes.io/")
		}
		_, untolerated := scheduling.FindMatchingUntoleratedTaint(logr.Discard(), n.Taints, tolerations, lasting, true)
		lacksLevel := p.hasGPUs && !p.plain && slices.ContainsFunc(f.spec.Levels, func(label string) bool { return n.Labels[label] == "" })
		if !untolerated && !lacksLevel {
			nodes = append(nodes, n)
		}
	}
	f.eligible[p] = nodes
	return nodes
}

// mayUse reports whether the owner's selectors and affinities allow a type for all the pods of a need.
func (f *fleet) mayUse(n *need, gpuType string) bool {
	if gpuType == "" {
		return true
	}
	if n.selected != "" {
		return n.selected == gpuType
	}
	allowed, known := f.types[needOfType{n, gpuType}]
	if !known {
		allowed = !slices.ContainsFunc(n.podSets, func(p *podSet) bool { return !f.allows(p, n.resource, gpuType) })
		f.types[needOfType{n, gpuType}] = allowed
	}
	return allowed
}

// allows goes by the nodes where some match, whichever label the pod uses. Otherwise an autoscaler may add any type that it does not rule out.
func (f *fleet) allows(p *podSet, resource, gpuType string) bool {
	matchesSome := false
	for _, n := range f.matchingNodes(p.constraints) {
		if n.gpuType == gpuType {
			return true
		}
		matchesSome = matchesSome || n.Allocatable[resource] > 0
	}
	spec := p.constraints.Spec()
	isConstrained := len(spec.NodeSelector) > 0 || spec.Affinity != nil
	if matchesSome && isConstrained && slices.ContainsFunc(f.nodes, func(n *node) bool { return n.gpuType == gpuType }) {
		return false
	}
	return affinityAllows(spec.Affinity, f.spec.TypeLabel, gpuType)
}

// affinityAllows looks only at what a required affinity says of one label, as Kueue does for a flavor.
func affinityAllows(affinity *corev1.Affinity, label, value string) bool {
	if affinity == nil {
		return true
	}
	labelled := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{label: value}}}
	for _, term := range affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms {
		about := slices.DeleteFunc(slices.Clone(term.MatchExpressions), func(r corev1.NodeSelectorRequirement) bool { return r.Key != label })
		selector := &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: about}}}
		if matches, _ := scheduling.MatchNodeSelectorTerms(labelled, selector); matches || len(about) == 0 {
			return true
		}
	}
	return false
}

// fitsEmpty reports whether the nodes of a type could take a need's pods once every job had ended.
func (f *fleet) fitsEmpty(n *need, gpuType string) bool {
	fits, known := f.empty[needOfType{n, gpuType}]
	if !known {
		fits = f.holds(n, gpuType, func(on *node) int64 { return on.Allocatable[n.resource] - on.heldByServices(n.resource) })
		f.empty[needOfType{n, gpuType}] = fits
	}
	return fits
}

// holds reports whether the schedulable nodes of a type could take a need's pods, if each offered so much.
func (f *fleet) holds(n *need, gpuType string, offers func(*node) int64) bool {
	if !gpu.Is(n.resource) || n.unbooked > 0 {
		return true
	}
	taken := map[*node]int64{}
	for _, p := range n.podSets {
		left := p.count
		perPod := p.requests[n.resource]
		for _, on := range f.eligibleNodes(p) {
			if left == 0 {
				break
			}
			if !on.Schedulable || gpuType != "" && on.gpuType != gpuType {
				continue
			}
			if pods := min(left, (offers(on)-taken[on])/perPod); pods > 0 {
				taken[on] += pods * perPod
				left -= pods
			}
		}
		if left > 0 {
			return false
		}
	}
	return true
}

// tooSmallFor says why the nodes of none of the types could hold a need if they were empty, if that is so.
func (f *fleet) tooSmallFor(n *need, types []string) (why string) {
	var most int64 = -1
	for _, gpuType := range types {
		reason, capacity := f.typeTooSmallFor(n, gpuType)
		if reason == "" {
			return ""
		}
		if capacity > most {
			why = reason
			most = capacity
		}
	}
	return why
}

func (f *fleet) typeTooSmallFor(n *need, gpuType string) (why string, total int64) {
	counted := map[*node]bool{}
	for _, p := range n.podSets {
		perPod := max(p.requests[n.resource], 1)
		var largest, pods int64
		found := false
		for _, on := range f.eligibleNodes(p) {
			if gpuType != "" && on.gpuType != gpuType {
				continue
			}
			found = true
			largest = max(largest, on.Allocatable[n.resource])
			pods += on.podsThatFit(p)
			if !counted[on] {
				counted[on] = true
				total += on.Allocatable[n.resource]
			}
		}
		switch {
		case why != "":
		case !found:
			why = "has pods that no node takes: check their node selector, affinity and tolerations, and the nodes' labels"
		case perPod > largest:
			why = fmt.Sprintf("asks for %s in one pod; the largest node that it may use has %s", n.asks(perPod), n.number(largest))
		// The last need has the pods, so a resource that is too small by itself has been named by then.
		case pods < p.count && (n.resource == "pods" || gpuType != ""):
			why = fmt.Sprintf("has %d pod(s) of which the nodes that it may use can hold only %d", p.count, pods)
		}
	}
	if n.total > total && n.largestPod <= total && (why == "" || strings.Contains(why, "can hold only")) {
		why = fmt.Sprintf("asks for %s; the nodes that it may use have %s", n.asks(n.total), n.number(total))
	}
	return why, total
}

// podsThatFit counts those that the node could hold if it were empty.
func (n *node) podsThatFit(p *podSet) int64 {
	pods := n.Allocatable["pods"]
	for name, amount := range p.requests {
		pods = min(pods, n.Allocatable[name]/amount)
	}
	return pods
}
