package plan

import (
	"slices"

	"example.com/training-operator/internal/components"
	"example.com/training-operator/internal/condition"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/snapshot"
)

// planDisabled covers the kinds that have a CRD and no controller: new jobs are
// refused, unfinished ones are named, and users keep their rights to them.
func (p *planner) planDisabled() {
	cfg := p.Renderer.Config
	var disabled, withheld, others []components.JobKind
	var departed []components.Instance
	for _, component := range p.desired.Registry.Components {
		in, c := p.desired.App.Instance(component), p.component(component.ID)
		switch {
		case c == nil && p.dormant(in):
			roles, err := p.Renderer.UserRoles(in)
			p.applyShared(err, roles...)
			disabled, departed = append(disabled, component.Kinds...), append(departed, in)
		case c != nil && c.ExternalOwner == nil && (c.Planned || p.hasCRDs(in)):
			for _, kind := range component.Kinds {
				switch {
				case !kind.EnabledIn(cfg):
					disabled = append(disabled, kind)
				case slices.Contains(c.Spec.Withheld, kind.Option):
					withheld = append(withheld, kind)
				default:
					others = append(others, kind)
				}
			}
		}
	}
	before := len(p.Steps)
	refusal, err := p.Renderer.Refusal(slices.Concat(disabled, withheld), others)
	p.applyShared(err, refusal...)
	// Until the refusal is in place and the old pods are gone, the count can still change.
	final := len(p.Steps) == before && len(p.Waiting) == 0
	for _, kind := range disabled {
		if !kind.Internal {
			p.Disabled = append(p.Disabled, kind)
			p.checkUnfinished(kind, final)
		}
	}
	for _, in := range departed {
		p.departed = append(p.departed, in.ID)
		p.planDeparted(in)
	}
}

func (p *planner) hasCRDs(in components.Instance) bool {
	return slices.ContainsFunc(in.Kinds, func(k components.JobKind) bool { return p.owned[kube.CRD.Ref("", k.CRDName())] != nil })
}

// dormant reports whether a disabled component has left its CRDs, and has not been installed by someone else since.
func (p *planner) dormant(in components.Instance) bool {
	if !p.hasCRDs(in) {
		return false
	}
	if len(p.foreignWebhooks(in)) == 0 {
		return true
	}
	owner, known := p.ownerOf(in)
	return known && owner == nil
}

// ownerOf is externalOwner for a component that need not be enabled.
func (p *planner) ownerOf(in components.Instance) (*snapshot.Owner, bool) {
	answer, read := p.askOf(snapshot.ControllerOf, in)
	if !read {
		return nil, false
	}
	return p.externalOwner(in, answer.Controller)
}

// checkUnfinished counts a disabled kind's jobs until it has found none that is
// unfinished. After that, none can come, so a quiet hook reads no job.
func (p *planner) checkUnfinished(kind components.JobKind, final bool) {
	if !slices.Contains(p.stored.Finished, kind.Option) {
		if !final {
			return
		}
		answer, known := p.askAbout(snapshot.Unfinished, kind.Ref("", ""))
		if answer.Count > 0 {
			p.report(condition.Condition{Reason: condition.UnfinishedJobs, Kind: kind, Count: answer.Count})
		}
		if !known || answer.Count > 0 {
			return
		}
	}
	p.state.Finished = append(p.state.Finished, kind.Option)
}
