package actions

import (
	"context"
	"fmt"
	"slices"

	"training-operator/internal/juju"
	"training-operator/internal/pki"
	"training-operator/internal/reconcile"
)

func rotateCertificates(ctx context.Context, s *reconcile.Session, results juju.Results) error {
	params, err := juju.ActionParams[struct{ CA bool }](ctx, s.Juju)
	if err != nil {
		return err
	}
	o, err := observe(ctx, s)
	if err != nil {
		return err
	}
	if source := s.OutsideSource(); source != "" {
		return fmt.Errorf("the serving certificates come from %s; have them issued again there", source)
	}
	var retire []string
	for _, live := range o.Running() {
		own := live.Store().Own()
		certs := pki.Parse(own.Cert)
		if params.CA {
			certs = append(certs, pki.Parse(own.CA)...)
		}
		for _, cert := range certs {
			retire = append(retire, pki.Fingerprint(cert))
		}
	}

	s.Juju.Progress(ctx, "issuing certificates")
	status, err := reconcileAndList(ctx, s, reconcile.Request{Retire: retire}, results)
	if err != nil {
		return err
	}
	if o, err = observe(ctx, s); err != nil {
		return err
	}
	s.Juju.Progress(ctx, "checking what each pod serves")
	for _, live := range o.Running() {
		if done, err := servesNew(ctx, s, live, retire); err != nil {
			return err
		} else if !done {
			return fmt.Errorf("the %s does not serve a new certificate yet: %s", live.Title, status)
		}
	}
	return describeCertificates(s, o, results)
}

func servesNew(ctx context.Context, s *reconcile.Session, live *reconcile.Live, retired []string) (bool, error) {
	want, pods := live.Store().Own().Leaf(), live.ReadyPods()
	if want == nil || slices.Contains(retired, pki.Fingerprint(want)) || len(pods) == 0 {
		return false, nil
	}
	for _, pod := range pods {
		if certs, err := servedBy(ctx, s, pod); err != nil || !certs[0].Equal(want) {
			return false, err
		}
	}
	return true, nil
}
