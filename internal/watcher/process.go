// Package watcher wakes the charm between hooks. The leader's hook leaves a
// record of what it saw, and a detached process that calls juju-exec when the
// cluster differs from that. The process itself writes nothing to Kubernetes.
package watcher

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"example.com/training-operator/internal/kube"
)

const (
	// Command is the first argument with which the charm's program is the watcher.
	Command = "watch"
	// WokenVariable is set in a hook that the watcher asked for.
	WokenVariable = "WOKEN_BY_WATCHER"

	wakeCommand = WokenVariable + "=1 JUJU_DISPATCH_PATH=hooks/update-status ./dispatch"
)

// A Pod says where things are in one unit's charm container.
type Pod struct {
	Unit string
	// Dir holds the watcher's files, Program is the charm's, and JujuExec may not exist.
	Dir, Program, JujuExec string
}

// InCharmDir returns the pod of a unit whose charm is in dir.
func InCharmDir(unit, dir string) Pod {
	return Pod{Unit: unit, Dir: filepath.Join(dir, ".watcher"), Program: filepath.Join(dir, "dispatch"), JujuExec: "/usr/bin/juju-exec"}
}

// spawn starts the watcher in a session of its own, with none of the hook's
// output, for which Juju would wait, and none of its context, which juju-exec refuses.
func (p Pod) spawn() error {
	log, err := p.open(logFile, os.O_APPEND)
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()
	cmd := exec.Command(p.Program, Command, p.Unit, p.Dir, p.JujuExec)
	cmd.Stderr, cmd.SysProcAttr = log, &syscall.SysProcAttr{Setsid: true}
	cmd.Env = []string{"GOMAXPROCS=1", "GOGC=50"}
	for _, variable := range os.Environ() {
		if strings.HasPrefix(variable, "KUBE") || strings.HasPrefix(variable, "PATH=") {
			cmd.Env = append(cmd.Env, variable)
		}
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	return cmd.Process.Release()
}

// Run is the watcher, given the arguments after Command. It returns when no
// watcher is wanted, or at once if there is another.
func Run(ctx context.Context, args []string, connect func() (*kube.Client, error)) error {
	if len(args) != 3 {
		return errors.New("cannot watch: only a hook starts the watcher")
	}
	p := Pod{Unit: args[0], Dir: args[1], JujuExec: args[2]}
	l := &loop{cluster: &apiServer{connect: connect}, wake: p.wake, changed: make(chan struct{}, 1)}
	l.log = func(line string) { fmt.Fprintln(os.Stderr, line) }

	// Hooks signal whoever holds the lock, so listen first.
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGUSR1)
	go func() {
		for range signals {
			l.changed <- struct{}{}
		}
	}()
	mine, err := p.open(processLock, 0)
	if err != nil {
		return err
	}
	defer func() { _ = mine.Close() }()
	if _, err := lockProcess(mine, syscall.F_SETLK); errors.Is(err, syscall.EAGAIN) || errors.Is(err, syscall.EACCES) {
		return nil
	} else if err != nil {
		return fmt.Errorf("cannot lock %s: %w", mine.Name(), err)
	}
	l.load = p.loader(mine)
	return l.run(ctx)
}

// loader returns a function that reads the record between hooks. Once there is
// none, it has given up mine before a hook could count on this process.
func (p Pod) loader(mine *os.File) func() (*record, error) {
	stopped := false
	return func() (*record, error) {
		if stopped {
			return nil, nil
		}
		hooks, err := p.open(hookLock, 0)
		if err != nil {
			return nil, err
		}
		defer func() { _ = hooks.Close() }()
		if err := flock(hooks, syscall.LOCK_SH); err != nil {
			return nil, fmt.Errorf("cannot wait for the hook: %w", err)
		}
		r, err := p.readRecord()
		if stopped = r == nil; stopped {
			_ = mine.Close()
		}
		return r, err
	}
}

// wakeTimeout allows for a long action before the hook. A juju-exec that hangs is then given up, and tried again.
const wakeTimeout = 15 * time.Minute

// wake returns when the charm has run, which is after any hook or action before it.
func (p Pod) wake(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, wakeTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, p.JujuExec, "-u", p.Unit, wakeCommand)
	cmd.WaitDelay = time.Second
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("cannot wake the charm, so changes wait for the next hook: juju-exec: %w: %.500s", err, bytes.Join(bytes.Fields(out), []byte(" ")))
	}
	return nil
}
