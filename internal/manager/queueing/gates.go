package queueing

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/manager/control"
	"example.com/training-operator/internal/manager/store"
	"example.com/training-operator/internal/queues"
)

type gatedPod struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct{ SchedulingGates []corev1.PodSchedulingGate }
}

func (p *gatedPod) gate() int {
	return slices.Index(p.Spec.SchedulingGates, corev1.PodSchedulingGate{Name: queues.TopologyGate})
}

// RemoveGates is for when Kueue is gone. Its gate is still on pods that it had not pinned yet, and in the templates of jobs that an earlier release placed.
func RemoveGates(ctx context.Context, env *control.Env) error {
	pods := store.New(env.Client, kube.Selection{Kind: kube.Pod, Labels: queues.PodSetLabel, Fields: "spec.nodeName="}, func(p *gatedPod) *gatedPod {
		if p.gate() < 0 {
			return nil
		}
		return p
	})
	if err := store.Start(ctx, pods); err != nil {
		return err
	}
	return env.Run(ctx, control.Reconciler{Name: "gates", Watch: control.Each(pods), Reconcile: func(ctx context.Context, key string) (time.Time, error) {
		pod := pods.Get(key)
		if pod == nil {
			return time.Time{}, nil
		}
		ref := kube.Pod.Ref(pod.Namespace, pod.Name)
		path := fmt.Sprint("/spec/schedulingGates/", pod.gate())
		err := env.Client.JSONPatch(ctx, ref, []kube.PatchOp{kube.Expect(path+"/name", queues.TopologyGate), kube.Remove(path)})
		if err == nil {
			env.Record(ctx, kube.JobEvent{
				Job: kube.Job{Ref: ref, UID: pod.UID}, Type: corev1.EventTypeNormal, Reason: "Ungated",
				Message: "Kueue is turned off, so the manager leaves the pod to the scheduler.",
			})
		}
		return time.Time{}, err
	}})
}
