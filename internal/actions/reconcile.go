package actions

import (
	"context"
	"errors"

	"training-operator/internal/juju"
	"training-operator/internal/reconcile"
)

func reconcileNow(ctx context.Context, s *reconcile.Session, results juju.Results) error {
	s.Juju.Progress(ctx, "reconciling")
	status, err := reconcileAndList(ctx, s, reconcile.Request{Reinstall: true}, results)
	if err == nil && status.State != juju.Active {
		return errors.New(status.String())
	}
	return err
}
