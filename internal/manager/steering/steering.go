// Package steering says which nodes a job's new pods keep off: the suspects of its namespace, and those on which it has failed itself.
// Every replica has its caches, for the webhooks.
package steering

import (
	"context"
	"iter"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/manager/control"
	"example.com/training-operator/internal/manager/store"
	"example.com/training-operator/internal/queues"
	"example.com/training-operator/internal/runs"
	"example.com/training-operator/internal/runs/suspects"
)

// Patience is how long after a failure a job waits for other nodes, rather than go back to that one.
const Patience = 30 * time.Minute

// A Steering is one process's. It has nothing to say until it runs, or while avoid-bad-nodes is off.
type Steering struct {
	env       *control.Env
	records   *store.Store[record]
	recordsOf func(job string) iter.Seq[*record]
	recent    *recentFailures

	mu sync.Mutex
	// list is nil when the caches have changed.
	list *suspects.List
}

// A record is what is kept of a run that steers.
type record struct {
	// job is a keyOf, and empty once the job has ended.
	job      string
	uid      types.UID
	evidence suspects.Evidence
	failures []runs.Failure
	// lastEnd is that of its latest attempt to have ended.
	lastEnd time.Time
	waived  bool
}

func keyOf(job kube.Ref) string { return job.Kind.Name + "/" + job.Namespace + "/" + job.Name }

func recordOf(run *runs.Run) *record {
	r := &record{uid: run.Spec.UID, evidence: suspects.EvidenceOf(run), waived: run.Status.AvoidsNone}
	if run.Status.EndTime.IsZero() {
		r.job = keyOf(kube.Ref{Kind: kube.Kind{Name: run.Spec.Kind}, Namespace: run.Namespace, Name: run.Spec.Name})
		r.failures = runs.Failures(run.Status.Attempts)
	}
	if last := runs.LastEnded(run.Status.Attempts); last != nil {
		r.lastEnd = last.End
	}
	return r
}

// New returns the one of an Env whose Nodes are set.
func New(env *control.Env) *Steering {
	s := &Steering{env: env, recent: newRecentFailures(env)}
	s.records = store.New(env.Client, kube.Selection{Kind: runs.Kind, Labels: runs.NodesLabel}, recordOf)
	s.recordsOf = s.records.Index("job", func(r *record) string { return r.job })
	return s
}

// Run keeps its caches current until ctx ends. It can run only once.
func (s *Steering) Run(ctx context.Context) error {
	defer exportMetrics(s)()
	s.OnChange(ctx, func() {})
	s.recent.follow(ctx)
	if store.Start(ctx, s.records, s.recent.pods) == nil {
		<-ctx.Done()
	}
	return nil
}

// Synced is closed once it knows every run that steers.
func (s *Steering) Synced() <-chan struct{} { return s.records.Synced() }

// OnChange calls notify when a run or a node's health has changed, until ctx ends.
func (s *Steering) OnChange(ctx context.Context, notify func()) {
	changed := func() {
		s.mu.Lock()
		s.list = nil
		s.mu.Unlock()
		notify()
	}
	s.records.OnChange(ctx, func(string, *record) { changed() })
	s.env.Nodes.OnChange(ctx, func(string, *queues.Node) { changed() })
}

func (s *Steering) isOn() bool {
	settings := s.env.Settings()
	return settings != nil && settings.AvoidBadNodes
}

// Suspects returns the present ones.
func (s *Steering) Suspects() suspects.List {
	if !s.isOn() {
		return suspects.List{}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.env.Clock.Now()
	if s.list != nil && (s.list.Expires.IsZero() || s.list.Expires.After(now)) {
		return *s.list
	}
	fleet := suspects.Fleet{}
	for node := range s.env.Nodes.All() {
		fleet.Add(node)
	}
	var evidence []suspects.Evidence
	for r := range s.records.All() {
		evidence = append(evidence, r.evidence)
	}
	s.list = new(suspects.Judge(fleet, evidence, now))
	return *s.list
}

// An Avoidance has hostnames, in order.
type Avoidance struct {
	// Required are those that a job waits rather than use, if others could hold it. Preferred has them too.
	Required, Preferred []string
	// Expires is when time alone next changes it, or zero.
	Expires time.Time
}

// Of returns a job's. One failure may be the program's, so that only gives a preference. The job's UID may be empty.
func (s *Steering) Of(job kube.Job, hasGPUs bool) (a Avoidance) {
	if !s.isOn() {
		return a
	}
	if hasGPUs {
		list := s.Suspects()
		a.Expires = list.Expires
		for _, suspect := range list.Of(job.Namespace) {
			a.Required = append(a.Required, s.HostnameOf(suspect.Node))
		}
	}
	own := &record{}
	for r := range s.recordsOf(keyOf(job.Ref)) {
		if job.UID == "" || r.uid == job.UID {
			own = r
		}
	}
	now := s.env.Clock.Now()
	for _, f := range s.Standing(slices.Concat(own.failures, s.recent.after(keyOf(job.Ref), own.lastEnd))) {
		host := s.HostnameOf(f.Node)
		if end := f.At.Add(Patience); end.After(now) && (f.Certain || slices.Contains(a.Preferred, host)) {
			a.Required = append(a.Required, host)
			a.Expires = kube.Earlier(a.Expires, end)
		}
		a.Preferred = append(a.Preferred, host)
	}
	a.Required = distinct(a.Required)
	a.Preferred = distinct(slices.Concat(a.Preferred, a.Required))
	if own.waived {
		a.Required = nil
	}
	return a
}

// Standing leaves out the failures that have expired, and those on a node that has been cleared since.
func (s *Steering) Standing(failures []runs.Failure) []runs.Failure {
	return slices.DeleteFunc(slices.Clone(failures), func(f runs.Failure) bool {
		node := s.env.Nodes.Get(f.Node)
		return node == nil || !f.At.After(node.Health.Cleared) || s.env.Clock.Since(f.At) >= suspects.Lifetime
	})
}

// HostnameOf returns a node's label of that name.
func (s *Steering) HostnameOf(name string) string {
	if node := s.env.Nodes.Get(name); node != nil {
		return node.Labels[queues.NodeLevel]
	}
	return ""
}

func distinct(hosts []string) []string {
	slices.Sort(hosts)
	return slices.DeleteFunc(slices.Compact(hosts), func(host string) bool { return host == "" })
}
