package history

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"strings"
	"time"

	"example.com/training-operator/internal/jobs/explain"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/manager/control"
	"example.com/training-operator/internal/manager/queueing"
	"example.com/training-operator/internal/queues"
	"example.com/training-operator/internal/queues/backlog"
	"example.com/training-operator/internal/runs"
)

// This file has what a run says of its job's queue. One admission moves every waiting job up,
// so only those near the head are told each step.

const (
	// ExactPositions is how far back a run has its exact position and start.
	ExactPositions = 50
	// moveTime is how long a run may show its last position, so that several admissions make one write.
	moveTime  = 20 * time.Second
	sweepTime = time.Second
	// stepTime lets the steps of one admission make one write.
	stepTime = 3 * time.Second
	// queuesPatience is how long a run waits for the queues to be read.
	queuesPatience = 10 * time.Second
)

// A standing is a job's in the backlog.
type standing struct {
	queue     string
	gpus      int64
	admission *backlog.Admission
	// The rest is set if it waits.
	wait     *backlog.Wait
	awaits   *backlog.Share
	startsBy time.Time
}

func standingOf(b *backlog.Backlog, j *job) (s standing) {
	waiter := explain.Waiter(j.Job)
	s.queue, s.admission = b.AdmissionOf(waiter)
	s.gpus = b.GPUsOf(waiter)
	if !j.waits() {
		return s
	}
	s.wait = b.Why(waiter)
	s.awaits, s.startsBy = b.Awaited(waiter, s.wait)
	if s.wait.Position > ExactPositions {
		s.wait.Position = roundUp(s.wait.Position)
		s.startsBy = roundUpTime(s.startsBy, b.Now)
	}
	if s.isFarBack() {
		s.wait.Why = fmt.Sprintf("the job waits in queue %s behind %d others or more, so its position and its start are rounded up", s.wait.Queue, ExactPositions)
		s.wait.Advice = "Wait for the jobs ahead of it."
	}
	return s
}

// isFarBack picks out a job whose own shortage changes with every admission, and says little.
func (s standing) isFarBack() bool {
	return s.wait.Position > ExactPositions && (s.wait.For == backlog.Quota || s.wait.For == backlog.Room)
}

// isBetweenSteps picks out a job that waits only for Kueue or the manager to act.
func (s standing) isBetweenSteps() bool {
	return s.wait != nil && s.wait.For == backlog.Kueue && !s.wait.Stuck
}

// roundUp keeps one digit.
func roundUp(position int) int {
	step := 1
	for position > 10*step {
		step *= 10
	}
	return (position + step - 1) / step * step
}

// roundUpTime adds at most an hour, or half of the wait.
func roundUpTime(t, now time.Time) time.Time {
	if t.IsZero() {
		return t
	}
	step := time.Hour
	for step <= t.Sub(now)/4 {
		step *= 2
	}
	return t.Add(step - 1).Truncate(step)
}

// A place is a standing in brief. A change of state must show at once, and one of detail may wait.
type place struct{ state, detail string }

func (s standing) place() place {
	state := s.queue
	if a := s.admission; a != nil {
		state += fmt.Sprint(a.Share, a.Since.Unix(), a.EndsBy.Unix())
	}
	if s.wait == nil {
		return place{state: kube.Digest(state)}
	}
	if !s.isFarBack() {
		state += fmt.Sprint(s.wait.For, s.wait.Stuck)
	}
	return place{kube.Digest(state), kube.Digest(fmt.Sprint(s.wait.Position, s.startsBy.Unix()), s.wait.Why)}
}

func (r *recorder) tell(key jobKey, told *place) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.told, key)
	if told != nil {
		r.told[key] = *told
	}
}

// followQueues has a job looked at again when its standing differs from what its run says.
func (r *recorder) followQueues(ctx context.Context, queue control.Queue) {
	var swept time.Time
	for pause := sweepTime; kube.Sleep(ctx, pause) == nil; {
		state, _ := r.queues()
		if state == nil {
			continue
		}
		standings := map[*job]standing{}
		state.With(func(b *backlog.Backlog) {
			began := time.Now()
			if !b.Now.Equal(swept) {
				swept = b.Now
				r.readStandings(b, standings)
			}
			// The webhooks wait for the backlog meanwhile.
			pause = min(sweepTime+10*time.Since(began), 3*sweepTime)
		})
		for j, s := range standings {
			switch told, now := r.toldOf(j.key()), s.place(); {
			case told.state != now.state && s.isBetweenSteps():
				queue.AddAfter(string(j.key()), stepTime)
			case told.state != now.state:
				queue.Add(string(j.key()))
			case told != now:
				queue.AddAfter(string(j.key()), moveTime)
			}
		}
	}
}

func (r *recorder) readStandings(b *backlog.Backlog, standings map[*job]standing) {
	for j := range r.allJobs() {
		if j.Queue != "" && !j.Finished() {
			standings[j] = standingOf(b, j)
		}
	}
}

func (r *recorder) toldOf(key jobKey) place {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.told[key]
}

