// Command charm is the charm's dispatch: Juju runs it once for each hook or action.
// A hook may start it again as the watcher.
package main

import (
	"context"
	"fmt"
	"os"
	"runtime/debug"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"

	"example.com/training-operator/internal/actions"
	"example.com/training-operator/internal/components"
	"example.com/training-operator/internal/hook"
	"example.com/training-operator/internal/juju"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/upstream"
	"example.com/training-operator/internal/watcher"
)

func main() {
	// client-go logs what it also returns, and Juju shows stderr as warnings.
	klog.SetLogger(logr.Discard())
	var err error
	if len(os.Args) > 1 && os.Args[1] == watcher.Command {
		err = watcher.Run(context.Background(), os.Args[2:], connect)
	} else {
		err = dispatch(context.Background())
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func connect() (*kube.Client, error) { return kube.Connect(os.Getenv("KUBECONFIG")) }

func dispatch(ctx context.Context) error {
	env, err := juju.ReadEnv(os.Getenv)
	if err != nil {
		return err
	}
	if env.Action == "" {
		// A quiet hook then ends before its first collection.
		debug.SetGCPercent(500)
	}
	// It loads beside the catalog.
	go func() { components.Builtin().Preload() }()
	catalog, err := upstream.Open(os.DirFS(env.CharmDir))
	if err != nil {
		return err
	}
	unit := hook.Unit{
		Env:      env,
		Juju:     juju.Tools{Run: juju.Exec},
		Registry: components.Builtin(),
		Catalog:  catalog,
		Connect:  connect,
		Now:      time.Now,
	}
	pod, woken := watcher.InCharmDir(env.Unit, env.CharmDir), os.Getenv(watcher.WokenVariable) != ""
	return unit.BesideWatcher(ctx, pod, woken, func(unit hook.Unit) error {
		if env.Action != "" {
			return actions.Run(ctx, unit)
		}
		return unit.Hook(ctx)
	})
}
