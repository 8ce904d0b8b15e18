package history

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/training-operator/internal/config"
	"example.com/training-operator/internal/jobs"
	"example.com/training-operator/internal/jobs/explain"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/manager/recovery"
	"example.com/training-operator/internal/runs"
)

// This file restarts a job that has been silent for its hang-timeout. The run says so first, and the restart
// follows from the run, so that the next manager finishes what this one has begun.

// hangTimeout is 0 for never. A wrapped job goes by its AppWrapper's annotation, unless it has its own.
func (r *recorder) hangTimeout(s scene) time.Duration {
	text := s.job.hangTimeout
	if kind, name, _ := strings.Cut(s.job.Owner, " "); text == "" {
		if wrapper := r.job(keyOf(kind, s.job.Namespace, name)); wrapper != nil {
			text = wrapper.hangTimeout
		}
	}
	if text != "" {
		// A bad value got in while the webhook was down, and stops nothing.
		timeout, _ := config.HangTimeout(text)
		return timeout
	}
	if !slices.ContainsFunc(s.pods, (*pod).hasGPUs) {
		return 0
	}
	return r.env.Settings().HangTimeout
}

// isInnermost is false for an AppWrapper whose pods another job's run answers for.
func (r *recorder) isInnermost(s scene) bool {
	return len(s.job.Wraps) == 0 || !slices.ContainsFunc(s.job.Wraps, func(wrapped metav1.TypeMeta) bool { return r.jobs[wrapped.Kind] != nil })
}

// noteSilence says in a run since when its job has been silent, and ends the attempt at the timeout.
func (r *recorder) noteSilence(status *runs.Status, s scene) {
	q := question{started: s.runningSince(), timeout: r.hangTimeout(s), period: jobs.SilentTime}
	if q.timeout > 0 {
		q.period = min(q.period, q.timeout)
	}
	isRunning := !q.started.IsZero() && len(status.Attempts) > 0 && !status.Attempts[len(status.Attempts)-1].Ended()
	if !isRunning || q.timeout == 0 && !slices.ContainsFunc(s.pods, (*pod).hasGPUs) {
		r.listener.forget(s.job.key())
		status.SilentSince = time.Time{}
		return
	}
	q.streams = streamsOf(s.job, s.pods)
	since, lasted, answered := r.listener.ask(s.job.key(), q)
	if answered {
		status.SilentSince = since
	}
	if q.timeout == 0 || lasted < q.timeout || !r.isInnermost(s) {
		return
	}
	status.Hangs++
	status.SilentSince = time.Time{}
	summary := fmt.Sprintf("No rank had logged a line since %s, for longer than the hang-timeout of %s.", since.Format(time.RFC3339), q.timeout)
	// Pods have the real time.
	end := explain.End{Cause: explain.Silent, Summary: summary, At: runs.Second(time.Now())}
	first := slices.IndexFunc(s.pods, func(p *pod) bool { return p.isLive() && p.UID == r.listener.speakerOf(s.job.key()) })
	if first < 0 {
		first = slices.IndexFunc(s.pods, (*pod).isLive)
	}
	s.close(&status.Attempts[len(status.Attempts)-1], s.stopOf(s.pods[first], end))
	r.listener.forget(s.job.key())
}

// endHang acts for as long as a pod of an attempt that has hung is left.
func (r *recorder) endHang(ctx context.Context, run *runs.Run, s scene) (again time.Time, err error) {
	j, last := s.job, runs.LastEnded(run.Status.Attempts)
	if last == nil || explain.Cause(last.Reason) != explain.Silent {
		return again, nil
	}
	hung := slices.DeleteFunc(slices.Clone(s.pods), func(p *pod) bool { return !p.isLive() || !p.CreationTimestamp.Time.Before(last.End) })
	if len(hung) == 0 || j.Suspended {
		return again, nil
	}
	again = s.now.Add(2 * time.Second)
	live, err := r.livePod(ctx, hung[0])
	if live == nil {
		return again, err
	}
	restarts := cmp.Or(r.jobSets.Get(j.Namespace+"/"+j.Name), &explain.Restarts{})
	countsItself := j.Kind.JobSet && restarts.Max > 0
	isLast := run.Status.Hangs > r.hangLimit(j)
	if countsItself {
		isLast = restarts.Counted >= restarts.Max
	}
	why := last.Message + " The job is restarted."
	if isLast {
		why = last.Message + noRestartLeft
	}
	r.env.Record(ctx, kube.JobEvent{Job: j.ref(), Cause: fmt.Sprint(last.Number), Type: corev1.EventTypeWarning, Reason: hangReason, Message: why})
	switch {
	case countsItself, isLast && j.Kind.JobSet:
		return again, recovery.FailBatchJob(ctx, r.env, live)
	case !isLast:
		return again, recovery.Restart(ctx, r.env, j.Job, last.Message)
	case !j.Kind.IsV1():
		return again, recovery.Stop(ctx, r.env, j.Job, why)
	case !j.Finished():
		return again, recovery.FailV1Job(ctx, r.env, j.Job, hangReason, why)
	}
	// Under cleanPodPolicy None, they would keep their GPUs.
	return again, kube.InParallel(hung, func(p *pod) error {
		_, err := r.env.Client.DeleteJob(ctx, kube.Pod.Ref(p.Namespace, p.Name), metav1.Preconditions{UID: &p.UID})
		return err
	})
}

const (
	hangReason    = "HangTimeout"
	noRestartLeft = " The job has no restart left, and its pods are stopped."
)

// hangLimit is how often a job may be restarted for a hang, if its controller does not count that.
func (r *recorder) hangLimit(j *job) int {
	if j.BackoffLimit != nil {
		return int(*j.BackoffLimit)
	}
	return cmp.Or(r.env.Settings().JobRestarts, config.DefaultRestarts)
}

// hasHung reports whether the manager has failed a job, and has yet to stop its pods.
func (j *job) hasHung(pods []*pod) bool {
	return strings.HasSuffix(j.Failure, noRestartLeft) && slices.ContainsFunc(pods, (*pod).isLive)
}
