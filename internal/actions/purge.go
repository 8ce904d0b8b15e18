package actions

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"training-operator/internal/juju"
	"training-operator/internal/kube"
	"training-operator/internal/reconcile"
	"training-operator/internal/workload"
)

// A purge deletes the CRDs that the application installed and nobody else uses.
type purge struct {
	*reconcile.Session
	client     *kube.Client
	deleteJobs bool
}

type doomedCRD struct {
	meta *metav1.ObjectMeta
	kind kube.Kind
}

func purgeCRDs(ctx context.Context, s *reconcile.Session, results juju.Results) error {
	params, err := juju.ActionParams[struct {
		DeleteJobs bool `json:"delete-jobs"`
	}](ctx, s.Juju)
	if err != nil {
		return err
	}
	p := purge{Session: s, deleteJobs: params.DeleteJobs}
	if p.client, err = s.Connect(); err != nil {
		return err
	}
	crds, err := p.find(ctx)
	if err != nil {
		return err
	}
	total, err := p.count(ctx, crds...)
	if err != nil {
		return err
	}

	s.Juju.Progress(ctx, "removing the controllers")
	marker, err := s.Site().PurgeMarker()
	if err != nil {
		return err
	}
	// The marker goes first, or a hook after a cut-off purge would put everything back.
	if err := p.client.Apply(ctx, marker, nil, false); err != nil {
		return err
	}
	if err = s.TearDown(ctx, p.client, marker.Ref); err == nil {
		err = p.delete(ctx, crds, results)
	}
	if err == nil {
		results["deleted-jobs"] = fmt.Sprint(total)
	}
	// This finds the marker, and says so in the status.
	if _, statusErr := s.Reconcile(ctx, reconcile.Request{}); err == nil {
		err = statusErr
	}
	return err
}

func (p purge) find(ctx context.Context) ([]doomedCRD, error) {
	var crds []doomedCRD
	for _, component := range workload.Components {
		hooks, err := p.client.Meta(ctx, component.WebhookSets[0].Ref())
		if err != nil {
			return nil, err
		} else if hooks != nil && !p.Site().Owns(hooks) {
			continue
		}
		for _, packed := range component.PackedCRDs(p.Catalog) {
			crd, err := reconcile.ReadCRD(ctx, p.client, packed.Name)
			if err != nil {
				return nil, err
			}
			if crd != nil && p.Site().Owns(&crd.ObjectMeta) && crd.OtherProject(component, packed) == "" {
				resource, group, _ := strings.Cut(crd.Name, ".")
				crds = append(crds, doomedCRD{&crd.ObjectMeta, kube.Kind{Group: group, Version: crd.Spec.Versions[0].Name, Resource: resource}})
			}
		}
	}
	return crds, nil
}

// count totals the users' objects, and refuses any unless delete-jobs is set.
func (p purge) count(ctx context.Context, crds ...doomedCRD) (int, error) {
	total := 0
	var counts []string
	for _, crd := range crds {
		before := total
		err := kube.Each(ctx, p.client, crd.kind, "", func(object metav1.PartialObjectMetadata) bool {
			if !p.Site().Owns(&object.ObjectMeta) {
				total++
			}
			return true
		})
		if err != nil {
			return 0, err
		}
		if total > before {
			counts = append(counts, fmt.Sprintf("%s: %d", crd.kind.Resource, total-before))
		}
	}
	if total > 0 && !p.deleteJobs {
		return 0, fmt.Errorf("jobs exist (%s); delete them first, or run again with delete-jobs=true", strings.Join(counts, ", "))
	}
	return total, nil
}

func (p purge) delete(ctx context.Context, crds []doomedCRD, results juju.Results) error {
	var names []string
	defer func() { setYAML(results, "deleted-crds", names) }()
	for _, crd := range crds {
		// A job may have come in since the first count.
		if _, err := p.count(ctx, crd); err != nil {
			return err
		}
		p.Juju.Progress(ctx, "deleting CRD "+crd.meta.Name)
		if err := p.client.PurgeCRD(ctx, crd.meta); err != nil {
			return err
		}
		names = append(names, crd.meta.Name)
	}
	for deadline := time.Now().Add(2 * time.Minute); ; {
		left, err := p.client.ListMeta(ctx, kube.CRD, "", p.Site().OwnerSelector())
		stuck := slices.IndexFunc(names, func(name string) bool { return left[kube.CRD.Ref("", name)] != nil })
		if err != nil || stuck < 0 {
			return err
		}
		if time.Now().After(deadline) || kube.Sleep(ctx, 200*time.Millisecond) != nil {
			return fmt.Errorf("CRD %s is still terminating; look for finalizers on its objects", names[stuck])
		}
	}
}
