package queues

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
	"unique"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"example.com/training-operator/internal/gpu"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/resources"
)

// Kueue's annotations on a pod template.
const (
	topologyAnnotations         = "kueue.x-k8s.io/podset-"
	PreferredTopologyAnnotation = topologyAnnotations + "preferred-topology"
	RequiredTopologyAnnotation  = topologyAnnotations + "required-topology"
	SliceTopologyAnnotation     = topologyAnnotations + "slice-required-topology"
	GroupAnnotation             = topologyAnnotations + "group-name"
	UnconstrainedAnnotation     = topologyAnnotations + "unconstrained-topology"
)

// What the manager keeps on a pod template.
const (
	// RequestAnnotation holds a Request.
	RequestAnnotation = kube.Prefix + "request"
	// DeadlineAnnotation repeats the job's activeDeadlineSeconds, which a Workload lacks.
	DeadlineAnnotation = kube.Prefix + "deadline-seconds"
	// UnseenAnnotation holds what a TrainJob's or an AppWrapper's Workload would lack of a role's Unseen.
	UnseenAnnotation = kube.Prefix + "unseen"
	// RevisionToleration matches no taint. Kueue makes a pending Workload's pod sets again when its job's
	// tolerations change, and not for a selector or an annotation. The Workload then keeps its place.
	RevisionToleration = kube.Prefix + "revision"
)

// A Request is what the manager has added to a pod template, to ask Kueue for a type or a topology.
type Request struct {
	// Type is the value of TypeLabel in the node selector.
	TypeLabel string `json:"typeLabel,omitempty"`
	Type      string `json:"type,omitempty"`
	// Place asks for a node for each pod, and Pack also for as few nodes, racks and zones as will do. At most one is set.
	Place bool `json:"place,omitempty"`
	Pack  bool `json:"pack,omitempty"`
	// Within, with Pack, is a level of which one domain must hold all the pods.
	Within string `json:"within,omitempty"`
	// Group has two pod sets share a flavor and a topology domain.
	Group bool `json:"group,omitempty"`
	// Avoid has the hostnames that its node affinity rules out, with spaces between them.
	Avoid string `json:"avoid,omitempty"`
}

// RequestOf reads the one in a pod template's annotations. One that cannot be read counts as none.
func RequestOf(annotations map[string]string) (r Request) {
	if json.Unmarshal([]byte(annotations[RequestAnnotation]), &r) != nil {
		return Request{}
	}
	return r
}

// Unseen is what each pod of a pod set uses beyond what Kueue counts.
type Unseen struct {
	Claims []ClaimRef `json:"claims,omitempty"`
	// Requests are those that come from a field of a TrainJob that Kueue does not know.
	Requests resources.Amounts `json:"requests,omitempty"`
}

// IsZero reports whether Kueue counts it all.
func (u Unseen) IsZero() bool { return len(u.Claims)+len(u.Requests) == 0 }

// A PodSet is one role of a job.
type PodSet struct {
	Name  string
	Count int64
	// Requests are each pod's.
	Requests resources.Amounts
	// Request and Revision are the manager's, and Constraints the owner's.
	Request     Request
	Revision    string
	Constraints Constraints
	// OwnTopology is set if the job's owner has asked for a topology.
	OwnTopology bool
	// Together is a node label whose value its pods must share, by their affinity to each other.
	Together string
	Unseen   Unseen
	// Deadline is the job's activeDeadlineSeconds, or 0.
	Deadline time.Duration

	// Plain is set if it stands for a gated pod, which Kueue never sees.
	Plain bool

	// Shape is equal for pod sets that need the same of quotas and nodes.
	Shape unique.Handle[string]

	// edited is set if it has what only release 0.1.0 wrote.
	edited bool
}

// Constraints say which nodes a pod may use. Equal ones share their memory, and compare as equal.
type Constraints struct{ text unique.Handle[string] }

func constraintsOf(spec corev1.PodSpec) Constraints {
	text, _ := json.Marshal(spec)
	return Constraints{unique.Make(string(text))}
}

// Spec returns a pod's with a node selector, a required node affinity and tolerations.
func (c Constraints) Spec() (spec corev1.PodSpec) {
	_ = json.Unmarshal([]byte(c.text.Value()), &spec)
	return spec
}

// A template is the part of a pod template that a PodSet is made from.
type template struct {
	Metadata struct{ Labels, Annotations map[string]string }
	Spec     podSpec
}

type podSpec struct {
	resources.Pod
	NodeSelector map[string]string
	Affinity     struct {
		NodeAffinity corev1.NodeAffinity
		PodAffinity  corev1.PodAffinity
	}
	ResourceClaims []ClaimRef
	Tolerations    []corev1.Toleration
}

