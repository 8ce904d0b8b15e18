// Package queueing has the manager's reconcilers for queues and their jobs. They all go by one backlog, which State keeps current.
package queueing

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/manager/control"
	"example.com/training-operator/internal/manager/steering"
	"example.com/training-operator/internal/manager/store"
	"example.com/training-operator/internal/queues"
	"example.com/training-operator/internal/queues/backlog"
)

// A State holds the caches of Kueue's objects and of pods, on every replica.
type State struct {
	env *control.Env
	// steering is nil for an observer.
	steering *steering.Steering

	namespaces    *store.Store[string]
	topologies    *store.Store[metav1.PartialObjectMetadata]
	checks        *store.Store[queues.Check]
	flavors       *store.Store[queues.Flavor]
	priorities    *store.Store[queues.PriorityClass]
	clusterQueues *store.Store[queues.ClusterQueue]
	localQueues   *store.Store[queues.LocalQueue]
	workloads     *store.Store[queues.Workload]
	pods          *store.Store[queues.Pod]
	limitRanges   *store.Store[metav1.PartialObjectMetadata]
	refusals      []*store.Store[refusal]
	// These stay empty unless hasDevices is set.
	deviceClasses          *store.Store[queues.DeviceClass]
	claims, claimTemplates *store.Store[queues.Claim]
	hasDevices             bool

	podsOf      func(workload string) iter.Seq[*queues.Pod]
	workloadsIn func(namespace string) iter.Seq[*queues.Workload]
	// workloadsOf goes by the namespace and name of the job.
	workloadsOf   func(job string) iter.Seq[*queues.Workload]
	limitRangesIn func(namespace string) iter.Seq[*metav1.PartialObjectMetadata]
	holds         *holds
	refusalsIn    []func(namespace string) iter.Seq[*refusal]
	synced        atomic.Bool

	// jobsChanged and queuesChanged are set once the view is behind the caches.
	jobsChanged, queuesChanged atomic.Bool

	mu   sync.Mutex
	view *view
	// pinned keeps the view while its turns are being applied, so that a new Workload is judged against the same one.
	pinned bool
	// arrivals have a share of a rationed quota, and are not in the cache yet.
	arrivals map[string]*queues.Workload
}

// A view is a backlog with what follows from it.
type view struct {
	*backlog.Backlog
	settings *control.Settings
	turns    []backlog.Turn
	due      time.Time
	// workloads are those that the turns are about.
	workloads map[string]*queues.Workload
	// arrived are those that Arrive has let in since.
	arrived map[string]*queues.Workload
	// settled is set if every pending Workload has its share of the rationed quotas.
	settled bool
	// stale is when a change of jobs is worth another.
	stale time.Time
}

