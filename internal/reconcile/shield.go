package reconcile

import (
	"context"
	"fmt"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"training-operator/internal/kube"
	"training-operator/internal/workload"
)

// Juju's admission webhook puts these labels on what a charm writes, and
// remove-application deletes whatever has them.
const (
	jujuCreatedBy = "app.juju.is/created-by"
	jujuModelName = "model.juju.is/name"
	jujuModelID   = "model.juju.is/id"
	jujuManagedBy = "app.kubernetes.io/managed-by"
)

// listSweepable finds the CRDs that Juju would delete along with the application.
func listSweepable(ctx context.Context, client *kube.Client, site workload.Site) (kube.Inventory, error) {
	crds, err := client.ListMeta(ctx, kube.CRD, "", jujuCreatedBy+"="+site.App)
	maps.DeleteFunc(crds, func(_ kube.Ref, crd *metav1.ObjectMeta) bool {
		// Older models match on the application's name alone.
		model := crd.Labels[jujuModelName]
		return model != "" && model != site.Model
	})
	return crds, err
}

// Sweepable names the CRDs that remove-application would delete right now.
func (o *Observation) Sweepable() []string {
	var names []string
	for ref := range o.sweepable {
		names = append(names, ref.Name)
	}
	slices.Sort(names)
	return names
}

// shield takes Juju's labels off a CRD. That takes two patches: the webhook
// still sees, and labels, the one that opts the CRD out of it.
func shield(ctx context.Context, client *kube.Client, ref kube.Ref, crd *metav1.ObjectMeta) error {
	keep := map[string]*string{}
	for key, value := range workload.KeepLabels {
		if crd.Labels[key] != value {
			keep[key] = &value
		}
	}
	if len(keep) > 0 {
		if _, err := client.Relabel(ctx, ref, keep); err != nil {
			return err
		}
	}
	crd, err := client.Relabel(ctx, ref, map[string]*string{jujuCreatedBy: nil, jujuModelName: nil, jujuModelID: nil, jujuManagedBy: nil})
	if err == nil && crd.Labels[jujuCreatedBy] != "" {
		return fmt.Errorf("cannot keep Juju's labels off %s, so remove-application would delete its jobs; remove the label %s with kubectl", ref, jujuCreatedBy)
	}
	return err
}

// shieldAll returns what it changed, and goes on past a failure.
func shieldAll(ctx context.Context, client *kube.Client, crds kube.Inventory) (changes []kube.Change, failure error) {
	for ref, crd := range crds {
		if err := shield(ctx, client, ref, crd); err != nil {
			failure = err
			continue
		}
		changes = append(changes, kube.Change{Verb: kube.Mended, Ref: ref, Fields: []string{"Juju's clean-up labels"}})
	}
	return changes, failure
}

// shieldOnly is the one write that goes ahead even when the options are bad:
// removing the blocked application would otherwise cost every job.
func shieldOnly(ctx context.Context, client *kube.Client, site workload.Site) ([]kube.Change, error) {
	crds, err := listSweepable(ctx, client, site)
	if err != nil {
		return nil, err
	}
	return shieldAll(ctx, client, crds)
}
