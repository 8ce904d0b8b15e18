// Package history keeps a TrainingRun for every job, and prunes the old ones. Only the leader has its caches.
package history

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"example.com/training-operator/internal/components"
	"example.com/training-operator/internal/config"
	"example.com/training-operator/internal/jobs"
	"example.com/training-operator/internal/jobs/explain"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/manager/control"
	"example.com/training-operator/internal/manager/queueing"
	"example.com/training-operator/internal/manager/steering"
	"example.com/training-operator/internal/manager/store"
	"example.com/training-operator/internal/queues"
	"example.com/training-operator/internal/runs"
	"example.com/training-operator/internal/runs/suspects"
)

// A Keeper is one process's.
type Keeper struct {
	env      *control.Env
	steering *steering.Steering
	// queues returns nil if there are none, and fails until they have been read.
	queues func() (*queueing.State, error)
	// outage is for how long no manager had led when this process began. It is negative if that is not known.
	outage time.Duration
}

// NewKeeper must be called before the process can take the Lease.
func NewKeeper(ctx context.Context, env *control.Env, steering *steering.Steering, queues func() (*queueing.State, error)) *Keeper {
	k := &Keeper{env: env, steering: steering, queues: queues, outage: -1}
	if at, _, _ := explain.LastLed(ctx, env.Client, env.App); !at.IsZero() {
		k.outage = max(time.Since(at), 0)
	}
	return k
}

// A recorder keeps the runs of one set of kinds.
type recorder struct {
	*Keeper
	cluster jobs.Cluster
	// lastWatched is when a manager last saw the jobs before this one did, or zero.
	lastWatched time.Time

	jobs        map[string]*store.Store[job]
	runs        *Stored
	pods        *podIndex
	jobSets     *store.Store[explain.Restarts]
	sightings   *store.Store[sighting]
	controllers *store.Store[outage]
	logs        *logs
	listener    *listener
	pruner      *Pruner

	mu sync.Mutex
	// inherited are the open runs that this recorder has not looked at yet, by their key.
	inherited map[string]bool
	// departed has deleted jobs as they last were, until their runs say that. One may go as soon as it has finished.
	departed map[jobKey][]*job
	// sighted has the keys of each job's sightings.
	sighted map[jobKey][]string
	// told has what the run of each job in a queue says of that.
	told        map[jobKey]place
	unreachable map[string]time.Time
}

// A jobKey is KIND/NAMESPACE/NAME. Jobs that follow each other under one name share it.
type jobKey string

func keyOf(kind, namespace, name string) jobKey { return jobKey(kind + "/" + namespace + "/" + name) }

func (k jobKey) split() (kind, namespace, name string) {
	kind, rest, _ := strings.Cut(string(k), "/")
	namespace, name, _ = strings.Cut(rest, "/")
	return kind, namespace, name
}

// Run waits until this process leads, and then keeps the runs of the settings' kinds until ctx ends.
func (k *Keeper) Run(ctx context.Context, settings *control.Settings) error {
	select {
	case <-k.env.Elected:
	case <-ctx.Done():
	}
	// A kind that could not be installed must not keep the others' jobs from their runs.
	for ctx.Err() == nil {
		served, err := k.served(ctx, settings.Kinds)
		if err != nil {
			k.env.Log.Error(err, "The runs wait until the cluster answers.")
			_ = kube.Sleep(ctx, recheckTime)
			continue
		}
		while, stop := context.WithCancel(ctx)
		if len(served) < len(settings.Kinds) {
			go k.stopForMore(while, settings.Kinds, len(served), stop)
		}
		err = k.record(while, config.Config{JobKinds: served, WatchNamespace: settings.WatchNamespace})
		failed := while.Err() == nil
		stop()
		if failed {
			return err
		}
	}
	return nil
}

const recheckTime = 3 * time.Second

