package reconcile

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"training-operator/internal/juju"
	"training-operator/internal/kube"
	"training-operator/internal/pki"
	"training-operator/internal/workload"
)

// OutsideSource names what supplies the serving certificates, or is empty if
// the charm does.
func (s *Session) OutsideSource() string {
	switch {
	case s.Config.TLSSecret != "":
		return "webhook-tls-secret " + s.Config.TLSSecret
	case s.wishes.HasIssuer:
		return "the certificates relation"
	}
	return ""
}

// planCertificates takes a component's certificates one step on. An outside
// certificate that cannot be used is a status, and the last good one stays.
func (r *run) planCertificates(ctx context.Context, live *Live, stamp string) (pki.Step, []juju.Status, error) {
	state := pki.State{Names: live.CertificateNames(), Stored: live.Store(), Bundles: live.Bundles(), Now: r.Now()}
	if live.Deployment != nil {
		state.InUse = append(state.InUse, workload.CertificateOf(live.Deployment.Spec.Template.ObjectMeta))
	}
	for _, pod := range live.Pods {
		state.InUse = append(state.InUse, workload.CertificateOf(pod.ObjectMeta))
	}
	goal := pki.Goal{Retire: r.request.Retire, Stamp: stamp, HoldOutside: r.OutsideSource() != ""}
	notes, err := r.findOutside(ctx, state, &goal)
	if err != nil {
		return pki.Step{}, nil, err
	}
	step, err := pki.Advance(state, goal)
	// While a renewal is with the provider, the certificate in service will do.
	if err == nil && goal.HoldOutside && goal.Outside == nil && len(notes) == 0 && !step.Outside {
		notes = append(notes, note(juju.Waiting, "waiting for a certificate from the certificates relation; the charm's own serves meanwhile"))
	}
	return step, notes, err
}

func (r *run) findOutside(ctx context.Context, state pki.State, goal *pki.Goal) ([]juju.Status, error) {
	var offered *pki.Chain
	switch {
	case r.Config.TLSSecret != "":
		secret, err := kube.Get[corev1.Secret](ctx, r.Kube, r.Site().Ref(kube.Secret, r.Config.TLSSecret))
		if secret == nil {
			return []juju.Status{note(juju.Blocked, "%s does not exist in namespace %s; create it, or reset the option", r.OutsideSource(), r.Env.Model)}, err
		}
		offered = new(pki.FromSecret(secret.Data))
	case r.wishes.HasIssuer:
		var err error
		if goal.Request, offered, err = pki.Ask(state, r.wishes.Issued); err != nil {
			return nil, err
		}
	}
	if offered == nil {
		return nil, nil
	}
	if err := offered.Check(state.Names.DNS, state.Now); err != nil {
		return []juju.Status{note(juju.Blocked, "cannot use %s: %v; have it issued again", r.OutsideSource(), err)}, nil
	}
	goal.Outside = offered
	return nil, nil
}
