package recovery

import (
	"context"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/manager/control"
)

// This file has a controller replace one pod, without taking that for a failure of the job.

// ReplaceUnstarted removes a pod that has no node, or whose node cannot start it. The Event's reason is also that of the pod's condition.
func ReplaceUnstarted(ctx context.Context, env *control.Env, pod *corev1.Pod, event kube.JobEvent) error {
	env.Record(ctx, event)
	// A Job does not count the end of a pod that lacks its finalizer.
	if i := slices.Index(pod.Finalizers, batchv1.JobTrackingFinalizer); i >= 0 {
		patch := []kube.PatchOp{kube.Set("/metadata/resourceVersion", pod.ResourceVersion), kube.Set("/metadata/finalizers", slices.Delete(pod.Finalizers, i, i+1))}
		if err := env.Client.JSONPatch(ctx, kube.Pod.Ref(pod.Namespace, pod.Name), patch); err != nil {
			return err
		}
	}
	if pod.Spec.NodeName != "" {
		if err := env.Client.MarkDisrupted(ctx, pod, corev1.PodUnknown, event.Reason, event.Message); err != nil {
			return err
		}
	}
	// Its kubelet would report it as failed. No container of it runs.
	_, err := env.Client.ForceDelete(ctx, pod)
	return err
}

// ReplaceRunning deletes a pod with its whole grace period. Its kind must have the trait ReplacesPods.
func ReplaceRunning(ctx context.Context, env *control.Env, pod *corev1.Pod, event kube.JobEvent) error {
	env.Record(ctx, event)
	if err := env.Client.MarkDisrupted(ctx, pod, "", event.Reason, event.Message); err != nil {
		return err
	}
	_, err := env.Client.DeleteJob(ctx, kube.Pod.Ref(pod.Namespace, pod.Name), metav1.Preconditions{UID: &pod.UID})
	return err
}
