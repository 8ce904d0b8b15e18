package queueing

import (
	"context"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/manager/control"
	"example.com/training-operator/internal/manager/store"
	"example.com/training-operator/internal/queues"
)

// holds follows the jobs that their owners hold, and keeps their Workloads inactive.
type holds struct {
	state *State

	mu     sync.Mutex
	byKind map[kube.Kind]heldJobs
	// queue is nil until this process leads.
	queue control.Queue
}

type heldJobs struct {
	*store.Store[metav1.PartialObjectMetadata]
	stop context.CancelFunc
}

// follow keeps a store for each kind that is queued, until ctx ends.
func (h *holds) follow(ctx context.Context) {
	h.state.env.OnSettings(ctx, func() {
		settings := h.state.env.Settings().Queues
		if settings == nil {
			return
		}
		h.mu.Lock()
		defer h.mu.Unlock()
		for kind, jobs := range h.byKind {
			if !slices.Contains(settings.Kinds, kind) {
				jobs.stop()
				delete(h.byKind, kind)
			}
		}
		for _, kind := range settings.Kinds {
			if h.byKind[kind].Store == nil {
				h.byKind[kind] = h.start(ctx, kind)
			}
		}
	})
}

func (h *holds) start(ctx context.Context, kind kube.Kind) heldJobs {
	ctx, stop := context.WithCancel(ctx)
	jobs := store.New(h.state.env.Client, kube.Selection{Kind: kind, Labels: queues.HeldLabel, MetadataOnly: true}, func(job *metav1.PartialObjectMetadata) *metav1.PartialObjectMetadata {
		kept := metav1.ObjectMeta{UID: job.UID, Labels: map[string]string{queues.HeldLabel: job.Labels[queues.HeldLabel]}}
		return &metav1.PartialObjectMetadata{ObjectMeta: kept}
	})
	jobs.OnChange(ctx, func(key string, _ *metav1.PartialObjectMetadata) {
		h.mu.Lock()
		defer h.mu.Unlock()
		for w := range h.state.workloadsOf(key) {
			if h.queue != nil {
				h.queue.Add(w.Key())
			}
		}
	})
	go jobs.Run(ctx)
	return heldJobs{jobs, stop}
}

func (h *holds) jobsOf(kind kube.Kind) *store.Store[metav1.PartialObjectMetadata] {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.byKind[kind].Store
}

// of returns the value of HeldLabel on a Workload's job.
func (h *holds) of(w *queues.Workload) string {
	owner := w.Job()
	jobs := h.jobsOf(owner.Kind)
	if jobs == nil {
		return ""
	}
	if job := jobs.Get(jobKey(w)); job != nil && job.UID == owner.UID {
		return job.Labels[queues.HeldLabel]
	}
	return ""
}

func jobKey(w *queues.Workload) string { return w.Namespace + "/" + w.Job().Name }

// HoldOf says why a Workload must be inactive for its owner's sake, if it must.
func (s *State) HoldOf(w *queues.Workload) (why string) {
	switch s.holds.of(w) {
	case queues.HeldBySuspend:
		return "The job's owner has suspended it. It gives its quota back, and is queued again when suspend is set to false."
	case queues.HeldByAnnotation:
		if !w.IsAdmitted() {
			return "The job waits until its annotation " + queues.HoldAnnotation + " is taken off. It keeps its place."
		}
	}
	return ""
}

func (h *holds) reconciler() control.Reconciler {
	return control.Reconciler{Name: "holds", Workers: kube.MaxConcurrent, Reconcile: h.reconcile, Watch: func(ctx context.Context, queue control.Queue) {
		h.mu.Lock()
		h.queue = queue
		h.mu.Unlock()
		control.Each(h.state.workloads)(ctx, queue)
	}}
}

func (h *holds) reconcile(ctx context.Context, key string) (time.Time, error) {
	s := h.state
	w := s.workloads.Get(key)
	if w == nil {
		return time.Time{}, nil
	}
	now := s.env.Clock.Now()
	stop, _ := w.Stopped()
	why := s.HoldOf(w)
	switch {
	case why != "" && (w.Active() || stop == queues.SetAside || stop == queues.PartlyPlaced):
		return time.Time{}, s.stop(ctx, w.Stop(queues.OnHold, why, now))
	case stop != queues.OnHold || h.of(w) != "":
		return time.Time{}, nil
	}
	jobs := h.jobsOf(w.Job().Kind)
	if jobs == nil {
		return time.Time{}, nil
	}
	select {
	case <-jobs.Synced():
	default:
		return time.Time{}, control.ErrNotYet
	}
	if h.of(w) != "" {
		return time.Time{}, nil
	}
	return time.Time{}, s.change(ctx, w.Stop(queues.SetAside, "The job's owner no longer holds it, and it waits for its turn.", now))
}