// served returns those of the words of job-kinds whose jobs can be listed.
func (k *Keeper) served(ctx context.Context, options []string) (served []string, err error) {
	for _, kind := range k.env.Kinds {
		if !slices.Contains(options, kind.Option) {
			continue
		}
		found, err := k.env.Client.Discoverable(ctx, kind.CRDName(), kind.Version)
		if found && kind.JobSet {
			found, err = k.env.Client.Serves(ctx, explain.JobSetKind)
		}
		if err != nil {
			return nil, err
		}
		if found {
			served = append(served, kind.Option)
		}
	}
	return served, nil
}

func (k *Keeper) stopForMore(ctx context.Context, options []string, known int, stop func()) {
	for kube.Sleep(ctx, recheckTime) == nil {
		if served, _ := k.served(ctx, options); len(served) > known {
			stop()
		}
	}
}

func (k *Keeper) record(ctx context.Context, cfg config.Config) error {
	r := &recorder{
		Keeper:      k,
		cluster:     jobs.Cluster{Client: k.env.Client, App: k.env.App, Now: k.env.Clock.Now},
		jobs:        map[string]*store.Store[job]{},
		logs:        newLogs(k.env.Client),
		listener:    &listener{env: k.env, byJob: map[jobKey]*hearing{}},
		inherited:   map[string]bool{},
		departed:    map[jobKey][]*job{},
		sighted:     map[jobKey][]string{},
		told:        map[jobKey]place{},
		unreachable: map[string]time.Time{},
	}
	if k.outage >= 0 {
		r.lastWatched = time.Now().Add(-k.outage)
	}
	// Other settings start another recorder at once.
	k.outage = 0
	r.cluster.Config = cfg
	if err := r.cluster.LoadKinds(components.Builtin()); err != nil {
		return err
	}
	if err := store.Start(ctx, r.newStores()...); err != nil {
		return err
	}
	select {
	case <-k.steering.Synced():
	case <-ctx.Done():
		return ctx.Err()
	}
	for run := range r.runs.open() {
		r.inherited[run.key()] = true
	}
	r.pruner = &Pruner{Client: k.env.Client, Runs: r.runs, Bound: Bound}
	defer exportMetrics(r.runs)()
	return k.env.RunAll(ctx, control.Reconciler{Name: "runs", Workers: 8, Watch: r.watch, Reconcile: r.reconcile}, r.pruning(), r.listener.reconciler())
}

func (r *recorder) newStores() []store.Runner {
	client := r.env.Client
	r.runs = NewStored(client)
	r.pods = newPodIndex(client, r.cluster.Kinds, r.logs)
	r.sightings = store.New(client, kube.Selection{Kind: kube.Event, Fields: "type=Warning"}, sightingOf)
	r.controllers = store.New(client, kube.Selection{Kind: kube.Deployment, Namespace: r.env.App.Model, Labels: r.env.App.OwnerSelector()}, outageOf)
	r.jobSets = store.New(client, kube.Selection{Kind: explain.JobSetKind}, (*explain.Child).Restarts)
	stores := append(r.pods.runners(), r.runs, r.sightings, r.controllers)
	for _, kind := range r.cluster.Kinds {
		if !kind.Enabled {
			continue
		}
		r.jobs[kind.Name] = store.New(client, kube.Selection{Kind: kind.Kind}, jobOf(kind))
		stores = append(stores, r.jobs[kind.Name])
		if kind.JobSet {
			stores = append(stores, r.jobSets)
		}
	}
	return stores
}

// settleTime lets the pods of one start or stop make one write.
const settleTime = 700 * time.Millisecond

