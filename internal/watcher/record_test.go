package watcher

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/training-operator/internal/kube"
)

var (
	serviceRef = kube.Service.Ref("m", "workload")
	roleRef    = kube.ClusterRole.Ref("", "workload")
	secretRef  = kube.Secret.Ref("m", "pull")
)

func managed(manager, fields string) metav1.ManagedFieldsEntry {
	entry := metav1.ManagedFieldsEntry{Manager: manager}
	if err := json.Unmarshal([]byte(fields), &entry.FieldsV1); err != nil {
		panic(err)
	}
	return entry
}

func ownedMeta(ref kube.Ref) *metav1.ObjectMeta {
	return &metav1.ObjectMeta{
		Namespace: ref.Namespace, Name: ref.Name, UID: "first", Labels: map[string]string{"owner": "charm"},
		ManagedFields: []metav1.ManagedFieldsEntry{managed(kube.FieldManager, `{"f:spec":{"f:ports":{}}}`)},
	}
}

func readyPod(name string) corev1.Pod {
	return corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "m", Name: name}, Status: corev1.PodStatus{
		Phase:             corev1.PodRunning,
		Conditions:        []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}},
		ContainerStatuses: []corev1.ContainerStatus{{State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}},
	}}
}

// healthy has a leader, a pod that it has replaced, and a Secret that is awaited.
func healthy(now time.Time) Observation {
	old := readyPod("old")
	old.DeletionTimestamp = new(metav1.NewTime(now))
	return Observation{
		Time: now, Namespace: "m", OwnedLabels: "owner=charm", PodLabels: "control-plane",
		Owned:  kube.Inventory{serviceRef: ownedMeta(serviceRef), roleRef: ownedMeta(roleRef)},
		Pods:   []corev1.Pod{readyPod("leader"), old},
		Needed: kube.Inventory{secretRef: nil},
		Leases: map[string]*coordinationv1.Lease{"lease": {
			ObjectMeta: metav1.ObjectMeta{Namespace: "m", Name: "lease", UID: "first"},
			Spec:       coordinationv1.LeaseSpec{HolderIdentity: new("leader_1"), RenewTime: new(metav1.NewMicroTime(now)), LeaseDurationSeconds: new(int32(15))},
		}},
	}
}

// selected is what an API server in the observed state answers.
func (o Observation) selected(s kube.Selection) (found []object) {
	for _, inventory := range []kube.Inventory{o.Owned, o.Needed} {
		for ref, meta := range inventory {
			if ref.Kind == s.Kind && meta != nil && (s.Name == ref.Name || s.Name == "" && meta.Labels["owner"] == "charm") {
				found = append(found, object{Metadata: *meta})
			}
		}
	}
	for _, pod := range o.Pods {
		if s.Kind == kube.Pod {
			found = append(found, object{Metadata: pod.ObjectMeta, Status: pod.Status})
		}
	}
	if lease := o.Leases[s.Name]; lease != nil && s.Kind == kube.Lease {
		found = append(found, object{Metadata: lease.ObjectMeta, Spec: lease.Spec})
	}
	return found
}

func TestWhatWakesTheCharm(t *testing.T) {
	const service, pod, lease = "Service m/workload", "Pod m/leader", "Lease m/lease"
	container := func(o *Observation) *corev1.ContainerStatus { return &o.Pods[0].Status.ContainerStatuses[0] }
	waits := func(reason string) func(*Observation) {
		return func(o *Observation) {
			container(o).State = corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason}}
		}
	}
	oldLeads := func(o *Observation) { o.Leases["lease"].Spec.HolderIdentity = new("old_1") }
	oldEnds := func(o *Observation) { o.Pods[1].Status.ContainerStatuses[0].State.Running = nil }
	for name, c := range map[string]struct {
		before, after func(*Observation)
		want          string
	}{
		"nothing": {after: func(*Observation) {}},
		"a status, finalizer or field that another adds": {after: func(o *Observation) {
			meta := o.Owned[serviceRef]
			meta.ResourceVersion, meta.Finalizers = "2", []string{"in-use"}
			meta.ManagedFields = append(meta.ManagedFields, managed("other", `{"f:status":{}}`))
		}},
		"the same fields, encoded otherwise": {after: func(o *Observation) {
			o.Owned[serviceRef].ManagedFields[0] = managed(kube.FieldManager, `{"f:spec": {"f:ports": {}}}`)
		}},
		"a copy": {after: func(o *Observation) {
			o.Owned[kube.Service.Ref("m", "copy")] = ownedMeta(kube.Service.Ref("m", "copy"))
		}},
		"an object that no watch would show": {before: func(o *Observation) { o.Owned[serviceRef].Labels = nil }, after: func(*Observation) {}},
		"a renewal": {after: func(o *Observation) {
			o.Time = o.Time.Add(time.Hour)
			o.Leases["lease"].Spec.RenewTime.Time = o.Time
		}},
		"a replaced pod ends":  {after: oldEnds},
		"a replaced pod goes":  {after: func(o *Observation) { o.Pods = o.Pods[:1] }},
		"another pull attempt": {before: waits("ImagePullBackOff"), after: waits("ErrImagePull")},

		"a deletion":      {after: func(o *Observation) { delete(o.Owned, serviceRef) }, want: service + " was deleted"},
		"a held deletion": {after: func(o *Observation) { o.Owned[serviceRef].DeletionTimestamp = new(metav1.Now()) }, want: service + " changed"},
		"a replacement":   {after: func(o *Observation) { o.Owned[serviceRef].UID = "second" }, want: service + " changed"},
		"an edit": {
			after: func(o *Observation) { o.Owned[serviceRef].ManagedFields[0] = managed(kube.FieldManager, `{}`) }, want: service + " changed",
		},
		"a pod turns unready": {after: func(o *Observation) { o.Pods[0].Status.Conditions = nil }, want: pod + " changed"},
		"a pod restarts":      {after: func(o *Observation) { container(o).RestartCount++ }, want: pod + " changed"},
		"a pod cannot start":  {before: waits("ContainerCreating"), after: waits("ErrImagePull"), want: pod + " changed"},
		"a pod appears":       {after: func(o *Observation) { o.Pods = append(o.Pods, readyPod("new")) }, want: "Pod m/new appeared"},
		"a pod is deleted":    {after: func(o *Observation) { o.Pods[0].DeletionTimestamp = new(metav1.Now()) }, want: pod + " was deleted"},
		"the holder ends":     {before: oldLeads, after: oldEnds, want: lease + " changed"},
		"the holder changes":  {after: oldLeads, want: lease + " changed"},
		"renewals stop":       {after: func(o *Observation) { o.Time = o.Time.Add(8 * time.Second) }, want: lease + " changed"},
		"the Lease goes":      {after: func(o *Observation) { o.Leases["lease"] = nil }, want: lease + " was deleted"},
		"what is awaited comes": {after: func(o *Observation) {
			o.Needed[secretRef] = &metav1.ObjectMeta{Namespace: "m", Name: "pull", ResourceVersion: "1"}
		}, want: "Secret m/pull appeared"},
	} {
		t.Run(name, func(t *testing.T) {
			o := healthy(time.Now())
			if c.before != nil {
				c.before(&o)
			}
			r, err := o.record()
			require.NoError(t, err)
			c.after(&o)
			var items []item
			for _, s := range r.Selections {
				for _, found := range o.selected(s) {
					items = append(items, found.item(s))
				}
			}
			require.Equal(t, "["+c.want+"]", fmt.Sprint(r.differences(items, o.Time)))
		})
	}
}
