package sandbox

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

const (
	// GPU is the simulated nodes' resource, and the key of their taint.
	GPU = "nvidia.com/gpu"
	// TypeLabel holds a Node's Type.
	TypeLabel = "nvidia.com/gpu.product"
	// RackLabel holds a Node's Rack.
	RackLabel = "example.com/rack"

	// ExitCodeAnnotation makes the containers of a simulated pod exit, once,
	// with that code. The pod's restart policy says what follows.
	ExitCodeAnnotation = "sandbox.example.com/exit-code"
	// StopSecondsAnnotation is how long they take to exit when the pod is
	// deleted. They exit with 143, or with 137 at the end of the grace period.
	StopSecondsAnnotation = "sandbox.example.com/stop-seconds"

	// A node whose name starts with one of these and a hyphen rejects every pod, or lacks the runtime of each.
	Rejecting, Runtimeless = "rejecting", "runtimeless"

	nodeTimeout = 3 * time.Minute
	// missedHeartbeat is a little more than the time between two.
	missedHeartbeat = 12 * time.Second
)

// A Node is a simulated GPU node; see NeedNodes. Its pods run no program: they
// are Running and Ready until they are deleted or told to exit.
type Node struct {
	Name string
	// Type, Rack and Zone are labels, left out if empty.
	Type, Rack, Zone string
	// Labels are further ones, and Taint takes the place of that of its GPUs if it is set.
	Labels map[string]string
	Taint  *corev1.Taint
	// GPUs is 0 for a node without any, which has no taint either.
	GPUs int
	// LogPort is where its kubelet serves logs. Without one, a request for a log goes to the real kubelet, and so fails at once.
	LogPort int
}

// AddNodes registers nodes, and waits until pods can be scheduled to them.
func (c *Cluster) AddNodes(ctx context.Context, nodes ...Node) error {
	if !c.simulatesNodes() {
		return fmt.Errorf("cannot add nodes without %s: ask for it with NeedNodes", programKWOK)
	}
	err := inParallel(nodes, func(node Node) error {
		_, err := c.Clientset.CoreV1().Nodes().Create(ctx, node.object(c.Minor), metav1.CreateOptions{})
		return err
	})
	if err != nil {
		return fmt.Errorf("cannot add a node: %w", err)
	}
	return inParallel(nodes, func(node Node) error { return c.awaitNode(ctx, node.Name) })
}

// SilenceNode stops the kubelet of each named node: it sends no heartbeat and
// does nothing about its pods. It returns when they have missed a heartbeat,
// with the time of the last. Kubernetes finds them unreachable in its own time.
func (c *Cluster) SilenceNode(ctx context.Context, names ...string) (last time.Time, err error) {
	if err := c.setKubelets(ctx, names, kubeletDown); err != nil {
		return last, err
	}
	ctx, cancel := context.WithTimeout(ctx, nodeTimeout)
	defer cancel()
	for _, name := range names {
		err := c.await(ctx, "the silence of "+name, func(ctx context.Context) error {
			lease, err := c.Clientset.CoordinationV1().Leases(corev1.NamespaceNodeLease).Get(ctx, name, metav1.GetOptions{})
			if err != nil {
				return err
			}
			renewed := lease.Spec.RenewTime.Time
			if time.Since(renewed) < missedHeartbeat {
				return fmt.Errorf("it renewed its lease at %s", renewed)
			}
			if renewed.After(last) {
				last = renewed
			}
			return nil
		})
		if err != nil {
			return last, err
		}
	}
	return last, nil
}

// ReviveNode undoes SilenceNode, and waits until pods can be scheduled to the nodes.
func (c *Cluster) ReviveNode(ctx context.Context, names ...string) error {
	if err := c.setKubelets(ctx, names, kubeletUp); err != nil {
		return err
	}
	return inParallel(names, func(name string) error { return c.awaitNode(ctx, name) })
}

