package census

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"

	"example.com/training-operator/internal/gpu"
	"example.com/training-operator/internal/jobs"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/queues"
	"example.com/training-operator/internal/resources"
	"example.com/training-operator/internal/runs/suspects"
)

// A ledger takes in nodes, pods and jobs, in that order, and keeps a few words for each.
type ledger struct {
	*jobs.Cluster
	extra []string

	types      map[[2]string]*Type
	namespaces map[[2]string]*Namespace
	nodes      map[string]*node
	fleet      suspects.Fleet
	// owners are the jobs that pods name, until they are found.
	owners map[owner]*holder
	holds  map[*jobs.Kind]bool
	wastes []Waste
	others jobs.Holders
	// uncounted are the nodes' extended resources that were not taken for GPUs.
	uncounted sets.Set[string]
}

type node struct {
	down, cordoned bool
	stocks         []stock
	// suspicion is empty unless some jobs avoid it.
	suspicion string
}

// A stock is what a node has of one type, and no pod holds.
type stock struct {
	*Type
	unheld, unhealthy int64
}

type owner struct {
	kind            *jobs.Kind
	namespace, name string
	// controller is set in place of a kind and a name, for a pod of no job.
	controller kube.Ref
}

type holder struct {
	jobs.PodCount
	// controller is that of one of its pods.
	controller kube.Ref
	holdings   []holding
}

type holding struct {
	*Type
	amount int64
}

func newLedger(c *jobs.Cluster, o Options) (*ledger, error) {
	extra := strings.Fields(strings.ReplaceAll(o.Resources, ",", " "))
	for _, name := range extra {
		if !strings.Contains(name, "/") || len(validation.IsQualifiedName(strings.ToLower(name))) > 0 {
			return nil, fmt.Errorf("invalid resource %.80q; want a name such as example.com/accelerator, as kubectl describe node shows it", name)
		}
	}
	return &ledger{
		Cluster: c, extra: extra, types: map[[2]string]*Type{}, namespaces: map[[2]string]*Namespace{},
		nodes: map[string]*node{}, owners: map[owner]*holder{}, holds: map[*jobs.Kind]bool{}, uncounted: sets.New[string](), others: jobs.Holders{},
		fleet: suspects.Fleet{},
	}, nil
}

