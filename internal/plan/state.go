package plan

import (
	"encoding/json"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"example.com/training-operator/internal/components"
	"example.com/training-operator/internal/condition"
	"example.com/training-operator/internal/config"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/pebble"
)

// stateKey is the one key of the state Secret.
const stateKey = "state.json"

// state is what the charm stores between hooks, besides its objects. Later
// releases must go on reading it.
type state struct {
	// Options are the last that were accepted, as config-get gave them.
	Options json.RawMessage `json:"options,omitempty"`
	// LogTargets and Meshed are what those relations last gave.
	LogTargets map[string]pebble.LogTarget `json:"logTargets,omitempty"`
	Meshed     bool                        `json:"meshed,omitempty"`
	// Verified has, by component, the holder of the Lease that was seen to reconcile.
	Verified map[string]string `json:"verified,omitempty"`
	// Finished lists the disabled kinds that have no unfinished job, and so need no more counting.
	Finished []string `json:"finished,omitempty"`
	// Departed lists the disabled components that have left no finalizer and no queued job.
	Departed []string `json:"departed,omitempty"`
	// Retire has the fingerprints of the certificates that an action has yet to replace. It may be cut off between two components.
	Retire []string `json:"retire,omitempty"`
}

// readState treats what it cannot read as absent: all of it is found out again.
func readState(app components.App, secret *corev1.Secret) state {
	var stored state
	if secret == nil || !kube.AppliedByCharm(app.StateRef(), &secret.ObjectMeta) || json.Unmarshal(secret.Data[stateKey], &stored) != nil {
		return state{}
	}
	return stored
}

// AcceptedConfig returns the options that were last in effect, if any were.
func AcceptedConfig(d Desired, secret *corev1.Secret) (config.Config, bool) {
	cfg, err := config.Parse(readState(d.App, secret).Options, d.Registry.Choices(d.App, d.Catalog.Index))
	return cfg, err == nil
}

// compact spells JSON as it will be stored.
func compact(text json.RawMessage) json.RawMessage {
	stored, _ := json.Marshal(text)
	return stored
}

// planRelations settles what the relations ask for, and stores the log targets for new pods.
func (p *planner) planRelations() {
	r := p.desired.Relations
	if r.LogsUnreadable {
		targets := map[string]pebble.LogTarget{}
		maps.Copy(targets, p.stored.LogTargets)
		maps.Copy(targets, r.LogTargets)
		r.LogTargets = targets
	}
	if r.MeshUnreadable {
		r.Meshed = r.Meshed || p.stored.Meshed
	}
	p.Relations, p.state.LogTargets, p.state.Meshed = r, r.LogTargets, r.Meshed
	if r.Meshed && !p.snap.Served[kube.AuthorizationPolicy] && p.snap.Unlisted[kube.AuthorizationPolicy] == nil {
		p.report(condition.Condition{Reason: condition.NoMeshCRD, Object: kube.CRD.Ref("", kube.AuthorizationPolicy.CRDName())})
		// The watcher wakes the charm when Istio is installed or upgraded.
		p.dependOn(kube.CRD.Ref("", kube.AuthorizationPolicy.CRDName()))
	}
}

// planState stores nothing for an application that cannot install anything.
func (p *planner) planState() {
	if p.snap.State == nil && !slices.ContainsFunc(p.Components, func(c *Component) bool { return c.Planned && c.ExternalOwner == nil }) {
		return
	}
	if len(p.Relations.LogTargets) > 0 {
		secret, err := p.Renderer.LogTargets(p.Relations.LogTargets)
		p.applyShared(err, secret)
	}
	if p.state.Options = p.stored.Options; len(p.rejections) == 0 {
		p.state.Options = compact(p.Renderer.Config.Raw)
	}
	p.state.Verified = map[string]string{}
	for _, c := range p.Components {
		if holder := p.verifiedHolder(c); holder != "" {
			p.state.Verified[c.ID] = holder
		}
	}
	p.state.Retire = slices.DeleteFunc(p.retiring(), p.isRetired)
	data, err := json.Marshal(p.state)
	if err != nil {
		p.report(condition.Failure(err))
		return
	}
	secret, err := p.Renderer.Secret(p.desired.App.StateRef().Name, map[string][]byte{stateKey: data})
	p.applyShared(err, secret)
}
