package queueing

import (
	"cmp"
	"context"
	"slices"
	"time"

	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/manager/control"
	"example.com/training-operator/internal/queues"
)

// strays has Kueue count an unpinned pod on the node that it really got, so that no later job is put there.
// Kueue does that for any pod without its topology annotations. The node that it had assigned stays booked too.
func (s *State) strays() control.Reconciler {
	return control.Reconciler{Name: "strays", Workers: kube.MaxConcurrent, Reconcile: s.countStrays, Watch: s.watchPods}
}

func (s *State) countStrays(ctx context.Context, key string) (time.Time, error) {
	w := s.workloads.Get(key)
	if w == nil || !w.HoldsQuota() {
		return time.Time{}, nil
	}
	pods := slices.DeleteFunc(slices.Collect(s.podsOf(key)), func(pod *queues.Pod) bool {
		return !pod.Unpinned || !pod.Booked || pod.Node == "" || pod.Terminating
	})
	slices.SortFunc(pods, func(a, b *queues.Pod) int { return cmp.Compare(a.Name, b.Name) })
	booked := map[[2]string]int64{}
	for _, pod := range pods {
		node := s.env.Nodes.Get(pod.Node)
		if node == nil {
			continue
		}
		host := node.Labels[queues.NodeLevel]
		if place := [2]string{pod.PodSet, host}; booked[place] < w.AssignmentOf(pod.PodSet).Hosts[host] {
			booked[place]++
			continue
		}
		removed := map[string]*string{
			queues.UnconstrainedAnnotation:     nil,
			queues.PreferredTopologyAnnotation: nil,
			queues.RequiredTopologyAnnotation:  nil,
		}
		patch := map[string]map[string]map[string]*string{"metadata": {"annotations": removed}}
		if err := s.env.Client.PatchJob(ctx, kube.Pod.Ref(w.Namespace, pod.Name), patch); err != nil {
			return time.Time{}, err
		}
		s.env.Log.Info("The pod is not on a node that Kueue assigned, and is now counted where it runs.", "pod", w.Namespace+"/"+pod.Name, "node", pod.Node)
	}
	return time.Time{}, nil
}
