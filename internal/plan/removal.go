package plan

import (
	"maps"
	"slices"

	"example.com/training-operator/internal/components"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/migrate"
	"example.com/training-operator/internal/snapshot"
	"example.com/training-operator/internal/upstream"
)

// Removal plans the deletion of all that the application applied, but for CRDs,
// objects in use, and those to spare. With keepCRDs it first gets Juju's labels
// off the CRDs, and where that fails it leaves the guard to stop Juju's clean-up.
func Removal(d Desired, s *snapshot.Snapshot, h History, keepCRDs bool, spare ...kube.Ref) *Plan {
	p := newPlanner(d, d.Config, s, h, s.Time)
	for _, ref := range spare {
		p.wanted[ref] = true
	}
	if keepCRDs && len(s.Sweepable) > 0 {
		p.planJujuLabels(s.Cluster.HasPolicies)
		if len(p.runnableSteps()) > 0 {
			return p.finish()
		}
		// Whatever the option says: nobody has asked for the jobs to go.
		p.Renderer.Config.ProtectCRDs = true
		p.planGuard()
	}
	// The manager would make the queues again for as long as it has its rights.
	p.planQueueObjects(!p.hasRights(d.App.Instance(d.Registry.Component(components.ManagerID))))
	doomed := p.unwanted()
	for _, c := range d.Registry.Components {
		if migrate.Replaces(c) {
			maps.Copy(doomed, migrate.Operator(d.App.Instance(c), p))
		}
	}
	p.delete(doomed)
	for _, c := range d.Registry.Components {
		if in := d.App.Instance(c); c.Finalizer.Name != "" && p.dormant(in) {
			p.planDeparted(in)
		}
	}
	return p.finish()
}

// Purgeable returns the CRDs that the application installed and nobody else
// uses. They are complete only if the plan has neither lookups nor conditions.
func Purgeable(d Desired, s *snapshot.Snapshot) (*Plan, []*snapshot.CRD) {
	p := newPlanner(d, d.Config, s, NewHistory(s.Time), s.Time)
	var crds []*snapshot.CRD
	for _, c := range d.Registry.Components {
		packed := slices.DeleteFunc(d.Catalog.CRDsOf(c.ID), func(crd upstream.CRD) bool { return p.owned[kube.CRD.Ref("", crd.Name)] == nil })
		if len(packed) == 0 || c.IsManager() && len(p.otherManagers()) > 0 {
			continue
		}
		if owner, known := p.ownerOf(d.App.Instance(c)); owner != nil || !known {
			continue
		}
		for _, crd := range packed {
			if answer, _ := p.askAbout(snapshot.WholeCRD, kube.CRD.Ref("", crd.Name)); answer.CRD != nil && OtherProject(c, crd, answer.CRD) == "" {
				crds = append(crds, answer.CRD)
			}
		}
	}
	return &p.Plan, crds
}

// Protection plans only to get Juju's labels off the CRDs.
func Protection(d Desired, s *snapshot.Snapshot, h History) *Plan {
	p := newPlanner(d, d.Config, s, h, s.Time)
	p.planJujuLabels(false)
	return p.finish()
}
