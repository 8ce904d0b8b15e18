package jobs

import (
	"cmp"
	"context"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/training-operator/internal/kube"
)

// Holders adds up the GPUs of pods by their controller.
type Holders map[kube.Ref]int64

// A Holder is what people know a pod by, such as its Notebook.
type Holder struct {
	Kind, Namespace, Name string
	GPUs                  int64
}

const (
	maxHolders = 50
	// maxOwners is more than lie between a pod and an InferenceService, and ends a cycle.
	maxOwners = 6
)

// HolderOf returns a pod's controller, or the pod itself if it has none.
func HolderOf(namespace, pod string, controller *metav1.OwnerReference) kube.Ref {
	if controller == nil {
		return kube.Pod.Ref(namespace, pod)
	}
	return kube.OwnerRef(namespace, controller)
}

// Largest returns those with the most GPUs, each under its outermost owner.
func (h Holders) Largest(ctx context.Context, client *kube.Client) (rows []Holder) {
	outermost := Holders{}
	for _, ref := range h.largest() {
		outermost[outermostOwner(ctx, client, ref)] += h[ref]
	}
	for _, ref := range outermost.largest() {
		rows = append(rows, Holder{ref.Kind.Name, ref.Namespace, ref.Name, outermost[ref]})
	}
	return rows
}

func (h Holders) largest() []kube.Ref {
	refs := slices.SortedFunc(maps.Keys(h), func(a, b kube.Ref) int { return cmp.Or(cmp.Compare(h[b], h[a]), a.Compare(b)) })
	return refs[:min(len(refs), maxHolders)]
}

// outermostOwner stops at one that cannot be read, whose name is still worth having.
func outermostOwner(ctx context.Context, client *kube.Client, ref kube.Ref) kube.Ref {
	for range maxOwners {
		meta, _ := client.Meta(ctx, ref)
		if meta == nil || metav1.GetControllerOf(meta) == nil {
			break
		}
		ref = kube.OwnerRef(ref.Namespace, metav1.GetControllerOf(meta))
	}
	return ref
}
