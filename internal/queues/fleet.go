package queues

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	scheduling "k8s.io/component-helpers/scheduling/corev1"

	"example.com/training-operator/internal/gpu"
	"example.com/training-operator/internal/input"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/nodehealth"
	"example.com/training-operator/internal/resources"
)

// A Node is what quotas and jobs are compared with.
type Node struct {
	Name        string
	Labels      map[string]string
	Allocatable resources.Amounts
	Taints      []corev1.Taint
	// Schedulable is false for one that is cordoned or not ready.
	Schedulable bool
	// UnreachableSince is zero unless its heartbeats have stopped.
	UnreachableSince time.Time
	Health           nodehealth.Health
}

// Takes reports whether a pod with these tolerations may come to it and stay.
func (n *Node) Takes(tolerations []corev1.Toleration) bool {
	lasting := slices.DeleteFunc(slices.Clone(tolerations), func(t corev1.Toleration) bool { return t.TolerationSeconds != nil })
	keepsOut := func(taint *corev1.Taint) bool { return taint.Effect != corev1.TaintEffectPreferNoSchedule }
	_, untolerated := scheduling.FindMatchingUntoleratedTaint(logr.Discard(), n.Taints, lasting, keepsOut, true)
	return n.Schedulable && !untolerated
}

// A StoredNode is the part of a node that is decoded.
type StoredNode struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Unschedulable bool
		Taints        []corev1.Taint
	}
	Status struct {
		Allocatable corev1.ResourceList
		// A node's conditions have the same fields as a pod's.
		Conditions []corev1.PodCondition
	}
}

// Node returns what is kept of it.
func (n *StoredNode) Node() *Node {
	ready := slices.ContainsFunc(n.Status.Conditions, func(c corev1.PodCondition) bool {
		return string(c.Type) == string(corev1.NodeReady) && c.Status == corev1.ConditionTrue
	})
	node := &Node{
		Name:        n.Name,
		Labels:      n.Labels,
		Allocatable: resources.Of(n.Status.Allocatable),
		Taints:      n.Spec.Taints,
		Schedulable: ready && !n.Spec.Unschedulable,
		Health:      nodehealth.Of(&n.ObjectMeta, n.Status.Conditions),
	}
	node.UnreachableSince, _ = kube.UnreachableSince(n.Status.Conditions)
	return node
}

// NodeOf returns what is kept of a whole node.
func NodeOf(n *corev1.Node) *Node {
	stored := StoredNode{ObjectMeta: n.ObjectMeta}
	stored.Spec.Unschedulable = n.Spec.Unschedulable
	stored.Spec.Taints = n.Spec.Taints
	stored.Status.Allocatable = n.Status.Allocatable
	for _, c := range n.Status.Conditions {
		condition := corev1.PodCondition{Type: corev1.PodConditionType(c.Type), Status: c.Status, Reason: c.Reason, LastTransitionTime: c.LastTransitionTime}
		stored.Status.Conditions = append(stored.Status.Conditions, condition)
	}
	return stored.Node()
}

// ReadNodes pages through them.
func ReadNodes(ctx context.Context, client *kube.Client) (nodes []*Node, err error) {
	err = kube.Search(ctx, client, kube.Node, kube.Selector{}, func(n *StoredNode) error {
		nodes = append(nodes, n.Node())
		return nil
	})
	return nodes, err
}

// A Mismatch is something that the options name, and the nodes do not bear out. Nodes may yet come, so it is only a note.
type Mismatch struct {
	Queue    string `json:"queue,omitempty"`
	Resource string `json:"resource,omitempty"`
	// Type is one that no node has, if it is set without Quota.
	Type string `json:"type,omitempty"`
	// Quota is far from Total, which the nodes hold.
	Quota string `json:"quota,omitempty"`
	Total string `json:"total,omitempty"`
	// Label is one of placement that some nodes with GPUs lack, or else that of the types.
	Label string `json:"label,omitempty"`
	// OtherLabel is one that has the type, on nodes that all lack Label.
	OtherLabel string `json:"otherLabel,omitempty"`
	// Existing are the nearest resource, the types that nodes have, or the nearest label.
	Existing []string `json:"existing,omitempty"`
}

// A quota is far from the nodes' if it is tenfold, or so small that its unit must be missing.
const (
	tooLarge = 10
	tooSmall = 1_000_000
)

// Mismatches names each resource and type once, with the first queue that has it wrong.
func (s Spec) Mismatches(nodes []*Node) (found []Mismatch) {
	totals := map[Pool]int64{}
	// types has, by resource, those of the nodes that have it.
	types := map[string]sets.Set[string]{}
	for _, node := range nodes {
		gpuType := node.Labels[s.TypeLabel]
		for name, amount := range node.Allocatable {
			totals[Pool{Resource: name}] += amount
			if types[name] == nil {
				types[name] = sets.New[string]()
			}
			if gpuType != "" {
				totals[Pool{name, gpuType}] += amount
				types[name].Insert(gpuType)
			}
		}
	}
	check := func(m Mismatch, quota resource.Quantity) {
		amount, total := resources.Units(m.Resource, quota), totals[Pool{m.Resource, m.Type}]
		switch _, exists := types[m.Resource]; {
		case !exists:
			alike := slices.DeleteFunc(slices.Sorted(maps.Keys(types)), func(name string) bool { return resources.IsExtended(m.Resource) && !resources.IsExtended(name) })
			m.Type, m.Existing = "", strings.Fields(input.Nearest(m.Resource, alike))
		case total == 0:
			m.Label, m.Existing = s.TypeLabel, sets.List(types[m.Resource])
			if len(m.Existing) == 0 {
				m.OtherLabel = typeLabelOf(nodes, m.Resource)
			}
		case amount > tooLarge*total || amount > 0 && amount < total/tooSmall && m.Resource != "cpu":
			m.Quota, m.Total = quota.String(), new(resources.Quantity(m.Resource, total)).String()
		default:
			return
		}
		if !slices.ContainsFunc(found, func(other Mismatch) bool { return other.Resource == m.Resource && other.Type == m.Type }) {
			found = append(found, m)
		}
	}
	for _, q := range s.Queues {
		for _, name := range q.Resources() {
			if quota, untyped := q.Quota[name]; untyped {
				check(Mismatch{Queue: q.Name, Resource: name}, quota)
			}
			for _, t := range q.Types[name] {
				check(Mismatch{Queue: q.Name, Resource: name, Type: t.Type}, t.Amount)
			}
		}
	}
	return append(found, s.missingLevels(nodes)...)
}

// typeLabelOf returns the same label whatever the order of the nodes, so that the report does not change.
func typeLabelOf(nodes []*Node, resource string) string {
	all := map[string]string{}
	for _, node := range nodes {
		if label := gpu.TypeLabelIn(node.Labels); label != "" && node.Allocatable[resource] > 0 {
			all[label] = node.Labels[label]
		}
	}
	return gpu.TypeLabelIn(all)
}

// missingLevels matters because Kueue places no job on a node that lacks one.
func (s Spec) missingLevels(nodes []*Node) (found []Mismatch) {
	for _, label := range s.Levels {
		someHaveIt := slices.ContainsFunc(nodes, func(n *Node) bool { return n.Labels[label] != "" })
		for _, node := range nodes {
			if _, has := node.Labels[label]; !has && (!someHaveIt || gpu.Of(node.Allocatable) != gpu.Count{}) {
				found = append(found, Mismatch{Label: label, Existing: []string{input.Nearest(label, slices.Sorted(maps.Keys(node.Labels)))}})
				break
			}
		}
	}
	return found
}
