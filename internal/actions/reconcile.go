package actions

import (
	"context"
	"errors"

	"training-operator/internal/hook"
	"training-operator/internal/juju"
	"training-operator/internal/plan"
)

func reconcileNow(ctx context.Context, s *hook.Session, results juju.Results) error {
	s.Juju.Progress(ctx, "reconciling")
	status, err := reconcileAndList(ctx, s, plan.Request{Reinstall: true}, results)
	if err == nil && status.State != juju.Active {
		return errors.New(status.String())
	}
	return err
}
