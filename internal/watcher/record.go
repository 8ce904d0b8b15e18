package watcher

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"example.com/training-operator/internal/kube"
)

// An Observation is the cluster as a hook last saw it.
type Observation struct {
	Time      time.Time
	Namespace string
	// Owned holds what the charm has applied; only what matches OwnedLabels is watched.
	Owned       kube.Inventory
	OwnedLabels string
	// Pods are all that match PodLabels, which is empty if none were read.
	Pods      []corev1.Pod
	PodLabels string
	// Leases are the controllers', by name, and Needed are others' objects that the
	// charm depends on. Nil stands for one that does not exist.
	Leases map[string]*coordinationv1.Lease
	Needed kube.Inventory
}

// A record is what a hook leaves for the watcher.
type record struct {
	// Written tells one hook's record from the next.
	Written    time.Time
	Selections []kube.Selection
	// Seen has a fingerprint for each object, which is empty for one that is awaited.
	Seen map[string]string
	// Unsettled means that the outcome may change though no watched object does.
	Unsettled bool
}

func (o Observation) record() (record, error) {
	owned, err := labels.Parse(o.OwnedLabels)
	if err != nil {
		return record{}, err
	}
	selections := map[kube.Selection]bool{}
	if o.PodLabels != "" {
		selections[kube.Selection{Kind: kube.Pod, Namespace: o.Namespace, Labels: o.PodLabels}] = true
	}
	seen := map[string]string{}
	var items []item
	for ref, meta := range o.Owned {
		if _, needed := o.Needed[ref]; !needed && meta != nil && owned.Matches(labels.Set(meta.Labels)) {
			selections[kube.Selection{Kind: ref.Kind, Namespace: ref.Namespace, Labels: o.OwnedLabels, MetadataOnly: true}] = true
			items = append(items, ownedItem(ref.Kind, meta))
		}
	}
	for ref, meta := range o.Needed {
		selections[kube.Selection{Kind: ref.Kind, Namespace: ref.Namespace, Name: ref.Name, MetadataOnly: true}] = true
		if seen[ref.String()] = ""; meta != nil {
			items = append(items, neededItem(ref.Kind, meta))
		}
	}
	for _, pod := range o.Pods {
		items = append(items, podItem(&pod.ObjectMeta, pod.Status))
	}
	for name, lease := range o.Leases {
		selections[kube.Selection{Kind: kube.Lease, Namespace: o.Namespace, Name: name}] = true
		if seen[kube.Lease.Ref(o.Namespace, name).String()] = ""; lease != nil {
			items = append(items, leaseItem(&lease.ObjectMeta, lease.Spec))
		}
	}
	maps.Copy(seen, fingerprints(items, o.Time))
	return record{Selections: slices.Collect(maps.Keys(selections)), Seen: seen}, nil
}

// A difference is an object that is not as the hook saw it.
type difference struct {
	// object is like "Service kubeflow/training-operator-workload".
	object   string
	was, now string
}

func (d difference) is(kind kube.Kind) bool { return strings.HasPrefix(d.object, kind.Name+" ") }

func (d difference) String() string {
	switch {
	case d.now == "":
		return d.object + " was deleted"
	case d.was == "":
		return d.object + " appeared"
	}
	return d.object + " changed"
}

// differences ignores new objects of the charm's kinds, other than pods: those are someone's copies.
func (r record) differences(items []item, now time.Time) []difference {
	var found []difference
	live := fingerprints(items, now)
	for name, was := range r.Seen {
		if live[name] != was {
			found = append(found, difference{name, was, live[name]})
		}
	}
	for name, fingerprint := range live {
		d := difference{name, "", fingerprint}
		if _, known := r.Seen[name]; !known && d.is(kube.Pod) {
			found = append(found, d)
		}
	}
	slices.SortFunc(found, func(a, b difference) int { return cmp.Compare(a.object, b.object) })
	return found
}
