package history

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"example.com/training-operator/internal/gpu"
	"example.com/training-operator/internal/jobs"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/manager/steering"
	"example.com/training-operator/internal/queues"
	"example.com/training-operator/internal/resources"
	"example.com/training-operator/internal/runs"
	"example.com/training-operator/internal/runtimes"
)

// A pod is one of a job's, with what only a watch can tell.
type pod struct {
	*corev1.Pod
	// stopped is set if it was deleted before it had ended.
	stopped bool
	// deletion is when that was asked for, and gone when it was removed. Either is zero until then.
	deletion, gone time.Time
	// failedAs counts up with each failure that the watch brings. It orders those of one second.
	failedAs uint64
}

// A storedPod is the part of a pod that is decoded.
type storedPod struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Containers, InitContainers []struct {
			Name          string
			RestartPolicy *corev1.ContainerRestartPolicy
			Resources     corev1.ResourceRequirements
		}
		NodeName        string
		HostNetwork     bool
		SchedulingGates []corev1.PodSchedulingGate

		TerminationGracePeriodSeconds *int64
	}
	Status corev1.PodStatus
}

// slim returns just what a verdict and the attempts rest on.
func (s *storedPod) slim(kinds []*jobs.Kind) *corev1.Pod {
	p := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{
		Namespace: s.Namespace, Name: s.Name, UID: s.UID, CreationTimestamp: s.CreationTimestamp,
		DeletionTimestamp: s.DeletionTimestamp, DeletionGracePeriodSeconds: s.DeletionGracePeriodSeconds,
		Labels: map[string]string{},
	}}
	for _, kind := range kinds {
		if name, has := s.Labels[kind.PodLabel]; has {
			p.Labels[kind.PodLabel] = name
		}
	}
	if restartsWhole := s.Labels[runtimes.RestartsWholeLabel]; restartsWhole != "" {
		p.Labels[runtimes.RestartsWholeLabel] = restartsWhole
	}
	if workload := s.Annotations[queues.WorkloadAnnotation]; workload != "" {
		metav1.SetMetaDataAnnotation(&p.ObjectMeta, queues.WorkloadAnnotation, workload)
	}
	if avoided := s.Annotations[steering.AvoidsAnnotation]; avoided != "" && s.Spec.NodeName == "" {
		metav1.SetMetaDataAnnotation(&p.ObjectMeta, steering.AvoidsAnnotation, avoided)
	}
	if owner := metav1.GetControllerOf(s); owner != nil {
		p.OwnerReferences = []metav1.OwnerReference{{Kind: owner.Kind, Name: owner.Name, UID: owner.UID, Controller: owner.Controller}}
	}
	p.Spec = corev1.PodSpec{NodeName: s.Spec.NodeName, HostNetwork: s.Spec.HostNetwork, SchedulingGates: s.Spec.SchedulingGates}
	p.Spec.TerminationGracePeriodSeconds = s.Spec.TerminationGracePeriodSeconds
	var whole corev1.PodSpec
	for _, c := range s.Spec.Containers {
		p.Spec.Containers = append(p.Spec.Containers, corev1.Container{Name: c.Name})
		whole.Containers = append(whole.Containers, corev1.Container{Resources: c.Resources})
	}
	for _, c := range s.Spec.InitContainers {
		whole.InitContainers = append(whole.InitContainers, corev1.Container{RestartPolicy: c.RestartPolicy, Resources: c.Resources})
	}
	gpus := corev1.ResourceList{}
	for name, units := range resources.OfPod(&whole) {
		if gpu.Is(name) {
			gpus[corev1.ResourceName(name)] = *resource.NewQuantity(units, resource.DecimalSI)
		}
	}
	if len(p.Spec.Containers) > 0 {
		p.Spec.Containers[0].Resources.Requests = gpus
	}
	p.Status = corev1.PodStatus{
		Phase: s.Status.Phase, Reason: s.Status.Reason, Message: jobs.Clip(s.Status.Message, maxDetail), PodIP: s.Status.PodIP,
		ContainerStatuses: slimStatuses(s.Status.ContainerStatuses), InitContainerStatuses: slimStatuses(s.Status.InitContainerStatuses),
	}
	for _, c := range s.Status.Conditions {
		if c.Type == corev1.PodScheduled || c.Type == corev1.DisruptionTarget {
			c.LastProbeTime = metav1.Time{}
			c.Message = jobs.Clip(c.Message, maxDetail)
			p.Status.Conditions = append(p.Status.Conditions, c)
		}
	}
	return p
}

