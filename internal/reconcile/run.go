package reconcile

import (
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"training-operator/internal/juju"
	"training-operator/internal/kube"
	"training-operator/internal/workload"
)

// A run is one reconcile. Nothing in it needs to outlive the hook.
type run struct {
	*Session
	request Request
	dryRun  bool
	began   time.Time

	components map[*workload.Component]*componentState
	// deleted hides from the plan what the cached inventory may still list.
	deleted map[types.UID]bool
	// merged holds the UIDs of the pods whose log targets are known to be right.
	merged    sync.Map
	announced juju.Status

	mu         sync.Mutex
	changes    []kube.Change
	lastChange time.Time
}

type componentState struct {
	// launch is what a pod showed about its image.
	launch workload.Launch
	// failure is why the rollout was given up.
	failure error
	// rolledOut is when this run first saw old pods draining.
	rolledOut time.Time
	// replacedPod is set once a crashed pod has had its second chance.
	replacedPod bool
}

func (s *Session) newRun(request Request) *run {
	r := &run{Session: s, request: request, began: time.Now(), deleted: map[types.UID]bool{}, components: map[*workload.Component]*componentState{}}
	for _, component := range workload.Components {
		r.components[component] = &componentState{}
	}
	return r
}

func (r *run) state(live *Live) *componentState { return r.components[live.Component] }

// record logs changes and keeps them for the outcome.
func (r *run) record(ctx context.Context, changes ...kube.Change) {
	for _, change := range changes {
		r.mu.Lock()
		r.changes, r.lastChange = append(r.changes, change), time.Now()
		r.mu.Unlock()
		r.Juju.Log(ctx, juju.Info, change.String())
	}
}

// announce shows progress. It also takes back "active" before anything changes,
// in case the hook is cut off.
func (r *run) announce(ctx context.Context, status juju.Status) {
	if status == r.announced {
		return
	}
	r.announced = status
	if r.Env.Action != "" {
		r.Juju.Progress(ctx, status.Message)
	}
	if err := r.report(ctx, status); err != nil {
		r.Juju.Log(ctx, juju.Warning, err.Error())
	}
}
