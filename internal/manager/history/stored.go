package history

import (
	"encoding/json"
	"iter"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/lru"

	"example.com/training-operator/internal/jobs"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/manager/store"
	"example.com/training-operator/internal/runs"
)

// Stored is the cache of runs. It keeps a few words of a closed one.
type Stored struct {
	*store.Store[storedRun]
	// with finds the open runs of a jobKey, or the sums of a namespace.
	with func(string) iter.Seq[*storedRun]
	// recent has the JSON of the open runs that have changed last, by key. Most jobs wait or run for hours, and their runs are read when needed.
	recent *lru.Cache
}

type storedRun struct {
	namespace, name string
	// size is that of its JSON.
	size int32
	// final is set if its job has finished.
	final bool
	// ended is in seconds since 1970, and 0 while it is open.
	ended int64
	open  *openRun
	sum   *sum
}

type openRun struct {
	job    jobKey
	writer string
	// hasFailed is set if an attempt has ended on some node.
	hasFailed bool
	// version is its resourceVersion, so that each write of it brings another look.
	version string
	// The rest is for the metrics. waitsSince is zero unless it is queued.
	holding    []held
	waitsSince time.Time
}

type held struct {
	gpuType string
	gpus    int64
}

// A sum stands for dropped runs.
type sum struct {
	lastSubmitted time.Time
	pending       bool
}

const (
	maxCachedBytes = 3 << 10
	maxCachedRuns  = 1000
)

// A sizedRun knows how large it was.
type sizedRun struct {
	runs.Run
	size int
}

func (r *sizedRun) UnmarshalJSON(data []byte) error {
	r.size = len(data)
	return json.Unmarshal(data, &r.Run)
}

// NewStored returns a cache that is empty until it runs.
func NewStored(client *kube.Client) *Stored {
	s := &Stored{recent: lru.New(maxCachedRuns)}
	s.Store = store.New(client, kube.Selection{Kind: runs.Kind}, s.keep)
	s.with = s.Index("job", func(run *storedRun) string {
		switch {
		case run.open != nil:
			return string(run.open.job)
		case run.sum != nil:
			return run.namespace
		}
		return ""
	})
	return s
}

func (s *Stored) keep(run *sizedRun) *storedRun {
	status := &run.Status
	stored := &storedRun{namespace: run.Namespace, name: run.Name, size: int32(run.size), final: jobs.State(status.State).Finished()}
	if status.Dropped != nil {
		stored.sum = &sum{status.Dropped.LastSubmitted, len(status.Dropped.Pending) > 0}
	}
	s.recent.Remove(stored.key())
	if status.Closed() {
		stored.ended = status.EndTime.Unix()
		return stored
	}
	open := &openRun{job: keyOf(run.Spec.Kind, run.Namespace, run.Spec.Name), writer: run.Annotations[runs.WriterAnnotation]}
	open.hasFailed = run.Labels[runs.NodesLabel] != ""
	open.version = run.ResourceVersion
	run.ManagedFields = nil
	if manifest, err := json.Marshal(&run.Run); err == nil && len(manifest) <= maxCachedBytes {
		s.recent.Add(stored.key(), manifest)
	}
	for gpuType, gpus := range status.Holding {
		if status.PartOf == "" {
			open.holding = append(open.holding, held{gpuType, gpus})
		}
	}
	if status.State == string(jobs.Queued) && !status.Stuck {
		open.waitsSince = run.Spec.Submitted
		if last := runs.LastEnded(status.Attempts); last != nil {
			open.waitsSince = last.End
		}
	}
	stored.open = open
	return stored
}

func (r *storedRun) key() string { return r.namespace + "/" + r.name }

func (r *storedRun) ref() kube.Ref { return runs.Kind.Ref(r.namespace, r.name) }

func (s *Stored) open() iter.Seq[*storedRun] {
	return func(yield func(*storedRun) bool) {
		for run := range s.All() {
			if run.open != nil && !yield(run) {
				return
			}
		}
	}
}

// wasDropped reports whether a finished job without a run is counted in a sum.
func (s *Stored) wasDropped(namespace string, submitted time.Time) bool {
	for run := range s.with(namespace) {
		if !submitted.After(run.sum.lastSubmitted) {
			return true
		}
	}
	return false
}

func newRun(namespace, name string) *runs.Run {
	return &runs.Run{
		TypeMeta:   metav1.TypeMeta{APIVersion: runs.Kind.APIVersion(), Kind: runs.Kind.Name},
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
	}
}