func (r *recorder) watch(ctx context.Context, queue control.Queue) {
	soon := func(key jobKey) { queue.AddAfter(string(key), settleTime) }
	r.listener.notify(func(key jobKey) { queue.Add(string(key)) })
	// A job must not be looked at before its pods are known.
	r.pods.follow(ctx, func(key jobKey, wait time.Duration) {
		if wait < settleTime {
			queue.AddAfter(string(key), wait)
		}
		soon(key)
	})
	for _, kind := range r.cluster.Kinds {
		if !kind.Enabled {
			continue
		}
		byName := func(key string) { soon(jobKey(kind.Name + "/" + key)) }
		r.jobs[kind.Name].OnChange(ctx, func(key string, j *job) {
			r.noteDeparture(j)
			byName(key)
		})
		if kind.JobSet {
			r.jobSets.OnChange(ctx, func(key string, _ *explain.Restarts) { byName(key) })
		}
	}
	r.runs.OnChange(ctx, func(_ string, run *storedRun) {
		if run != nil && run.open != nil {
			soon(run.open.job)
		}
	})
	r.sightings.OnChange(ctx, func(key string, s *sighting) { r.noteSighting(key, s, soon) })
	r.env.Nodes.OnChange(ctx, func(name string, _ *queues.Node) {
		if r.noteNode(name) {
			for _, key := range r.pods.jobsOn(name) {
				soon(key)
			}
		}
	})
	r.controllers.OnChange(ctx, func(deployment string, _ *outage) {
		for j := range r.allJobs() {
			if !j.Finished() && !j.Suspended && deployment == r.env.App.Model+"/"+j.Kind.Controller.Name {
				soon(j.key())
			}
		}
	})
	r.env.OnSettings(ctx, func() {
		for j := range r.allJobs() {
			if !j.Finished() && !j.Suspended {
				soon(j.key())
			}
		}
	})
	r.followSuspects(ctx, soon)
	go r.followQueues(ctx, queue)
}

// followSuspects has the runs that name a node looked at again when the suspects change.
func (r *recorder) followSuspects(ctx context.Context, soon func(jobKey)) {
	var mu sync.Mutex
	var last []suspects.Suspect
	r.steering.OnChange(ctx, func() {
		mu.Lock()
		defer mu.Unlock()
		present := r.steering.Suspects().All()
		if slices.Equal(present, last) {
			return
		}
		last = present
		for run := range r.runs.open() {
			if run.open.hasFailed {
				soon(run.open.job)
			}
		}
	})
}

// noteNode reports whether a node has been lost, or has come back.
func (r *recorder) noteNode(name string) (changed bool) {
	var since time.Time
	if node := r.env.Nodes.Get(name); node != nil {
		since = node.UnreachableSince
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	changed = !r.unreachable[name].Equal(since)
	r.unreachable[name] = since
	if since.IsZero() {
		delete(r.unreachable, name)
	}
	return changed
}

// nodesOf goes by the cache for a job's own nodes, and by noteNode for the others.
func (r *recorder) nodesOf(pods []*pod, attempts []runs.Attempt) *kube.Nodes {
	var names []string
	for _, p := range pods {
		names = append(names, p.Spec.NodeName)
	}
	if count := len(attempts); count > 0 && !attempts[count-1].Ended() {
		names = append(names, attempts[count-1].Nodes...)
	}
	nodes := &kube.Nodes{Unreachable: map[string]time.Time{}}
	for _, name := range names {
		if node := r.env.Nodes.Get(name); node != nil && !node.UnreachableSince.IsZero() {
			nodes.Unreachable[node.Name] = node.UnreachableSince
		}
	}
	if len(nodes.Unreachable) > 0 {
		nodes.Total = len(r.env.Nodes.Keys())
		r.mu.Lock()
		defer r.mu.Unlock()
		for name, since := range r.unreachable {
			nodes.Unreachable[name] = since
		}
	}
	return nodes
}

// An outage is that of a controller with no ready pod.
type outage struct{ since time.Time }

// outagePatience spares every run two writes when a controller restarts.
const outagePatience = time.Minute

func outageOf(d *appsv1.Deployment) *outage {
	if d.Status.ReadyReplicas > 0 {
		return nil
	}
	// One that is scaled to zero counts as available, and gives no time.
	o := &outage{}
	i := slices.IndexFunc(d.Status.Conditions, func(c appsv1.DeploymentCondition) bool {
		return c.Type == appsv1.DeploymentAvailable && c.Status == corev1.ConditionFalse
	})
	if i >= 0 {
		o.since = d.Status.Conditions[i].LastTransitionTime.Time
	}
	return o
}
