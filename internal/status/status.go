// Package status words conditions and errors as Juju statuses. No other package does.
package status

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"example.com/training-operator/internal/components"
	"example.com/training-operator/internal/condition"
	"example.com/training-operator/internal/juju"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/plan"
)

// A Writer words what concerns one application.
type Writer struct{ App components.App }

// Standby is the status of a unit that does not lead.
var Standby = juju.Status{State: juju.Active, Message: "standby"}

// blocked is for what a person must fix.
func blocked(format string, args ...any) juju.Status { return worded(juju.Blocked, format, args) }

// waiting is for what time may fix.
func waiting(format string, args ...any) juju.Status { return worded(juju.Waiting, format, args) }

// note is for what does not stop jobs.
func note(format string, args ...any) juju.Status { return worded(juju.Active, format, args) }

func worded(state juju.State, format string, args []any) juju.Status {
	return juju.Status{State: state, Message: fmt.Sprintf(format, args...)}
}

// Of makes one status out of many conditions: the gravest state, with its messages.
func (w Writer) Of(conditions ...condition.Condition) juju.Status {
	statuses := w.options(conditions)
	for _, c := range conditions {
		if c.Reason != condition.InvalidOption {
			statuses = append(statuses, w.one(c))
		}
	}
	state := juju.Active
	for _, graver := range []juju.State{juju.Maintenance, juju.Waiting, juju.Blocked} {
		if slices.ContainsFunc(statuses, func(s juju.Status) bool { return s.State == graver }) {
			state = graver
		}
	}
	var messages []string
	for _, s := range statuses {
		if s.State == state && !slices.Contains(messages, s.Message) {
			messages = append(messages, s.Message)
		}
	}
	// Another charm's bad data may be the very reason for the wait.
	for _, c := range conditions {
		if text := w.one(c).Message; c.Reason == condition.BadRelationData && !slices.Contains(messages, text) {
			messages = append(messages, text)
		}
	}
	return juju.Status{State: state, Message: strings.Join(messages, "; ")}
}

// Final is Of for the end of a reconcile: with nothing else to say, it names what runs.
func (w Writer) Final(p *plan.Plan, conditions []condition.Condition) juju.Status {
	s := w.Of(conditions...)
	if s.Message != "" || p == nil {
		return s
	}
	var names []string
	for _, c := range p.Components {
		kinds := slices.DeleteFunc(c.EnabledKinds(p.Renderer.Config), func(k components.JobKind) bool { return k.Internal })
		for _, kind := range kinds {
			names = append(names, kind.Name)
		}
		if len(kinds) == 0 && c.HasOwnSwitch() && !c.IsManager() {
			names = append(names, c.Title)
		}
	}
	return note("running %s", strings.Join(names, ", "))
}

// options names every bad option first, since a long status is cut.
func (w Writer) options(conditions []condition.Condition) []juju.Status {
	var names []string
	var statuses []juju.Status
	for _, c := range conditions {
		if c.Reason == condition.InvalidOption {
			names, statuses = append(names, c.Option), append(statuses, w.one(c))
		}
	}
	if len(names) > 1 {
		return append([]juju.Status{blocked("%d invalid options (%s)", len(names), strings.Join(names, ", "))}, statuses...)
	}
	return statuses
}

// OfError words an error for the user, with its remedy.
func (w Writer) OfError(err error) juju.Status { return w.failure(condition.Failure(err)) }

func (w Writer) failure(c condition.Condition) juju.Status {
	var inner condition.Condition
	var tool *juju.ToolError
	switch err := c.Err; {
	case errors.As(err, &inner):
		return w.one(inner)
	case errors.As(err, &tool):
		return waiting("Juju did not answer; the next hook tries again: %v", tool)
	case kube.IsWebhookFailure(err):
		_, name, _ := strings.Cut(err.Error(), `failed calling webhook "`)
		name, _, _ = strings.Cut(name, `"`)
		return webhookFailure(c, name)
	case kube.IsUnauthorized(err):
		return blocked("no rights in the cluster; run: juju trust %s --scope=cluster", w.App.Name)
	case kube.IsPolicyRefusal(err):
		return blocked("a policy or quota refuses an object of the charm; set labels or deployment-patch to satisfy it, or exempt the model: %v", err)
	case kube.IsUnavailable(err):
		return waiting("the Kubernetes API is not answering; the next hook tries again: %v", err)
	case apierrors.IsConflict(err):
		return waiting("someone else is writing the same objects; the next hook tries again: %v", err)
	}
	return blocked("%v", c.Err)
}

func (w Writer) one(c condition.Condition) juju.Status {
	switch c.Reason.Area {
	case condition.Options:
		return aboutOptions(c)
	case condition.Cluster:
		return w.aboutCluster(c)
	case condition.Controller:
		return aboutController(c)
	}
	return aboutIntegrations(c)
}
