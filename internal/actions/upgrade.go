package actions

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"example.com/training-operator/internal/hook"
	"example.com/training-operator/internal/jobs"
	"example.com/training-operator/internal/jobs/explain"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/plan"
	"example.com/training-operator/internal/snapshot"
)

type upgradeCheck struct {
	Health string   `result:"health"`
	Safe   bool     `result:"safe"`
	Risks  []string `result:"risks,yaml"`
	*inventory
}

// An inventory is what a refresh will meet. Jobs are no risk: their pods run on through it.
type inventory struct {
	Running    int                 `result:"running-jobs"`
	Unfinished int                 `result:"unfinished-jobs"`
	Total      int                 `result:"total-jobs"`
	Versions   map[string][]string `result:"stored-versions,yaml"`
}

func preUpgradeCheck(ctx context.Context, s *hook.Session) (upgradeCheck, error) {
	r := upgradeCheck{Health: "ok"}
	d, err := diagnoseBut(ctx, s, nodesLink)
	if err != nil {
		r.Health, r.Risks = err.Error(), []string{err.Error()}
	}
	if d.view != nil {
		if r.inventory, err = countJobs(ctx, s); err != nil {
			return r, err
		}
		more, err := d.upgradeRisks(ctx, r.Versions)
		if err != nil {
			return r, err
		}
		r.Risks = append(r.Risks, slices.DeleteFunc(more, func(risk string) bool { return strings.Contains(r.Health, risk) })...)
	}
	if r.Safe = len(r.Risks) == 0; !r.Safe {
		return r, fmt.Errorf("a refresh is not safe: %s", strings.Join(r.Risks, "; "))
	}
	return r, nil
}

// countJobs counts those of disabled kinds too.
func countJobs(ctx context.Context, s *hook.Session) (*inventory, error) {
	cluster, err := openJobs(ctx, s)
	if err != nil {
		return nil, err
	}
	list, err := explain.ListJobs(ctx, cluster, jobs.Filter{}, 0)
	if err != nil {
		return nil, err
	}
	by := list.ByState
	return &inventory{by[jobs.Running] + by[jobs.Restarting], list.Jobs - by[jobs.Succeeded] - by[jobs.Failed], list.Jobs, map[string][]string{}}, nil
}

// upgradeRisks also notes the versions in which each CRD's objects are stored.
func (d *diagnosis) upgradeRisks(ctx context.Context, stored map[string][]string) (risks []string, err error) {
	if risks, err = d.strandedJobs(ctx); err != nil {
		return nil, err
	}
	for _, c := range d.view.Running() {
		for _, packed := range d.Catalog.CRDsOf(c.ID) {
			crd, err := kube.Get[snapshot.CRD](ctx, d.Kube, kube.CRD.Ref("", packed.Name))
			if err != nil {
				return nil, err
			}
			if crd == nil || plan.OtherProject(c.Component, packed, crd) != "" {
				continue
			}
			stored[crd.Name] = crd.Status.StoredVersions
			if found := plan.CheckCRD(c.Instance, packed, crd); found != nil {
				risks = append(risks, d.Status().Of(*found).Message)
			}
		}
	}
	var sweepable []string
	for _, ref := range d.view.Snapshot.Sweepable.DeletionOrder() {
		sweepable = append(sweepable, ref.Name)
	}
	if len(sweepable) > 0 {
		risks = append(risks, "Juju would try to delete these CRDs with the application: "+strings.Join(sweepable, ", ")+"; "+runReconcile)
	}
	if slices.ContainsFunc(pendingChanges(d.view), func(step plan.Step) bool { return step.Op != plan.RemoveJujuLabels }) {
		risks = append(risks, "changes are pending; see the diff action, then "+runReconcile)
	}
	return risks, nil
}
