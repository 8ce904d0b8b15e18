package queues

import (
	"encoding/json"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"example.com/training-operator/internal/kube"
)

// A Flavor is a ResourceFlavor.
type Flavor struct {
	header
	Spec struct {
		NodeLabels   map[string]string   `json:"nodeLabels,omitempty"`
		Tolerations  []corev1.Toleration `json:"tolerations,omitempty"`
		TopologyName string              `json:"topologyName,omitempty"`
	} `json:"spec,omitzero"`
}

type topology struct {
	header
	Spec struct {
		Levels []level `json:"levels"`
	} `json:"spec"`
}

type level struct {
	NodeLabel string `json:"nodeLabel"`
}

// A LocalQueue leads a namespace's jobs to a ClusterQueue.
type LocalQueue struct {
	header
	Spec struct {
		ClusterQueue string `json:"clusterQueue"`
		StopPolicy   string `json:"stopPolicy,omitempty"`
	} `json:"spec"`
	Status struct {
		FairSharing struct {
			AdmissionFairSharingStatus struct {
				ConsumedResources corev1.ResourceList
				LastUpdate        time.Time
			}
		}
	} `json:"status,omitzero"`
}

// A PriorityClass is a WorkloadPriorityClass.
type PriorityClass struct {
	header
	Value       int32  `json:"value"`
	Description string `json:"description"`
}

// DefaultQueue is the name of the LocalQueue that takes the jobs which name none.
const DefaultQueue = "default"

// UnlimitedQueue takes the jobs of namespaces that have left their queue. No entry can have a name with a dot.
func (s Spec) UnlimitedQueue() string { return s.App + ".no-quota" }

// Priorities returns the classes that come with the queues.
func Priorities() []PriorityClass {
	class := func(name string, value int32, description string) PriorityClass {
		return PriorityClass{headerOf(PriorityClassKind.Ref("", name)), value, description}
	}
	return []PriorityClass{
		class("low", -100, "Starts after jobs that name no priority."),
		class("normal", 0, "The same as naming no priority."),
		class("default", 0, "Kueue gives this to jobs that name no priority, so that their pods' own does not count."),
		class("high", 100, "Starts before other waiting jobs. In a queue with preempt, it stops those of lower priority."),
	}
}

// An objectSet holds each object once.
type objectSet map[kube.Ref]metav1.Object

// Objects returns what the manager applies.
func (s Spec) Objects(members Members, a Adjustments) ([]*unstructured.Unstructured, error) {
	objects := objectSet{}
	namespaces := members.byQueue()
	for name, l := range s.layouts() {
		s.addQueue(objects, l, namespaces[name], a.Queues[name])
		objects[CheckKind.Ref("", s.CheckName())] = s.check()
	}
	if len(a.Unqueued) > 0 {
		s.addQueue(objects, Spec{App: s.App}.layout(&Queue{Name: s.UnlimitedQueue()}), a.Unqueued, Adjustment{})
	}
	for _, name := range a.Retired {
		if ref := ClusterQueueKind.Ref("", name); objects[ref] == nil {
			// With no quota it lends none, and Kueue goes on knowing which nodes its jobs fill.
			objects[ref] = s.clusterQueue(layout{Queue: &Queue{Name: name, Hold: true}}, nil, Adjustment{})
		}
	}
	if len(objects) == 0 {
		return nil, nil
	}
	for _, class := range Priorities() {
		objects[PriorityClassKind.Ref("", class.Name)] = &class
	}
	var ordered []metav1.Object
	for _, ref := range slices.SortedFunc(maps.Keys(objects), kube.Ref.Compare) {
		ordered = append(ordered, objects[ref])
	}
	var contents []*unstructured.Unstructured
	manifests, err := json.Marshal(ordered)
	if err == nil {
		err = json.Unmarshal(manifests, &contents)
	}
	return contents, err
}

func (s Spec) addQueue(objects objectSet, l layout, namespaces []string, a Adjustment) {
	objects[ClusterQueueKind.Ref("", l.Name)] = s.clusterQueue(l, namespaces, a)
	for _, g := range l.groups {
		for _, f := range g.flavors {
			s.addFlavor(objects, f)
		}
	}
	for _, namespace := range namespaces {
		ref := LocalQueueKind.Ref(namespace, DefaultQueue)
		local := &LocalQueue{header: headerOf(ref)}
		local.Spec.ClusterQueue = l.Name
		objects[ref] = local
	}
}

func (s Spec) addFlavor(objects objectSet, f flavor) {
	ref := FlavorKind.Ref("", f.name)
	object := &Flavor{header: headerOf(ref)}
	objects[ref] = object
	if f.resource != "" {
		object.Spec.Tolerations = []corev1.Toleration{{Key: f.resource, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule}}
	}
	if f.levels != nil {
		// A flavor with a topology must select nodes by some label.
		object.Spec.NodeLabels = map[string]string{corev1.LabelOSStable: "linux"}
		object.Spec.TopologyName = s.topologyName(f.levels)
		ref := TopologyKind.Ref("", object.Spec.TopologyName)
		t := &topology{header: headerOf(ref)}
		for _, label := range f.levels {
			t.Spec.Levels = append(t.Spec.Levels, level{label})
		}
		objects[ref] = t
	}
	if f.gpuType != "" {
		object.Spec.NodeLabels = map[string]string{s.TypeLabel: f.gpuType}
	}
}
