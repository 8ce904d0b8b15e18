package plan

import (
	"errors"
	"slices"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"

	"example.com/training-operator/internal/components"
	"example.com/training-operator/internal/condition"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/migrate"
	"example.com/training-operator/internal/queues"
	"example.com/training-operator/internal/snapshot"
)

// A Component is one enabled component's share of a plan.
type Component struct {
	components.Instance
	// Controller is nil if it could not be read.
	*snapshot.Controller
	ExternalOwner *snapshot.Owner
	// Planned is set once its objects have been. Otherwise nothing of it is written or pruned.
	Planned bool
	// Ready is set once the wanted pods run, and one of them has been seen to reconcile.
	Ready bool
	Spec  components.Spec

	phase phase
	// unverified is set if only Verify stands between it and Ready.
	unverified bool
}

func (c *Component) condition(reason condition.Reason) condition.Condition {
	return condition.Condition{Reason: reason, Component: c.Instance}
}

func (p *planner) component(id string) *Component {
	if i := slices.IndexFunc(p.Components, func(c *Component) bool { return c.ID == id }); i >= 0 {
		return p.Components[i]
	}
	return nil
}

func (p *planner) planComponent(in components.Instance) *Component {
	c := &Component{Instance: in}
	answer, read := p.askOf(snapshot.ControllerOf, in)
	if !read {
		return c
	}
	c.Controller = answer.Controller
	if p.snap.Cluster.Minor < in.MinKubernetes {
		p.report(condition.Condition{Reason: condition.KubernetesTooOld, Component: in, Minor: p.snap.Cluster.Minor})
		return c
	}
	if c.ExternalOwner, read = p.externalOwner(in, c.Controller); !read {
		return c
	}
	if c.ExternalOwner != nil {
		p.planExternal(c)
		return c
	}
	// Nothing is installed on top of a component that cannot serve it.
	if c.Deployment == nil && slices.ContainsFunc(in.Requires, func(id string) bool { return p.component(id) == nil || !p.component(id).Planned }) {
		return c
	}
	c.phase = p.phaseOf(c)
	if err := p.specify(c); err != nil {
		p.report(failureOf(c, err))
		return c
	}
	if !p.checkNeeds(c) || !p.planCertificates(c) {
		return c
	}
	syncs := p.planLogs(c)
	steps, ok := p.planObjects(c)
	if !ok {
		return c
	}
	c.Planned, p.Steps = true, slices.Concat(p.Steps, steps, syncs)
	p.planExtras(c)
	if !slices.ContainsFunc(steps, func(s Step) bool { return s.Stage == Deployments }) && c.Deployment != nil {
		p.checkPods(c)
	}
	return c
}

// specify settles all that decides a component's objects, but for certificates and logs.
func (p *planner) specify(c *Component) (err error) {
	c.Spec = components.Spec{
		Image:          c.ImageIn(p.Renderer.Config),
		Annotations:    components.AnnotationsOf(c.Deployment),
		Withheld:       p.withheld(c),
		ReplacesOthers: slices.ContainsFunc(c.Running, migrate.StartedPod),
		MeshPolicy:     p.Relations.Meshed && (p.snap.Served[kube.AuthorizationPolicy] || p.snap.Unlisted[kube.AuthorizationPolicy] != nil),
		Scraped:        p.Relations.Scraped,
	}
	switch c.ID {
	case components.ManagerID:
		if err := p.specifyManager(c); err != nil {
			return err
		}
	case queues.ComponentID:
		c.Spec.Image = p.kueueImage(c)
	}
	p.learnFromFault(c)
	// A pod's token dies with its ServiceAccount. It would go on admitting jobs, and run none.
	if account := p.owned[c.Ref(kube.ServiceAccount, c.Account)]; account != nil && slices.ContainsFunc(c.Running, func(pod corev1.Pod) bool {
		return pod.DeletionTimestamp == nil && pod.CreationTimestamp.Before(&account.CreationTimestamp)
	}) {
		c.Spec.Restart = string(account.UID)
	}
	if p.desired.Restart {
		p.restart(c)
	}
	// Labels that cannot be read do not take the pods out of the mesh.
	if r := p.Relations; r.MeshLabels != nil || !r.Meshed && !r.MeshUnreadable {
		c.Spec.MeshLabels = r.MeshLabels
	}
	c.Spec.Settings, err = p.Renderer.Settings(c.Instance, !c.traits().NoRateFlags)
	return err
}

