package history

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"example.com/training-operator/internal/jobs"
	"example.com/training-operator/internal/jobs/explain"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/runs"
)

// This file cuts a job's life into attempts. It goes by the times in the pods, so a second look, or another manager's, finds the same.

// A scene is a job as it is now.
type scene struct {
	// job is nil if it has been deleted.
	job   *job
	pods  []*pod
	nodes *kube.Nodes
	now   time.Time
	// unseenEnd is set at the first look after an outage. It is when the pods that have gone since are taken to have ended.
	unseenEnd time.Time
	// stop says why the job's controller has deleted a pod, if Kueue or the job's owner wanted that.
	stop func(*pod) (explain.End, bool)
	log  func(ending) tail
}

const (
	// aftermath is how long after an attempt's end the other ranks may still fail of it.
	aftermath = 2 * time.Minute
	// reasonPatience is how long a controller may take to say why it has deleted a pod.
	reasonPatience = 3 * time.Second
	maxNodeBytes   = 1 << 10
)

// advance returns the attempts with what has happened since, and whether the last one waits for its reason.
func (s scene) advance(attempts []runs.Attempt) (next []runs.Attempt, undecided bool) {
	attempts = slices.Clone(attempts)
	endings := s.endings()
	// Each turn takes in an ending that no later one sees again.
	for range len(endings) + 2 {
		last := runs.LastEnded(attempts)
		if last != nil {
			s.amend(last, endings)
		}
		fresh := slices.DeleteFunc(slices.Clone(endings), func(e ending) bool { return e.precedes(last) })
		if len(attempts) == 0 || attempts[len(attempts)-1].Ended() {
			start := s.nextStart(last, fresh)
			if start.IsZero() {
				break
			}
			attempts = append(attempts, runs.Attempt{Number: cmp.Or(last, &runs.Attempt{}).Number + 1, Start: start})
			last = runs.LastEnded(attempts)
		}
		current := &attempts[len(attempts)-1]
		end, ends := s.endOf(current, slices.DeleteFunc(fresh, func(e ending) bool { return e.isBetween(last, current) }))
		s.addNodes(current, last, end.At)
		if !ends {
			break
		}
		if end.unexplained && s.now.Sub(end.At) < reasonPatience {
			// The log may be gone by then.
			s.log(end)
			return attempts, true
		}
		s.close(current, end)
	}
	return attempts, false
}

func (s scene) count(is func(*pod) bool) (count int64) {
	for _, p := range s.pods {
		if is(p) {
			count++
		}
	}
	return count
}

// nextStart is zero unless something has started since the last attempt.
func (s scene) nextStart(last *runs.Attempt, fresh []ending) time.Time {
	var starts []time.Time
	for _, p := range s.pods {
		if p.Spec.NodeName != "" && (last == nil || s.isReplacement(p, last, fresh)) {
			starts = append(starts, p.scheduled())
		}
		for _, c := range slices.Concat(p.Status.InitContainerStatuses, p.Status.ContainerStatuses) {
			if last != nil && p.isLive() && hasRestarted(p, c, last) {
				starts = append(starts, c.State.Running.StartedAt.Time)
			}
		}
	}
	// The controller fails a job at the very restart that is one too many.
	if last != nil && s.job != nil && s.job.Reported == jobs.Failed {
		starts = slices.DeleteFunc(starts, func(start time.Time) bool { return s.finished().Sub(start) <= time.Second })
	}
	for _, e := range fresh {
		if e.isExit() && last != nil && !e.Started.Before(last.End) {
			starts = append(starts, e.Started)
		}
	}
	if len(starts) == 0 {
		return time.Time{}
	}
	return runs.Second(runs.Later(slices.MinFunc(starts, time.Time.Compare), cmp.Or(last, &runs.Attempt{}).End))
}

func (s scene) isReplacement(p *pod, last *runs.Attempt, fresh []ending) bool {
	created := p.CreationTimestamp.Time
	hasFreshEnd := slices.ContainsFunc(fresh, func(e ending) bool { return e.pod == p })
	switch {
	case created.Before(last.End) || last.Rank != nil && last.Rank.PodUID == p.UID || p.isPeerOfCrashed(last):
		return false
	case !p.isLive() && !hasFreshEnd && p.Status.Phase != corev1.PodSucceeded:
		return false
	case created.After(last.Start):
		return true
	}
	// The attempt began and ended in one second, so this pod may be of it. Then the job would lack the one that has ended.
	return s.job != nil && s.count((*pod).isLive) >= s.job.Pods && last.Rank != nil &&
		!slices.ContainsFunc(s.pods, func(other *pod) bool { return other.UID == last.Rank.PodUID && other.isLive() })
}

func hasRestarted(p *pod, c corev1.ContainerStatus, last *runs.Attempt) bool {
	if c.State.Running == nil || c.RestartCount == 0 {
		return false
	}
	if rank := last.Rank; rank != nil && rank.PodUID == p.UID && rank.Container == c.Name {
		return c.RestartCount > rank.Restarts
	}
	return c.State.Running.StartedAt.After(last.End)
}

