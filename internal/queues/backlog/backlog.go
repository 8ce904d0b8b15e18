// Package backlog is the one model of the queues: their quotas, the jobs that use and await them, and the nodes.
// The manager acts on it, and the actions explain by it. It covers users' own queues too.
package backlog

import (
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/queues"
)

// A Backlog is the queues with their running and waiting jobs, at one time. It is not safe for concurrent use.
type Backlog struct {
	Source
	// installed is set if the cluster serves Kueue's kinds.
	installed bool
	// hasReadPods spares a forecast reading them again.
	hasReadPods bool

	clusterQueues map[string]*queues.ClusterQueue
	local         map[types.NamespacedName]*queues.LocalQueue
	priorities    map[string]int32
	// flavorTypes has the type of GPU of each flavor that is for one.
	flavorTypes map[string]string
	// entries are the Workloads that have not finished, by their job's UID, and ordered has them as they run and wait.
	entries map[types.UID]*entry
	ordered []*entry
	// byKey has them by their Workload's Key.
	byKey   map[string]*entry
	shapes  map[string]*shape
	fleet   fleet
	devices devices

	queues map[string]*queue
	// members remembers each namespace's queue of the option, which is nil if it has none.
	members map[string]*queue
	// claims are on the rationed quotas, by the waiting jobs that Kueue may admit.
	claims usage
	// Startable is set by Turns. It has since when each Workload could start that Kueue has passed over.
	Startable map[types.UID]time.Time
	// Holders is set by Arrange, and Decisions are complete after Turns.
	Holders Holders
	Decisions
	// promised has the GPUs of the pods that are on their way to each node. It is nil until it is needed.
	promised map[*node][]queues.Amount
	// room is set by Arrange, and has no job that is about to start.
	room *room
	// due is when time alone next changes what is counted.
	due time.Time
}

// A Source says whose backlog it is, and when.
type Source struct {
	Spec queues.Spec
	// Owns picks out the application's objects.
	Owns func(kube.Ref, *metav1.ObjectMeta) bool
	Now  time.Time
	// HasDevices is set if the cluster serves the kinds of dynamic resource allocation.
	HasDevices bool
	// WithPods has Read count every pod.
	WithPods bool
	// Avoided returns the hostnames that a job keeps off if it can. Only the manager sets it, and adds the nodes before the Workloads.
	Avoided func(kube.Job) []string
	// WasStartable is the Startable of the backlog before this one, if there was one.
	WasStartable map[types.UID]time.Time
	// WereHolders are its Holders.
	WereHolders Holders
}

// New returns an empty backlog. Add the objects, with nodes before pods and devices before Workloads, and then Arrange it.
func (s Source) New() *Backlog {
	return &Backlog{
		Source:        s,
		installed:     true,
		clusterQueues: map[string]*queues.ClusterQueue{},
		local:         map[types.NamespacedName]*queues.LocalQueue{},
		priorities:    map[string]int32{},
		byKey:         map[string]*entry{},
		flavorTypes:   map[string]string{},
		entries:       map[types.UID]*entry{},
		shapes:        map[string]*shape{},
		fleet:         newFleet(s.Spec),
		devices:       devices{map[string]string{}, map[claimKey]*queues.Claim{}},
	}
}

// AddFlavor adds a ResourceFlavor.
func (b *Backlog) AddFlavor(f *queues.Flavor) {
	b.flavorTypes[f.Name] = f.Spec.NodeLabels[b.Spec.TypeLabel]
}

// AddPriority adds a WorkloadPriorityClass.
func (b *Backlog) AddPriority(p *queues.PriorityClass) { b.priorities[p.Name] = p.Value }

// AddClusterQueue adds one.
func (b *Backlog) AddClusterQueue(q *queues.ClusterQueue) { b.clusterQueues[q.Name] = q }

// AddLocalQueue adds one.
func (b *Backlog) AddLocalQueue(q *queues.LocalQueue) {
	b.local[types.NamespacedName{Namespace: q.Namespace, Name: q.Name}] = q
}

// AddWorkload adds one, unless it has finished.
func (b *Backlog) AddWorkload(w *queues.Workload) {
	if !w.Finished() {
		e := b.newEntry(w)
		b.entries[w.Job().UID] = e
		b.byKey[w.Key()] = e
	}
}

// AddNode adds one.
func (b *Backlog) AddNode(n *queues.Node) { b.fleet.addNode(n) }

// AddPod adds one that has not ended.
func (b *Backlog) AddPod(p *queues.Pod) { b.fleet.addPod(p) }

func (b *Backlog) ownsClusterQueue(name string) bool {
	cq := b.clusterQueues[name]
	return cq != nil && b.Owns(queues.ClusterQueueKind.Ref("", name), &cq.ObjectMeta)
}

func (b *Backlog) ownsLocalQueue(q *queues.LocalQueue) bool {
	return q != nil && b.Owns(queues.LocalQueueKind.Ref(q.Namespace, q.Name), &q.ObjectMeta)
}

