// Package queuestest builds queues, jobs and nodes in memory, for tests of the arithmetic. tests/manager has the real Kueue.
package queuestest

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"

	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/queues"
	"example.com/training-operator/internal/queues/backlog"
	"example.com/training-operator/internal/resources"
)

// GPU is the resource of a scene's nodes.
const GPU = "nvidia.com/gpu"

// Now is a scene's time.
var Now = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

// A Scene is a cluster with the namespaces a, b and c.
type Scene struct {
	t    *testing.T
	Spec queues.Spec
	// Previous are ClusterQueues that the option no longer has, with their namespaces.
	Previous    map[string][]string
	Workloads   []*queues.Workload
	Nodes       []*queues.Node
	Pods        []*queues.Pod
	Classes     []*queues.DeviceClass
	Claims      []*queues.Claim
	Adjustments queues.Adjustments
	// WereHolders are those of an earlier backlog, and Passed is the time since Now.
	WereHolders backlog.Holders
	Passed      time.Duration
}

// New takes the options queues and placement.
func New(t *testing.T, option string, levels ...string) *Scene {
	all, err := queues.Parser(nil)(option)
	require.NoError(t, err)
	levels, err = queues.Levels(levels)
	require.NoError(t, err)
	return &Scene{t: t, Spec: queues.Spec{App: "app", Queues: all, TypeLabel: "type", Levels: levels, Exempt: []string{"kube-system"}}}
}

// Role is a pod set of so many pods, each with the limits. more are further fields of the pod.
func Role(name string, count int, limits string, more ...string) string {
	return fmt.Sprintf(`{"name": %q, "count": %d, "template": {"spec": {%s"containers": [{"resources": {"limits": {%s}}}]}}}`,
		name, count, strings.Join(append(more, ""), ","), limits)
}

// GPUs is a limit.
func GPUs(n int) string { return fmt.Sprintf(`%q: %d`, GPU, n) }

// Decode reads an object from JSON.
func Decode[T any](t *testing.T, text string) *T {
	object := new(T)
	require.NoError(t, json.Unmarshal([]byte(text), object))
	return object
}

// AddNodes adds some of 8 GPUs.
func (s *Scene) AddNodes(count int, gpuType string) {
	for range count {
		name := fmt.Sprint("node-", len(s.Nodes))
		s.Nodes = append(s.Nodes, &queues.Node{
			Name: name, Schedulable: true,
			Labels:      map[string]string{"type": gpuType, "rack": "1", queues.NodeLevel: name},
			Allocatable: resources.Amounts{GPU: 8, "cpu": 96000, "pods": 110},
		})
	}
}

// Waiting adds a job, each a minute after the last, that Kueue has tried and not admitted.
func (s *Scene) Waiting(namespace, name string, roles ...string) *queues.Workload {
	w := Decode[queues.Workload](s.t, fmt.Sprintf(`{"spec": {"queueName": "default", "podSets": [%s]}}`, strings.Join(roles, ",")))
	w.ObjectMeta = metav1.ObjectMeta{
		Namespace: namespace, Name: name, UID: types.UID(name),
		CreationTimestamp: metav1.NewTime(Now.Add(time.Duration(len(s.Workloads))*time.Minute - time.Hour)),
		OwnerReferences:   []metav1.OwnerReference{{APIVersion: "kubeflow.org/v1", Kind: "TFJob", Name: name, UID: types.UID(name), Controller: new(true)}},
	}
	w.Status.Conditions = []metav1.Condition{{Type: "QuotaReserved", Status: "False", Reason: "WaitingForQuota"}}
	s.Workloads = append(s.Workloads, w)
	return w
}

// Running adds a job that was admitted at once, with every resource on one flavor.
func (s *Scene) Running(namespace, name, queue, flavor string, roles ...string) *queues.Workload {
	w := s.Waiting(namespace, name, roles...)
	w.Status.Admission = &queues.Admission{ClusterQueue: queue}
	for _, p := range w.Spec.PodSets {
		assignment := queues.Assignment{Name: p.Name}
		for _, resource := range []string{"cpu", GPU, "pods"} {
			assignment.Bookings = append(assignment.Bookings, queues.Booking{Resource: resource, Flavor: flavor})
		}
		w.Status.Admission.PodSetAssignments = append(w.Status.Admission.PodSetAssignments, assignment)
	}
	w.Status.Conditions = []metav1.Condition{
		{Type: "QuotaReserved", Status: "True", LastTransitionTime: w.CreationTimestamp},
		{Type: "Admitted", Status: "True", LastTransitionTime: w.CreationTimestamp},
	}
	return w
}

// Reserved adds a job that awaits the manager's check.
func (s *Scene) Reserved(namespace, name, queue, flavor string, roles ...string) {
	w := s.Running(namespace, name, queue, flavor, roles...)
	w.Status.Conditions = w.Status.Conditions[:1]
	w.Status.AdmissionChecks = []queues.CheckState{{Name: s.Spec.CheckName(), State: "Pending"}}
}

// Pod adds one of no job, on a node.
func (s *Scene) Pod(namespace, name string, gpus int, node string) *queues.Pod {
	return s.addPod(namespace, name, gpus, fmt.Sprintf(`"nodeName": %q`, node))
}

