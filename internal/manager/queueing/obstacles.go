package queueing

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"example.com/training-operator/internal/jobs"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/manager/store"
	"example.com/training-operator/internal/queues"
	"example.com/training-operator/internal/queues/backlog"
)

// An obstacle keeps an admitted job from getting a node for each of its pods. What happens to a pod on its node is none.
type obstacle struct {
	// text names it in whole sentences.
	text string
	// patience is how long it may last. That counts from since, or else from when the manager first saw it.
	patience time.Duration
	since    time.Time
	// ofNodes is set if other nodes may do, and ofType if the scheduler has already tried all of the type.
	ofNodes, ofType bool
	// pause is set if the job's pause does not grow.
	pause time.Duration
}

const (
	misplacedPatience = 15 * time.Second
	refusalPatience   = 30 * time.Second
	// longPatience outlasts the usual grace period, and still has a job placed again within a minute.
	longPatience = 45 * time.Second
)

// obstacleOf returns nil if there is none. pods are the job's live ones.
func (s *State) obstacleOf(w *queues.Workload, pods []*queues.Pod) *obstacle {
	if int64(len(pods)) < w.Demand("pods") {
		if r := s.refusalOf(w, pods); r != nil {
			return &obstacle{text: "A pod of the job cannot be created: " + sentence(r.message), patience: refusalPatience}
		}
	}
	unscheduled := slices.DeleteFunc(slices.Clone(pods), func(pod *queues.Pod) bool { return pod.Node != "" })
	if len(unscheduled) == 0 {
		return nil
	}
	slices.SortFunc(unscheduled, func(a, b *queues.Pod) int { return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.Name, b.Name)) })
	isPlaced := w.IsPlaced()
	if isPlaced {
		if found := s.misplacement(unscheduled); found != nil {
			return found
		}
	}
	if !isPlaced && !isPartlyPlaced(w, pods) {
		return nil
	}
	oldest := unscheduled[0]
	text := fmt.Sprintf("%d of its pods found no node in 5 minutes.", len(unscheduled))
	if oldest.Unschedulable != "" {
		text += " The scheduler says: " + sentence(oldest.Unschedulable)
	}
	return &obstacle{text: text, patience: queues.PartlyPlacedTime, since: oldest.Created, pause: queues.PartlyPlacedTime}
}

func (s *State) misplacement(unscheduled []*queues.Pod) *obstacle {
	for _, pod := range unscheduled {
		// A volume or a claim that is still being made is no fault of the node.
		awaitsClaim := kube.ContainsAny(pod.Unschedulable, "unbound immediate", "ResourceClaim not created yet", "waiting for ephemeral volume")
		if pod.Unschedulable == "" || awaitsClaim {
			continue
		}
		found := &obstacle{patience: misplacedPatience, ofNodes: true, ofType: pod.Unpinned}
		where := "any node"
		if !pod.Unpinned && pod.Pin != "" {
			where = "node " + pod.Pin
		}
		found.text = fmt.Sprintf("Pod %s cannot be scheduled on %s: %s", pod.Name, where, sentence(pod.Unschedulable))
		var holders string
		s.With(func(b *backlog.Backlog) { holders = b.TerminatingOn(pod.Pin) })
		if holders != "" && strings.Contains(pod.Unschedulable, "Insufficient") {
			found.text += " " + holders + "."
			found.patience = longPatience
		}
		return found
	}
	for _, pod := range unscheduled {
		if pod.AwaitedScheduler != "" {
			text := fmt.Sprintf("The scheduler %s has not placed pod %s, or said why not. Check that it runs.", pod.AwaitedScheduler, pod.Name)
			return &obstacle{text: text, patience: longPatience}
		}
	}
	return nil
}

// isPartlyPlaced is false while none of its GPU pods has a node: it then wastes nothing, and an autoscaler needs to see them.
func isPartlyPlaced(w *queues.Workload, pods []*queues.Pod) bool {
	hasGPUs := slices.ContainsFunc(w.Spec.PodSets, queues.PodSet.HasGPUs)
	return slices.ContainsFunc(pods, func(pod *queues.Pod) bool { return pod.Node != "" && (len(pod.GPUs) > 0 || !hasGPUs) })
}

func sentence(text string) string { return strings.TrimRight(jobs.Clip(text, 400), ". ") + "." }

// A refusal is a controller's warning that admission has refused a pod. Nothing else tells that from a pod that is not due yet.
type refusal struct {
	namespace string
	about     corev1.ObjectReference
	message   string
	at        time.Time
}

// refusalReasons are those of the v1 operator, and of a batch Job.
var refusalReasons = []string{"FailedCreatePod", "FailedCreate"}

func newRefusals(client *kube.Client, reason string) *store.Store[refusal] {
	return store.New(client, kube.Selection{Kind: kube.Event, Fields: "type=Warning,reason=" + reason}, func(e *corev1.Event) *refusal {
		if !kube.ContainsAny(e.Message, "is forbidden", "denied", "is invalid") {
			return nil
		}
		return &refusal{e.Namespace, e.InvolvedObject, strings.TrimPrefix(e.Message, "Error creating: "), e.LastTimestamp.Time}
	})
}

func (r *refusal) concerns(w *queues.Workload) bool {
	job := w.Job()
	if r.about.UID == job.UID {
		return true
	}
	// JobSet names a Job after the TrainJob, the role and an index.
	role := r.about.Name[:max(strings.LastIndex(r.about.Name, "-"), 0)]
	return r.namespace == w.Namespace && r.about.Kind == kube.BatchJob.Name &&
		slices.ContainsFunc(w.Spec.PodSets, func(p queues.PodSet) bool { return role == job.Name+"-"+p.Name })
}

// refusalOf returns the latest under the present admission, unless a pod of the job has been created since.
func (s *State) refusalOf(w *queues.Workload, pods []*queues.Pod) (latest *refusal) {
	for _, inNamespace := range s.refusalsIn {
		for r := range inNamespace(w.Namespace) {
			if r.concerns(w) && !r.at.Before(w.Admitted()) && (latest == nil || r.at.After(latest.at)) {
				latest = r
			}
		}
	}
	// Pods that are created together differ by a moment.
	if latest == nil || slices.ContainsFunc(pods, func(pod *queues.Pod) bool { return pod.Created.After(latest.at.Add(2 * time.Second)) }) {
		return nil
	}
	return latest
}
