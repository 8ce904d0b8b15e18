package faults_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/training-operator/internal/kube"
	"example.com/training-operator/tests/harness"
	"example.com/training-operator/tests/standin"
)

// A watched world has a watcher to disturb, and a job that must survive that.
type watched struct {
	*harness.World
	random *rand.Rand
}

// TestWatcherFaults disturbs the watcher at seeded moments.
func TestWatcherFaults(t *testing.T) {
	world := harness.NewPreloaded(t).WithJujuExec()
	world.Deploy(harness.AppName)
	job := world.StartJob("pytorchjob")
	for _, fault := range []struct {
		name        string
		sample, all int
		run         func(watched)
	}{
		{"killed", 3, 40, watched.killed},
		{"doubled", 1, 5, watched.doubled},
		{"racing a hook", 2, 30, watched.racingAHook},
		{"racing an action", 1, 8, watched.racingAnAction},
		{"racing removal", 1, 6, watched.racingRemoval},
	} {
		t.Run(fault.name, func(t *testing.T) {
			w, rounds := watched{world.In(t), seeded(t)}, fault.sample
			if whole {
				rounds = fault.all
			}
			for range rounds {
				w.ready()
				fault.run(w)
				for _, run := range w.App.Runs() {
					require.Contains(t, []int{0, 128 + int(syscall.SIGKILL)}, run.ExitCode, "%s: %s", run.Name, run.Stderr)
				}
				job.Intact()
			}
			t.Logf("covered %d rounds of a watcher %s", rounds, fault.name)
		})
	}
}

// ready leaves a new watcher, which no earlier round has slowed down.
func (w watched) ready() {
	if len(w.App.Units()) == 0 {
		w.Deploy(harness.AppName)
	}
	w.OK(w.App.Leader().Reschedule(w.Ctx))
	w.AtRest()
}

func (w watched) damage() kube.Ref {
	return w.DeleteOwned(pick(w.random, []kube.Kind{kube.Service, kube.ClusterRoleBinding, kube.ValidatingWebhooks, kube.Role}))
}

func (w watched) pause(longest time.Duration) {
	time.Sleep(time.Duration(w.random.Int64N(int64(longest))))
}

// repaired requires that the charm comes to rest by itself, with nothing left to do.
func (w watched) repaired(ref kube.Ref) {
	w.AwaitRepair(ref)
	w.AtRest()
	w.Watcher()
	w.Active()
	w.Quiet()
}

// killed kills the watcher, the hook that it asked for, or both, during a repair.
func (w watched) killed() {
	unit, pid := w.App.Leader(), w.Watcher()
	ref, victims := w.damage(), pick(w.random, []string{"watcher", "hook", "watcher and hook"})
	w.pause(300 * time.Millisecond)
	if strings.Contains(victims, "hook") {
		_ = unit.Kill() // None may be running at this moment.
	}
	if strings.Contains(victims, "watcher") {
		require.NoError(w.T, syscall.Kill(pid, syscall.SIGKILL))
		w.Until("the watcher has died", func() error { return harness.Want(syscall.Kill(pid, 0) != nil) })
		w.Hook()
	}
	w.repaired(ref)
	w.repaired(w.damage())
}

// doubled starts a second watcher, and then has a hook do so, having taken the first one's lock file away.
func (w watched) doubled() {
	unit, pid := w.App.Leader(), w.Watcher()
	read := func(name string) []string {
		return strings.Split(strings.TrimSuffix(string(harness.Must(os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, name)))), "\x00"), "\x00")
	}
	args := read("cmdline")
	twin := &exec.Cmd{Path: args[0], Args: args, Env: read("environ"), Dir: "/", SysProcAttr: &syscall.SysProcAttr{
		Chroot: unit.Root, Credential: &syscall.Credential{Uid: 170, Gid: 170},
	}}
	require.NoError(w.T, twin.Run())
	require.Equal(w.T, pid, w.Watcher())

	require.NoError(w.T, os.Remove(filepath.Join(unit.Root, filepath.Dir(args[0]), ".watcher/watcher.lock")))
	w.Hook()
	w.Until("two watchers run", func() error { return harness.Want(len(harness.Watchers(unit)) == 2) })
	w.AwaitRepair(w.damage())
	w.AtRest()
	w.Quiet()
	harness.Must(unit.RunHook(w.Ctx, "stop"))
	w.Until("both have ended", func() error { return harness.Want(len(harness.Watchers(unit)) == 0) })
}

// racing damages something while do runs, or just before or after.
func (w watched) racing(longest time.Duration, do func() error) {
	var err error
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { err = do() })
	w.pause(longest)
	ref := w.damage()
	running.Wait()
	require.NoError(w.T, err)
	w.repaired(ref)
}

func (w watched) racingAHook() {
	w.racing(100*time.Millisecond, func() error {
		_, err := w.App.UpdateStatus(w.Ctx)
		return err
	})
}

func (w watched) racingAnAction() {
	action := pick(w.random, []string{"restart", "rotate-certificates"})
	w.racing(3*time.Second, func() error {
		_, err := w.App.Leader().RunAction(w.Ctx, action, nil)
		return err
	})
	w.Drained()
}

// racingRemoval has a wake-up wait its turn among the last hooks.
func (w watched) racingRemoval() {
	w.Relate("metrics-endpoint", "prometheus")
	w.AtRest()
	unit, refs := w.App.Leader(), w.Owned().DeletionOrder()
	victim := refs[w.random.IntN(len(refs))]
	require.NoError(w.T, w.Client(victim.Kind, victim.Namespace).Delete(w.Ctx, victim.Name, metav1.DeleteOptions{}))
	w.pause(60 * time.Millisecond)
	w.OK(w.App.Remove(w.Ctx))

	runs := unit.Runs()
	for i, run := range runs[:len(runs)-1] {
		if next := runs[i+1]; next.Name == standin.JujuExec && (run.Name == "stop" || strings.HasSuffix(run.Name, "-broken")) {
			for _, call := range next.Calls {
				require.Equal(w.T, "juju-log", call.Tool, "the charm reconciled after %s", run.Name)
			}
		}
	}
	require.Equal(w.T, "remove", runs[len(runs)-1].Name)
	require.Empty(w.T, w.Owned())
	w.Drained()
}