// Gated adds a service's pod that waits, a minute after the last.
func (s *Scene) Gated(namespace, name string, gpus int) *queues.Pod {
	pod := s.addPod(namespace, name, gpus, fmt.Sprintf(`"schedulingGates": [{"name": %q}]`, queues.QuotaGate))
	pod.Service = true
	return pod
}

func (s *Scene) addPod(namespace, name string, gpus int, field string) *queues.Pod {
	stored := Decode[queues.StoredPod](s.t, fmt.Sprintf(`{"spec": {%s, "containers": [{"resources": {"limits": {%s}}}]}}`, field, GPUs(gpus)))
	stored.ObjectMeta = metav1.ObjectMeta{
		Namespace: namespace, Name: name, UID: uuid.NewUUID(),
		CreationTimestamp: metav1.NewTime(Now.Add(time.Duration(len(s.Workloads)+len(s.Pods))*time.Minute - time.Hour)),
	}
	pod := stored.Pod()
	s.Pods = append(s.Pods, pod)
	return pod
}

// Backlog has Kueue's objects as they were last adjusted, and as Kueue has seen them.
func (s *Scene) Backlog() *backlog.Backlog {
	owns := func(ref kube.Ref, _ *metav1.ObjectMeta) bool { return ref.Name != "their-own" }
	b := backlog.Source{Spec: s.Spec, Owns: owns, Now: Now.Add(s.Passed), HasDevices: true, WereHolders: s.WereHolders}.New()
	for name, namespaces := range s.Previous {
		b.AddClusterQueue(Decode[queues.ClusterQueue](s.t, fmt.Sprintf(`{"metadata": {"name": %q}}`, name)))
		for _, namespace := range namespaces {
			b.AddLocalQueue(Decode[queues.LocalQueue](s.t, fmt.Sprintf(`{"metadata": {"name": "default", "namespace": %q}, "spec": {"clusterQueue": %q}}`, namespace, name)))
		}
	}
	for _, object := range s.Objects() {
		switch text := s.JSON(object.Object); object.GetKind() {
		case queues.FlavorKind.Name:
			b.AddFlavor(Decode[queues.Flavor](s.t, text))
		case queues.LocalQueueKind.Name:
			b.AddLocalQueue(Decode[queues.LocalQueue](s.t, text))
		case queues.ClusterQueueKind.Name:
			cq := Decode[queues.ClusterQueue](s.t, text)
			cq.Status.Conditions = []metav1.Condition{{Type: "Active", Status: "True"}}
			b.AddClusterQueue(cq)
		}
	}
	addEach(s.Classes, b.AddDeviceClass)
	addEach(s.Claims, b.AddClaim)
	addEach(s.Nodes, b.AddNode)
	addEach(s.Pods, b.AddPod)
	addEach(s.Workloads, b.AddWorkload)
	b.Arrange()
	return b
}

func addEach[T any](items []T, add func(T)) {
	for _, item := range items {
		add(item)
	}
}

// Adjust keeps the adjustments, as the manager would.
func (s *Scene) Adjust() queues.Adjustments {
	s.Adjustments = s.Backlog().Adjustments()
	return s.Adjustments
}

// JSON encodes part of an object.
func (s *Scene) JSON(value any) string {
	text, err := json.Marshal(value)
	require.NoError(s.t, err)
	return string(text)
}

// Objects are by kind and name, as in "LocalQueue a/default".
func (s *Scene) Objects() map[string]*unstructured.Unstructured {
	all, err := s.Spec.Objects(s.Spec.Members([]string{"a", "b", "c"}, nil), s.Adjustments)
	require.NoError(s.t, err)
	byName := map[string]*unstructured.Unstructured{}
	for _, object := range all {
		byName[object.GetKind()+" "+strings.TrimPrefix(object.GetNamespace()+"/"+object.GetName(), "/")] = object
	}
	return byName
}

// ClusterQueue returns one of Objects.
func (s *Scene) ClusterQueue(name string) *queues.ClusterQueue {
	return Decode[queues.ClusterQueue](s.t, s.JSON(s.Objects()["ClusterQueue "+name]))
}

// Flavor returns the whole name of the one that starts so.
func (s *Scene) Flavor(word string) string {
	for name, object := range s.Objects() {
		if strings.HasPrefix(name, "ResourceFlavor app."+word+".") {
			return object.GetName()
		}
	}
	require.FailNow(s.t, "no such flavor", word)
	return ""
}

// Quotas describes a resource's on each flavor, as "l4=8", or with a limit on borrowing as "l4=8+2".
func (s *Scene) Quotas(queue, resource string) string {
	var words []string
	for _, group := range s.ClusterQueue(queue).Spec.ResourceGroups {
		for _, flavor := range group.Flavors {
			for _, quota := range flavor.Resources {
				word := append(strings.Split(flavor.Name, "."), "app")[1] + "=" + quota.NominalQuota.String()
				if quota.BorrowingLimit != nil {
					word += "+" + quota.BorrowingLimit.String()
				}
				if quota.Name == resource {
					words = append(words, word)
				}
			}
		}
	}
	return strings.Join(words, " ")
}