// NewState returns one that is empty until it runs.
func NewState(env *control.Env, steering *steering.Steering) *State {
	client := env.Client
	s := &State{
		env:           env,
		steering:      steering,
		arrivals:      map[string]*queues.Workload{},
		topologies:    store.Whole[metav1.PartialObjectMetadata](client, kube.Selection{Kind: queues.TopologyKind, MetadataOnly: true}),
		checks:        store.Whole[queues.Check](client, kube.Selection{Kind: queues.CheckKind}),
		flavors:       store.Whole[queues.Flavor](client, kube.Selection{Kind: queues.FlavorKind}),
		priorities:    store.Whole[queues.PriorityClass](client, kube.Selection{Kind: queues.PriorityClassKind}),
		clusterQueues: store.Whole[queues.ClusterQueue](client, kube.Selection{Kind: queues.ClusterQueueKind}),
		localQueues:   store.Whole[queues.LocalQueue](client, kube.Selection{Kind: queues.LocalQueueKind}),
		limitRanges:   store.Whole[metav1.PartialObjectMetadata](client, kube.Selection{Kind: kube.LimitRange, MetadataOnly: true}),
		pods:          store.New(client, kube.Selection{Kind: kube.Pod, Fields: queues.LivePods}, (*queues.StoredPod).Pod),

		deviceClasses:  store.New(client, kube.Selection{Kind: queues.DeviceClassKind}, (*queues.StoredDeviceClass).DeviceClass),
		claims:         store.New(client, kube.Selection{Kind: queues.ClaimKind}, (*queues.StoredClaim).Claim),
		claimTemplates: store.New(client, kube.Selection{Kind: queues.ClaimTemplateKind}, (*queues.StoredClaim).Claim),
	}
	s.namespaces = store.New(client, kube.Selection{Kind: kube.Namespace, MetadataOnly: true}, func(n *metav1.PartialObjectMetadata) *string {
		if n.DeletionTimestamp != nil {
			return nil
		}
		return new(n.Name)
	})
	s.workloads = store.New(client, kube.Selection{Kind: queues.WorkloadKind}, func(w *queues.Workload) *queues.Workload {
		if w.Finished() {
			return nil
		}
		return w
	})
	s.podsOf = s.pods.Index("workload", func(p *queues.Pod) string { return p.Workload })
	s.workloadsIn = s.workloads.Index("namespace", func(w *queues.Workload) string { return w.Namespace })
	s.workloadsOf = s.workloads.Index("job", jobKey)
	s.limitRangesIn = s.limitRanges.Index("namespace", func(l *metav1.PartialObjectMetadata) string { return l.Namespace })
	s.holds = &holds{state: s, byKind: map[kube.Kind]heldJobs{}}
	for _, reason := range refusalReasons {
		refusals := newRefusals(client, reason)
		s.refusals = append(s.refusals, refusals)
		s.refusalsIn = append(s.refusalsIn, refusals.Index("namespace", func(r *refusal) string { return r.namespace }))
	}
	return s
}

// Run fills the caches and, on the leader, runs the reconcilers until ctx ends.
func (s *State) Run(ctx context.Context) error {
	stores := []store.Runner{s.namespaces, s.topologies, s.checks, s.flavors, s.priorities, s.clusterQueues, s.localQueues, s.workloads, s.pods, s.limitRanges}
	for _, refusals := range s.refusals {
		stores = append(stores, refusals)
	}
	err := kube.Retry(ctx, time.Hour, func(error) bool { return true }, func() (err error) {
		s.hasDevices, err = s.env.Client.Serves(ctx, queues.DeviceClassKind)
		return err
	})
	if err != nil {
		return err
	}
	if s.hasDevices {
		stores = append(stores, s.deviceClasses, s.claims, s.claimTemplates)
	}
	s.holds.follow(ctx)
	if err := store.Start(ctx, stores...); err != nil {
		return err
	}
	s.awaitSteering(ctx)
	s.onChange(ctx, func() {})
	s.synced.Store(true)
	defer resetMetrics()
	reviser := newReviser(s)
	return s.env.RunAll(ctx,
		newQuotas(s).reconciler(), newOrder(s, reviser).reconciler(), reviser.reconciler(), newPlacement(s).reconciler(),
		s.timeLimits(), s.strays(), s.limitRangeChanges(), s.holds.reconciler(), newWaitingPods(s).reconciler())
}

// awaitSteering spares the waiting jobs two revisions at each start. The queues must not depend on the runs, so it does not wait long.
func (s *State) awaitSteering(ctx context.Context) {
	if s.steering == nil {
		return
	}
	select {
	case <-s.steering.Synced():
	case <-time.After(3 * time.Second):
	case <-ctx.Done():
	}
}

// Workload returns nil if the cache has no unfinished one with that Key.
func (s *State) Workload(key string) *queues.Workload { return s.workloads.Get(key) }

// PodsOf returns the live pods of the Workload with that Key.
func (s *State) PodsOf(key string) iter.Seq[*queues.Pod] { return s.podsOf(key) }

// HasLimitRange reports whether a namespace has any.
func (s *State) HasLimitRange(namespace string) bool {
	return len(slices.Collect(s.limitRangesIn(namespace))) > 0
}

