package history

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"
	"unique"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"example.com/training-operator/internal/gpu"
	"example.com/training-operator/internal/jobs"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/manager/store"
	"example.com/training-operator/internal/runtimes"
)

// A podIndex has each job's pods. It remembers one that has gone until its job's run has taken it in.
type podIndex struct {
	// stores has one for each label by which a kind's pods name their job.
	stores []*store.Store[packedPod]

	mu       sync.Mutex
	byJob    map[jobKey][]trackedPod
	failures uint64
}

// A packedPod takes a tenth of the memory of the pod that it is decoded to.
type packedPod struct {
	job      jobKey
	name     string
	uid      types.UID
	node     unique.Handle[string]
	protobuf []byte
	// failures grows with each one of its containers.
	failures int32
	ended    bool
	// failsJob is set once it has crashed of its own accord, in a job that restarts as a whole.
	failsJob bool
	// lacksGPUs is set if it has found no node with enough of those free.
	lacksGPUs bool
	// deleted is in seconds since 1970, and 0 until that is asked for.
	deleted int64
}

type trackedPod struct {
	*packedPod
	stopped bool
	// firstDeleted is kept, since the kubelet's own deletion moves the time in the pod.
	firstDeleted int64
	gone         time.Time
	failedAs     uint64
}

func newPodIndex(client *kube.Client, kinds []*jobs.Kind, logs *logs) *podIndex {
	index := &podIndex{byJob: map[jobKey][]trackedPod{}}
	byLabel := map[string][]*jobs.Kind{}
	for _, kind := range kinds {
		if kind.Enabled && kind.PodLabel != "" {
			byLabel[kind.PodLabel] = append(byLabel[kind.PodLabel], kind)
		}
	}
	for label, labelled := range byLabel {
		index.stores = append(index.stores, store.New(client, kube.Selection{Kind: kube.Pod, Labels: label}, func(stored *storedPod) *packedPod {
			for _, kind := range labelled {
				if name := kind.JobOf(&corev1.Pod{ObjectMeta: stored.ObjectMeta}); name != "" {
					lostPeer := logs.keepMessages(stored)
					return pack(stored.slim(kinds), keyOf(kind.Name, stored.Namespace, name), lostPeer)
				}
			}
			return nil
		}))
	}
	return index
}

func pack(p *corev1.Pod, job jobKey, lostPeer bool) *packedPod {
	packed := &packedPod{job: job, name: p.Name, uid: p.UID, node: unique.Make(p.Spec.NodeName), ended: kube.Ended(p.Status.Phase)}
	packed.failsJob = !lostPeer && p.Labels[runtimes.RestartsWholeLabel] != "" && (&pod{Pod: p}).hasCrashed()
	if scheduled := kube.PodCondition(p, corev1.PodScheduled); scheduled.Reason == corev1.PodReasonUnschedulable {
		packed.lacksGPUs = strings.Contains(scheduled.Message, "Insufficient") && gpu.OfPod(&p.Spec) != gpu.Count{}
	}
	if p.DeletionTimestamp != nil {
		packed.deleted = p.DeletionTimestamp.Unix() - ptr.Deref(p.DeletionGracePeriodSeconds, 0)
	}
	for _, c := range slices.Concat(p.Status.InitContainerStatuses, p.Status.ContainerStatuses) {
		packed.failures += c.RestartCount
		if end := kube.LastEnd(c); end != nil && end.ExitCode != 0 && c.State.Running == nil {
			packed.failures++
		}
	}
	// Encoding fails only for a quantity that could not have been decoded.
	packed.protobuf, _ = p.Marshal()
	return packed
}

func (x *podIndex) runners() (all []store.Runner) {
	for _, s := range x.stores {
		all = append(all, s)
	}
	return all
}

// follow returns once the index has the pods that the stores have. It says how long a look at the job may wait.
func (x *podIndex) follow(ctx context.Context, changed func(key jobKey, wait time.Duration)) {
	for _, s := range x.stores {
		for packed := range s.All() {
			x.put(packed, false)
		}
		s.OnChange(ctx, func(key string, packed *packedPod) {
			if packed == nil {
				packed = x.find(key)
			}
			if packed != nil {
				current := s.Get(key)
				changed(packed.job, x.put(packed, current == nil || current.uid != packed.uid))
			}
		})
	}
}

// find is for a pod whose deletion the watch has missed.
func (x *podIndex) find(key string) *packedPod {
	namespace, name, _ := strings.Cut(key, "/")
	x.mu.Lock()
	defer x.mu.Unlock()
	for job, pods := range x.byJob {
		for _, p := range pods {
			if p.name == name && p.gone.IsZero() && strings.Contains(string(job), "/"+namespace+"/") && !x.has(key, p.packedPod) {
				return p.packedPod
			}
		}
	}
	return nil
}

