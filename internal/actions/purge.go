package actions

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/training-operator/internal/engine"
	"example.com/training-operator/internal/hook"
	"example.com/training-operator/internal/juju"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/plan"
	"example.com/training-operator/internal/runs"
	"example.com/training-operator/internal/snapshot"
)

// A purge deletes the CRDs that the application installed and nobody else uses.
type purge struct {
	*hook.Session
	engine     *engine.Engine
	deleteJobs bool
}

type purged struct {
	CRDs []string `result:"deleted-crds,yaml,omitempty"`
	Jobs *int     `result:"deleted-jobs"`
}

func purgeCRDs(ctx context.Context, s *hook.Session) (r purged, err error) {
	params, err := juju.ActionParams(ctx, s.Juju, struct {
		DeleteJobs bool `json:"delete-jobs"`
	}{})
	if err != nil {
		return r, err
	}
	p := purge{Session: s, deleteJobs: params.DeleteJobs}
	if p.engine, err = s.Engine(ctx); err != nil {
		return r, err
	}
	crds, err := p.engine.PurgeableCRDs(ctx)
	if err != nil {
		return r, err
	}
	total, err := p.count(ctx, crds...)
	if err != nil {
		return r, err
	}

	s.Juju.Progress(ctx, "removing the controllers")
	if err = p.engine.BeginPurge(ctx); err == nil {
		r.CRDs, err = p.delete(ctx, crds)
	}
	if err == nil {
		r.Jobs = &total
	}
	// This finds that a purge has begun, and says so in the status.
	if _, statusErr := s.Reconcile(ctx, plan.Request{}); err == nil {
		err = statusErr
	}
	return r, err
}

// count totals the users' objects, and refuses any unless delete-jobs is set.
func (p purge) count(ctx context.Context, crds ...*snapshot.CRD) (int, error) {
	total := 0
	var counts []string
	for _, crd := range crds {
		// A run is no job, and nobody could delete them all first.
		if crd.Name == runs.Kind.CRDName() {
			continue
		}
		before := total
		resource, group, _ := strings.Cut(crd.Name, ".")
		kind := kube.Kind{Group: group, Version: crd.Spec.Versions[0].Name, Resource: resource, Namespaced: true}
		err := kube.Search(ctx, p.Kube, kind, kube.Selector{}, func(object *metav1.PartialObjectMetadata) error {
			// A copy of one of the charm's objects is the user's.
			if kind.Name = object.Kind; !p.App().Owns(kind.Ref(object.Namespace, object.Name), &object.ObjectMeta) && !p.App().IsProbe(object.Name) {
				total++
			}
			return nil
		})
		if err != nil {
			return 0, err
		}
		if total > before {
			counts = append(counts, fmt.Sprintf("%s: %d", resource, total-before))
		}
	}
	if total > 0 && !p.deleteJobs {
		return 0, fmt.Errorf("jobs exist (%s); delete them first, or run again with delete-jobs=true", strings.Join(counts, ", "))
	}
	return total, nil
}

func (p purge) delete(ctx context.Context, crds []*snapshot.CRD) ([]string, error) {
	names := []string{}
	for _, crd := range crds {
		// A job may have come in since the first count.
		if _, err := p.count(ctx, crd); err != nil {
			return names, err
		}
		p.Juju.Progress(ctx, "deleting CRD "+crd.Name)
		if err := p.engine.PurgeCRD(ctx, crd); err != nil {
			return names, err
		}
		names = append(names, crd.Name)
	}
	terminating := errors.New("a CRD is still terminating; look for finalizers on its objects")
	return names, kube.Retry(ctx, 2*time.Minute, func(err error) bool { return errors.Is(err, terminating) }, func() error {
		left, err := p.Kube.ListMeta(ctx, kube.CRD, "", p.App().OwnerSelector())
		if i := slices.IndexFunc(names, func(name string) bool { return left[kube.CRD.Ref("", name)] != nil }); i >= 0 {
			return fmt.Errorf("%s: %w", names[i], terminating)
		}
		return err
	})
}
