package kube

import (
	"context"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Nodes are the cluster's nodes, as far as their loss matters.
type Nodes struct {
	Total int
	// Unreachable has when Kubernetes marked each node whose heartbeats have stopped.
	Unreachable map[string]time.Time
}

// MostlyLost suggests that the fault is the control plane's, or its network's.
func (n Nodes) MostlyLost() bool { return 2*len(n.Unreachable) > n.Total }

// Nodes reads kubectl's table, which is far smaller than the objects, and then only the nodes that are not ready.
func (c *Client) Nodes(ctx context.Context) (*Nodes, error) {
	table, err := read[metav1.Table](ctx, c, Node.Ref("", ""), acceptJSON+";as=Table;g=meta.k8s.io;v=v1", url.Values{"includeObject": {"None"}, "resourceVersion": {"0"}})
	if table == nil {
		return &Nodes{}, err
	}
	nodes := &Nodes{Total: len(table.Rows), Unreachable: map[string]time.Time{}}
	var mu sync.Mutex
	var group errgroup.Group
	group.SetLimit(16)
	for _, row := range table.Rows {
		name, _ := row.Cells[0].(string)
		if status, _ := row.Cells[1].(string); strings.HasPrefix(status, string(corev1.NodeReady)) {
			continue
		}
		group.Go(func() error {
			node, err := Get[struct {
				Status struct{ Conditions []corev1.PodCondition }
			}](ctx, c, Node.Ref("", name))
			if node == nil {
				return err
			}
			if since, lost := UnreachableSince(node.Status.Conditions); lost {
				mu.Lock()
				defer mu.Unlock()
				nodes.Unreachable[name] = since
			}
			return nil
		})
	}
	return nodes, group.Wait()
}

// UnreachableSince reads a node's conditions, which have the same fields as a pod's.
// A kubelet that reports a fault says False, and can still end its pods.
func UnreachableSince(conditions []corev1.PodCondition) (time.Time, bool) {
	ready := first(conditions, func(c corev1.PodCondition) bool {
		return string(c.Type) == string(corev1.NodeReady) && c.Status == corev1.ConditionUnknown
	})
	return ready.LastTransitionTime.Time, ready.Status != ""
}

// MarkDisrupted says that a pod is about to end by no fault of its own. It also sets the phase, unless that is empty.
func (c *Client) MarkDisrupted(ctx context.Context, pod *corev1.Pod, phase corev1.PodPhase, reason, message string) error {
	condition := corev1.PodCondition{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, Reason: reason, Message: message, LastTransitionTime: metav1.Now()}
	body := patch{"metadata": patch{"uid": pod.UID}, "status": corev1.PodStatus{Phase: phase, Conditions: []corev1.PodCondition{condition}}}
	ref := Pod.Ref(pod.Namespace, pod.Name)
	_, err := c.do(ctx, request{
		action: "end " + ref.String(), method: http.MethodPatch, path: ref.path() + "/status", query: onJob.query(),
		accept: acceptMeta, contentType: "application/strategic-merge-patch+json", body: body,
	})
	return err
}

// The reasons in the condition of such a pod, and in the Event on its job.
const (
	NodeLost  = "NodeLost"
	NodeFault = "NodeFault"
	Moved     = "MovedOffNode"
)

// DeleteWithin deletes a pod with a grace period of so many seconds, in place of its own.
func (c *Client) DeleteWithin(ctx context.Context, pod *corev1.Pod, seconds int64) error {
	_, err := c.delete(ctx, Pod.Ref(pod.Namespace, pod.Name), metav1.Preconditions{UID: &pod.UID}, &seconds)
	return err
}

// ForceDelete removes a pod without waiting for its kubelet, and reports whether it was still there.
func (c *Client) ForceDelete(ctx context.Context, pod *corev1.Pod) (bool, error) {
	return c.delete(ctx, Pod.Ref(pod.Namespace, pod.Name), metav1.Preconditions{UID: &pod.UID}, new(int64(0)))
}