// RemoveNodes deletes those of the nodes that exist. Kubernetes deletes their
// pods about a minute later.
func (c *Cluster) RemoveNodes(ctx context.Context, names ...string) error {
	return inParallel(names, func(name string) error {
		if err := c.Clientset.CoreV1().Nodes().Delete(ctx, name, metav1.DeleteOptions{}); err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("cannot remove the node %s: %w", name, err)
		}
		return nil
	})
}

func (c *Cluster) setKubelets(ctx context.Context, names []string, value string) error {
	if slices.Contains(names, NodeName) {
		return fmt.Errorf("cannot stop or start the kubelet of %s: it is the real node", NodeName)
	}
	patch := fmt.Appendf(nil, `{"metadata": {"labels": {%q: %q}}}`, kubeletLabel, value)
	return inParallel(names, func(name string) error {
		if _, err := c.Clientset.CoreV1().Nodes().Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{}); err != nil {
			return fmt.Errorf("cannot label the node %s: %w", name, err)
		}
		return nil
	})
}

func (c *Cluster) awaitNode(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeout(ctx, nodeTimeout)
	defer cancel()
	return c.await(ctx, "the node "+name, func(ctx context.Context) error { return c.nodeReady(ctx, name) })
}

func inParallel[T any](items []T, do func(T) error) error {
	var group errgroup.Group
	group.SetLimit(8)
	for _, item := range items {
		group.Go(func() error { return do(item) })
	}
	return group.Wait()
}

func (n Node) object(minor int) *corev1.Node {
	labels := map[string]string{
		kubeletLabel: kubeletUp, corev1.LabelHostname: n.Name, corev1.LabelOSStable: "linux", corev1.LabelArchStable: runtime.GOARCH,
		// Without these, the node lifecycle controller would write each node once more.
		"beta.kubernetes.io/os": "linux", "beta.kubernetes.io/arch": runtime.GOARCH,
	}
	for key, value := range map[string]string{TypeLabel: n.Type, RackLabel: n.Rack, corev1.LabelTopologyZone: n.Zone} {
		if value != "" {
			labels[key] = value
		}
	}
	maps.Copy(labels, n.Labels)
	capacity := corev1.ResourceList{
		corev1.ResourceCPU: resource.MustParse("96"), corev1.ResourceMemory: resource.MustParse("1Ti"),
		corev1.ResourceEphemeralStorage: resource.MustParse("1Ti"), corev1.ResourcePods: resource.MustParse("110"),
		GPU: resource.MustParse(strconv.Itoa(n.GPUs)),
	}
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: n.Name, Labels: labels},
		Spec:       corev1.NodeSpec{Taints: []corev1.Taint{{Key: GPU, Value: "present", Effect: corev1.TaintEffectNoSchedule}}},
		Status: corev1.NodeStatus{
			Capacity: capacity, Allocatable: capacity,
			DaemonEndpoints: corev1.NodeDaemonEndpoints{KubeletEndpoint: corev1.DaemonEndpoint{Port: int32(n.LogPort)}},
			Addresses:       []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: NodeIP}, {Type: corev1.NodeHostName, Address: n.Name}},
			NodeInfo:        corev1.NodeSystemInfo{KubeletVersion: fmt.Sprintf("v1.%d.0", minor), OperatingSystem: "linux", Architecture: runtime.GOARCH},
		},
	}
	if n.Taint != nil {
		node.Spec.Taints = []corev1.Taint{*n.Taint}
	}
	if n.GPUs == 0 {
		node.Spec.Taints = nil
		delete(capacity, GPU)
	}
	// Most of a real GPU node's size is feature labels, and the 50 images that a kubelet lists.
	for i := range 50 {
		labels[fmt.Sprintf("feature.node.kubernetes.io/cpu-cpuid.FLAG%d", i)] = "true"
		image := fmt.Sprintf("registry.example.com/research/image-%d", i)
		node.Status.Images = append(node.Status.Images, corev1.ContainerImage{
			Names: []string{fmt.Sprintf("%s@sha256:%x", image, sha256.Sum256([]byte(image))), image + ":v1"}, SizeBytes: 1 << 30,
		})
	}
	return node
}