func (x *podIndex) has(key string, p *packedPod) bool {
	return slices.ContainsFunc(x.stores, func(s *store.Store[packedPod]) bool {
		current := s.Get(key)
		return current != nil && current.uid == p.uid && current.job == p.job
	})
}

// crashTime lets the ranks that have crashed together be reported before the others are stopped.
// A rank that has only lost its peer waits for settleTime, since the peer's exit may still be on its way.
const crashTime = 100 * time.Millisecond

func (x *podIndex) put(packed *packedPod, gone bool) (wait time.Duration) {
	x.mu.Lock()
	defer x.mu.Unlock()
	pods := x.byJob[packed.job]
	at := -1
	for i := range pods {
		if pods[i].uid == packed.uid {
			at = i
		} else if pods[i].name == packed.name && pods[i].gone.IsZero() {
			// The watch has missed its deletion.
			pods[i].gone = time.Now()
			pods[i].stopped = pods[i].stopped || !pods[i].ended
		}
	}
	if at < 0 {
		at = len(pods)
		pods = append(pods, trackedPod{packedPod: &packedPod{ended: packed.ended}})
		x.byJob[packed.job] = pods
	}
	p := &pods[at]
	if packed.failures > p.failures {
		x.failures++
		p.failedAs = x.failures
	}
	hasFailed := packed.ended && !p.ended && packed.failures > 0
	hasCrashed := packed.failsJob && !p.failsJob
	stopping := !p.stopped && !p.ended && packed.deleted != 0
	p.firstDeleted = cmp.Or(p.firstDeleted, packed.deleted)
	p.stopped = p.stopped || stopping
	p.packedPod = packed
	if gone && p.gone.IsZero() {
		p.gone = time.Now()
	}
	switch {
	// Its last lines, and Kueue's reason, will be gone in a moment.
	case stopping || hasFailed:
		return 0
	case hasCrashed:
		return crashTime
	}
	return settleTime
}

// of returns a job's in order of name.
func (x *podIndex) of(key jobKey) (pods []*pod, err error) {
	x.mu.Lock()
	tracked := slices.Clone(x.byJob[key])
	x.mu.Unlock()
	slices.SortStableFunc(tracked, func(a, b trackedPod) int { return strings.Compare(a.name, b.name) })
	for _, t := range tracked {
		p := &pod{Pod: &corev1.Pod{}, stopped: t.stopped, gone: t.gone, failedAs: t.failedAs}
		if t.firstDeleted != 0 {
			p.deletion = time.Unix(t.firstDeleted, 0)
		}
		if err := p.Unmarshal(t.protobuf); err != nil {
			return nil, err
		}
		pods = append(pods, p)
	}
	return pods, nil
}

// graveTime is how long a pod that has gone is remembered at least. An attempt may wait for the reason why it was deleted.
const graveTime = 10 * time.Second

// forget drops the pods that had been gone for long when a reconciler began, and reports whether others are left to drop.
func (x *podIndex) forget(key jobKey, began time.Time) (more bool) {
	x.mu.Lock()
	defer x.mu.Unlock()
	pods := slices.DeleteFunc(x.byJob[key], func(p trackedPod) bool { return !p.gone.IsZero() && began.Sub(p.gone) > graveTime })
	x.byJob[key] = pods
	if len(pods) == 0 {
		delete(x.byJob, key)
	}
	return slices.ContainsFunc(pods, func(p trackedPod) bool { return !p.gone.IsZero() })
}

func (x *podIndex) jobsOf(podKey string) (keys []jobKey) {
	for _, s := range x.stores {
		if p := s.Get(podKey); p != nil {
			keys = append(keys, p.job)
		}
	}
	return keys
}

// anyLacksGPUs reports whether some job's pod waits for GPUs to come free.
func (x *podIndex) anyLacksGPUs() bool {
	for _, s := range x.stores {
		for p := range s.All() {
			if p.lacksGPUs {
				return true
			}
		}
	}
	return false
}

func (x *podIndex) jobsOn(node string) []jobKey {
	on := unique.Make(node)
	x.mu.Lock()
	defer x.mu.Unlock()
	return slices.DeleteFunc(slices.Collect(maps.Keys(x.byJob)), func(key jobKey) bool {
		return !slices.ContainsFunc(x.byJob[key], func(p trackedPod) bool { return p.node == on })
	})
}
