package history

import (
	"cmp"
	"slices"
	"time"

	"example.com/training-operator/internal/jobs/explain"
	"example.com/training-operator/internal/runs"
)

// This file picks, among the ranks that end together, the one that the others followed.

const (
	// maxTied bounds the logs that are read to tell which rank was first.
	maxTied = 8
	// exitTime is how long a rank's launcher may take to exit once its process has died, and blameTime how long that is looked for.
	exitTime  = 5 * time.Second
	blameTime = time.Minute
)

// first tells apart by their logs the ranks that crashed in one second, or else by the order in which the watch brought them.
func (s scene) first(fresh []ending) ending {
	// A controller deletes the other pods for a crash, and the ranks crash for a pod that was stopped on purpose.
	weight := func(e ending) int {
		switch {
		case e.unexplained:
			return 2
		case e.isExit():
			return 1
		}
		return 0
	}
	order := func(a, b ending) int {
		return cmp.Or(a.At.Compare(b.At), weight(a)-weight(b), a.Cause.Compare(b.Cause))
	}
	slices.SortStableFunc(fresh, func(a, b ending) int {
		if a.isExit() && b.isExit() {
			return cmp.Or(order(a, b), cmp.Compare(a.pod.failedAs, b.pod.failedAs))
		}
		return order(a, b)
	})
	tied := slices.DeleteFunc(slices.Clone(fresh), func(e ending) bool { return order(e, fresh[0]) != 0 })
	if len(tied) == 1 || !tied[0].isExit() {
		return tied[0]
	}
	first, firstLine := tied[0], time.Time{}
	for _, e := range tied[:min(len(tied), maxTied)] {
		at := s.log(e).at
		// A rank that printed nothing may have been the first.
		if at.IsZero() {
			return tied[0]
		}
		if firstLine.IsZero() || at.Before(firstLine) {
			first, firstLine = e, at
		}
	}
	return first
}

// amend puts the blame for a crash on what shows only later. The attempt's end stays.
func (s scene) amend(last *runs.Attempt, endings []ending) {
	if explain.Cause(last.Reason) != explain.Crash || last.Rank == nil {
		return
	}
	// Kubernetes notices a lost node a minute after the other ranks do.
	i := slices.IndexFunc(endings, func(e ending) bool {
		return e.Cause == explain.NodeLost && !e.At.After(last.End) && last.End.Sub(e.At) < aftermath
	})
	if i < 0 {
		i = s.followed(last, endings)
	}
	if i >= 0 {
		cause := endings[i]
		cause.At = last.End
		s.close(last, cause)
	}
}

// followed returns the index of the crash that the blamed rank has only followed, or -1.
func (s scene) followed(last *runs.Attempt, endings []ending) int {
	isBlamed := func(e ending) bool { return e.isExit() && e.isOf(last.Rank) && e.Restarts == last.Rank.Restarts }
	isNear := func(e ending) bool {
		return e.isExit() && !e.isOf(last.Rank) && e.precedes(last) && e.At.Sub(last.End).Abs() <= exitTime
	}
	blamed := slices.IndexFunc(endings, isBlamed)
	if blamed < 0 || s.now.Sub(last.End) > blameTime || !slices.ContainsFunc(endings, isNear) || !s.log(endings[blamed]).lostPeer {
		return -1
	}
	read := 0
	return slices.IndexFunc(endings, func(e ending) bool {
		if !isNear(e) || read == maxTied {
			return false
		}
		read++
		log := s.log(e)
		return log.lines != "" && !log.lostPeer
	})
}
