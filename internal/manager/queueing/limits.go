package queueing

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/manager/control"
	"example.com/training-operator/internal/queues"
)

// requeuesAnnotation is on a job, as in "2 UID". It has how often the job was queued again, and the Workload of the last time.
const requeuesAnnotation = kube.Prefix + "requeues"

// timeLimits stops a job that has held quota for its queue's max-time, and queues it again if the queue says so.
func (s *State) timeLimits() control.Reconciler {
	return control.Reconciler{Name: "time-limits", Workers: kube.MaxConcurrent, Reconcile: s.limitTime, Watch: s.watchWorkloads}
}

// watchWorkloads queues each Workload when it changes, and all of them when they may belong to other queues.
func (s *State) watchWorkloads(ctx context.Context, queue control.Queue) {
	control.Each(s.workloads)(ctx, queue)
	s.env.OnSettings(ctx, func() {
		for _, key := range s.workloads.Keys() {
			queue.Add(key)
		}
	})
}

func (s *State) limitTime(ctx context.Context, key string) (time.Time, error) {
	w := s.workloads.Get(key)
	if w == nil {
		return time.Time{}, nil
	}
	if stop, _ := w.Stopped(); stop == queues.Requeued && w.Status.Admission == nil {
		return time.Time{}, s.requeue(ctx, w)
	}
	if !w.HoldsQuota() || !w.IsAdmitted() {
		return time.Time{}, nil
	}
	q, _ := s.governs(w)
	if q == nil || q.MaxTime == 0 || w.IsPlain() {
		return time.Time{}, nil
	}
	now := s.env.Clock.Now()
	if left := q.MaxTime - w.Held(now); left > 0 {
		return now.Add(left), nil
	}
	why := fmt.Sprintf("The job has held quota for %s, the max-time of queue %s.", q.MaxTime, q.Name)
	if q.Requeue > 0 {
		count, _, err := s.requeuesOf(ctx, w)
		if err != nil {
			return time.Time{}, err
		}
		if count < q.Requeue {
			why += fmt.Sprintf(" It is queued again, which is time %d of %d.", count+1, q.Requeue)
			return time.Time{}, s.stop(ctx, w.Stop(queues.Requeued, why, now))
		}
	}
	why += " To run it again: " + queues.RequeueCommand(w.Namespace, w.Name)
	return time.Time{}, s.stop(ctx, w.Stop(queues.OverTime, why, now))
}

// requeuesOf reads a job's count, and whether that has this Workload.
func (s *State) requeuesOf(ctx context.Context, w *queues.Workload) (count int, isCounted bool, err error) {
	job, err := s.env.Client.Meta(ctx, w.Job().Ref)
	if job == nil {
		return 0, true, err
	}
	text, last, _ := strings.Cut(job.Annotations[requeuesAnnotation], " ")
	count, _ = strconv.Atoi(text)
	return count, last == string(w.UID), nil
}

// requeue deletes a stopped job's Workload. Kueue makes a new one, which has a fresh allowance and goes to the back of the queue.
func (s *State) requeue(ctx context.Context, w *queues.Workload) error {
	count, isCounted, err := s.requeuesOf(ctx, w)
	if err == nil && !isCounted {
		counted := metav1.ObjectMeta{UID: w.Job().UID, Annotations: map[string]string{requeuesAnnotation: fmt.Sprint(count+1, " ", w.UID)}}
		err = s.env.Client.PatchJob(ctx, w.Job().Ref, map[string]metav1.ObjectMeta{"metadata": counted})
	}
	if err != nil || w.DeletionTimestamp != nil {
		return err
	}
	_, err = s.env.Client.DeleteJob(ctx, queues.WorkloadKind.Ref(w.Namespace, w.Name), metav1.Preconditions{UID: &w.UID, ResourceVersion: &w.ResourceVersion})
	return err
}

// stop leaves the Event first, so that no job loses its pods without one if the manager is cut off.
func (s *State) stop(ctx context.Context, change queues.Change) error {
	s.env.Record(ctx, change.Event)
	return change.Apply(ctx, s.env.Client)
}
