// Package plan decides what to do next. It is pure: from what is desired and
// what was seen, it returns steps and conditions, and it reads and writes nothing.
// A fault is a condition of one option, component or object, and the rest is planned all the same.
package plan

import (
	"bytes"
	"errors"
	"slices"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/training-operator/internal/components"
	"example.com/training-operator/internal/condition"
	"example.com/training-operator/internal/config"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/migrate"
	"example.com/training-operator/internal/snapshot"
)

// MaxLookupRounds is far more than the longest chain of lookups that depend on each other.
const MaxLookupRounds = 30

// A Plan is the next safe steps towards what is desired. It is not the final
// state: a CA rotation or a new kind takes several, and any later hook can go on.
type Plan struct {
	// Lookups are questions that the snapshot does not answer. If there are any,
	// the rest is incomplete: answer them, and plan again.
	Lookups []snapshot.Lookup

	Steps []Step
	// Waiting is what time alone should bring.
	Waiting    []condition.Condition
	Conditions []condition.Condition

	// Renderer has the options in effect. Accepted is false if there are none.
	Renderer components.Renderer
	Accepted bool
	// Fallback is set if those are earlier options than the desired ones.
	Fallback  bool
	Relations Relations
	// Components are the enabled ones.
	Components []*Component
	// Disabled are the kinds of job that have the charm's CRD and no controller.
	Disabled []components.JobKind
	// Needed are the objects of others that the options depend on; nil if absent.
	Needed kube.Inventory
}

// Running returns the components that the charm runs itself, and has read.
func (p *Plan) Running() []*Component {
	return slices.DeleteFunc(slices.Clone(p.Components), func(c *Component) bool { return c.Controller == nil || c.ExternalOwner != nil })
}

// A planner makes one plan with one set of options.
type planner struct {
	Plan
	desired Desired
	snap    *snapshot.Snapshot
	history History
	// now is for certificates. Rollouts go by the snapshot's time.
	now time.Time

	owned kube.Inventory
	// stored is the state as it was, and state as it should be.
	stored, state state
	// untried is set if the options are not the accepted ones, and so may be rejected.
	untried    bool
	rejections []condition.Condition
	// wanted holds what must not be pruned.
	wanted map[kube.Ref]bool
	// departed are the IDs of the disabled components that have left their CRDs, and that nobody else runs.
	departed []string
	// notIntegrated are the enabled kinds that someone else's Kueue does not queue.
	notIntegrated []kube.Kind
	// settingsDigest is that of the manager's, unless they could not be worked out.
	settingsDigest string
}

func newPlanner(d Desired, cfg config.Config, s *snapshot.Snapshot, h History, now time.Time) *planner {
	p := &planner{desired: d, snap: s, history: h, now: now, owned: s.Owned(d.App), stored: readState(d.App, s.State), wanted: map[kube.Ref]bool{}}
	p.Renderer = components.Renderer{App: d.App, ModelUUID: d.ModelUUID, Registry: d.Registry, Catalog: d.Catalog, Config: cfg, Cluster: s.Cluster}
	p.Needed = kube.Inventory{}
	return p
}

// Expected returns the lookups that a plan is sure to need, to be read along
// with the snapshot. Each one that is missing costs a quiet hook a second plan.
func Expected(d Desired) (lookups []snapshot.Lookup) {
	refs := migrate.Refs(d.App)
	for _, name := range d.Config.ImagePullSecrets {
		refs = append(refs, d.App.Ref(kube.Secret, name))
	}
	for _, c := range d.Registry.Enabled(d.Config) {
		lookups = append(lookups, snapshot.Lookup{Query: snapshot.Query{Topic: snapshot.ControllerOf, Component: c.ID}})
		for _, need := range c.Needs(d.Config) {
			if need.Object != (kube.Ref{}) {
				refs = append(refs, need.Object)
			}
		}
	}
	for _, ref := range refs {
		lookups = append(lookups, snapshot.Lookup{Query: snapshot.Query{Topic: snapshot.Metadata, Ref: ref}})
	}
	return lookups
}

// Next plans with the desired options. If they are invalid, or the cluster
// cannot take them, it reports why and plans with the last accepted ones.
func Next(d Desired, s *snapshot.Snapshot, h History, now time.Time) *Plan {
	p := newPlanner(d, d.Config, s, h, now)
	rejections := invalidOptions(d.Invalid)
	if d.Invalid == nil {
		p.untried = !bytes.Equal(compact(d.Config.Raw), p.stored.Options)
		p.planAll()
		if rejections = p.rejections; len(rejections) == 0 || len(p.Lookups) > 0 {
			return p.finish()
		}
	}
	needed := p.Needed
	if accepted, ok := AcceptedConfig(d, s.State); ok {
		p = newPlanner(d, accepted, s, h, now)
		p.Fallback, p.Needed = true, needed
		p.planAll()
	} else if d.Invalid != nil {
		// With no options at all, this is still needed: removing the blocked application must cost no job.
		p.planJujuLabels(false)
	}
	p.Conditions = append(rejections, p.Conditions...)
	return p.finish()
}

