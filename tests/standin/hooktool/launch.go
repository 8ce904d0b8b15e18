//go:build linux

package main

import (
	"os"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// launch runs dir/dispatch under root as the given user, and reports its exit
// code, wall time, CPU time and peak RSS on descriptor 3.
//
// Linux counts the memory of the process that forked towards a program's peak
// RSS. Started from a large test binary, a charm would seem as large as that.
func launch(root, dir, user string) error {
	id, err := strconv.ParseUint(user, 10, 32)
	if err != nil {
		return err
	}
	syscall.CloseOnExec(3)
	began := time.Now()
	pid, err := syscall.ForkExec(dir+"/dispatch", []string{dir + "/dispatch"}, &syscall.ProcAttr{
		Dir: dir, Env: os.Environ(), Files: []uintptr{0, 1, 2},
		Sys: &syscall.SysProcAttr{Chroot: root, Credential: &syscall.Credential{Uid: uint32(id), Gid: uint32(id)}},
	})
	if err != nil {
		return err
	}
	// Until it is reaped the process keeps its own CPU clock, whereas its
	// rusage includes the hook tools that it ran.
	if err := unix.Waitid(unix.P_PID, pid, new(unix.Siginfo), unix.WEXITED|unix.WNOWAIT, nil); err != nil {
		return err
	}
	wall := time.Since(began)
	const schedulerClock = 2
	var cpu unix.Timespec
	if err := unix.ClockGettime(int32(^pid<<3|schedulerClock), &cpu); err != nil {
		return err
	}
	var status syscall.WaitStatus
	var usage syscall.Rusage
	if _, err := syscall.Wait4(pid, &status, 0, &usage); err != nil {
		return err
	}
	code := status.ExitStatus()
	if status.Signaled() {
		code = 128 + int(status.Signal())
	}
	var report []byte
	for _, n := range []int64{int64(code), int64(wall), cpu.Nano(), usage.Maxrss << 10} {
		report = append(strconv.AppendInt(report, n, 10), ' ')
	}
	_, err = syscall.Write(3, report)
	return err
}
