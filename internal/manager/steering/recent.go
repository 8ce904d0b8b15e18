package steering

import (
	"context"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/lru"

	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/manager/control"
	"example.com/training-operator/internal/manager/store"
	"example.com/training-operator/internal/nodehealth"
	"example.com/training-operator/internal/runs"
)

// recentFailures has the pods that have just failed. A controller replaces one before the job's run can say so.
type recentFailures struct {
	pods *store.Store[failedPod]

	mu sync.Mutex
	// byJob has a []failedPod for each keyOf, in the order in which the watch brought them.
	byJob *lru.Cache
}

type failedPod struct {
	runs.Failure
	job     string
	uid     types.UID
	created time.Time
}

type storedPod struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct{ NodeName string }
	Status            corev1.PodStatus
}

const (
	// recentTime is far longer than a run takes to be written.
	recentTime = 30 * time.Second
	maxRecent  = 16
)

func newRecentFailures(env *control.Env) *recentFailures {
	selection := kube.Selection{Kind: kube.Pod, Fields: "status.phase=" + string(corev1.PodFailed)}
	return &recentFailures{byJob: lru.New(2000), pods: store.New(env.Client, selection, func(stored *storedPod) *failedPod {
		pod := &corev1.Pod{ObjectMeta: stored.ObjectMeta, Status: stored.Status}
		kind, name := JobOf(env, pod)
		wasStopped := pod.DeletionTimestamp != nil || kube.IsDisrupted(pod)
		if kind == nil || wasStopped || stored.Spec.NodeName == "" {
			return nil
		}
		failed := &failedPod{job: keyOf(kind.Ref(pod.Namespace, name)), uid: pod.UID, created: pod.CreationTimestamp.Time}
		failed.Failure = runs.Failure{Node: stored.Spec.NodeName, At: failedAt(pod), Certain: nodehealth.IsRejection(pod.Status.Reason)}
		if time.Since(failed.At) > recentTime {
			return nil
		}
		return failed
	})}
}

// failedAt is zero for a pod that has neither crashed nor been rejected.
func failedAt(pod *corev1.Pod) (at time.Time) {
	if nodehealth.IsRejection(pod.Status.Reason) {
		return pod.CreationTimestamp.Time
	}
	for _, c := range pod.Status.ContainerStatuses {
		if end := c.State.Terminated; end != nil && end.ExitCode != 0 && end.Reason != "OOMKilled" {
			at = kube.Earlier(at, end.FinishedAt.Time)
		}
	}
	return at
}

func (r *recentFailures) follow(ctx context.Context) {
	r.pods.OnChange(ctx, func(_ string, pod *failedPod) {
		if pod == nil {
			return
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		known := r.of(pod.job)
		if len(known) < maxRecent && !slices.ContainsFunc(known, func(other failedPod) bool { return other.uid == pod.uid }) {
			r.byJob.Add(pod.job, append(known, *pod))
		}
	})
}

func (r *recentFailures) of(job string) []failedPod {
	cached, _ := r.byJob.Get(job)
	pods, _ := cached.([]failedPod)
	return slices.DeleteFunc(slices.Clone(pods), func(pod failedPod) bool { return time.Since(pod.At) > recentTime })
}

// after returns the rejections and the first crash among a job's pods that were created from a time on. The other ranks only followed.
func (r *recentFailures) after(job string, since time.Time) (failures []runs.Failure) {
	hasCrash := false
	for _, pod := range r.of(job) {
		// A pod that failed in that very second may be the one that the run has.
		isKnown := pod.created.Before(since) || !pod.At.After(since)
		if pod.Certain || !isKnown && !hasCrash {
			failures = append(failures, pod.Failure)
			hasCrash = hasCrash || !pod.Certain
		}
	}
	return failures
}