const maxDetail = 1000

func slimStatuses(all []corev1.ContainerStatus) (slim []corev1.ContainerStatus) {
	for _, c := range all {
		kept := corev1.ContainerStatus{Name: c.Name, Ready: c.Ready, RestartCount: c.RestartCount, State: slimState(c.State), LastTerminationState: slimState(c.LastTerminationState)}
		if c.State.Waiting != nil {
			kept.Image = c.Image
		}
		slim = append(slim, kept)
	}
	return slim
}

func slimState(state corev1.ContainerState) corev1.ContainerState {
	if state.Terminated != nil {
		end := *state.Terminated
		end.ContainerID = ""
		end.Message = jobs.Clip(end.Message, maxDetail)
		if hasLog(&end) {
			end.Message = ""
		}
		state.Terminated = &end
	}
	return state
}

// hasLog reports whether the message is the container's own, and not the runtime's.
func hasLog(end *corev1.ContainerStateTerminated) bool {
	return end.Reason != "StartError" && end.Reason != "ContainerCannotRun"
}

// belongsTo tells a job's pods from those of an earlier or later one of the same name.
func (p *pod) belongsTo(j runs.Job, successor *job) bool {
	if owners := p.OwnerReferences; len(owners) > 0 && owners[0].Kind == j.Kind {
		return owners[0].UID == j.UID
	}
	created := p.CreationTimestamp.Time
	return !created.Before(j.Submitted) && (successor == nil || created.Before(successor.Created))
}

// batchJob is empty unless the pod is of one that fails with any of its pods.
func (p *pod) batchJob() types.UID {
	if owner := metav1.GetControllerOf(p.Pod); owner != nil && p.Labels[runtimes.RestartsWholeLabel] != "" {
		return owner.UID
	}
	return ""
}

// jobBackoff is the least that a batch Job waits before it replaces a failed pod, if a runtime lets it.
const jobBackoff = 10 * time.Second

// isPeerOfCrashed reports whether it began with the rank whose crash has ended an attempt.
// Times alone cannot tell: they are whole seconds, and a rank can crash before its peers exist.
func (p *pod) isPeerOfCrashed(last *runs.Attempt) bool {
	rank := last.Rank
	if rank == nil || rank.ExitCode == 0 || rank.BatchJobUID == "" {
		return false
	}
	return p.batchJob() == rank.BatchJobUID && p.CreationTimestamp.Sub(last.End) < jobBackoff
}

// scheduled is zero for a pod without a node.
func (p *pod) scheduled() time.Time {
	if p.Spec.NodeName == "" {
		return time.Time{}
	}
	return runs.Second(runs.Later(p.CreationTimestamp.Time, kube.PodCondition(p.Pod, corev1.PodScheduled).LastTransitionTime.Time))
}

// deleted is when that was asked for, or zero.
func (p *pod) deleted() time.Time { return runs.Second(cmp.Or(p.deletion, p.gone)) }

// ended is when it gave its node back, or zero.
func (p *pod) ended() time.Time {
	if !kube.Ended(p.Status.Phase) {
		return runs.Second(p.gone)
	}
	end := p.scheduled()
	known := false
	for _, c := range slices.Concat(p.Status.InitContainerStatuses, p.Status.ContainerStatuses) {
		if exit := c.State.Terminated; exit != nil && !exit.FinishedAt.IsZero() {
			end = runs.Later(end, exit.FinishedAt.Time)
			known = true
		}
	}
	// The pod of a lost node is ended by others, and its containers say nothing.
	if !known || slices.ContainsFunc(p.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool { return c.State.Running != nil }) {
		end = runs.Later(end, kube.PodCondition(p.Pod, corev1.DisruptionTarget).LastTransitionTime.Time)
	}
	return runs.Second(end)
}

// isLive reports whether it has a node, and neither has ended nor is about to.
func (p *pod) isLive() bool {
	return p.Spec.NodeName != "" && p.ended().IsZero() && p.deleted().IsZero()
}
