package queues

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"example.com/training-operator/internal/kube"
)

// attemptsAnnotation holds a Workload's Attempts.
const attemptsAnnotation = kube.Prefix + "attempts"

// Attempts record the admissions in a row under which a job could not get all its pods.
type Attempts struct {
	Failed int `json:"failed"`
	// Types are those on which the scheduler itself has found no node for it.
	Types []string `json:"types,omitempty"`
	// Moving is the time of the admission that it gives up to be placed again at once, and Why the obstacle.
	// They are cleared when it is protected in its queue.
	Moving time.Time `json:"moving,omitzero"`
	Why    string    `json:"why,omitempty"`
	// RetryAt ends its pause.
	RetryAt time.Time `json:"retryAt,omitzero"`
}

// Attempts takes a record that cannot be read for none.
func (w *Workload) Attempts() (a Attempts) {
	text, recorded := w.Annotations[attemptsAnnotation]
	if !recorded || json.Unmarshal([]byte(text), &a) != nil {
		return Attempts{}
	}
	return a
}

// settledTime is how long a job must have held its quota for a failure to count as its first.
const settledTime = 10 * time.Minute

// NextAttempts returns the record with one more failure, which is on a type unless that is empty.
func (w *Workload) NextAttempts(gpuType string, now time.Time) Attempts {
	last := w.Attempts()
	if now.Sub(w.Admitted()) > settledTime {
		last = Attempts{}
	}
	next := Attempts{Failed: last.Failed + 1, Types: last.Types}
	if slices.Contains(last.Types, gpuType) {
		// It has been through all that it could have, and starts over.
		next.Types = nil
	}
	if gpuType != "" {
		next.Types = append(next.Types, gpuType)
	}
	return next
}

func (a Attempts) encode() string {
	text, _ := json.Marshal(a)
	return string(text)
}

func (a Attempts) patch() kube.PatchOp {
	return kube.Set("/metadata/annotations/"+kube.PointerTo(attemptsAnnotation), a.encode())
}

// IsMoving reports whether it is on its way to other nodes, from the mark until it is protected in its queue.
func (w *Workload) IsMoving() bool {
	admitted := w.Attempts().Moving
	return !admitted.IsZero() && (w.Status.Admission == nil || admitted.Equal(w.Admitted()))
}

// MarkMisplaced returns the change after which it IsMoving. It has no Event, as Move follows.
func (w *Workload) MarkMisplaced(a Attempts, why string) Change {
	a.Moving = w.Admitted()
	a.Why = why
	annotations := labels.Merge(w.Annotations, labels.Set{attemptsAnnotation: a.encode()})
	return w.change("", "", "", kube.Set("/metadata/annotations", annotations))
}

// Move returns the change that takes it off its nodes, and leaves it in line.
func (w *Workload) Move(now time.Time) Change {
	change := w.Stop(SetAside, w.Attempts().Why+" The job is placed again, and keeps its turn.", now)
	change.Event.Type = corev1.EventTypeWarning
	change.Event.Reason = "Misplaced"
	if w.Attempts().Failed == 0 {
		change.Event.Reason = "Restarted"
	}
	return change
}

// BackOff returns the change that has it give its quota back for a while.
func (w *Workload) BackOff(a Attempts, why string, pause time.Duration, now time.Time) Change {
	a.RetryAt = now.Add(pause).UTC()
	length := fmt.Sprintf("%.0f minutes", pause.Minutes())
	if pause < 2*time.Minute {
		length = fmt.Sprintf("%.0f seconds", pause.Seconds())
	}
	change := w.Stop(PartlyPlaced, fmt.Sprintf("%s The job gives its quota back, and is queued again in %s.", why, length), now)
	change.patch = append(change.patch, a.patch())
	return change
}

// RetryAt is when a job that has backed off is queued again. Release 0.1.0 stored only when it stopped it.
func (w *Workload) RetryAt() time.Time {
	if at := w.Attempts().RetryAt; !at.IsZero() {
		return at
	}
	return w.StoppedAt().Add(PartlyPlacedTime)
}