// Synced reports whether the caches are full.
func (s *State) Synced() bool { return s.synced.Load() }

// onChange calls notify when anything has changed that the backlog is made of, after it has marked the view.
func (s *State) onChange(ctx context.Context, notify func()) {
	mark := func(flag *atomic.Bool) func() {
		return func() {
			flag.Store(true)
			notify()
		}
	}
	s.env.OnSettings(ctx, notify)
	follow(ctx, s.flavors, mark(&s.queuesChanged))
	follow(ctx, s.priorities, mark(&s.queuesChanged))
	// Most changes of a queue are of its status, which Kueue writes for each job.
	followSpec(ctx, s.clusterQueues, mark(&s.queuesChanged), mark(&s.jobsChanged))
	followSpec(ctx, s.localQueues, mark(&s.queuesChanged), mark(&s.jobsChanged))
	follow(ctx, s.deviceClasses, mark(&s.queuesChanged))
	follow(ctx, s.claims, mark(&s.queuesChanged))
	follow(ctx, s.claimTemplates, mark(&s.queuesChanged))
	follow(ctx, s.workloads, mark(&s.jobsChanged))
	follow(ctx, s.pods, mark(&s.jobsChanged))
	follow(ctx, s.env.Nodes, mark(&s.jobsChanged))
	if s.steering != nil {
		s.steering.OnChange(ctx, mark(&s.jobsChanged))
	}
}

func follow[T any](ctx context.Context, s *store.Store[T], notify func()) {
	s.OnChange(ctx, func(string, *T) { notify() })
}

func followSpec[T any, P store.Object[T]](ctx context.Context, s *store.Store[T], specChanged, statusChanged func()) {
	generations := map[string]int64{}
	s.OnChange(ctx, func(key string, _ *T) {
		object := P(s.Get(key))
		switch {
		case object == nil:
			delete(generations, key)
			specChanged()
		case generations[key] != object.GetGeneration():
			generations[key] = object.GetGeneration()
			specChanged()
		default:
			statusChanged()
		}
	})
}

// The view is made again at most so often, which keeps each reconciler to a tenth of a core while thousands of jobs change.
const (
	minPause    = 25 * time.Millisecond
	pauseFactor = 9
	// A pause under shortPause is not noticed, so until then it keeps to a twentieth.
	shortPause       = 100 * time.Millisecond
	shortPauseFactor = 20
)

func pauseAfter(work time.Duration) time.Duration {
	return max(minPause, pauseFactor*work, min(shortPauseFactor*work, shortPause))
}

// With calls use with a backlog whose queues are current. Its jobs may be a moment old.
func (s *State) With(use func(*backlog.Backlog)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	use(s.recent().Backlog)
}

func (s *State) recent() *view {
	if s.view == nil || s.view.settings != s.settings() || s.queuesChanged.Load() || !s.pinned && s.jobsChanged.Load() && time.Now().After(s.view.stale) {
		s.rebuild()
	}
	return s.view
}

// current is recent with the jobs as they are now, unless the view is pinned.
func (s *State) current() *view {
	isDue := s.view != nil && !s.view.due.IsZero() && !s.view.due.After(s.env.Clock.Now())
	if !s.pinned && (s.jobsChanged.Load() || isDue) {
		s.rebuild()
	}
	return s.recent()
}

// settings keeps to the last that had queues, for a webhook that is still at work when those are turned off.
func (s *State) settings() *control.Settings {
	if settings := s.env.Settings(); settings.Queues != nil || s.view == nil {
		return settings
	}
	return s.view.settings
}

// arrivalTime is longer than the API server takes to store a Workload that the webhook has seen.
const arrivalTime = 15 * time.Second

