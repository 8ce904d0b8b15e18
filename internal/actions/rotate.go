package actions

import (
	"context"
	"fmt"
	"slices"

	"example.com/training-operator/internal/hook"
	"example.com/training-operator/internal/juju"
	"example.com/training-operator/internal/pki"
	"example.com/training-operator/internal/plan"
)

type rotated struct {
	*reconciled
	Components map[string]certificates `result:",inline"`
}

func rotateCertificates(ctx context.Context, s *hook.Session) (r rotated, err error) {
	params, err := juju.ActionParams(ctx, s.Juju, struct{ CA bool }{})
	if err != nil {
		return r, err
	}
	view, err := observe(ctx, s)
	if err != nil {
		return r, err
	}
	if source := view.OutsideSource(); source != "" {
		return r, fmt.Errorf("the serving certificates come from %s; have them issued again there", source)
	}
	var retire []string
	for _, c := range view.Running() {
		retire = append(retire, c.Store.Own().Fingerprints(params.CA)...)
	}

	s.Juju.Progress(ctx, "issuing certificates")
	if r.reconciled, err = reconcile(ctx, s, plan.Request{Retire: retire}); err != nil {
		return r, err
	}
	if view, err = observe(ctx, s); err != nil {
		return r, err
	}
	s.Juju.Progress(ctx, "checking what each pod serves")
	for _, c := range view.Running() {
		if done, err := servesNew(ctx, s, c, retire); err != nil {
			return r, err
		} else if !done {
			return r, fmt.Errorf("the %s does not serve a new certificate yet: %s", c.Title, r.Status)
		}
	}
	r.Components, err = describeCertificates(view)
	return r, err
}

func servesNew(ctx context.Context, s *hook.Session, c *plan.Component, retired []string) (bool, error) {
	want, pods := c.Store.Own().Leaf(), c.ReadyPods()
	if want == nil || slices.Contains(retired, pki.Fingerprint(want)) || len(pods) == 0 {
		return false, nil
	}
	if c.Ports.Webhook == 0 {
		return true, nil
	}
	for _, pod := range pods {
		if certs, err := servedBy(ctx, s, pod); err != nil || !certs[0].Equal(want) {
			return false, err
		}
	}
	return true, nil
}