// describeQueue fills in a run's place or admission, and returns why its job waits if it does.
func (r *recorder) describeQueue(ctx context.Context, j *job, status *runs.Status) (*backlog.Wait, error) {
	clearQueue(status)
	if j.Queue == "" || j.Finished() && status.Queue != "" {
		return nil, nil
	}
	var state *queueing.State
	err := kube.Retry(ctx, queuesPatience, func(error) bool { return true }, func() (err error) {
		state, err = r.queues()
		return err
	})
	if err != nil {
		return nil, control.ErrNotYet
	}
	if state == nil {
		return r.waitWithoutQueues(ctx, j)
	}
	var s standing
	state.With(func(b *backlog.Backlog) { s = standingOf(b, j) })
	status.Queue = cmp.Or(s.queue, status.Queue)
	if j.Finished() {
		return nil, nil
	}
	status.GPUs = max(status.GPUs, s.gpus)
	r.tell(j.key(), new(s.place()))
	if a := s.admission; a != nil {
		status.Admission = &runs.Admission{Share: runs.Share(a.Share), GPUs: a.GPUs, Since: runs.Second(a.Since), EndsBy: runs.Second(a.EndsBy)}
	}
	if s.wait != nil {
		status.Queue = s.wait.Queue
		status.Position = s.wait.Position
		status.StartsBy = runs.Second(s.startsBy)
		status.Stuck = s.wait.Stuck
		status.Awaits = (*runs.Share)(s.awaits)
	}
	return s.wait, nil
}

// waitWithoutQueues is for a cluster in which the charm does not use Kueue.
func (r *recorder) waitWithoutQueues(ctx context.Context, j *job) (*backlog.Wait, error) {
	if !j.waits() {
		return nil, nil
	}
	installed, err := r.env.Client.Serves(ctx, queues.WorkloadKind)
	wait := new(backlog.Backlog).Why(explain.Waiter(j.Job))
	if installed {
		wait.Why = fmt.Sprintf("the job waits for Kueue to admit it from the queue %q, and the option kueue is off", j.Queue)
		wait.Advice = "If a Kueue runs, the job's Workload says why it waits. With kueue=true, this does too."
	}
	return wait, err
}

func clearWait(status *runs.Status) {
	status.Position = 0
	status.StartsBy = time.Time{}
	status.Stuck = false
	status.Awaits = nil
}

func clearQueue(status *runs.Status) {
	clearWait(status)
	status.Admission = nil
}

// requeued is the reason of an attempt that the manager or Kueue has ended, so that the job waits again.
const requeued explain.Cause = "requeued"

// stopOf says why a pod was deleted, if its job was suspended. The Workload says so too when the job has been resumed since.
func (r *recorder) stopOf(j *job, p *pod) (end explain.End, stopped bool) {
	if j == nil {
		return end, false
	}
	var w *queues.Workload
	if state, _ := r.queues(); state != nil && j.Queue != "" {
		w = state.Workload(queues.WorkloadKeyOf(&p.ObjectMeta))
	}
	if w != nil {
		if end, stopped = evictionOf(w, p.scheduled()); stopped {
			end.Summary = withoutOthers(end.Summary, j.Namespace)
			return end, true
		}
	}
	if j.Queue != "" {
		return explain.End{Cause: requeued, Summary: "Kueue stopped the job, and queued it again."}, j.Suspended
	}
	return explain.End{Cause: explain.WaitsForResume, Summary: "The job was suspended."}, j.Suspended
}

func evictionOf(w *queues.Workload, since time.Time) (end explain.End, evicted bool) {
	condition := w.Condition("Evicted")
	// Once the job is admitted again, only this condition has the reason.
	reason := condition.Reason + " " + w.Condition("Requeued").Reason
	switch stop, why := w.Stopped(); {
	case w.IsPreempted():
		return explain.End{Cause: explain.Preempted, Summary: why}, true
	case stop == queues.OnHold:
		return explain.End{Cause: explain.Cause(backlog.Held), Summary: why}, true
	case stop == queues.OverTime || stop == queues.Requeued:
		return explain.End{Cause: explain.Cause(backlog.TimeLimit), Summary: why}, true
	case stop == queues.Suspended:
		return explain.End{Cause: explain.WaitsForResume, Summary: why}, true
	case w.Active() && !condition.LastTransitionTime.After(since) && condition.Status != "True":
		return end, false
	case strings.Contains(reason, "MaximumExecutionTimeExceeded"):
		return explain.End{Cause: explain.Cause(backlog.TimeLimit), Summary: "The job had used up the time that its label allows."}, true
	case condition.Reason == "Preempted" || w.Active() && strings.Contains(reason, "Preempted") && condition.Status != "True":
		return explain.End{Cause: explain.Preempted, Summary: "Kueue preempted the job for another, which is no fault of the job."}, true
	case stop != "":
		return explain.End{Cause: requeued, Summary: why}, true
	case !w.Active():
		return explain.End{Cause: explain.Cause(backlog.Held), Summary: "The job's Workload was made inactive."}, true
	}
	return explain.End{Cause: requeued, Summary: "Kueue stopped the job: " + strings.TrimPrefix(condition.Message, "Previously: ")}, true
}

var (
	// Kueue names the job that has preempted another by its UIDs, and by the path of its queue.
	preemptor = regexp.MustCompile(` ?\(UID: [^)]*\)|; preemptor path: \S*; preemptee path: [^\s.]*(\.[^\s.]+)*`)
	// The backlog names a pod that keeps GPUs from a job.
	namedPod = regexp.MustCompile(`\b([Pp])od ([a-z0-9-]+)/[a-z0-9.-]*[a-z0-9]`)
)

// withoutOthers takes out what names a job of another namespace.
func withoutOthers(text, namespace string) string {
	return namedPod.ReplaceAllStringFunc(preemptor.ReplaceAllString(text, ""), func(named string) string {
		parts := namedPod.FindStringSubmatch(named)
		if parts[2] == namespace {
			return named
		}
		return map[string]string{"P": "A", "p": "a"}[parts[1]] + " pod of another namespace"
	})
}
