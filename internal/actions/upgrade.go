package actions

import (
	"context"
	"fmt"
	"strings"

	"training-operator/internal/juju"
	"training-operator/internal/reconcile"
)

func preUpgradeCheck(ctx context.Context, s *reconcile.Session, results juju.Results) error {
	var risks []string
	results["health"] = "ok"
	d, err := runChecks(ctx, s, juju.Results{})
	if err != nil {
		results["health"] = err.Error()
		risks = append(risks, err.Error())
	}
	if d.seen != nil {
		more, err := d.upgradeRisks(ctx, results)
		if err != nil {
			return err
		}
		risks = append(risks, more...)
	}
	results["safe"] = fmt.Sprint(len(risks) == 0)
	setYAML(results, "risks", risks)
	if len(risks) > 0 {
		return fmt.Errorf("a refresh is not safe: %s", strings.Join(risks, "; "))
	}
	return nil
}

func (d *diagnosis) upgradeRisks(ctx context.Context, results juju.Results) ([]string, error) {
	jobs, err := takeCensus(ctx, d.Session)
	if err != nil {
		return nil, err
	}
	// They are no risk: their pods run on through a refresh.
	results["running-jobs"] = fmt.Sprint(jobs.ByState["running"] + jobs.ByState["restarting"])
	results["total-jobs"] = fmt.Sprint(jobs.Jobs)

	var risks []string
	stored := map[string][]string{}
	for _, live := range d.seen.Running() {
		for _, packed := range live.PackedCRDs(d.Catalog) {
			crd, err := reconcile.ReadCRD(ctx, d.Kube, packed.Name)
			if err != nil {
				return nil, err
			}
			if crd == nil || crd.OtherProject(live.Component, packed) != "" {
				continue
			}
			stored[crd.Name] = crd.Status.StoredVersions
			if err := crd.Check(live.Component, packed); err != nil {
				risks = append(risks, err.Error())
			}
		}
	}
	setYAML(results, "stored-versions", stored)
	if crds := d.seen.Sweepable(); len(crds) > 0 {
		risks = append(risks, "Juju would delete these CRDs with the application: "+strings.Join(crds, ", ")+"; "+runReconcile)
	}
	if d.plan != nil && len(d.plan.Writes)+len(d.plan.Prunes) > 0 {
		risks = append(risks, "changes are pending; see the diff action, then "+runReconcile)
	}
	return risks, nil
}
