package plan

import (
	"cmp"
	"errors"
	"slices"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"example.com/training-operator/internal/components"
	"example.com/training-operator/internal/condition"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/manager/api"
	"example.com/training-operator/internal/queues"
)

// manifests/manager/webhooks.yaml has these only with ServesJobs and with ServesQueues.
const (
	jobPodWebhook = "job-pods.manager.charm.training-operator"
	queueWebhook  = "jobs.manager.charm.training-operator"
)

// planManager comes after the other components, since the manager acts on their jobs.
func (p *planner) planManager() {
	in := p.desired.App.Instance(p.desired.Registry.Component(components.ManagerID))
	if !p.installsManager(in) {
		p.planQueueObjects(true)
		return
	}
	settings, known := p.managerSettings()
	p.Renderer.Cluster.KueueGone = settings.KueueGone
	secret, digest, err := p.Renderer.ManagerSettings(in, settings)
	if err != nil {
		p.report(condition.Failure(err))
	}
	if known && err == nil {
		p.settingsDigest = digest
	}
	c := p.planComponent(in)
	p.Components = append(p.Components, c)
	p.wanted[p.desired.App.SettingsRef()] = true
	p.wanted[p.desired.App.ReportRef()] = true
	if c.Planned && p.settingsDigest != "" {
		p.applyEach(c, in, Files, []kube.Object{secret})
	}
	if c.Controller == nil {
		p.planQueueObjects(false)
		return
	}
	p.planQueueObjects(len(c.Running) == 0 || c.Report != nil && c.Report.Settings == digest)
	if c.Report != nil {
		p.reportFindings(*c.Report, settings)
	}
}

// installsManager has a first installation wait for the other controllers, so that storing the manager's program does not delay a job.
func (p *planner) installsManager(in components.Instance) bool {
	for _, meta := range p.owned {
		if meta.Labels[components.ComponentLabel] == in.ID {
			return true
		}
	}
	starting := len(p.Waiting) > 0 || slices.ContainsFunc(p.runnableSteps(), func(s Step) bool { return s.Stage == Deployments || s.Stage == Pods })
	// A ready pod may not be reachable yet. Its first job would then wait for the manager's webhook too, which is not either.
	starting = starting || slices.ContainsFunc(p.Components, p.awaitsTestJob)
	serves := func(c *Component) bool { return c.Planned && c.Controller != nil && len(c.ReadyPods()) > 0 }
	return !starting && slices.ContainsFunc(p.Components, serves)
}

// managerSettings reports whether all that they depend on could be read.
func (p *planner) managerSettings() (settings api.Settings, known bool) {
	cfg := p.Renderer.Config
	settings = api.Settings{
		WatchNamespace:  cfg.WatchNamespace,
		LostNodeTimeout: cfg.LostNodeTimeout,
		HangTimeout:     cfg.HangTimeout,
		JobRestarts:     cfg.JobRestarts,
		AvoidBadNodes:   cfg.AvoidBadNodes,
		KueueGone:       slices.Contains(p.departed, queues.ComponentID),
		LogTargets:      p.Relations.LogTargets,
		RunRetention:    cfg.RunRetention,
		TypeLabel:       cfg.GPUTypeLabel,
		HasKueue:        p.component(queues.ComponentID) != nil && p.snap.Served[queues.ClusterQueueKind],
	}
	for _, c := range p.Running() {
		for _, kind := range c.EnabledKinds(cfg) {
			if !kind.Internal {
				settings.Kinds = append(settings.Kinds, kind.Option)
			}
		}
	}
	if p.managesQueues() {
		kinds := slices.DeleteFunc(p.desired.Registry.QueuedKinds(cfg), func(kind kube.Kind) bool { return slices.Contains(p.notIntegrated, kind) })
		settings.Queues = &api.Queues{Spec: p.desired.App.QueueSpec(cfg), Kinds: kinds}
	}
	unread := slices.ContainsFunc(p.Components, func(c *Component) bool { return c.Controller == nil })
	return settings, !unread && p.snap.Unlisted[queues.ClusterQueueKind] == nil
}

// specifyManager is specify's part for the manager.
func (p *planner) specifyManager(c *Component) error {
	c.Spec.Unit = c.Unit
	c.Spec.Image = cmp.Or(c.Unit.Image, c.runningImage())
	if c.Spec.Image == "" {
		return condition.Condition{Reason: condition.NoUnitImage, Component: c.Instance, Object: c.Ref(kube.StatefulSet, c.App)}
	}
	c.Spec.Record(components.ImageTraits{Image: c.Spec.Image, Launch: components.Direct})
	c.Spec.ServesJobs = p.hasManagerWebhook(jobPodWebhook) || len(c.ReadyPods()) > 0
	// Until the manager can answer, its webhooks would refuse every queued job.
	c.Spec.ServesQueues = p.hasManagerWebhook(queueWebhook) || c.Report != nil && c.Report.Queues != nil
	return nil
}

func (p *planner) hasManagerWebhook(name string) bool {
	hooks := p.snap.Webhooks(p.desired.App.Instance(p.desired.Registry.Component(components.ManagerID)))
	return slices.ContainsFunc(hooks, func(hook admissionv1.ValidatingWebhook) bool { return hook.Name == name })
}

// checkReport judges a manager that leads: it is ready once it has put the settings into effect.
func (p *planner) checkReport(c *Component) {
	report := cmp.Or(c.Report, &api.Report{})
	failure := errors.New(report.Failure)
	changes := []time.Time{p.history.LastRepair, c.acquired()}
	if kueue := p.component(queues.ComponentID); kueue != nil && kueue.Controller != nil {
		changes = append(changes, kueue.acquired())
	}
	sinceChange := p.since(slices.MaxFunc(changes, time.Time.Compare))
	switch {
	case p.settingsDigest == "":
	case report.Settings == p.settingsDigest && report.Failure == "":
		c.Ready = true
	case report.Failure != "" && (sinceChange > SettleTime && len(p.Waiting) == 0 || kube.IsPolicyRefusal(failure) && sinceChange > reactionTime):
		p.report(condition.Condition{Reason: condition.ManagerFails, Component: c.Instance, Err: failure})
	case sinceChange < 2*SettleTime || len(p.Waiting) > 0 || p.since(p.history.Began) < reactionTime:
		p.wait(c.condition(condition.AwaitingManager))
	default:
		p.report(c.condition(condition.ManagerBehind))
	}
}

func (p *planner) reportFindings(report api.Report, settings api.Settings) {
	cfg := p.Renderer.Config
	deletesPods := cfg.LostNodeTimeout > 0 || cfg.JobRestarts > 0 || len(cfg.Placement) > 0
	if deletesPods && report.Outage != nil && report.Outage.Ended.IsZero() {
		p.report(condition.Condition{Reason: condition.MostNodesLost, Count: report.Outage.Unreachable})
	}
	if settings.Queues != nil && report.Queues != nil {
		p.reportQueues(*report.Queues)
	}
}