func (c *Component) traits() components.ImageTraits { return c.Spec.Traits(c.Spec.Image) }

func (p *planner) restart(c *Component) {
	c.Spec.Restart = p.history.Began.UTC().Format(time.RFC3339Nano)
}

// withheld returns the enabled kinds that some pod has no handler for. Their
// webhooks would fail, so they are left out until those pods are gone.
func (p *planner) withheld(c *Component) []string {
	var options []string
	live := p.snap.Webhooks(c.Instance)
	for _, hook := range p.desired.Catalog.Webhooks[c.ID] {
		option := p.Renderer.OptionOf(hook)
		registered := slices.ContainsFunc(live, func(h admissionv1.ValidatingWebhook) bool { return h.Name == hook.Name })
		unhandled := slices.ContainsFunc(c.Running, func(pod corev1.Pod) bool { return !components.Handles(pod.ObjectMeta, option) })
		// Other controllers' jobs must not be refused while this one's first pod is on its way.
		if _, own := c.KindOf(hook.Resource()); !own && len(c.ReadyPods()) == 0 {
			unhandled = true
		}
		if p.Renderer.Config.Enabled(option) && !registered && unhandled {
			options = append(options, option)
		}
	}
	return options
}

// planObjects returns the steps for what runs a component, or false if none may be taken.
func (p *planner) planObjects(c *Component) ([]Step, bool) {
	objects, err := p.Renderer.Render(c.Instance, c.Spec)
	crds, crdErr := p.Renderer.CRDs(c.Instance)
	if err = errors.Join(err, crdErr); err != nil {
		p.reportUnrendered(c, err)
		return nil, false
	}
	var steps []Step
	// stuck is the earliest stage with an object that later ones rest on, and that cannot be written.
	stuck, ok := Stages, true
	for _, object := range slices.Concat(objects, crds) {
		step, v := p.compare(object, c.stageOf(object.Ref))
		step.Component = c
		if p.isAnotherManagers(c, step) {
			continue
		}
		if v == differs && object.Kind == kube.CRD {
			// Another image may need the schema that cannot be applied.
			if v = p.checkCRD(c, step); v == foreign && c.Deployment != nil && c.runningImage() != c.Spec.Image {
				stuck = min(stuck, CRDs)
			}
		} else {
			p.reportVerdict(c.Instance, object.Ref, v)
		}
		switch {
		case v == differs:
			steps = append(steps, step)
		case v == upToDate:
		// A first installation starts whole or not at all, and a refresh must not run a controller on CRDs that are not its own.
		case v == foreign && p.owned[c.Ref(kube.Deployment, c.Base)] == nil, v == unknown && c.Deployment == nil:
			ok = false
		case step.Stage != Basics && step.Stage != CRDs:
			stuck = min(stuck, step.Stage)
		}
	}
	steps = slices.DeleteFunc(steps, func(s Step) bool { return s.Stage > stuck && s.Stage != CRDs })
	c.order(steps)
	return steps, ok && p.tryDeployment(c, steps)
}

// runningImage is empty if there is no Deployment.
func (c *Component) runningImage() string {
	if c.Deployment == nil {
		return ""
	}
	template := c.Deployment.Spec.Template
	return components.ImageOf(corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec})
}

// planExtras plans the user roles, and the objects of the component's own kinds once it can admit them.
func (p *planner) planExtras(c *Component) {
	roles, err := p.Renderer.UserRoles(c.Instance)
	resources, resourcesErr := p.Renderer.Resources(c.Instance)
	if err = errors.Join(err, resourcesErr); err != nil {
		c.Planned = false
		p.reportUnrendered(c, err)
		return
	}
	if c.ExternalOwner == nil {
		p.applyEach(c, c.Instance, Basics, roles)
	}
	// While a rollout is stuck, an earlier pod admits them.
	admits := c.ExternalOwner != nil || c.phase != rolling || len(c.ReadyPods()) > 0 && !c.Spec.ReplacesOthers
	switch {
	case !admits:
		for _, object := range resources {
			p.wanted[object.Ref] = true
		}
	case c.HasRuntimes():
		p.planRuntimes(c, resources)
	default:
		p.applyEach(c, c.Instance, Resources, resources)
	}
}
