package reconcile

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"training-operator/internal/juju"
	"training-operator/internal/kube"
)

// A problem is an error that is already worded as a status.
type problem struct {
	juju.Status
}

func (p problem) Error() string { return p.Message }

func note(state juju.State, format string, args ...any) juju.Status {
	return juju.Status{State: state, Message: fmt.Sprintf(format, args...)}
}

// blocked is for what a person must mend.
func blocked(format string, args ...any) error { return problem{note(juju.Blocked, format, args...)} }

// waiting is for what time may mend.
func waiting(format string, args ...any) error { return problem{note(juju.Waiting, format, args...)} }

// StatusOf words an error for the user, with its remedy.
func (u Unit) StatusOf(err error) juju.Status {
	var worded problem
	var tool *juju.ToolError
	switch {
	case errors.As(err, &worded):
		return worded.Status
	case errors.As(err, &tool):
		return note(juju.Waiting, "Juju did not answer; the next hook tries again: %v", tool)
	case kube.IsWebhookFailure(err):
		return webhookStatus(err)
	case kube.IsUnauthorized(err):
		return note(juju.Blocked, "no rights in the cluster; run: juju trust %s --scope=cluster", u.Env.App)
	case kube.IsUnavailable(err):
		return note(juju.Waiting, "the Kubernetes API is not answering; the next hook tries again: %v", err)
	case apierrors.IsConflict(err):
		return note(juju.Waiting, "someone else is writing the same objects; the next hook tries again: %v", err)
	}
	return note(juju.Blocked, "%v", err)
}

// combine makes one status out of many: the gravest state, with its messages.
func combine(statuses []juju.Status) juju.Status {
	for _, state := range []juju.State{juju.Blocked, juju.Waiting, juju.Maintenance, juju.Active} {
		var messages []string
		found := false
		for _, status := range statuses {
			if status.State != state {
				continue
			}
			if found = true; status.Message != "" && !slices.Contains(messages, status.Message) {
				messages = append(messages, status.Message)
			}
		}
		if found {
			return juju.Status{State: state, Message: strings.Join(messages, "; ")}
		}
	}
	return juju.Status{State: juju.Active}
}
