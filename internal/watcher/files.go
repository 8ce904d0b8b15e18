package watcher

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// The files through which hooks and the watcher talk. The kernel drops a lock
// when its holder dies, so nothing that is killed leaves one behind.
const (
	// hookLock is locked by each hook while it runs.
	hookLock = "hook.lock"
	// processLock is locked by the watcher. Its kind of lock tells the holder's ID.
	processLock = "watcher.lock"
	// Without recordFile, no watcher is wanted.
	recordFile = "record.json"
	// logFile is the watcher's stderr, which the next hook passes on to Juju.
	logFile = "log"
)

func (p Pod) path(name string) string { return filepath.Join(p.Dir, name) }

func (p Pod) open(name string, flags int) (*os.File, error) {
	return os.OpenFile(p.path(name), os.O_CREATE|os.O_RDWR|flags, 0o600)
}

func flock(file *os.File, how int) error {
	for {
		if err := syscall.Flock(int(file.Fd()), how); !errors.Is(err, syscall.EINTR) {
			return err
		}
	}
}

func lockProcess(file *os.File, command int) (syscall.Flock_t, error) {
	lock := syscall.Flock_t{Type: syscall.F_WRLCK, Whence: io.SeekStart}
	err := syscall.FcntlFlock(file.Fd(), command, &lock)
	return lock, err
}

// signal sends a signal to the watcher, and reports whether there is one.
func (p Pod) signal(signal syscall.Signal) (bool, error) {
	file, err := p.open(processLock, 0)
	if err != nil {
		return false, err
	}
	defer func() { _ = file.Close() }()
	lock, err := lockProcess(file, syscall.F_GETLK)
	if err != nil || lock.Type == syscall.F_UNLCK {
		return false, err
	}
	if lock.Pid <= 0 {
		return true, errors.New("its lock is held from another container")
	}
	if err = syscall.Kill(int(lock.Pid), signal); errors.Is(err, syscall.ESRCH) {
		return false, nil
	}
	return true, err
}

// readRecord returns nil if there is none.
func (p Pod) readRecord() (*record, error) {
	data, err := os.ReadFile(p.path(recordFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	r := new(record)
	if err == nil {
		err = json.Unmarshal(data, r)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read what the last hook saw: %w", err)
	}
	return r, nil
}

func (p Pod) writeRecord(r record) error {
	data, err := json.Marshal(r)
	if err == nil {
		err = os.WriteFile(p.path(recordFile+".new"), data, 0o600)
	}
	if err != nil {
		return err
	}
	return os.Rename(p.path(recordFile+".new"), p.path(recordFile))
}
