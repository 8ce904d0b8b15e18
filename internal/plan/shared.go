package plan

import (
	"slices"

	"example.com/training-operator/internal/components"
	"example.com/training-operator/internal/kube"
)

// Every application of the charm has a manager, and they all write runs. The first one owns that CRD for as long as it lasts.

// otherManagers returns the applications besides this one that have a manager, going by its webhooks.
func (p *planner) otherManagers() (apps []components.App) {
	for ref, config := range p.snap.WebhookConfigs {
		app, labelled := components.AppOf(&config.ObjectMeta)
		if labelled && app != p.desired.App && config.Labels[components.ComponentLabel] == components.ManagerID && app.Owns(ref, &config.ObjectMeta) {
			apps = append(apps, app)
		}
	}
	return apps
}

// isAnotherManagers picks out a CRD of the manager's that another application keeps.
func (p *planner) isAnotherManagers(c *Component, step Step) bool {
	owner, labelled := components.AppOf(step.Live)
	return c.IsManager() && step.Ref.Kind == kube.CRD && labelled && slices.Contains(p.otherManagers(), owner)
}
