package watcher

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"syscall"
	"time"

	"example.com/training-operator/internal/kube"
)

// patience bounds each wait for the watcher, which must never hold up a hook.
const patience = 3 * time.Second

// A Hook is the running hook's or action's hold on the watcher. A nil Hook does nothing.
type Hook struct {
	pod  Pod
	lock *os.File
}

// Begin keeps the watcher from acting until the process ends or calls End. It
// returns nil where there is no juju-exec.
func Begin(p Pod) (*Hook, error) {
	if _, err := os.Stat(p.JujuExec); err != nil {
		return nil, nil
	}
	h := &Hook{pod: p}
	err := os.MkdirAll(p.Dir, 0o700)
	if err == nil {
		h.lock, err = p.open(hookLock, 0)
	}
	if err == nil {
		if err = retry(h.tryLock); errors.Is(err, errBusy) {
			// Only a frozen watcher holds the lock for long. Watch starts another.
			err = errors.Join(h.kill(), retry(h.tryLock))
		}
	}
	if err != nil {
		h.End()
		return nil, fmt.Errorf("cannot use the watcher, so changes wait for the next hook: %w", err)
	}
	return h, nil
}

var errBusy = errors.New("the watcher does not respond")

func retry(try func() error) error {
	for deadline := time.Now().Add(patience); ; time.Sleep(time.Millisecond) {
		if err := try(); !errors.Is(err, errBusy) || time.Now().After(deadline) {
			return err
		}
	}
}

func (h *Hook) tryLock() error {
	err := flock(h.lock, syscall.LOCK_EX|syscall.LOCK_NB)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return errBusy
	}
	return err
}

func (h *Hook) kill() error {
	return retry(func() error {
		alive, err := h.pod.signal(syscall.SIGKILL)
		if alive && err == nil {
			return errBusy
		}
		return err
	})
}

// End lets the watcher go on.
func (h *Hook) End() {
	if h != nil && h.lock != nil {
		_ = h.lock.Close()
	}
}

// Wanted reports whether a hook has asked for a watcher, and none has stopped it since.
func (h *Hook) Wanted() bool {
	if h == nil {
		return false
	}
	_, err := os.Stat(h.pod.path(recordFile))
	return err == nil
}

// Messages returns what the watcher has logged since the last call.
func (h *Hook) Messages() []string {
	if h == nil {
		return nil
	}
	text, _ := os.ReadFile(h.pod.path(logFile))
	if len(text) == 0 {
		return nil
	}
	_ = os.Truncate(h.pod.path(logFile), 0)
	lines := strings.Split(strings.TrimSpace(string(text)), "\n")
	// A panic's first lines say the most.
	return lines[:min(len(lines), 20)]
}

// Watch has the watcher compare the cluster with an observation, and starts it
// if need be. If unsettled, it also wakes the charm a few times unprompted.
func (h *Hook) Watch(o Observation, unsettled bool) error {
	if h == nil {
		return nil
	}
	r, err := o.record()
	if err != nil {
		return fmt.Errorf("cannot start the watcher: %w", err)
	}
	r.Unsettled = unsettled
	return h.hand(r)
}

// Retry is Watch for a hook that could not read the cluster. The watcher keeps
// its last observation, and wakes the charm once it can read the cluster itself.
func (h *Hook) Retry(namespace string) error {
	if h == nil {
		return nil
	}
	r, _ := h.pod.readRecord()
	if r == nil {
		// Only a trusted charm may watch this.
		r = &record{Selections: []kube.Selection{{Kind: kube.ServiceAccount, Namespace: namespace, Name: "default", MetadataOnly: true}}}
	}
	r.Unsettled = true
	return h.hand(*r)
}

func (h *Hook) hand(r record) error {
	r.Written = time.Now()
	err := h.pod.writeRecord(r)
	if err == nil {
		var alive bool
		if alive, err = h.pod.signal(syscall.SIGUSR1); err == nil && !alive {
			err = h.pod.spawn()
		}
	}
	if err != nil {
		return fmt.Errorf("cannot start the watcher, so changes wait for the next hook: %w", err)
	}
	return nil
}

// Stop ends the watcher, and one that is still starting.
func (h *Hook) Stop() error {
	if h == nil {
		return nil
	}
	err := os.Remove(h.pod.path(recordFile))
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	if err = errors.Join(err, h.kill()); err != nil {
		return fmt.Errorf("cannot stop the watcher: %w", err)
	}
	return nil
}
