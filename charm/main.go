// Command charm is the charm's dispatch: Juju runs it once for each hook or action.
package main

import (
	"context"
	"fmt"
	"os"
	"runtime/debug"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"

	"training-operator/internal/actions"
	"training-operator/internal/hook"
	"training-operator/internal/juju"
	"training-operator/internal/kube"
	"training-operator/internal/upstream"
	"training-operator/internal/workload"
)

func main() {
	// client-go logs what it also returns, and Juju shows stderr as warnings.
	klog.SetLogger(logr.Discard())
	if err := dispatch(context.Background()); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func dispatch(ctx context.Context) error {
	env, err := juju.ReadEnv(os.Getenv)
	if err != nil {
		return err
	}
	catalog, err := upstream.Open(os.DirFS(env.CharmDir))
	if err != nil {
		return err
	}
	unit := hook.Unit{
		Env:      env,
		Juju:     juju.Tools{Run: juju.Exec},
		Registry: workload.Builtin(),
		Catalog:  catalog,
		Connect:  func() (*kube.Client, error) { return kube.Connect(os.Getenv("KUBECONFIG")) },
		Now:      time.Now,
	}
	if env.Action != "" {
		return actions.Run(ctx, unit)
	}
	// A quiet hook then ends before its first collection.
	debug.SetGCPercent(300)
	return unit.Hook(ctx)
}
