// Package control is what the manager's reconcilers and webhooks share: the settings, the clock,
// the work queues, and the record of their acts.
package control

import (
	"context"
	"errors"
	"iter"
	"slices"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"example.com/training-operator/internal/components"
	"example.com/training-operator/internal/jobs"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/manager/api"
	"example.com/training-operator/internal/manager/store"
	"example.com/training-operator/internal/queues"
)

// An Env is one manager's.
type Env struct {
	App    components.App
	Client *kube.Client
	Clock  clock.WithTicker
	Log    logr.Logger
	// Elected is closed once this process leads. Until then it only answers webhooks.
	Elected <-chan struct{}

	// Kinds are all that the charm knows.
	Kinds  []*jobs.Kind
	Nodes  *store.Store[queues.Node]
	Report *Report
	// NodesWithHostname goes by that label, which need not be a node's name.
	NodesWithHostname func(string) iter.Seq[*queues.Node]

	mu        sync.Mutex
	settings  *Settings
	listeners map[*func()]bool
}

// Settings are a hook's, with their digest.
type Settings struct {
	api.Settings
	Digest string
	// Secret is the UID of theirs, which owns the report. It is empty while that is missing.
	Secret types.UID
	// Since is when that was created, which is after the policy on who submits jobs.
	Since time.Time
}

// Runs reports whether the charm's own controllers run a kind of job in a namespace.
func (s *Settings) Runs(kind *jobs.Kind, namespace string) bool {
	return slices.Contains(s.Kinds, kind.Option) && (!kind.IsV1() || s.WatchNamespace == "" || s.WatchNamespace == namespace)
}

// Settings returns those in effect, which nobody may change. It is nil until the first have been read.
func (e *Env) Settings() *Settings {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.settings
}

// SetSettings puts them into effect.
func (e *Env) SetSettings(settings *Settings) {
	e.mu.Lock()
	e.settings = settings
	var listeners []func()
	for listener := range e.listeners {
		listeners = append(listeners, *listener)
	}
	e.mu.Unlock()
	for _, notify := range listeners {
		notify()
	}
}

// OnSettings calls notify now, and after each change until ctx ends.
func (e *Env) OnSettings(ctx context.Context, notify func()) {
	e.mu.Lock()
	if e.listeners == nil {
		e.listeners = map[*func()]bool{}
	}
	e.listeners[&notify] = true
	e.mu.Unlock()
	context.AfterFunc(ctx, func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		delete(e.listeners, &notify)
	})
	notify()
}

// Leads reports whether this process does.
func (e *Env) Leads() bool {
	select {
	case <-e.Elected:
		return true
	default:
		return false
	}
}

// KindOf returns nil for one that is no job's.
func (e *Env) KindOf(group, name string) *jobs.Kind {
	for _, kind := range e.Kinds {
		if kind.Group == group && kind.Name == name {
			return kind
		}
	}
	return nil
}

// Metrics registers the manager's own.
var Metrics = promauto.With(metrics.Registry)

var acts = Metrics.NewCounterVec(prometheus.CounterOpts{
	Name: "training_manager_acts_total",
	Help: "What the manager has done to jobs, by the reason of the Event.",
}, []string{"reason"})

// Record leaves an Event, a log line and a count of one act. A namespace that takes no Event must not hold its job up.
func (e *Env) Record(ctx context.Context, event kube.JobEvent) {
	acts.WithLabelValues(event.Reason).Inc()
	e.Log.Info(event.Message, "job", event.Job.String(), "reason", event.Reason)
	if err := e.Client.Record(ctx, event); err != nil && ctx.Err() == nil {
		e.Log.Error(err, "The job gets no Event.", "job", event.Job.String())
	}
}

// A Queue holds the keys that a reconciler has yet to look at.
type Queue = workqueue.TypedRateLimitingInterface[string]

// Only is the key of a reconciler that looks at everything at once.
const Only = "all"

// A Reconciler has one concern.
type Reconciler struct {
	Name string
	// Watch connects the queue to what the reconciler depends on.
	Watch func(ctx context.Context, queue Queue)
	// Reconcile returns when time alone next calls for it, or zero.
	Reconcile func(ctx context.Context, key string) (again time.Time, err error)
	Workers   int
}

const (
	firstRetry = 50 * time.Millisecond
	lastRetry  = 5 * time.Second
)

// Run waits until this process leads, and then runs a reconciler until ctx ends.
func (e *Env) Run(ctx context.Context, r Reconciler) error {
	select {
	case <-e.Elected:
	case <-ctx.Done():
		return nil
	}
	c, err := controller.NewTypedUnmanaged(r.Name, controller.TypedOptions[string]{
		// It is started again when the settings change.
		SkipNameValidation:      new(true),
		MaxConcurrentReconciles: r.Workers,
		Logger:                  e.Log,
		RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[string](firstRetry, lastRetry),
		NewQueue: func(name string, limiter workqueue.TypedRateLimiter[string]) Queue {
			return workqueue.NewTypedRateLimitingQueueWithConfig(limiter, workqueue.TypedRateLimitingQueueConfig[string]{Name: name, Clock: e.Clock})
		},
		Reconciler: reconcile.TypedFunc[string](func(ctx context.Context, key string) (reconcile.Result, error) {
			return e.result(r.Reconcile(ctx, key))
		}),
	})
	if err == nil {
		err = c.Watch(source.TypedFunc[string](func(ctx context.Context, queue Queue) error {
			r.Watch(ctx, queue)
			return nil
		}))
	}
	if err != nil {
		return err
	}
	return c.Start(ctx)
}

// ErrNotYet has a reconciler called again in a moment, when another controller has caught up.
var ErrNotYet = errors.New("another controller is behind")

func (e *Env) result(again time.Time, err error) (reconcile.Result, error) {
	switch {
	// The cache was behind, which is no error.
	case apierrors.IsConflict(err) || apierrors.IsNotFound(err) || errors.Is(err, ErrNotYet):
		return reconcile.Result{RequeueAfter: 4 * firstRetry}, nil
	case err != nil || again.IsZero():
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: max(again.Sub(e.Clock.Now()), time.Millisecond)}, nil
}

// RunAll is Run for several.
func (e *Env) RunAll(ctx context.Context, reconcilers ...Reconciler) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, r := range reconcilers {
		group.Go(func() error { return e.Run(ctx, r) })
	}
	return group.Wait()
}

// Each returns a Watch that queues the key of each value of a store when that changes.
func Each[T any](s *store.Store[T]) func(context.Context, Queue) {
	return func(ctx context.Context, queue Queue) {
		s.OnChange(ctx, func(key string, _ *T) { queue.Add(key) })
	}
}
