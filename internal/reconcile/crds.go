package reconcile

import (
	"context"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"training-operator/internal/kube"
	"training-operator/internal/upstream"
	"training-operator/internal/workload"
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