func invalidOptions(err error) []condition.Condition {
	var invalid config.Errors
	if err != nil && !errors.As(err, &invalid) {
		return []condition.Condition{condition.Failure(err)}
	}
	var conditions []condition.Condition
	for _, bad := range invalid {
		conditions = append(conditions, condition.Condition{Reason: condition.InvalidOption, Option: bad.Option, Message: bad.Reason, WantedForm: bad.Want})
	}
	return conditions
}

func (p *planner) planAll() {
	p.Accepted = true
	if p.owned[p.desired.App.PurgeMarkerRef()] != nil && !p.desired.Reinstall {
		p.report(condition.Condition{Reason: condition.Purged})
		return
	}
	// Without this list, a purge would be undone.
	if err := p.snap.Unlisted[kube.ConfigMap]; err != nil {
		p.report(condition.Failure(err))
		return
	}
	p.planRelations()
	p.checkOptions()
	p.findLocalQueues()
	for _, c := range p.desired.Registry.Enabled(p.Renderer.Config) {
		if !c.IsManager() {
			p.Components = append(p.Components, p.planComponent(p.desired.App.Instance(c)))
		}
	}
	p.checkQueues()
	p.planDisabled()
	p.planManager()
	p.planJujuLabels(p.planGuard())
	// These rest on all of the above: what it noted, what it wants kept, and whether it has steps.
	p.planState()
	p.planPrunes()
	p.planVerification()
}

// runnableSteps leaves out the steps that have failed, or that need one that has.
func (p *planner) runnableSteps() []Step {
	steps := slices.Clone(p.Steps)
	slices.SortStableFunc(steps, func(a, b Step) int { return int(a.Stage - b.Stage) })
	dropped := map[StepID]bool{}
	return slices.DeleteFunc(steps, func(step Step) bool {
		dropped[step.StepID] = p.history.Failed[step.StepID] != nil || slices.ContainsFunc(step.Needs, func(id StepID) bool { return dropped[id] })
		return dropped[step.StepID]
	})
}

func (p *planner) finish() *Plan {
	for _, step := range p.Steps {
		if err := p.history.Failed[step.StepID]; err != nil {
			p.report(failureOf(step.Component, err))
		}
	}
	p.Steps = p.runnableSteps()
	return &p.Plan
}

func failureOf(c *Component, err error) condition.Condition {
	failure := condition.Failure(err)
	if c != nil {
		failure.Component = c.Instance
	}
	return failure
}

func (p *planner) report(c condition.Condition) { p.Conditions = append(p.Conditions, c) }

// ask returns the snapshot's answer. If it has none, the lookup is noted; if the
// read failed, that is reported.
func (p *planner) ask(lookup snapshot.Lookup) (snapshot.Answer, bool) {
	answer, answered := p.snap.Answers[lookup.Query]
	if !answered && !slices.ContainsFunc(p.Lookups, func(l snapshot.Lookup) bool { return l.Query == lookup.Query }) {
		p.Lookups = append(p.Lookups, lookup)
	} else if answer.Err != nil {
		p.report(condition.Failure(answer.Err))
	}
	return answer, answered && answer.Err == nil
}

func (p *planner) askAbout(topic snapshot.Topic, ref kube.Ref) (snapshot.Answer, bool) {
	return p.ask(snapshot.Lookup{Query: snapshot.Query{Topic: topic, Ref: ref}})
}

func (p *planner) askOf(topic snapshot.Topic, in components.Instance) (snapshot.Answer, bool) {
	return p.ask(snapshot.Lookup{Query: snapshot.Query{Topic: topic, Component: in.ID}})
}

// askMetadata is ask for an object as it is now, whoever owns it. It is nil if there is none.
func (p *planner) askMetadata(ref kube.Ref) (*metav1.ObjectMeta, bool) {
	if meta, read := p.snap.Exact[ref]; read {
		return meta, true
	}
	_, known := p.askAbout(snapshot.Metadata, ref)
	return nil, known
}

// Metadata and Binding make the planner a migrate.Cluster.
func (p *planner) Metadata(ref kube.Ref) *metav1.ObjectMeta {
	meta, _ := p.askMetadata(ref)
	return meta
}

func (p *planner) Binding(ref kube.Ref) *rbacv1.ClusterRoleBinding {
	answer, _ := p.askAbout(snapshot.Binding, ref)
	return answer.Binding
}
