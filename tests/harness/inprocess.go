package harness

import (
	"context"
	"os"
	"time"

	"example.com/training-operator/internal/actions"
	"example.com/training-operator/internal/components"
	"example.com/training-operator/internal/hook"
	"example.com/training-operator/internal/juju"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/upstream"
	"example.com/training-operator/tests/standin"
)

// UnitFor returns what the packed program's main would make of a hook's environment, with another clock and no watcher.
func UnitFor(getenv func(string) string, tools standin.HookTools, now func() time.Time) (hook.Unit, error) {
	env, err := juju.ReadEnv(getenv)
	if err != nil {
		return hook.Unit{}, err
	}
	catalog, err := upstream.Open(os.DirFS(env.CharmDir))
	return hook.Unit{
		Env: env, Juju: juju.Tools{Run: juju.Runner(tools)}, Registry: components.Builtin(), Catalog: catalog, Now: now,
		Connect: func() (*kube.Client, error) { return kube.Connect(getenv("KUBECONFIG")) },
	}, err
}

// Dispatch runs a unit's hook or action.
func Dispatch(ctx context.Context, unit hook.Unit) error {
	if unit.Env.Action != "" {
		return actions.Run(ctx, unit)
	}
	return unit.Hook(ctx)
}