func (l *ledger) addNode(n *corev1.Node) error {
	ready := slices.ContainsFunc(n.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
	entry := &node{down: !ready, cordoned: n.Spec.Unschedulable}
	hasKnown := slices.ContainsFunc(slices.Collect(maps.Keys(n.Status.Capacity)), func(name corev1.ResourceName) bool { return gpu.Is(string(name)) })
	for name, capacity := range n.Status.Capacity {
		switch resource := string(name); {
		case capacity.IsZero() || !strings.Contains(resource, "/"):
		case gpu.Is(resource), !hasKnown && gpu.MayBe(resource, capacity.Value()), slices.ContainsFunc(l.extra, func(extra string) bool { return strings.EqualFold(extra, resource) }):
			key := [2]string{cmp.Or(n.Labels[l.Config.GPUTypeLabel], resource), resource}
			if l.types[key] == nil {
				l.types[key] = &Type{Type: key[0], Resource: resource, isSlice: gpu.IsSlice(resource) || gpu.IsSlicedType(key[0])}
			}
			healthy := n.Status.Allocatable[name]
			l.types[key].Total += capacity.Value()
			entry.stocks = append(entry.stocks, stock{l.types[key], capacity.Value(), max(capacity.Value()-healthy.Value(), 0)})
		default:
			l.uncounted.Insert(resource)
		}
	}
	l.nodes[n.Name] = entry
	l.fleet.Add(queues.NodeOf(n))
	return nil
}

func (l *ledger) addPod(p *corev1.Pod) error {
	on := cmp.Or(l.nodes[p.Spec.NodeName], &node{})
	// A pod of no job is booked like one whose job is never found.
	key := owner{namespace: p.Namespace}
	// An AppWrapper comes last among the kinds, and answers for the job that it wraps.
	for _, kind := range l.Kinds {
		if name := kind.JobOf(p); name != "" {
			key.kind, key.name = kind, name
		}
	}
	controller := jobs.HolderOf(p.Namespace, p.Name, queues.OwnerOf(&p.ObjectMeta))
	if key.kind == nil {
		key.controller = controller
	}
	// Most pods of a cluster are neither a job's nor on a GPU.
	if key.kind == nil && !holdsGPUs(p, on) {
		return nil
	}
	if l.owners[key] == nil {
		l.owners[key] = &holder{controller: controller}
	}
	h := l.owners[key]
	h.Add(p, on.down)
	if on.down || kube.Ended(p.Status.Phase) || len(on.stocks) == 0 {
		return nil
	}
	devices := resources.OfPod(&p.Spec)
	l.noteTerminating(p, gpu.Of(devices).Whole)
	for i := range on.stocks {
		s := &on.stocks[i]
		// A pod that was bound by hand, or whose device has gone, may ask for more than there is.
		if amount := min(devices[s.Resource], s.unheld); amount > 0 {
			s.unheld -= amount
			h.holdings, l.holds[key.kind] = append(h.holdings, holding{s.Type, amount}), true
		}
	}
	return nil
}

func holdsGPUs(p *corev1.Pod, on *node) bool {
	requests := resources.OfPod(&p.Spec)
	return slices.ContainsFunc(on.stocks, func(s stock) bool { return requests[s.Resource] > 0 })
}

// stopPatience is longer than most programs take to exit.
const stopPatience = 10 * time.Second

// noteTerminating names a pod that keeps its GPUs long after it was deleted.
func (l *ledger) noteTerminating(p *corev1.Pod, gpus int64) {
	if p.DeletionTimestamp == nil || p.DeletionGracePeriodSeconds == nil {
		return
	}
	deleted := p.DeletionTimestamp.Add(-time.Duration(*p.DeletionGracePeriodSeconds) * time.Second)
	if lasted := l.Now().Sub(deleted); lasted > stopPatience {
		l.waste(Waste{
			GPUs:    gpus,
			Object:  "pod " + p.Namespace + "/" + p.Name,
			Why:     "it has been Terminating for " + duration.HumanDuration(lasted),
			Command: fmt.Sprintf("kubectl -n %s delete pod %s --grace-period=1", p.Namespace, p.Name),
			Loses:   "what it is still saving",
		})
	}
}

func (l *ledger) addJob(j jobs.Job) error {
	key := owner{kind: j.Kind, namespace: j.Namespace, name: j.Name}
	h := l.owners[key]
	if h == nil {
		return nil
	}
	delete(l.owners, key)
	switch {
	case j.Finished():
		gpus := l.book(j.Namespace, h, func(held *Held) *int64 { return &held.Finished })
		l.waste(Waste{gpus, j.String(), "it has " + string(j.Reported) + ", and some of its pods run on", j.DeletePodsCommand(), "those pods' logs"})
	case j.LacksPod(h.PodCount):
		gpus := l.book(j.Namespace, h, func(held *Held) *int64 { return &held.Incomplete })
		// The pods of such a job are on their way out.
		if !j.Suspended && !j.Deleting {
			why := fmt.Sprintf("only %d of its %d pods run; explain-job says why", h.Started, max(j.Pods, h.Started+h.Waiting))
			l.waste(Waste{gpus, j.String(), why, l.ActionCommand("suspend-jobs", j) + " dry-run=false", "work since its last checkpoint"})
		}
	default:
		l.book(j.Namespace, h, func(held *Held) *int64 { return &held.Working })
	}
	return nil
}

// book enters what some pods hold under a heading, and returns how many whole GPUs that is.
func (l *ledger) book(namespace string, h *holder, heading func(*Held) *int64) (gpus int64) {
	for _, held := range h.holdings {
		if *heading(&held.Held) += held.amount; held.isSlice {
			continue
		}
		key := [2]string{namespace, held.Type.Type}
		if l.namespaces[key] == nil {
			l.namespaces[key] = &Namespace{Namespace: namespace, Type: key[1]}
		}
		*heading(&l.namespaces[key].Held) += held.amount
		gpus += held.amount
	}
	return gpus
}

func (l *ledger) waste(w Waste) {
	if w.GPUs > 0 {
		l.wastes = append(l.wastes, w)
		slices.SortFunc(l.wastes, func(a, b Waste) int { return cmp.Or(cmp.Compare(b.GPUs, a.GPUs), strings.Compare(a.Object, b.Object)) })
		l.wastes = l.wastes[:min(len(l.wastes), maxWastes)]
	}
}

// closeNode books what no pod holds on a node.
func (l *ledger) closeNode(name string, n *node) {
	var unavailable int64
	for _, s := range n.stocks {
		free := max(s.unheld-s.unhealthy, 0)
		if n.down || n.cordoned || n.suspicion != "" {
			free = 0
		}
		s.Free, s.Unavailable = s.Free+free, s.Unavailable+s.unheld-free
		if free > s.largestPod {
			s.largestPod, s.suchPods = free, 1
		} else if free == s.largestPod {
			s.suchPods++
		}
		if !s.isSlice {
			unavailable += s.unheld - free
		}
	}
	w := Waste{GPUs: unavailable, Object: "node " + name, Why: "its device plugin finds them unhealthy; no command frees them", Command: "kubectl describe node " + name}
	if n.down {
		w.Why = "it is lost or not ready; no command frees them"
	} else if n.cordoned {
		w.Why, w.Command = "it is cordoned", "kubectl uncordon "+name
	} else if n.suspicion != "" {
		w.Why = "it is suspect: " + n.suspicion
		w.Command = l.ClearCommand(name)
		w.Loses = "the jobs that then fail there, unless it has been repaired"
	}
	l.waste(w)
}

func (l *ledger) close() *Census {
	for key, h := range l.owners {
		if gpus := l.book(key.namespace, h, func(held *Held) *int64 { return &held.Other }); gpus > 0 {
			l.others[h.controller] += gpus
		}
	}
	for name, n := range l.nodes {
		l.closeNode(name, n)
	}
	c := &Census{Wastes: l.wastes}
	for _, t := range slices.SortedFunc(maps.Values(l.types), func(a, b *Type) int { return strings.Compare(a.Type+" "+a.Resource, b.Type+" "+b.Resource) }) {
		if t.LargestJob = "none"; t.largestPod > 0 {
			t.LargestJob = fmt.Sprintf("%d x %d", t.suchPods, t.largestPod)
		}
		if t.isSlice {
			c.Slices = append(c.Slices, t)
			continue
		}
		c.Types = append(c.Types, t)
		c.Balance = Balance{
			c.Total + t.Total, Held{c.Working + t.Working, c.Incomplete + t.Incomplete, c.Finished + t.Finished, c.Other + t.Other},
			c.Unavailable + t.Unavailable, c.Free + t.Free,
		}
	}
	sum := func(n *Namespace) int64 { return n.Working + n.Incomplete + n.Finished + n.Other }
	c.Namespaces = slices.SortedFunc(maps.Values(l.namespaces), func(a, b *Namespace) int {
		return cmp.Or(cmp.Compare(sum(b), sum(a)), strings.Compare(a.Namespace+" "+a.Type, b.Namespace+" "+b.Type))
	})
	if len(l.types) == 0 {
		c.Message = "no node offers a GPU; check that its device plugin runs. "
	}
	if others := sets.List(l.uncounted); len(others) > 0 {
		c.Message += "These resources were not taken for GPUs, unless resources= names them: " + strings.Join(others[:min(len(others), 20)], ", ")
	}
	c.Message = strings.TrimSpace(c.Message)
	return c
}