func (s *State) rebuild() {
	began := time.Now()
	s.jobsChanged.Store(false)
	s.queuesChanged.Store(false)
	v := &view{settings: s.settings(), workloads: map[string]*queues.Workload{}, arrived: map[string]*queues.Workload{}}
	source := backlog.Source{Owns: s.env.App.Owns, Now: s.env.Clock.Now(), HasDevices: s.hasDevices}
	if v.settings.Queues != nil {
		source.Spec = v.settings.Queues.Spec
	}
	if s.view != nil {
		source.WasStartable = s.view.Startable
		source.WereHolders = s.view.Holders
	}
	// The old one need not be in memory beside the new.
	s.view = nil
	var avoidanceEnds time.Time
	if s.steering != nil {
		source.Avoided = func(job kube.Job) []string {
			avoidance := s.steering.Of(job, true)
			avoidanceEnds = kube.Earlier(avoidanceEnds, avoidance.Expires)
			return avoidance.Required
		}
	}
	v.Backlog = source.New()
	addAll(s.flavors, v.AddFlavor)
	addAll(s.priorities, v.AddPriority)
	addAll(s.clusterQueues, v.AddClusterQueue)
	addAll(s.localQueues, v.AddLocalQueue)
	addAll(s.deviceClasses, v.AddDeviceClass)
	addAll(s.claims, v.AddClaim)
	addAll(s.claimTemplates, v.AddClaim)
	addAll(s.env.Nodes, v.AddNode)
	addAll(s.pods, v.AddPod)
	addAll(s.workloads, func(w *queues.Workload) {
		v.AddWorkload(w)
		v.workloads[w.Key()] = w
	})
	maps.DeleteFunc(s.arrivals, func(key string, w *queues.Workload) bool {
		return v.workloads[key] != nil || source.Now.Sub(w.CreationTimestamp.Time) > arrivalTime
	})
	for _, w := range s.arrivals {
		v.AddWorkload(w)
	}
	v.Arrange()
	v.turns, v.due = v.Turns()
	v.due = kube.Earlier(v.due, avoidanceEnds)
	if len(s.arrivals) > 0 {
		v.due = kube.Earlier(v.due, source.Now.Add(arrivalTime))
	}
	// A view that replaces a pinned one does not know what has been released meanwhile.
	v.settled = !s.pinned
	for _, turn := range v.turns {
		if w := v.workloads[turn.Workload]; turn.SetAside != "" && (w == nil || w.Active()) {
			v.settled = false
		}
	}
	// On the leader, the order usually makes the next one sooner.
	v.stale = time.Now().Add(2 * pauseAfter(time.Since(began)))
	s.view = v
}

func addAll[T any](s *store.Store[T], add func(*T)) {
	for value := range s.All() {
		add(value)
	}
}

// Arrive says why a new Workload must start out set aside, if it must.
func (s *State) Arrive(w *queues.Workload) (setAside string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	v := s.recent()
	// Kueue repeats a create until its cache has the Workload.
	if earlier := cmp.Or(v.arrived[w.Key()], s.arrivals[w.Key()]); earlier != nil && reflect.DeepEqual(earlier.Spec, w.Spec) {
		return ""
	}
	w.CreationTimestamp = metav1.NewTime(s.env.Clock.Now())
	setAside = v.Arrive(w, v.settled && s.env.Leads())
	if setAside != "" {
		return setAside
	}
	v.arrived[w.Key()] = w
	if v.Rations(w) {
		s.arrivals[w.Key()] = w
	}
	return ""
}

// governs returns the entry of the option that a Workload belongs to, and whether it is in any of the charm's queues.
func (s *State) governs(w *queues.Workload) (entry *queues.Queue, governed bool) {
	s.With(func(b *backlog.Backlog) { entry, governed = b.Governs(w) })
	return entry, governed
}

// A throttle spaces out the runs of a reconciler that looks at everything, in proportion to what they cost.
type throttle struct{ next time.Time }

func (t *throttle) wait(ctx context.Context) error { return kube.Sleep(ctx, time.Until(t.next)) }

// spent notes the computing since began.
func (t *throttle) spent(began time.Time) {
	t.pause(pauseAfter(time.Since(began)))
}

func (t *throttle) pause(d time.Duration) { t.next = time.Now().Add(d) }
