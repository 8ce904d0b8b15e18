package queues

import (
	"context"
	"slices"
	"unique"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"example.com/training-operator/internal/kube"
)

// Kueue could queue plain pods too, but it preempts one by deleting it, and puts a finalizer on it.
// So a pod with GPUs that is no queued job's waits behind a scheduling gate of the manager's.

const (
	// QuotaGate keeps a pod from the scheduler until its queue has quota for it.
	QuotaGate = kube.Prefix + "quota"
	// GatedLabel is on a pod with that gate, and names the application.
	GatedLabel = kube.Prefix + "gated-by"

	replacesAnnotation      = kube.Prefix + "replaces"
	preferredNodeAnnotation = kube.Prefix + "preferred-node"
)

// A Gate is what the manager needs to know of a pod that has QuotaGate.
type Gate struct {
	App    string
	PodSet PodSet
	// Priority is the value of PriorityLabel.
	Priority string
	// Others are the pod's other gates.
	Others []corev1.PodSchedulingGate

	resourceVersion string
	preferred       []corev1.PreferredSchedulingTerm
}

func (p *StoredPod) gate() *Gate {
	own := corev1.PodSchedulingGate{Name: QuotaGate}
	if !slices.Contains(p.Spec.SchedulingGates, own) {
		return nil
	}
	t := template{Spec: p.Spec.podSpec}
	t.Spec.ResourceClaims = nil
	set := t.podSet("pod", 1)
	set.Plain = true
	set.Shape = unique.Make("plain " + set.Shape.Value())
	return &Gate{
		App:             p.Labels[GatedLabel],
		PodSet:          set,
		Priority:        p.Labels[PriorityLabel],
		Others:          slices.DeleteFunc(slices.Clone(p.Spec.SchedulingGates), func(gate corev1.PodSchedulingGate) bool { return gate == own }),
		resourceVersion: p.ResourceVersion,
		preferred:       p.Spec.Affinity.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution,
	}
}

// WaitsFor reports whether it has the gate of that application. One that has lost its label is any application's.
func (p *Pod) WaitsFor(app string) bool {
	return p.Gate != nil && !p.Terminating && (p.Gate.App == app || p.Gate.App == "")
}

// An Ungating lets a pod go to the scheduler.
type Ungating struct {
	*Pod
	// Why is for its Event.
	Why string
	// Selector is added to the pod's own.
	Selector map[string]string
	// Nodes are preferred, and the first one most.
	Nodes []*Node
	// Predecessor is the pod whose GPUs it takes over, if any.
	Predecessor types.UID
}

// Apply fails with a conflict if the pod has changed since it was read.
func (u Ungating) Apply(ctx context.Context, client *kube.Client) error {
	type nodeAffinity struct {
		NodeAffinity corev1.NodeAffinity `json:"nodeAffinity"`
	}
	var patch struct {
		Metadata struct {
			ResourceVersion string             `json:"resourceVersion"`
			Labels          map[string]*string `json:"labels"`
			Annotations     map[string]string  `json:"annotations,omitempty"`
		} `json:"metadata"`
		Spec struct {
			SchedulingGates []corev1.PodSchedulingGate `json:"schedulingGates"`
			NodeSelector    map[string]string          `json:"nodeSelector,omitempty"`
			Affinity        *nodeAffinity              `json:"affinity,omitempty"`
		} `json:"spec"`
	}
	patch.Metadata.ResourceVersion = u.Gate.resourceVersion
	patch.Metadata.Labels = map[string]*string{GatedLabel: nil}
	patch.Metadata.Annotations = map[string]string{}
	patch.Spec.SchedulingGates = u.Gate.Others
	patch.Spec.NodeSelector = u.Selector
	if u.Predecessor != "" {
		patch.Metadata.Annotations[replacesAnnotation] = string(u.Predecessor)
	}
	if len(u.Nodes) > 0 {
		patch.Metadata.Annotations[preferredNodeAnnotation] = u.Nodes[0].Name
		terms := slices.Concat(u.Gate.preferred, Prefer(NodeLevel, u.Nodes[:1]), Prefer(NodeLevel, u.Nodes))
		patch.Spec.Affinity = &nodeAffinity{corev1.NodeAffinity{PreferredDuringSchedulingIgnoredDuringExecution: terms}}
	}
	return client.PatchJob(ctx, u.Ref(), patch)
}

// Event is the one that the pod gets.
func (u Ungating) Event() kube.JobEvent {
	return kube.JobEvent{Job: kube.Job{Ref: u.Ref(), UID: u.UID}, Type: corev1.EventTypeNormal, Reason: "Ungated", Message: u.Why}
}

// Ref names the pod for the API.
func (p *Pod) Ref() kube.Ref { return kube.Pod.Ref(p.Namespace, p.Name) }

// Prefer returns a term for the nodes that share a label's value with any of these, or none if they lack the label.
func Prefer(label string, nodes []*Node) []corev1.PreferredSchedulingTerm {
	var values []string
	for _, n := range nodes {
		if value := n.Labels[label]; value != "" && !slices.Contains(values, value) {
			values = append(values, value)
		}
	}
	if values == nil {
		return nil
	}
	in := corev1.NodeSelectorRequirement{Key: label, Operator: corev1.NodeSelectorOpIn, Values: values}
	return []corev1.PreferredSchedulingTerm{{Weight: 100, Preference: corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{in}}}}
}

// ReadGatedPods returns those that wait for an application.
func ReadGatedPods(ctx context.Context, client *kube.Client, app string) (pods []*Pod, err error) {
	err = kube.Search(ctx, client, kube.Pod, kube.Selector{Labels: GatedLabel + "=" + app}, func(stored *StoredPod) error {
		if pod := stored.Pod(); pod != nil && pod.WaitsFor(app) {
			pods = append(pods, pod)
		}
		return nil
	})
	return pods, err
}
