package history

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"example.com/training-operator/internal/jobs"
	"example.com/training-operator/internal/jobs/explain"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/runs"
)

// This file finds in a job's pods what can end an attempt.

// An ending is something that can end an attempt. pod is nil for one of the whole job.
type ending struct {
	explain.End
	pod *pod
	// unexplained is set for a deletion whose reason may yet show.
	unexplained bool
}

func (s scene) endings() (all []ending) {
	for _, p := range s.pods {
		if p.Spec.NodeName == "" {
			continue
		}
		disruption, disrupted := explain.DisruptionOf(p.Pod, s.nodes)
		for _, failure := range explain.FailuresOf(p.Pod) {
			failure.At = runs.Second(runs.Later(cmp.Or(failure.At, p.ended()), p.scheduled()))
			// A container that is told to stop has not crashed.
			if !p.stopped || failure.Previous || failure.At.Before(p.deleted()) {
				all = append(all, ending{End: failure, pod: p})
			}
		}
		switch {
		case disrupted:
			disruption.At = runs.Second(runs.Later(disruption.At, p.scheduled()))
			all = append(all, s.stopOf(p, disruption))
		case p.stopped:
			if e, counts := s.deletionOf(p); counts {
				all = append(all, e)
			}
		}
	}
	// What happens to the pods of a job that has finished is its clean-up.
	if s.job != nil && s.job.Finished() {
		all = slices.DeleteFunc(all, func(e ending) bool {
			// A node's clock may be a little ahead.
			hasFailedIt := s.job.Reported == jobs.Failed && e.isExit() && e.At.Sub(s.finished()) <= reasonPatience
			return e.At.After(s.finished()) && !hasFailedIt
		})
	}
	return all
}

// finished is when the job has. An AppWrapper's status may not say.
func (s scene) finished() time.Time {
	end := s.job.Changed
	if s.job.Reported == jobs.Succeeded && len(s.job.Wraps) > 0 {
		for _, p := range s.pods {
			end = runs.Later(end, p.ended())
		}
	}
	return runs.Second(end)
}

func (s scene) deletionOf(p *pod) (e ending, counts bool) {
	end, wanted := s.stop(p)
	switch {
	case s.job == nil || s.job.Deleting:
		end = jobDeleted
	case wanted:
	case s.job.Finished() && s.finished().Sub(p.deleted()) <= reasonPatience:
		return e, false
	// An elastic job goes on with fewer.
	case s.job.MinPods > 0 && s.count((*pod).isLive) >= s.job.MinPods:
		return e, false
	default:
		end = explain.End{Cause: explain.Evicted, Summary: fmt.Sprintf("Pod %s was deleted while it ran on node %s.", p.Name, p.Spec.NodeName)}
		e.unexplained = true
	}
	end.At = p.deleted()
	stop := s.stopOf(p, end)
	stop.unexplained = e.unexplained
	return stop, true
}

var jobDeleted = explain.End{Cause: runs.Deleted, Summary: "The job was deleted."}

// stopOf names the pod's main container, for its log.
func (s scene) stopOf(p *pod, end explain.End) ending {
	end.Container = mainContainer(s.job, p)
	end.Restarts = kube.Container(*p.Pod, end.Container).RestartCount
	return ending{End: end, pod: p}
}

func (e ending) isExit() bool { return !e.Started.IsZero() || e.ExitCode != 0 }

func (e ending) isOf(rank *runs.Rank) bool {
	return rank != nil && rank.PodUID == e.pod.UID && rank.Container == e.Container
}

// precedes reports whether it is part of an attempt that has ended.
func (e ending) precedes(last *runs.Attempt) bool {
	if last == nil {
		return false
	}
	if e.isExit() && e.isOf(last.Rank) {
		return e.Restarts <= last.Rank.Restarts
	}
	began := e.pod.scheduled()
	if e.Restarts > 0 {
		began = runs.Later(began, e.Started)
	}
	mayBeEffect := e.isExit() || e.unexplained || e.Cause == explain.NodeLost || last.Rank == nil || last.Rank.ExitCode == 0
	if running := kube.Container(*e.pod.Pod, e.Container).State.Running; running != nil && !e.isExit() && e.Restarts > 0 {
		began = runs.Later(began, running.StartedAt.Time)
	}
	wasPart := began.Before(last.End) || e.Restarts == 0 && e.pod.isPeerOfCrashed(last)
	return !e.At.After(last.End) || mayBeEffect && wasPart && e.At.Sub(last.End) < aftermath
}

// isBetween reports whether it came while no attempt was under way. The time at which a node was lost is only a guess.
func (e ending) isBetween(last, current *runs.Attempt) bool {
	return last != nil && e.At.Before(current.Start) && e.Cause != explain.NodeLost
}
