package reconcile

import (
	"context"

	"golang.org/x/sync/errgroup"

	"training-operator/internal/juju"
	"training-operator/internal/kube"
)

// A stage orders writes. Those of one stage go out together.
type stage int

const (
	// claim is a component's ClusterRole: of two applications that start at
	// once, only one can create it.
	claim stage = iota
	basics
	earlyWebhooks
	secrets
	// webhooks precede the CRDs, so that no job gets in unchecked.
	webhooks
	// files name the Pebble identity, so they wait until its key is stored.
	files
	crds
	deployments
	runtimes
	// later is for what is wanted but cannot be applied yet.
	later
)

func (c *componentPlan) stageOf(ref kube.Ref) stage {
	switch ref.Kind {
	case kube.ClusterRole:
		if ref.Name == c.ClusterRole {
			return claim
		}
	case kube.ConfigMap:
		return files
	case kube.Secret:
		return secrets
	case kube.ValidatingWebhooks, kube.MutatingWebhooks:
		// An unannounced CA must be trusted before a pod can load its
		// certificate. cert-controller sees to that, and would undo an earlier write.
		if c.spec.Certificates.Abrupt && !c.HasCertController {
			return earlyWebhooks
		}
		return webhooks
	case kube.CRD:
		return crds
	case kube.Deployment:
		return deployments
	case kube.ClusterRuntime:
		if c.phase == rolling {
			return later
		}
		return runtimes
	}
	return basics
}

// exclusive picks out the writes that must not overwrite what another leader,
// or cert-controller, wrote after the plan was made.
func (w Write) exclusive() bool {
	return w.stage == claim || w.stage == secrets || w.stage == earlyWebhooks || w.stage == webhooks
}

func (r *run) apply(ctx context.Context, plan *Plan) error {
	if err := r.confirmLeader(ctx); err != nil {
		return err
	}
	r.announce(ctx, note(juju.Maintenance, "applying Kubernetes objects"))
	for current := range later {
		if current == deployments {
			if err := r.awaitCRDs(ctx, plan); err != nil {
				return err
			}
		}
		var group errgroup.Group
		for _, w := range plan.Writes {
			if w.stage == current {
				group.Go(func() error { return r.write(ctx, w) })
			}
		}
		if err := group.Wait(); err != nil {
			return err
		}
	}
	for _, ref := range plan.Prunes.DeletionOrder() {
		if ref == meshRecord(r.Site()) {
			if err := r.undoMeshLabels(ctx); err != nil {
				return err
			}
		}
		if err := r.delete(ctx, ref, plan.Prunes); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) write(ctx context.Context, w Write) error {
	apply := func() error { return r.Kube.Apply(ctx, w.Object, w.live, w.exclusive()) }
	var err error
	if w.stage == runtimes {
		// Trainer's pod is ready a moment before its Service leads to it.
		err = persist(ctx, settleTime, kube.IsWebhookFailure, apply)
	} else {
		err = apply()
	}
	if err == nil {
		r.record(ctx, w.Change)
	}
	return err
}

func (r *run) delete(ctx context.Context, ref kube.Ref, from kube.Inventory) error {
	existed, err := r.Kube.Delete(ctx, ref, from[ref])
	if err != nil {
		return err
	}
	r.deleted[from[ref].UID] = true
	if existed {
		r.record(ctx, kube.Change{Verb: kube.Deleted, Ref: ref})
	}
	return nil
}
