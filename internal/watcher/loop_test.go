package watcher

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/watch"

	"example.com/training-operator/internal/kube"
)

// A scene is a cluster and a charm around a loop, on a clock of their own.
type scene struct {
	t *testing.T
	// turn is held by a hook.
	turn    chan struct{}
	changed chan struct{}

	mu    sync.Mutex
	state Observation
	// others are nodes and jobs, of which a hook sees less than the watcher.
	others         map[kube.Kind][]object
	record         *record
	updated        chan struct{}
	lag            time.Duration
	down           bool
	frozen         bool
	unsettled      bool
	unserved       kube.Kind
	execErr        error
	afterRepair    func()
	lists, watches int
	wakes          []time.Time
	log            []string
}

func inScene(t *testing.T, play func(*scene)) {
	synctest.Test(t, func(t *testing.T) {
		s := &scene{t: t, state: healthy(time.Now()), turn: make(chan struct{}, 1), changed: make(chan struct{}, 1), updated: make(chan struct{})}
		s.hook(func() {})
		l := &loop{cluster: s, load: s.load, wake: s.wake, changed: s.changed, log: func(line string) {
			s.do(func() { s.log = append(s.log, line) })
		}}
		ctx, stop := context.WithCancel(t.Context())
		var running sync.WaitGroup
		running.Go(func() { assert.NoError(t, l.run(ctx)) })
		running.Go(func() {
			for kube.Sleep(ctx, 2*time.Second) == nil {
				s.do(func() {
					if !s.frozen {
						lease := s.state.Leases["lease"].DeepCopy()
						lease.Spec.RenewTime.Time = time.Now()
						s.state.Leases["lease"] = lease
					}
				})
			}
		})
		time.Sleep(time.Second)
		play(s)
		stop()
		running.Wait()
		time.Sleep(time.Minute)
	})
}

// do changes or reads the scene.
func (s *scene) do(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	close(s.updated)
	s.updated = make(chan struct{})
}

func (s *scene) deleteService() { delete(s.state.Owned, serviceRef) }

// hook repairs the Service, observes, and then goes on with something else.
func (s *scene) hook(rest func()) {
	s.turn <- struct{}{}
	var r record
	s.do(func() {
		s.state.Owned[serviceRef], s.state.Owned[roleRef], s.state.Time = ownedMeta(serviceRef), ownedMeta(roleRef), time.Now()
		var err error
		r, err = s.state.record()
		assert.NoError(s.t, err)
		if s.afterRepair != nil {
			s.afterRepair()
		}
	})
	time.Sleep(100 * time.Millisecond)
	rest()
	s.do(func() { r.Written, r.Unsettled, s.record = time.Now(), s.unsettled, &r })
	<-s.turn
	select {
	case s.changed <- struct{}{}:
	default:
	}
}

func (s *scene) load() (*record, error) {
	s.turn <- struct{}{}
	defer func() { <-s.turn }()
	return s.record, nil
}

func (s *scene) wake(context.Context) (err error) {
	if s.do(func() { s.wakes, err = append(s.wakes, time.Now()), s.execErr }); err == nil {
		s.hook(func() {})
	}
	return err
}

func (s *scene) selected(selection kube.Selection) []object {
	return append(s.state.selected(selection), s.others[selection.Kind]...)
}

var errDown = errors.New("connection refused")

func (s *scene) list(_ context.Context, selection kube.Selection) ([]object, string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lists++; s.down {
		return nil, "", errDown
	}
	if selection.Kind == s.unserved {
		return nil, "", nil
	}
	return s.selected(selection), "1", nil
}

