package watcher

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/training-operator/internal/kube"
)

// An item is as much of an object as could change what a hook does.
type item struct {
	ref kube.Ref
	// fingerprint is empty for a pod that is being deleted.
	fingerprint string
	// running is for pods, and holder and overdue for Leases.
	running bool
	holder  string
	overdue time.Time
}

// An object is any watched kind, as the API server sends it.
type object struct {
	Metadata metav1.ObjectMeta
	Spec     coordinationv1.LeaseSpec
	Status   corev1.PodStatus
}

func (o object) key() string { return o.Metadata.Namespace + "/" + o.Metadata.Name }

func (o object) item(from kube.Selection) item {
	switch {
	case from.Kind == kube.Pod:
		return podItem(&o.Metadata, o.Status)
	case from.Kind == kube.Lease:
		return leaseItem(&o.Metadata, o.Spec)
	case from.Name != "":
		return neededItem(from.Kind, &o.Metadata)
	}
	return ownedItem(from.Kind, &o.Metadata)
}

// ownedItem leaves out status and what others add, which are no drift. Whoever
// edits or removes one of the charm's fields takes it out of the charm's entry
// in managedFields. The digest shows a new report of the manager.
func ownedItem(kind kube.Kind, meta *metav1.ObjectMeta) item {
	hash := sha256.New()
	_, _ = fmt.Fprintln(hash, meta.UID, meta.Generation, meta.DeletionTimestamp != nil, meta.Labels, kube.DigestOf(meta))
	for _, entry := range meta.ManagedFields {
		if entry.Manager == kube.FieldManager && entry.FieldsV1 != nil {
			// Encoding evens out how JSON and protobuf deliver the same set.
			_ = json.NewEncoder(hash).Encode(entry.FieldsV1)
		}
	}
	return item{ref: kind.Ref(meta.Namespace, meta.Name), fingerprint: fmt.Sprintf("%x", hash.Sum(nil)[:12])}
}

// neededItem changes with any write to a kind that has no generation, as the
// charm has no fields there to go by.
func neededItem(kind kube.Kind, meta *metav1.ObjectMeta) item {
	it := ownedItem(kind, meta)
	if meta.Generation == 0 {
		it.fingerprint = meta.ResourceVersion
	}
	return it
}

// podItem takes a pod that is being deleted for gone, so that the end of a
// replaced pod wakes nobody unless it holds a Lease.
func podItem(meta *metav1.ObjectMeta, status corev1.PodStatus) item {
	it := item{ref: kube.Pod.Ref(meta.Namespace, meta.Name)}
	state := []any{meta.UID, status.Phase, kube.Ready(corev1.Pod{Status: status})}
	for _, condition := range status.Conditions {
		if condition.Type == corev1.PodScheduled {
			state = append(state, condition.Status)
		}
	}
	for _, container := range slices.Concat(status.InitContainerStatuses, status.ContainerStatuses) {
		it.running = it.running || container.State.Running != nil
		state = append(state, container.RestartCount, container.State.Running != nil, cannotStart(container))
	}
	if meta.DeletionTimestamp == nil {
		it.fingerprint = fmt.Sprint(state)
	}
	return it
}

// cannotStart is steady while the kubelet alternates between an attempt and its back-off.
func cannotStart(container corev1.ContainerStatus) bool {
	waiting := container.State.Waiting
	return waiting != nil && !slices.Contains([]string{"ContainerCreating", "PodInitializing", "CrashLoopBackOff"}, waiting.Reason)
}

func leaseItem(meta *metav1.ObjectMeta, spec coordinationv1.LeaseSpec) item {
	it := item{ref: kube.Lease.Ref(meta.Namespace, meta.Name), fingerprint: string(meta.UID), holder: *cmp.Or(spec.HolderIdentity, new(""))}
	if it.holder != "" && spec.RenewTime != nil && spec.LeaseDurationSeconds != nil {
		// Several renewals are missing by then, and the hook takes a few seconds more to be sure.
		it.overdue = spec.RenewTime.Add(time.Duration(*spec.LeaseDurationSeconds) * time.Second / 2)
	}
	return it
}

// fingerprints names each item's state at a time. A Lease's includes whether its
// renewal is overdue and whether its holder still runs, but not when it was renewed.
func fingerprints(items []item, now time.Time) map[string]string {
	found := map[string]string{}
	for _, it := range items {
		if it.holder != "" {
			// controller-runtime's identity is the host name, "_" and a UUID.
			pod, _, _ := strings.Cut(it.holder, "_")
			runs := slices.ContainsFunc(items, func(other item) bool { return other.running && other.ref.Name == pod })
			it.fingerprint += fmt.Sprintf(" holder=%s runs=%t overdue=%t", it.holder, runs, now.After(it.overdue))
		}
		if it.fingerprint != "" {
			found[it.ref.String()] = it.fingerprint
		}
	}
	return found
}
