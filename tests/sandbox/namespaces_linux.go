package sandbox

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
)

const cloneFlags = syscall.CLONE_NEWNET | syscall.CLONE_NEWNS | syscall.CLONE_NEWPID | syscall.CLONE_NEWUTS | syscall.CLONE_NEWIPC

// machineSysctls belong to no namespace, yet the kubelet sets them.
var machineSysctls = []string{
	"kernel/panic", "kernel/panic_on_oops", "kernel/keys/root_maxkeys", "kernel/keys/root_maxbytes",
	"vm/overcommit_memory", "vm/panic_on_oom",
}

func checkHost() error {
	if os.Geteuid() != 0 {
		return unsupported(`root (run it with sudo -E env "PATH=$PATH")`)
	}
	probe := exec.Command("/bin/sh", "-c", ":")
	probe.SysProcAttr = &syscall.SysProcAttr{Cloneflags: cloneFlags}
	if err := probe.Run(); err != nil {
		return unsupported("the right to create namespaces (%v; use a virtual machine or a privileged container)", err)
	}
	return nil
}

func namespaces() map[string]string {
	ids := map[string]string{}
	for _, kind := range []string{"mnt", "net", "pid", "uts"} {
		ids[kind], _ = os.Readlink("/proc/self/ns/" + kind)
	}
	return ids
}

// enter runs this program again in new namespaces and waits for it.
func enter(in *Installation) (int, error) {
	self, err := os.Executable()
	if err != nil {
		return 1, fmt.Errorf("cannot find this program: %w", err)
	}
	encoded, err := json.Marshal(handover{Installation: *in, Outside: namespaces()})
	if err != nil {
		return 1, fmt.Errorf("cannot describe the installation: %w", err)
	}
	// A shell is the first process because it reaps orphans, such as containerd's shims.
	cmd := exec.Command(in.Programs["busybox"], append([]string{"sh", "-c", `"$@"; exit $?`, "sandbox", self}, os.Args[1:]...)...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.Env = append(os.Environ(), handoverVariable+"="+string(encoded))
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: cloneFlags, Pdeathsig: syscall.SIGKILL}

	// Pdeathsig follows the thread that started the child.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	if err := cmd.Start(); err != nil {
		return 1, fmt.Errorf("cannot enter private namespaces: %w", err)
	}
	defer context.AfterFunc(ctx, func() { _ = cmd.Process.Kill() })()
	err = cmd.Wait()
	switch code := cmd.ProcessState.ExitCode(); {
	case ctx.Err() != nil:
		return 130, nil
	case code < 0:
		return 1, fmt.Errorf("cannot keep the sandbox running: %w", err)
	default:
		return code, nil
	}
}

// isolate gives the new namespaces their mounts, name and network.
func isolate(h handover) error {
	for kind, id := range namespaces() {
		if h.Outside[kind] == "" || h.Outside[kind] == id {
			return fmt.Errorf("cannot boot outside a private %s namespace: unset %s", kind, handoverVariable)
		}
	}
	if err := privateMounts(); err != nil {
		return err
	}
	if err := syscall.Sethostname([]byte(NodeName)); err != nil {
		return fmt.Errorf("cannot name the node: %w", err)
	}
	for _, args := range []string{
		"link set lo up",
		"link add " + bridgeName + " type bridge",
		// Otherwise the address would follow the pods that come and go.
		"link set " + bridgeName + " address 02:00:00:00:00:01",
		"addr add " + NodeIP + "/16 dev " + bridgeName,
		"link set " + bridgeName + " up",
		// Service addresses need a route before kube-proxy's rules see them.
		"route add default dev " + bridgeName,
	} {
		if err := run(context.Background(), "", nil, h.Installation.Programs["busybox"], strings.Fields("ip "+args)...); err != nil {
			return err
		}
	}
	return nil
}

func privateMounts() error {
	if err := mount("", "/", "", syscall.MS_REC|syscall.MS_PRIVATE); err != nil {
		return err
	}
	if err := mount("proc", "/proc", "proc", 0); err != nil {
		return err
	}
	for _, dir := range privateDirs {
		if err := mount("tmpfs", dir, "tmpfs", 0); err != nil {
			return err
		}
	}
	if err := os.MkdirAll(state("masks"), 0o755); err != nil {
		return fmt.Errorf("cannot create the state directory: %w", err)
	}
	masks := map[string]string{
		"/etc/hosts": "127.0.0.1 localhost\n" + NodeIP + " " + NodeName + "\n",
		// Nothing listens there, so look-ups and image pulls fail at once.
		"/etc/resolv.conf": "nameserver 127.0.0.1\n",
	}
	for _, name := range machineSysctls {
		masks["/proc/sys/"+name] = "0\n"
	}
	for target, content := range masks {
		if !exists(target) {
			continue
		}
		source := state("masks", filepath.Base(target))
		if err := os.WriteFile(source, []byte(content), 0o644); err != nil {
			return fmt.Errorf("cannot mask %s: %w", target, err)
		}
		if err := mount(source, target, "", syscall.MS_BIND); err != nil {
			return err
		}
	}
	if err := freezeCgroups(); err != nil {
		return err
	}
	// New peer groups: the kubelet's mounts reach containers, never the machine.
	return mount("", "/", "", syscall.MS_REC|syscall.MS_SHARED)
}

// freezeCgroups makes this namespace's view of cgroups read-only, because a
// cgroup made for a container would outlive a sandbox that is killed.
func freezeCgroups() error {
	mounts, err := os.ReadFile("/proc/self/mounts")
	if err != nil {
		return fmt.Errorf("cannot list mounts: %w", err)
	}
	for line := range strings.Lines(string(mounts)) {
		if f := strings.Fields(line); strings.HasPrefix(f[1], "/sys/fs/cgroup") {
			err = errors.Join(err, mount("", f[1], "", syscall.MS_REMOUNT|syscall.MS_BIND|syscall.MS_RDONLY))
		}
	}
	return err
}

func bind(source, target string) error { return mount(source, target, "", syscall.MS_BIND) }

func mount(source, target, kind string, flags uintptr) error {
	if err := syscall.Mount(source, target, kind, flags, ""); err != nil {
		return fmt.Errorf("cannot mount %s, use a virtual machine or a privileged container: %w", target, err)
	}
	return nil
}