// NewPodSet returns the pod set that Kueue would make of a pod template in JSON.
func NewPodSet(name string, count int64, podTemplate []byte) (PodSet, error) {
	var t template
	err := json.Unmarshal(podTemplate, &t)
	return t.podSet(name, count), err
}

func (t template) podSet(name string, count int64) PodSet {
	annotations := t.Metadata.Annotations
	p := PodSet{Name: name, Count: count, Requests: t.Spec.Requests(), Request: RequestOf(annotations)}
	for key := range annotations {
		isTopology := strings.HasPrefix(key, topologyAnnotations)
		p.OwnTopology = p.OwnTopology || isTopology && !p.Request.Pack && !p.Request.Place
	}
	if seconds, err := strconv.ParseInt(annotations[DeadlineAnnotation], 10, 32); err == nil {
		p.Deadline = time.Duration(max(seconds, 0)) * time.Second
	}
	if unseen, annotated := annotations[UnseenAnnotation]; annotated {
		_ = json.Unmarshal([]byte(unseen), &p.Unseen)
	}
	p.Unseen.Claims = append(p.Unseen.Claims, t.Spec.ResourceClaims...)
	p.Together = t.together()

	own := corev1.PodSpec{NodeSelector: maps.Clone(t.Spec.NodeSelector)}
	delete(own.NodeSelector, p.Request.TypeLabel)
	if required := t.Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution; required != nil {
		own.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: required}}
		own.Affinity = NotAvoiding(own.Affinity, p.Request.Avoided())
	}
	for _, toleration := range t.Spec.Tolerations {
		if toleration.Key == RevisionToleration {
			p.Revision = toleration.Value
		} else {
			own.Tolerations = append(own.Tolerations, toleration)
		}
	}
	p.Constraints = constraintsOf(own)
	p.Shape = unique.Make(fmt.Sprint(count, p.Requests, p.OwnTopology, p.Constraints.text.Value(), p.Together, p.Unseen))
	return p
}

// jobNameLabels are those that controllers add to a job's pods.
var jobNameLabels = []string{"training.kubeflow.org/job-name", "jobset.sigs.k8s.io/jobset-name"}

// together returns the topology key of a required affinity that selects the template's own pods.
// One that goes by a job's name is taken to mean this job.
func (t template) together() string {
	for _, term := range t.Spec.Affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution {
		selector, err := metav1.LabelSelectorAsSelector(term.LabelSelector)
		if err != nil {
			continue
		}
		own := labels.Merge(t.Metadata.Labels, nil)
		for _, label := range jobNameLabels {
			if name, found := selector.RequiresExactMatch(label); found {
				own[label] = name
			}
		}
		if selector.Matches(own) {
			return term.TopologyKey
		}
	}
	return ""
}

// UnmarshalJSON reads one of a Workload.
func (p *PodSet) UnmarshalJSON(data []byte) error {
	var stored struct {
		Name            string
		Count           int64
		Template        template
		TopologyRequest struct{ PodSetGroupName, PodSetSliceRequiredTopology string }
	}
	err := json.Unmarshal(data, &stored)
	*p = stored.Template.podSet(stored.Name, stored.Count)
	topology := stored.TopologyRequest
	hasTopology := topology.PodSetGroupName != "" || topology.PodSetSliceRequiredTopology != ""
	p.edited = hasTopology && !p.OwnTopology && !p.Request.Pack || stored.Template.Spec.Overhead.Memory().CmpInt64(1) == 0
	return err
}

// Demand is what all its pods request of a resource.
func (p PodSet) Demand(name string) int64 {
	if name == "pods" {
		return p.Count
	}
	return p.Count * p.Requests[name]
}

// HasGPUs reports whether it has pods, and they request any.
func (p PodSet) HasGPUs() bool {
	return p.Count > 0 && gpu.Of(p.Requests) != gpu.Count{}
}

// OwnConstraints returns a pod set's without the type that release 0.1.0 selected in it.
func (w *Workload) OwnConstraints(p PodSet, typeLabel string) Constraints {
	if !w.PinnedByCharm(p.Name) {
		return p.Constraints
	}
	spec := p.Constraints.Spec()
	delete(spec.NodeSelector, typeLabel)
	return constraintsOf(spec)
}

// PinnedByCharm reports whether release 0.1.0 selected a pod set's type. Kueue copies that to the job when it stops it.
func (w *Workload) PinnedByCharm(podSet string) bool {
	return slices.Contains(w.pinnedPodSets(), podSet)
}
