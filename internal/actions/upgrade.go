package actions

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"training-operator/internal/hook"
	"training-operator/internal/juju"
	"training-operator/internal/kube"
	"training-operator/internal/plan"
	"training-operator/internal/snapshot"
)

func preUpgradeCheck(ctx context.Context, s *hook.Session, results juju.Results) error {
	var risks []string
	results["health"] = "ok"
	d, err := runChecks(ctx, s, juju.Results{})
	if err != nil {
		results["health"] = err.Error()
		risks = append(risks, err.Error())
	}
	if d.view != nil {
		more, err := d.upgradeRisks(ctx, results)
		if err != nil {
			return err
		}
		risks = append(risks, slices.DeleteFunc(more, func(risk string) bool { return strings.Contains(results["health"], risk) })...)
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

	unfinished := 0
	for _, count := range jobs.Unfinished {
		unfinished += count
	}
	results["unfinished-jobs"] = fmt.Sprint(unfinished)

	var risks []string
	stranded, err := d.strandedJobs(ctx)
	if err != nil {
		return nil, err
	}
	for _, found := range stranded {
		risks = append(risks, d.Status().Of(found).Message)
	}
	stored := map[string][]string{}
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
	setYAML(results, "stored-versions", stored)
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
