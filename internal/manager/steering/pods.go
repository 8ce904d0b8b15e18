package steering

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"example.com/training-operator/internal/gpu"
	"example.com/training-operator/internal/jobs"
	"example.com/training-operator/internal/jobs/roles"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/manager/control"
	"example.com/training-operator/internal/queues"
	"example.com/training-operator/internal/resources"
)

// AvoidsAnnotation is on a pod, and has the hostnames that the manager has ruled out for it, with spaces between them.
const AvoidsAnnotation = kube.Prefix + "avoids"

// JobOf goes by a pod's labels, and returns the job inside an AppWrapper if there is one. The kind is nil for a pod of no job.
func JobOf(env *control.Env, pod *corev1.Pod) (kind *jobs.Kind, name string) {
	for _, kind := range env.Kinds {
		if name := kind.JobOf(pod); name != "" {
			return kind, name
		}
	}
	return nil, ""
}

// ForPod returns the job of a new pod, without its UID, and what that avoids.
func (s *Steering) ForPod(pod *corev1.Pod) (job kube.Job, a Avoidance) {
	kind, name := JobOf(s.env, pod)
	if kind == nil || pod.Spec.NodeName != "" || !s.isOn() || !s.env.Settings().Runs(kind, pod.Namespace) {
		return job, a
	}
	job.Ref = kind.Ref(pod.Namespace, name)
	return job, s.Of(job, gpu.OfPod(&pod.Spec) != gpu.Count{} || len(pod.Spec.ResourceClaims) > 0)
}

// OthersCanHold reports whether the nodes but for some hosts could hold a job's pods like this one, once they have room.
// It is false where only the scheduler could tell.
func (s *Steering) OthersCanHold(ctx context.Context, job jobs.Job, pod *corev1.Pod, hosts []string) bool {
	spec := pod.Spec.DeepCopy()
	if !isJudgedByNode(spec) || roles.InheritVolumes(ctx, s.env.Client, job.Namespace, spec) != nil {
		return false
	}
	// Kueue's pin ends with the pod.
	if pod.Labels[queues.PodSetLabel] != "" && spec.NodeName != "" {
		delete(spec.NodeSelector, queues.NodeLevel)
	}
	requests := resources.OfPod(spec)
	requests["pods"] = 1
	wanted := max(job.Pods, 1)
	if each := gpu.Of(requests).Whole; each > 0 && job.GPUs.Whole > 0 {
		wanted = (job.GPUs.Whole + each - 1) / each
	}
	affinity := nodeaffinity.GetRequiredNodeAffinity(&corev1.Pod{Spec: *spec})
	for node := range s.env.Nodes.All() {
		matches, _ := affinity.Match(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node.Name, Labels: node.Labels}})
		if !matches || !node.Takes(spec.Tolerations) || slices.Contains(hosts, node.Labels[queues.NodeLevel]) {
			continue
		}
		fit := wanted
		if keepsApart(spec) {
			fit = 1
		}
		for name, amount := range requests {
			fit = min(fit, node.Allocatable[name]/amount)
		}
		if wanted -= fit; wanted <= 0 {
			return true
		}
	}
	return false
}

// isJudgedByNode is false if whether a node takes the pod depends on other nodes, or on a driver.
func isJudgedByNode(pod *corev1.PodSpec) bool {
	together, apart := queues.RequiredPodAffinities(pod)
	return len(pod.ResourceClaims)+len(together) == 0 && !queues.SpanNodes(apart) && !queues.MustSpread(pod)
}

func keepsApart(pod *corev1.PodSpec) bool {
	_, apart := queues.RequiredPodAffinities(pod)
	return len(apart) > 0 || queues.HasHostPort(pod)
}
