package workload

import (
	"fmt"
	"strings"

	"training-operator/internal/kube"
	"training-operator/internal/pebble"
)

const filesDir = "/etc/charm"

// A Launch is how an image's controller is started. Each image is first taken
// to be the best kind, and is moved down when a pod shows that it is not.
type Launch string

const (
	// LivePebble is Pebble 1.26 or later, which the charm can talk to.
	LivePebble Launch = "pebble"
	// ClosedPebble is 1.22 to 1.25: it starts the same way, but lets nobody in.
	ClosedPebble Launch = "pebble-closed"
	// BasicPebble is older still, and does not know the flags.
	BasicPebble Launch = "pebble-basic"
	// Direct is for images without Pebble.
	Direct Launch = "direct"
)

// HasPebble reports whether Pebble is the container's first process.
func (l Launch) HasPebble() bool { return l != Direct }

// After returns the launch to try next, if the fault shows that this one does
// not suit the image.
func (l Launch) After(fault *kube.Fault) (Launch, bool) {
	switch {
	case l.HasPebble() && fault.Cause == kube.CannotStart && strings.Contains(fault.Detail, "executable file") && strings.Contains(fault.Detail, "pebble"):
		return Direct, true
	case l.listens() && fault.Cause == kube.Crashed && strings.HasPrefix(fault.Detail, "error: unknown flag"):
		return BasicPebble, true
	}
	return l, false
}

func (l Launch) listens() bool { return l == LivePebble || l == ClosedPebble }

// command returns the container's command line.
func (l Launch) command(controller []string) []string {
	if l == Direct {
		return controller
	}
	// Verbose passes the controller's output on to `kubectl logs`.
	command := []string{"pebble", "run", "--verbose"}
	if l.listens() {
		command = append(command, fmt.Sprintf("--https=127.0.0.1:%d", pebble.Port), "--identities="+filesDir+"/identities.yaml")
	}
	return command
}
