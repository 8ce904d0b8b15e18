package standin

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
)

// JujuExec is the name of a Run that juju-exec asked for.
const JujuExec = "juju-exec"

// A pod is one life of a unit's root directory.
type pod struct {
	unit  *Unit
	alive context.Context
	end   context.CancelFunc
}

func (u *Unit) installJujuExec() error {
	c, id := u.app.Model.controller, rand.Text()
	alive, end := context.WithCancel(context.Background())
	u.endPod = end
	c.pods.Store(id, pod{u, alive, end})
	return errors.Join(
		os.MkdirAll(u.Root+"/usr/bin", 0o755),
		os.Link(c.hookTool(), u.Root+"/usr/bin/"+JujuExec),
		os.WriteFile(u.Root+"/var/lib/juju/exec-socket", []byte(c.socket.Addr().String()+" "+id), 0o644),
	)
}

// A pod has no shell, so a command is words that a shell would leave as they are.
var dispatchCommand = regexp.MustCompile(`^((?:\w+=[\w/.-]* )*)\./dispatch$`)

// jujuExec runs a command in turn with hooks. As in Juju, it runs on a unit that
// is in error or dying, and even if its caller has died; its failure fails nothing else.
func (c *Controller) jujuExec(podID string, args []string) (string, error) {
	found, ok := c.pods.Load(podID)
	if !ok || len(args) != 3 || args[0] != "-u" {
		return "", errors.New("the stand-in has only: juju-exec -u UNIT COMMAND")
	}
	p := found.(pod)
	u, command := p.unit, dispatchCommand.FindStringSubmatch(args[2])
	if args[1] != u.Name {
		return "", fmt.Errorf("unit %q not found on this machine", args[1])
	}
	if command == nil {
		return "", errors.New("the stand-in runs only: [NAME=VALUE...] ./dispatch")
	}
	var run Run
	err, done := errors.New("the agent has stopped"), make(chan struct{})
	u.app.mu.Lock()
	u.commands = append(u.commands, func() {
		defer close(done)
		if p.alive.Err() == nil {
			run, err = u.execute(p.alive, &hookContext{unit: u, event: hook(JujuExec), assignments: strings.Fields(command[1])})
		}
	})
	u.app.mu.Unlock()
	go func() {
		u.turn.Lock()
		defer u.turn.Unlock()
		u.runCommands()
	}()
	<-done
	return run.Stdout + run.Stderr, err
}

// runCommands needs the turn. Juju runs waiting commands before waiting hooks.
func (u *Unit) runCommands() {
	u.app.mu.Lock()
	commands := u.commands
	u.commands = nil
	u.app.mu.Unlock()
	for _, run := range commands {
		run()
	}
}