func (s *scene) watch(ctx context.Context, selection kube.Selection, _ string, visit func(watch.EventType, object)) error {
	s.do(func() { s.watches++ })
	var before []object
	for timeout := time.After(30 * time.Minute); ; {
		s.mu.Lock()
		now, updated, down, lag := s.selected(selection), s.updated, s.down, s.lag
		s.mu.Unlock()
		if time.Sleep(lag); down {
			return errDown
		}
		for _, o := range before {
			if o.Metadata.ResourceVersion = "1"; !slices.ContainsFunc(now, func(n object) bool { return n.Metadata.Name == o.Metadata.Name }) {
				visit(watch.Deleted, o)
			}
		}
		for _, o := range now {
			o.Metadata.ResourceVersion = "1"
			visit(watch.Modified, o)
		}
		before = now
		select {
		case <-updated:
		case <-timeout:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// wakesIn returns the whole seconds at which the charm is woken in the next while.
func (s *scene) wakesIn(while time.Duration) (seconds []int) {
	began := time.Now()
	time.Sleep(while)
	s.do(func() {
		for _, at := range s.wakes {
			seconds = append(seconds, int(at.Sub(began).Seconds()))
		}
		s.wakes = nil
	})
	return seconds
}

func (s *scene) logged() (text string) {
	s.do(func() { text = strings.Join(s.log, "\n") })
	return text
}

func TestAtRestThereAreOnlyWatches(t *testing.T) {
	inScene(t, func(s *scene) {
		require.Empty(t, s.wakesIn(45*time.Minute))
		s.do(func() {
			assert.Equal(t, len(s.record.Selections), s.lists)
			assert.Equal(t, 2*len(s.record.Selections), s.watches)
		})
	})
}

func TestAKindThatIsNotServedIsAskedForOnceAfterEachHook(t *testing.T) {
	inScene(t, func(s *scene) {
		s.do(func() { s.unserved, s.state.Needed[kube.Policy.Ref("", "guard")] = kube.Policy, nil })
		for range 2 {
			s.do(func() { s.lists = 0 })
			s.hook(func() {})
			require.Empty(t, s.wakesIn(10*time.Minute))
			s.do(func() { assert.Equal(t, 1, s.lists) })
		}
	})
}

func TestAChangeWakesTheCharmOnce(t *testing.T) {
	inScene(t, func(s *scene) {
		s.do(func() { s.deleteService(); delete(s.state.Owned, roleRef) })
		require.Equal(t, []int{0}, s.wakesIn(time.Minute))
		require.Equal(t, "waking the charm: ClusterRole workload was deleted; Service m/workload was deleted", s.logged())
	})
}

func TestTheCharmsOwnWritesWakeNobodyThoughTheWatchLags(t *testing.T) {
	inScene(t, func(s *scene) {
		s.do(func() { s.lag, s.state.Pods = 3*time.Second, append(s.state.Pods, readyPod("new")) })
		s.hook(func() {})
		require.Empty(t, s.wakesIn(time.Minute))
	})
}

func TestAChangeDuringAHookIsNotLost(t *testing.T) {
	inScene(t, func(s *scene) {
		s.hook(func() {
			s.do(s.deleteService)
			require.Empty(t, s.wakesIn(time.Minute))
		})
		require.Equal(t, []int{0}, s.wakesIn(time.Minute))
	})
}

func TestALeaseThatIsNoLongerRenewed(t *testing.T) {
	inScene(t, func(s *scene) {
		s.do(func() { s.frozen = true })
		require.Equal(t, []int{6}, s.wakesIn(time.Minute))
		s.do(func() { s.frozen = false })
		require.Equal(t, []int{1}, s.wakesIn(time.Minute))
	})
}

func TestAFightSlowsDownAlone(t *testing.T) {
	inScene(t, func(s *scene) {
		s.do(func() { s.deleteService(); s.afterRepair = s.deleteService })
		require.Equal(t, []int{0, 0, 0, 0, 0, 2, 6, 14, 30, 62, 126, 254, 510, 810, 1110}, s.wakesIn(20*time.Minute))
		require.Contains(t, s.logged(), "it keeps changing, so the next wake-up for it waits 5m0s")

		s.do(func() { delete(s.state.Owned, roleRef); s.afterRepair = nil })
		require.Equal(t, []int{0}, s.wakesIn(10*time.Minute))
		for range 3 {
			s.do(s.deleteService)
			require.Equal(t, []int{0}, s.wakesIn(time.Second), "the fight is forgotten")
		}
	})
}

func TestAFlappingPodStillShowsSoon(t *testing.T) {
	inScene(t, func(s *scene) {
		for range 20 {
			s.do(func() {
				s.state.Pods[0] = *s.state.Pods[0].DeepCopy()
				s.state.Pods[0].Status.ContainerStatuses[0].RestartCount++
			})
			require.Len(t, s.wakesIn(maxHealthDelay+time.Second), 1)
		}
	})
}

func TestAnOutageWakesNobodyAndLosesNothing(t *testing.T) {
	inScene(t, func(s *scene) {
		s.do(func() { s.down = true; s.deleteService() })
		require.Empty(t, s.wakesIn(10*time.Minute))
		s.do(func() { s.down = false })
		require.Len(t, s.wakesIn(6*time.Second), 1)
	})
}

func TestAFailingJujuExecIsRetriedSlowlyAndLoggedOnce(t *testing.T) {
	inScene(t, func(s *scene) {
		s.do(func() { s.execErr = errors.New("permission denied"); s.deleteService() })
		require.Equal(t, []int{0, 1, 3, 7, 15, 31, 63}, s.wakesIn(2*time.Minute))
		require.Equal(t, "waking the charm: Service m/workload was deleted\npermission denied", s.logged())
		s.do(func() { s.execErr = nil })
		require.Len(t, s.wakesIn(10*time.Minute), 1)
	})
}

func TestAnUnsettledOutcomeIsCheckedAFewTimes(t *testing.T) {
	inScene(t, func(s *scene) {
		s.do(func() { s.unsettled = true })
		s.hook(func() {})
		require.Equal(t, []int{5, 15, 35, 75, 155}, s.wakesIn(20*time.Minute))
	})
}
