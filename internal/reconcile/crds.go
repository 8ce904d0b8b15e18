package reconcile

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"training-operator/internal/kube"
	"training-operator/internal/upstream"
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

// A CRD is the little that the charm reads of a live one.
type CRD struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct{ Versions []struct{ Name string } }
	Status            struct{ StoredVersions []string }
}

// ReadCRD returns a live CRD, or nil.
func ReadCRD(ctx context.Context, client *kube.Client, name string) (*CRD, error) {
	return kube.Get[CRD](ctx, client, kube.CRD.Ref("", name))
}

// OtherProject names the project that the CRD belongs to, if it only shares
// its name with the packed one.
func (c *CRD) OtherProject(component *workload.Component, packed upstream.CRD) string {
	kind, _ := component.KindOf(c.Name)
	for _, version := range c.Spec.Versions {
		if !slices.Contains(packed.Versions, version.Name) {
			return kind.SharedWith
		}
	}
	return ""
}

// Check says why the packed CRD must not replace this one.
func (c *CRD) Check(component *workload.Component, packed upstream.CRD) error {
	if project := c.OtherProject(component, packed); project != "" {
		kind, _ := component.KindOf(c.Name)
		return blocked("CRD %s belongs to %s and is left alone; take %s out of job-kinds", c.Name, project, kind.Option)
	}
	for _, stored := range c.Status.StoredVersions {
		if !slices.Contains(packed.Versions, stored) {
			return blocked("CRD %s has stored version %s, which this revision would drop (it has %s); refresh to a revision that has it, or migrate the jobs and clear it from status.storedVersions",
				c.Name, stored, strings.Join(packed.Versions, ", "))
		}
	}
	return nil
}

// checkCRD reads a CRD whole, which is slow, only when it is about to be overwritten.
func (s *Session) checkCRD(ctx context.Context, w Write) error {
	if w.Ref.Kind != kube.CRD || w.live == nil {
		return nil
	}
	crd, err := ReadCRD(ctx, s.Kube, w.Ref.Name)
	if crd == nil {
		return err
	}
	for _, component := range workload.Components {
		for _, packed := range component.PackedCRDs(s.Catalog) {
			if packed.Name == crd.Name {
				return crd.Check(component, packed)
			}
		}
	}
	return nil
}

// awaitCRDs waits until the API server offers the CRDs that were just made,
// which can take it seconds. A controller that starts sooner exits.
func (s *Session) awaitCRDs(ctx context.Context, plan *Plan) error {
	for _, crd := range s.Catalog.CRDs {
		if !slices.ContainsFunc(plan.Writes, func(w Write) bool { return w.Verb == kube.Created && w.Ref == kube.CRD.Ref("", crd.Name) }) {
			continue
		}
		err := persist(ctx, 2*settleTime, mayPass, func() error {
			if found, err := s.Kube.Discoverable(ctx, crd.Name, crd.Versions[0]); found || err != nil {
				return err
			}
			return waiting("the API server does not offer CRD %s yet; see its conditions", crd.Name)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// checkPrerequisites looks for what the options need of the cluster.
func (s *Session) checkPrerequisites(ctx context.Context, o *Observation) error {
	for _, live := range o.Components {
		if s.kubeMinor < live.MinKubernetes {
			return blocked("%s needs Kubernetes 1.%d or later, and this is 1.%d; upgrade it, or take %s out of job-kinds",
				live.Title, live.MinKubernetes, s.kubeMinor, live.Kinds[0].Option)
		}
	}
	name := workload.PodGroupCRD(s.Config)
	if name == "" {
		return nil
	}
	crd, err := s.Kube.Meta(ctx, kube.CRD.Ref("", name))
	if crd == nil && err == nil {
		return blocked("gang-scheduler %s needs the PodGroup CRD %s; install that scheduler, or reset the option", s.Config.GangScheduler, name)
	}
	return err
}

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
