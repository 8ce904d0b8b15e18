package harness

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"time"

	"github.com/stretchr/testify/require"

	"training-operator/internal/juju"
	"training-operator/internal/kube"
	"training-operator/internal/reconcile"
	"training-operator/internal/upstream"
	"training-operator/tests/standin"
)

// HookAt reconciles with the clock moved, and returns the status. The packed
// charm has no way to move its clock, so this runs the same code in the test's
// process, as a leader without relations. Certificates are issued an hour
// back, so the clock must not be moved further than that if they are to be valid.
func (w *World) HookAt(now time.Time) standin.Status {
	w.T.Helper()
	dir := filepath.Join(w.WorkDir, Unique("charm"))
	require.NoError(w.T, w.CharmFiles().WriteDir(dir))
	tools := func(_ context.Context, _ []byte, tool string, _ ...string) ([]byte, error) {
		switch tool {
		case "config-get":
			return json.Marshal(w.App.Settings())
		case "is-leader":
			return []byte("true"), nil
		}
		return nil, nil
	}
	unit := reconcile.Unit{
		Env:     juju.Env{Hook: "update-status", App: w.App.Name, Unit: w.App.Leader().Name, Model: w.Model.Name, ModelUUID: w.Model.UUID},
		Juju:    juju.Tools{Run: tools},
		Catalog: Must(upstream.Open(os.DirFS(dir))),
		Connect: func() (*kube.Client, error) { return kube.Connect(w.Kubeconfig) },
		Now:     func() time.Time { return now },
	}
	outcome := Must(Must(unit.Open(w.Ctx)).Reconcile(w.Ctx, reconcile.Request{}))
	return standin.Status{State: string(outcome.Status.State), Message: outcome.Status.Message}
}
