package observe

import (
	"context"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"training-operator/internal/jobs"
	"training-operator/internal/kube"
	"training-operator/internal/runtimes"
	"training-operator/internal/snapshot"
)

// maxOwners is more than the pod of a Deployment in an AppWrapper has above it.
const maxOwners = 6

// trainingPods returns the pods on a node that belong to a job. A label only
// makes a pod a candidate, as anyone can copy it: its owners decide.
func (o *Observer) trainingPods(ctx context.Context, node string) ([]snapshot.TrainingPod, error) {
	labels, err := o.podLabels()
	if err != nil {
		return nil, err
	}
	pods, err := kube.ListByField[corev1.PodList](ctx, o.Client, kube.Pod, "", "spec.nodeName="+node)
	if err != nil {
		return nil, err
	}
	var found []snapshot.TrainingPod
	owners := map[types.UID]*metav1.ObjectMeta{}
	for _, pod := range pods.Items {
		// One that has ended holds a log, and holds up nothing.
		if kube.Ended(pod.Status.Phase) && pod.DeletionTimestamp == nil && !markedLost(pod) ||
			!slices.ContainsFunc(labels, func(label string) bool { return pod.Labels[label] != "" }) {
			continue
		}
		job, err := o.jobOf(ctx, &pod.ObjectMeta, owners)
		if err != nil {
			return nil, err
		} else if job != nil {
			found = append(found, snapshot.TrainingPod{Pod: pod, Job: *job})
		}
	}
	return found, nil
}

// markedLost picks out a pod that a hook has ended, and was cut off from deleting.
func markedLost(pod corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.DisruptionTarget && c.Reason == kube.NodeLost
	})
}

// podLabels parses the components' traits once, however many nodes are lost.
func (o *Observer) podLabels() ([]string, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.labels != nil {
		return o.labels, nil
	}
	var labels []string
	for _, c := range o.Registry.Components {
		files, err := c.Files()
		if err != nil {
			return nil, err
		}
		kinds, err := jobs.LoadTraits(files)
		if err != nil {
			return nil, err
		}
		for _, traits := range kinds {
			labels = append(labels, traits.PodLabel)
		}
	}
	o.labels = labels
	return labels, nil
}

// jobOf follows an object's controllers up to the nearest job, if there is one.
func (o *Observer) jobOf(ctx context.Context, meta *metav1.ObjectMeta, owners map[types.UID]*metav1.ObjectMeta) (*kube.Job, error) {
	for range maxOwners {
		owner := metav1.GetControllerOf(meta)
		if owner == nil {
			break
		}
		gvk := schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind)
		kind := kube.Kind{Group: gvk.Group, Version: gvk.Version, Name: gvk.Kind, Resource: strings.ToLower(gvk.Kind) + "s", Namespaced: true}
		ref := kind.Ref(meta.Namespace, owner.Name)
		for _, known := range o.Registry.JobKinds() {
			if known.Kind == kind {
				return &kube.Job{Ref: ref, UID: owner.UID}, nil
			}
		}
		if _, read := owners[owner.UID]; !read {
			var err error
			if owners[owner.UID], err = o.Client.Meta(ctx, ref); err != nil {
				return nil, err
			}
		}
		if meta = owners[owner.UID]; meta == nil || meta.UID != owner.UID {
			break
		}
	}
	return nil, nil
}

// restartingJobs returns 1 if some unfinished TrainJob restarts as a whole.
func (o *Observer) restartingJobs(ctx context.Context) (count int, err error) {
	type job struct{ Status batchv1.JobStatus }
	err = kube.Each(ctx, o.Client, kube.BatchJob, kube.Selector{Labels: runtimes.RestartsWholeLabel}, func(j job) bool {
		if !slices.ContainsFunc(j.Status.Conditions, func(c batchv1.JobCondition) bool { return c.Type == batchv1.JobComplete || c.Type == batchv1.JobFailed }) {
			count = 1
		}
		return count == 0
	})
	return count, err
}
