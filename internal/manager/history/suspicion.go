package history

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	"example.com/training-operator/internal/gpu"
	"example.com/training-operator/internal/jobs"
	"example.com/training-operator/internal/jobs/explain"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/runs"
	"example.com/training-operator/internal/runs/suspects"
)

// This file finds a job's evidence against nodes.

const (
	// maxBlamed is on how many nodes a job may crash and still blame them.
	maxBlamed = 2
	// maxSuspicions bounds a run's size.
	maxSuspicions = 8
	// A job must outlast its failed attempt by as much again, within these bounds. A broken one never crashes at just the same time.
	leastMargin, mostMargin = 20 * time.Second, 10 * time.Minute
)

// suspect brings a run's evidence up to date, and returns when time alone may add some.
func (s scene) suspect(status *runs.Status, sightings []*explain.Sighting) (again time.Time) {
	crashes := s.recentCrashes(status.Attempts)
	status.Suspects = slices.DeleteFunc(status.Suspects, func(old runs.Suspicion) bool {
		// A job that crashes elsewhere too takes its word back.
		isRefuted := !old.Certain && len(crashes) > 0 && crashes[len(crashes)-1].End.After(old.Since) && crashes[len(crashes)-1].Rank.Node != old.Node
		return isRefuted || s.now.Sub(old.Since) >= suspects.Lifetime
	})
	for _, p := range s.pods {
		if fault := explain.NodeFaultOf(p.Pod, sightings); fault != "" && p.hasGPUs() && s.now.Sub(p.scheduled()) < suspects.Lifetime {
			addSuspicion(status, runs.Suspicion{Node: p.Spec.NodeName, Evidence: jobs.Clip(asText(fault), 300), Since: p.scheduled(), Certain: true})
		}
	}
	if len(runs.NodesOf(runs.Failures(crashes))) > maxBlamed {
		return again
	}
	from, to := s.presentRun(status.Attempts)
	for _, crash := range crashes {
		lasted := crash.End.Sub(crash.Start)
		proven := from.Add(lasted + min(max(lasted, leastMargin), mostMargin))
		isStillThere := slices.ContainsFunc(s.pods, func(p *pod) bool { return p.Spec.NodeName == crash.Rank.Node && !p.endedBy(from) })
		switch {
		case from.IsZero() || from.Before(crash.End) || isStillThere:
		case to.IsZero() && proven.After(s.now):
			again = kube.Earlier(again, proven)
		case to.IsZero() || to.Sub(from) > lasted:
			evidence := fmt.Sprintf("crashed there after %s, and then ran for longer elsewhere", duration.HumanDuration(lasted))
			addSuspicion(status, runs.Suspicion{Node: crash.Rank.Node, Evidence: evidence, Since: crash.End})
		}
	}
	return again
}

func (s scene) recentCrashes(attempts []runs.Attempt) []runs.Attempt {
	return slices.DeleteFunc(slices.Clone(attempts), func(a runs.Attempt) bool {
		return !a.MayBlameNode() || a.Reason != runs.Crash || s.now.Sub(a.End) >= suspects.Lifetime
	})
}

// presentRun returns since when all ranks of a job with GPUs have run, and when they succeeded if they have. from is zero otherwise.
func (s scene) presentRun(attempts []runs.Attempt) (from, to time.Time) {
	if len(attempts) == 0 || !slices.ContainsFunc(s.pods, (*pod).hasGPUs) {
		return from, to
	}
	last := attempts[len(attempts)-1]
	if !last.Ended() {
		return s.runningSince(), to
	}
	if last.Reason != string(jobs.Succeeded) {
		return from, to
	}
	from = last.Start
	for _, p := range s.pods {
		for _, c := range p.Status.ContainerStatuses {
			if end := c.State.Terminated; end != nil && end.ExitCode == 0 {
				from = runs.Later(from, end.StartedAt.Time)
			}
		}
	}
	return from, last.End
}

// runningSince is when the last container started. It is zero while a pod is missing, starting, restarting or being deleted.
func (s scene) runningSince() (since time.Time) {
	var count jobs.PodCount
	for _, p := range s.pods {
		if !p.gone.IsZero() {
			continue
		}
		count.Add(p.Pod, false)
		if kube.Ended(p.Status.Phase) {
			continue
		}
		if !p.deleted().IsZero() {
			return time.Time{}
		}
		for _, c := range p.Status.ContainerStatuses {
			if c.State.Waiting != nil {
				return time.Time{}
			}
			if c.State.Running != nil {
				since = runs.Later(since, c.State.Running.StartedAt.Time)
			}
		}
	}
	if s.job == nil || s.job.Finished() || s.job.Suspended || s.job.LacksPod(count) {
		return time.Time{}
	}
	return runs.Second(since)
}

// addSuspicion keeps one for each node: the latest, and of those the certain one.
func addSuspicion(status *runs.Status, added runs.Suspicion) {
	i := slices.IndexFunc(status.Suspects, func(old runs.Suspicion) bool { return old.Node == added.Node })
	switch {
	case i < 0 && len(status.Suspects) < maxSuspicions:
		status.Suspects = append(status.Suspects, added)
	case i >= 0 && added.Since.After(status.Suspects[i].Since) && (added.Certain || !status.Suspects[i].Certain):
		status.Suspects[i] = added
	}
}

func (p *pod) hasGPUs() bool { return gpu.OfPod(&p.Spec) != gpu.Count{} }

// endedBy reports whether it had ended, or was being deleted, at a time.
func (p *pod) endedBy(t time.Time) bool {
	end := kube.Earlier(p.ended(), p.deleted())
	return p.Status.Phase == corev1.PodFailed || !end.IsZero() && !end.After(t)
}

// labelNodes lets each replica, and the actions, find the runs that steer.
func labelNodes(run *runs.Run) {
	status := &run.Status
	delete(run.Labels, runs.NodesLabel)
	if len(status.Suspects) > 0 {
		run.Labels[runs.NodesLabel] = runs.Suspects
	} else if status.EndTime.IsZero() && (status.AvoidsNone || len(runs.Failures(status.Attempts)) > 0) {
		run.Labels[runs.NodesLabel] = runs.Avoids
	}
}
