package standin

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// Processes returns the IDs of what runs in the unit's pod: a hook, its tools,
// and whatever earlier hooks left behind.
func (u *Unit) Processes() []int { return processesUnder(u.Root) }

// processesUnder finds processes by their root directory, which only the
// stand-in's own descendants can have there.
func processesUnder(dir string) []int {
	links, _ := filepath.Glob("/proc/[0-9]*/root")
	var pids []int
	for _, link := range links {
		if root, err := os.Readlink(link); err == nil && strings.HasPrefix(root+"/", dir+"/") {
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(link)))
			pids = append(pids, pid)
		}
	}
	return pids
}

func killUnder(dir string) error {
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(5 * time.Millisecond) {
		pids := processesUnder(dir)
		if len(pids) == 0 {
			return nil
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("cannot kill the processes %v", pids)
		}
		for _, pid := range pids {
			_ = syscall.Kill(pid, syscall.SIGKILL) // It may have ended since.
		}
	}
}

// killPod needs the application's mutex.
func (u *Unit) killPod() error {
	if u.endPod != nil {
		u.endPod()
	}
	return killUnder(u.Root)
}

// KillPods ends all that runs in the model's pods, with no hook. juju-exec then
// fails until a pod is replaced.
func (m *Model) KillPods() error {
	var err error
	for _, a := range m.Applications() {
		for _, u := range a.Units() {
			err = errors.Join(err, locked(a, u.killPod))
		}
	}
	return err
}
