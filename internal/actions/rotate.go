package actions

import (
	"context"
	"fmt"
	"slices"

	"training-operator/internal/hook"
	"training-operator/internal/juju"
	"training-operator/internal/pki"
	"training-operator/internal/plan"
)

func rotateCertificates(ctx context.Context, s *hook.Session, results juju.Results) error {
	params, err := juju.ActionParams[struct{ CA bool }](ctx, s.Juju)
	if err != nil {
		return err
	}
	view, err := observe(ctx, s)
	if err != nil {
		return err
	}
	if source := view.OutsideSource(); source != "" {
		return fmt.Errorf("the serving certificates come from %s; have them issued again there", source)
	}
	var retire []string
	for _, c := range view.Running() {
		own := c.Store.Own()
		certs := pki.Parse(own.Cert)
		if params.CA {
			certs = append(certs, pki.Parse(own.CA)...)
		}
		for _, cert := range certs {
			retire = append(retire, pki.Fingerprint(cert))
		}
	}

	s.Juju.Progress(ctx, "issuing certificates")
	status, err := reconcileAndList(ctx, s, plan.Request{Retire: retire}, results)
	if err != nil {
		return err
	}
	if view, err = observe(ctx, s); err != nil {
		return err
	}
	s.Juju.Progress(ctx, "checking what each pod serves")
	for _, c := range view.Running() {
		if done, err := servesNew(ctx, s, c, retire); err != nil {
			return err
		} else if !done {
			return fmt.Errorf("the %s does not serve a new certificate yet: %s", c.Title, status)
		}
	}
	return describeCertificates(view, results)
}

func servesNew(ctx context.Context, s *hook.Session, c *plan.Component, retired []string) (bool, error) {
	want, pods := c.Store.Own().Leaf(), c.ReadyPods()
	if want == nil || slices.Contains(retired, pki.Fingerprint(want)) || len(pods) == 0 {
		return false, nil
	}
	for _, pod := range pods {
		if c.Ports.Webhook == 0 {
			break
		}
		if certs, err := servedBy(ctx, s, pod); err != nil || !certs[0].Equal(want) {
			return false, err
		}
	}
	return true, nil
}
