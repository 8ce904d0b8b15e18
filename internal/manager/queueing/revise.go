package queueing

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"example.com/training-operator/internal/jobs/roles"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/manager/control"
	"example.com/training-operator/internal/queues"
	"example.com/training-operator/internal/queues/backlog"
)

// A reviser changes what a waiting job asks of Kueue, and keeps its place. It sets the Workload aside, and changes the job.
// Kueue then makes the pod sets again, after which the order releases it. Each step can be read from the objects.
type reviser struct {
	*State

	mu sync.Mutex
	// asked has when a job was last looked at for a revision, by the Workload's Key and that revision.
	asked map[[2]string]time.Time
}

// askInterval is how long Kueue gets to copy a change, or a refused one waits, before the job is read again.
const askInterval = 10 * time.Second

// maxRevisions bounds one run, so that a whole queue's do not hold up the next job's turn.
const maxRevisions = 64

func newReviser(s *State) *reviser { return &reviser{State: s, asked: map[[2]string]time.Time{}} }

func (r *reviser) revise(ctx context.Context, o *order, v *view) (again time.Time, err error) {
	now := r.env.Clock.Now()
	maps.DeleteFunc(r.asked, func(_ [2]string, at time.Time) bool { return now.Sub(at) >= askInterval })
	due := &view{workloads: v.workloads}
	for _, turn := range v.turns {
		w := v.workloads[turn.Workload]
		if w == nil || !turn.Revise || turn.SetAside != "" || turn.Protect != "" {
			continue
		}
		again = now.Add(askInterval)
		if r.asked[askKey(w, turn)].IsZero() && len(due.turns) < maxRevisions {
			due.turns = append(due.turns, turn)
		}
	}
	return again, o.each(due, func(turn backlog.Turn, w *queues.Workload) error {
		key := askKey(w, turn)
		if revision := key[1]; !w.Awaits(revision) {
			if err := o.apply(ctx, w, w.AwaitRevision(revision, now)); err != nil {
				return err
			}
		}
		err := r.changeJob(ctx, w, turn.Requests, key[1], v.Spec.TypeLabel)
		if err == nil || kube.IsPolicyRefusal(err) {
			r.mu.Lock()
			r.asked[key] = now
			r.mu.Unlock()
		}
		return err
	})
}

// askKey has a revision that differs from the present one, and is the same in each run until Kueue has copied it.
func askKey(w *queues.Workload, turn backlog.Turn) [2]string {
	return [2]string{w.Key(), kube.Digest(fmt.Sprint(turn.Requests), w.Revision(), string(w.UID))[:8]}
}

func (r *reviser) changeJob(ctx context.Context, w *queues.Workload, requests []queues.Request, revision, typeLabel string) error {
	owner := w.Job()
	kind := r.env.KindOf(owner.Kind.Group, owner.Kind.Name)
	if kind == nil {
		return nil
	}
	content, err := kube.Get[unstructured.Unstructured](ctx, r.env.Client, owner.Ref)
	if content == nil || content.GetUID() != owner.UID {
		return err
	}
	before := content.DeepCopy()
	job, err := roles.Read(ctx, r.env.Client, kind, content)
	if err != nil {
		return err
	}
	if len(job.Roles) == 0 || !job.Suspended() {
		// Its own controller, or Kueue, is a moment behind.
		return control.ErrNotYet
	}
	for _, role := range job.Roles {
		if w.PinnedByCharm(role.Name) {
			role.Unselect(typeLabel)
		}
	}
	if err := job.Ask(requests, revision); err != nil || roles.HasRevision(before, revision) {
		return err
	}
	event := kube.JobEvent{Job: owner, Cause: revision, Type: corev1.EventTypeNormal, Reason: "Revised", Message: describe(requests)}
	err = r.env.Client.UpdateJob(ctx, owner.Ref, content)
	if kube.IsPolicyRefusal(err) {
		event.Type = corev1.EventTypeWarning
		event.Reason = "NotRevised"
		event.Message = "The job waits until the manager may ask for its type of GPU or its placement: " + err.Error()
	} else if err != nil {
		return err
	}
	r.env.Record(ctx, event)
	return err
}

func describe(requests []queues.Request) string {
	var asks []string
	for _, request := range requests {
		if request.Type != "" {
			asks = append(asks, "GPUs of type "+request.Type)
		}
		if request.Avoid != "" {
			asks = append(asks, "nodes that are not suspect")
		}
		if request.Within != "" {
			asks = append(asks, "its pods to share one "+request.Within)
		} else if request.Pack {
			asks = append(asks, "its pods to be packed")
		} else if request.Place {
			asks = append(asks, "a node for each pod")
		}
	}
	if len(asks) == 0 {
		return "The job no longer asks Kueue for a type of GPU or a placement that the manager had chosen."
	}
	slices.Sort(asks)
	return "The job now asks Kueue for " + strings.Join(slices.Compact(asks), ", and for ") + "."
}