// endOf returns the first thing that has ended an attempt, if anything has.
func (s scene) endOf(current *runs.Attempt, fresh []ending) (end ending, ends bool) {
	if end.End, ends = s.missedLoss(current); ends {
		return end, true
	}
	// A lost node may come back, with its pods as they were.
	isOnlyLost := func(e ending) bool { return e.Cause == explain.NodeLost && e.pod.isLive() }
	if slices.ContainsFunc(fresh, func(e ending) bool { return !isOnlyLost(e) }) && !s.missedEnd(current) {
		return s.first(fresh), true
	}
	lastPod := current.Start
	for _, p := range s.pods {
		lastPod = runs.Later(lastPod, p.ended())
	}
	switch {
	case s.missedEnd(current) && (len(s.pods) > 0 || s.job != nil && !s.job.Finished()):
		end.End = explain.End{Cause: explain.Unknown, Summary: "The attempt's pods went while the manager was down.", At: s.unseenEnd}
	case s.job == nil && s.count((*pod).isLive) == 0:
		end.End = jobDeleted
		end.At = runs.Later(lastPod, s.unseenEnd)
	case s.job == nil:
		return end, false
	case s.job.Reported == jobs.Succeeded:
		end.End = explain.End{Cause: explain.Cause(jobs.Succeeded), Summary: "The job has succeeded.", At: s.finished()}
	case s.job.Finished():
		end.End = explain.End{Cause: explain.OtherFailure, Summary: "The job has failed: " + cmp.Or(s.job.Failure, s.job.Unhealthy, "its status does not say why."), At: s.finished()}
		// A deadline stops ranks that were running.
		if i := slices.IndexFunc(s.pods, func(p *pod) bool { return p.stopped || p.isLive() }); i >= 0 {
			end = s.stopOf(s.pods[i], end.End)
		}
	case s.job.Suspended && s.count((*pod).isLive) == 0:
		end.End = explain.End{Cause: explain.WaitsForResume, Summary: "The job was suspended.", At: lastPod}
	default:
		return end, false
	}
	return end, true
}

// missedEnd reports whether the pods that an attempt began with have gone unseen.
func (s scene) missedEnd(current *runs.Attempt) bool {
	return !s.unseenEnd.IsZero() && !slices.ContainsFunc(s.pods, func(p *pod) bool { return p.Spec.NodeName != "" && !p.scheduled().After(current.Start) })
}

// missedLoss finds a node of the attempt that is unreachable, and whose pods have gone unseen since.
func (s scene) missedLoss(current *runs.Attempt) (end explain.End, found bool) {
	if s.unseenEnd.IsZero() || s.job == nil || s.job.Finished() || s.job.MinPods > 0 {
		return end, false
	}
	for _, node := range current.Nodes {
		since, isLost := s.nodes.Unreachable[node]
		if !isLost || s.count(func(p *pod) bool { return p.Spec.NodeName == node }) > 0 {
			continue
		}
		wasReplaced := s.count(func(p *pod) bool { return s.unseenEnd.Equal(p.CreationTimestamp.Time) }) > 0
		if (wasReplaced || s.job.Suspended) && s.unseenEnd.Before(since) {
			continue
		}
		summary := fmt.Sprintf("A pod was lost with node %s, which is no fault of the job.", node)
		return explain.End{Cause: explain.NodeLost, Summary: summary, At: runs.Second(runs.Later(s.unseenEnd, since))}, true
	}
	return end, false
}

func (s scene) close(current *runs.Attempt, end ending) {
	current.End = runs.Later(end.At, current.Start)
	current.Reason = string(end.Cause)
	current.Message = jobs.Clip(asText(end.Summary), 500)
	if end.pod == nil {
		return
	}
	current.Rank = &runs.Rank{Pod: end.pod.Name, PodUID: end.pod.UID, Node: end.pod.Spec.NodeName, Container: end.Container, Restarts: end.Restarts, ExitCode: end.ExitCode}
	current.Rank.BatchJobUID = end.pod.batchJob()
	if end.Container != "" {
		current.Rank.LastLines = s.log(end).lines
	}
}

// addNodes adds those of the pods that are part of an attempt, which has ended at until unless that is zero.
func (s scene) addNodes(current, last *runs.Attempt, until time.Time) {
	nodes := sets.New(current.Nodes...)
	for _, p := range s.pods {
		left := cmp.Or(p.deleted(), p.ended())
		hadLeft := last != nil && !left.IsZero() && (!left.After(current.Start) || p.CreationTimestamp.Time.Before(last.End) && left.Sub(last.End) <= reasonPatience)
		isLater := !until.IsZero() && (p.scheduled().After(until) || !p.CreationTimestamp.Time.Before(until) && until.After(current.Start))
		if p.Spec.NodeName != "" && !hadLeft && !isLater {
			nodes.Insert(p.Spec.NodeName)
		}
	}
	current.NodeCount = max(current.NodeCount, nodes.Len())
	current.Nodes = nil
	size := 0
	for _, node := range sets.List(nodes) {
		if size += len(node); size <= maxNodeBytes {
			current.Nodes = append(current.Nodes, node)
		}
	}
}
