package roles

import (
	"cmp"
	"context"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"example.com/training-operator/internal/kube"
)

var (
	volumeClaimKind  = kube.Kind{Version: "v1", Name: "PersistentVolumeClaim", Resource: "persistentvolumeclaims", Namespaced: true}
	volumeKind       = kube.Kind{Version: "v1", Name: "PersistentVolume", Resource: "persistentvolumes"}
	runtimeClassKind = kube.Kind{Group: "node.k8s.io", Version: "v1", Name: "RuntimeClass", Resource: "runtimeclasses"}
)

// inheritedPatch is the manager of a TrainJob's patch that holds what Inherit adds. It stays, since an affinity cannot change.
const inheritedPatch = kube.Prefix + "inherited"

// Inherit writes into each role what its volumes, its RuntimeClass and its nodeName demand of a node.
// The scheduler would apply all of that, and Kueue reads only the job.
func (j *Job) Inherit(ctx context.Context, client *kube.Client) error {
	changed := false
	for _, role := range j.Roles {
		before := role.Template.Spec.DeepCopy()
		if err := inherit(ctx, client, j.GetNamespace(), &role.Template.Spec); err != nil {
			return err
		}
		changed = changed || !reflect.DeepEqual(before, &role.Template.Spec)
	}
	if !changed {
		return nil
	}
	var targets []any
	for _, role := range j.Roles {
		spec := role.Template.Spec
		var fields object
		if err := convert(corev1.PodSpec{NodeSelector: spec.NodeSelector, Affinity: spec.Affinity, Tolerations: spec.Tolerations}, &fields); err != nil {
			return err
		}
		template := role.edited
		if j.Kind.JobSet {
			template = object{}
			targets = append(targets, target(role.Name, template))
		}
		for name, value := range fields {
			if value != nil {
				set(template, value, "spec", name)
			}
		}
	}
	if j.Kind.JobSet {
		j.setPatch(inheritedPatch, targets)
	}
	return nil
}

func inherit(ctx context.Context, client *kube.Client, namespace string, pod *corev1.PodSpec) error {
	if pod.NodeName != "" {
		named := corev1.NodeSelectorRequirement{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpIn, Values: []string{pod.NodeName}}
		requireNodes(pod, []corev1.NodeSelectorTerm{{MatchFields: []corev1.NodeSelectorRequirement{named}}})
	}
	if err := InheritVolumes(ctx, client, namespace, pod); err != nil {
		return err
	}
	if pod.RuntimeClassName == nil || *pod.RuntimeClassName == "" {
		return nil
	}
	class, err := kube.Get[nodev1.RuntimeClass](ctx, client, runtimeClassKind.Ref("", *pod.RuntimeClassName))
	if kube.IsUnavailable(err) {
		return err
	}
	if class == nil || class.Scheduling == nil {
		return nil
	}
	if len(class.Scheduling.NodeSelector) > 0 {
		pod.NodeSelector = labels.Merge(class.Scheduling.NodeSelector, pod.NodeSelector)
	}
	for _, toleration := range class.Scheduling.Tolerations {
		if !slices.ContainsFunc(pod.Tolerations, func(own corev1.Toleration) bool { return own.MatchToleration(&toleration) }) {
			pod.Tolerations = append(pod.Tolerations, toleration)
		}
	}
	return nil
}

// InheritVolumes narrows a pod's node affinity to the nodes that can reach its volumes.
func InheritVolumes(ctx context.Context, client *kube.Client, namespace string, pod *corev1.PodSpec) error {
	for _, volume := range pod.Volumes {
		if volume.PersistentVolumeClaim == nil {
			continue
		}
		terms, err := nodesOfVolume(ctx, client, volumeClaimKind.Ref(namespace, volume.PersistentVolumeClaim.ClaimName))
		if kube.IsUnavailable(err) {
			return err
		}
		requireNodes(pod, terms)
	}
	return nil
}

// NodeAffinityOf returns a pod's, which it first makes if there is none.
func NodeAffinityOf(pod *corev1.PodSpec) *corev1.NodeAffinity {
	pod.Affinity = cmp.Or(pod.Affinity, &corev1.Affinity{})
	pod.Affinity.NodeAffinity = cmp.Or(pod.Affinity.NodeAffinity, &corev1.NodeAffinity{})
	return pod.Affinity.NodeAffinity
}

// nodesOfVolume returns nothing for a claim that is not bound yet.
func nodesOfVolume(ctx context.Context, client *kube.Client, ref kube.Ref) ([]corev1.NodeSelectorTerm, error) {
	if ref.Name == "" {
		return nil, nil
	}
	claim, err := kube.Get[corev1.PersistentVolumeClaim](ctx, client, ref)
	if claim == nil || claim.Spec.VolumeName == "" {
		return nil, err
	}
	volume, err := kube.Get[corev1.PersistentVolume](ctx, client, volumeKind.Ref("", claim.Spec.VolumeName))
	if volume == nil || volume.Spec.NodeAffinity == nil || volume.Spec.NodeAffinity.Required == nil {
		return nil, err
	}
	return volume.Spec.NodeAffinity.Required.NodeSelectorTerms, nil
}

// maxTerms bounds an affinity, which multiplies with each volume. Beyond it, a misplaced job is placed again.
const maxTerms = 64

// requireNodes narrows a pod's required node affinity to the nodes that also match one of the terms.
func requireNodes(pod *corev1.PodSpec, terms []corev1.NodeSelectorTerm) {
	if len(terms) == 0 {
		return
	}
	own := []corev1.NodeSelectorTerm{{}}
	if pod.Affinity != nil && pod.Affinity.NodeAffinity != nil && pod.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution != nil {
		own = pod.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms
	}
	var both []corev1.NodeSelectorTerm
	for _, a := range own {
		if slices.ContainsFunc(terms, func(b corev1.NodeSelectorTerm) bool { return implies(a, b) }) {
			both = append(both, a)
			continue
		}
		for _, b := range terms {
			both = append(both, corev1.NodeSelectorTerm{
				MatchExpressions: slices.Concat(a.MatchExpressions, b.MatchExpressions),
				MatchFields:      slices.Concat(a.MatchFields, b.MatchFields),
			})
		}
	}
	if len(both) > maxTerms {
		return
	}
	NodeAffinityOf(pod).RequiredDuringSchedulingIgnoredDuringExecution = &corev1.NodeSelector{NodeSelectorTerms: both}
}

// implies reports whether one term has every requirement of another.
func implies(a, b corev1.NodeSelectorTerm) bool {
	own := slices.Concat(a.MatchExpressions, a.MatchFields)
	for _, wanted := range slices.Concat(b.MatchExpressions, b.MatchFields) {
		if !slices.ContainsFunc(own, func(r corev1.NodeSelectorRequirement) bool { return reflect.DeepEqual(r, wanted) }) {
			return false
		}
	}
	return true
}
