package queueing

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"example.com/training-operator/internal/jobs/roles"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/manager/control"
	"example.com/training-operator/internal/queues"
	"example.com/training-operator/internal/queues/backlog"
)

// A reviser changes what a waiting job asks of Kueue, and keeps its place. The order sets the Workload aside, and the reviser changes the job.
// Kueue then makes the pod sets again, after which the order releases it. Each step can be read from the objects.
type reviser struct {
	*State
	queue atomic.Pointer[control.Queue]

	mu sync.Mutex
	// asked has the last revision of each job, by its Workload's Key.
	asked map[string]*revision
}

// A revision is one change of a job.
type revision struct {
	name      string
	requests  []queues.Request
	typeLabel string
	asked     time.Time
	done      atomic.Bool
}

// askInterval is how long Kueue gets to copy a change, or a refused one waits, before the job is read again.
const askInterval = 10 * time.Second

// maxRevisions bounds those under way, so that a whole queue's do not hold up the next job's turn.
const maxRevisions = 64

func newReviser(s *State) *reviser { return &reviser{State: s, asked: map[string]*revision{}} }

func (r *reviser) reconciler() control.Reconciler {
	return control.Reconciler{Name: "revisions", Workers: kube.MaxConcurrent, Reconcile: r.reconcile, Watch: func(ctx context.Context, queue control.Queue) {
		r.queue.Store(&queue)
		r.workloads.OnChange(ctx, func(key string, w *queues.Workload) {
			if w != nil && w.AwaitsRevision() {
				queue.Add(key)
			}
		})
	}}
}

// startRevisions sets aside the jobs that need one, and hands them to the reviser.
func (o *order) startRevisions(ctx context.Context, v *view) (again time.Time, err error) {
	now := o.env.Clock.Now()
	room := maxRevisions - o.reviser.underWay(now)
	due := &view{workloads: v.workloads}
	for _, turn := range v.turns {
		w := v.workloads[turn.Workload]
		if w == nil || !turn.Revise || turn.SetAside != "" || turn.Protect != "" {
			continue
		}
		again = now.Add(askInterval)
		if last := o.reviser.lastOf(w.Key()); len(due.turns) < room && (last == nil || last.name != revisionName(w, turn)) {
			due.turns = append(due.turns, turn)
		}
	}
	return again, o.each(due, func(turn backlog.Turn, w *queues.Workload) error {
		name := revisionName(w, turn)
		if !w.Awaits(name) {
			// Until the cache shows it, the next run could release the job.
			err := o.noteUnshown(o.apply(ctx, w, w.AwaitRevision(name, now)), func() bool {
				cached := o.workloads.Get(w.Key())
				return cached == nil || cached.UID != w.UID || cached.AwaitedRevision() == name
			})
			if err != nil {
				return err
			}
		}
		o.reviser.ask(w.Key(), &revision{name: name, requests: turn.Requests, typeLabel: v.Spec.TypeLabel, asked: now})
		return nil
	})
}

// revisionName differs from the present one, and is the same in each run until Kueue has copied it.
func revisionName(w *queues.Workload, turn backlog.Turn) string {
	return kube.Digest(fmt.Sprint(turn.Requests), w.Revision(), string(w.UID))[:8]
}

// underWay forgets the revisions that are due to be asked for again, and counts the others that are not done.
func (r *reviser) underWay(now time.Time) (count int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for key, last := range r.asked {
		if now.Sub(last.asked) >= askInterval {
			delete(r.asked, key)
		} else if !last.done.Load() {
			count++
		}
	}
	return count
}

func (r *reviser) lastOf(key string) *revision {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.asked[key]
}

func (r *reviser) ask(key string, next *revision) {
	r.mu.Lock()
	r.asked[key] = next
	r.mu.Unlock()
	// Without a queue yet, its first look at the Workloads finds this one.
	if queue := r.queue.Load(); queue != nil {
		(*queue).Add(key)
	}
}

func (r *reviser) reconcile(ctx context.Context, key string) (time.Time, error) {
	w := r.workloads.Get(key)
	last := r.lastOf(key)
	if w == nil || last == nil || last.done.Load() || !w.Awaits(last.name) {
		return time.Time{}, nil
	}
	err := r.changeJob(ctx, w, last.requests, last.name, last.typeLabel)
	last.done.Store(err == nil || kube.IsPolicyRefusal(err))
	return time.Time{}, err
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