func (b *Backlog) localQueue(namespace, name string) *queues.LocalQueue {
	return b.local[types.NamespacedName{Namespace: namespace, Name: name}]
}

// Arrange makes the queues, and gives each its running jobs and those that can ever start.
// The charm's own come from the option, since their objects repeat or reduce a quota.
func (b *Backlog) Arrange() {
	b.queues = map[string]*queue{}
	b.members = map[string]*queue{}
	b.claims = usage{}
	b.Decisions = Decisions{}
	b.room = newRoom(b)
	for name, cq := range b.clusterQueues {
		b.queues[name] = b.queueOfObject(cq)
	}
	for i := range b.Spec.Queues {
		name := b.Spec.Queues[i].Name
		if b.clusterQueues[name] == nil || b.ownsClusterQueue(name) {
			b.queues[name] = b.queueOfOption(&b.Spec.Queues[i])
		}
	}
	joinCohorts(b.queues)

	recentUsage := map[*queues.LocalQueue]float64{}
	for _, local := range b.local {
		if b.ownsLocalQueue(local) {
			recentUsage[local] = b.Spec.RecentUsage(local)
		}
	}
	b.ordered = slices.AppendSeq(b.gatedEntries(), maps.Values(b.entries))
	for _, e := range b.ordered {
		e.queue = b.queueOf(e)
		e.recentUsage = recentUsage[b.localQueue(e.Namespace, e.localQueue)]
		e.position = 0
	}
	slices.SortFunc(b.ordered, (*entry).compare)
	for _, e := range b.ordered {
		if e.queue == nil {
			continue
		}
		if e.admittedBy != "" || e.waitsInLine() {
			e.queue.noteUnbooked(e)
		}
		if e.admittedBy != "" {
			e.queue.admit(e, b.holdingsOf(e))
			b.noteHidden(e)
		}
		if e.waitsInLine() && b.neverFits(e) == "" {
			e.queue.waiting = append(e.queue.waiting, e)
			e.position = len(e.queue.waiting)
		}
	}
	b.countPods()
	b.findHiddenBorrowers()
}

// queueOf goes by the option, which LocalQueues follow. A running job counts against its namespace's present queue.
func (b *Backlog) queueOf(e *entry) *queue {
	if e.admittedBy != "" && b.clusterQueues[e.admittedBy] != nil && !b.ownsClusterQueue(e.admittedBy) {
		return b.queues[e.admittedBy]
	}
	local := b.localQueue(e.Namespace, e.localQueue)
	switch {
	case local != nil && !b.ownsLocalQueue(local):
		return b.queues[local.Spec.ClusterQueue]
	case e.localQueue != queues.DefaultQueue:
		return nil
	case b.memberOf(e.Namespace) == nil && local != nil && local.Spec.ClusterQueue == b.Spec.UnlimitedQueue():
		return b.queues[local.Spec.ClusterQueue]
	}
	return b.memberOf(e.Namespace)
}

// memberOf returns the queue that the option gives a namespace, unless that has a default LocalQueue of its own.
func (b *Backlog) memberOf(namespace string) *queue {
	q, known := b.members[namespace]
	if known {
		return q
	}
	local := b.localQueue(namespace, queues.DefaultQueue)
	if option := b.Spec.QueueOf(namespace, false); option != nil && (local == nil || b.ownsLocalQueue(local)) {
		q = b.queues[option.Name]
	}
	b.members[namespace] = q
	return q
}

// QueueOf returns the entry of the option that takes a namespace's jobs, or nil.
func (b *Backlog) QueueOf(namespace string) *queues.Queue {
	if q := b.memberOf(namespace); q != nil {
		return q.option
	}
	return nil
}

// Priorities returns the names of the priority classes.
func (b *Backlog) Priorities() []string { return slices.Sorted(maps.Keys(b.priorities)) }

// LocalQueues returns the names that a namespace's jobs may give.
func (b *Backlog) LocalQueues(namespace string) []string {
	names := sets.New[string]()
	if b.memberOf(namespace) != nil {
		names.Insert(queues.DefaultQueue)
	}
	for local := range b.local {
		if local.Namespace == namespace {
			names.Insert(local.Name)
		}
	}
	return sets.List(names)
}

// Governs reports whether a Workload is in one of the charm's queues, or was admitted by one. The entry is nil if the option no longer has it.
func (b *Backlog) Governs(w *queues.Workload) (entry *queues.Queue, governed bool) {
	e := b.arrival(w)
	if e.queue != nil && e.queue.option != nil {
		return e.queue.option, true
	}
	return nil, b.ownsClusterQueue(e.admittedBy)
}

// TypeOf returns the type of GPU on which a Workload was admitted, if its queue has types.
func (b *Backlog) TypeOf(w *queues.Workload) string {
	e := b.newEntry(w)
	for _, u := range e.uses {
		if gpuType := b.flavorTypes[u.flavor]; gpuType != "" {
			return gpuType
		}
	}
	return e.selectedType()
}
