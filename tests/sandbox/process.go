package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"
)

// A Process is a controller that runs without a kubelet: on the sandbox's own network, with a directory for its root.
type Process struct {
	// Program is a name for Cluster.Program. It is started as /manager.
	Program   string
	Args, Env []string
	// Files are by their absolute path.
	Files map[string][]byte
}

// RunProcess starts a controller again whenever it exits, until ctx ends.
func (c *Cluster) RunProcess(ctx context.Context, p Process) error {
	program, err := c.Program(p.Program)
	if err != nil {
		return err
	}
	root, err := os.MkdirTemp(state(), p.Program)
	if err != nil {
		return err
	}
	p.Files["/manager"] = nil
	for path, content := range p.Files {
		path = filepath.Join(root, path)
		err = errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, content, 0o644))
	}
	log, logErr := os.OpenFile(state("logs", p.Program), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644)
	if err = errors.Join(err, logErr, bind(program, filepath.Join(root, "manager"))); err != nil {
		return fmt.Errorf("cannot prepare %s: %w", p.Program, err)
	}
	defer func() { _ = log.Close() }()
	for ctx.Err() == nil {
		cmd := exec.CommandContext(ctx, "/manager", p.Args...)
		cmd.Env = append(c.envOf(p.Program), p.Env...)
		cmd.Stdout, cmd.Stderr, cmd.Dir = log, log, "/"
		cmd.SysProcAttr = &syscall.SysProcAttr{Chroot: root, Setpgid: true}
		if err := cmd.Run(); ctx.Err() == nil {
			c.noteDeath(p.Program, err)
			time.Sleep(time.Second)
		}
	}
	return nil
}
