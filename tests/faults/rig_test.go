package faults_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/training-operator/internal/pki"
	"example.com/training-operator/tests/harness"
	"example.com/training-operator/tests/standin"
)

const (
	killedCode = 137
	// maxHooks is several for each request of the longest scenario.
	maxHooks = 400
)

// A rig is a world whose charm runs behind the proxy and under guard.
type rig struct {
	*harness.World
	faults *injector
	proxy  *proxy
	guard  *guard
}

func newRig(t *testing.T) *rig {
	r := &rig{World: harness.NewPreloaded(t), faults: &injector{}}
	r.faults.arm(nil, false)
	return r
}

func (r *rig) attach(app *standin.Application) {
	r.App, r.proxy, r.guard = app, route(r.World, app, r.faults), watch(r.World, app)
}

// deploy returns the error of a hook, so that the first ones can be disturbed too.
func (r *rig) deploy(options ...string) error {
	_, err := r.Model.Deploy(r.Ctx, harness.AppName, r.Charm, standin.DeployOptions{Trust: true, Config: harness.Options(options...), Prepare: r.attach})
	return err
}

// running deploys the charm and starts a job that must survive the test.
func (r *rig) running(options ...string) {
	r.step(r.deploy(options...))
	r.settle()
	r.startJob()
}

func (r *rig) startJob() {
	r.guard.jobs = append(r.guard.jobs, r.StartJob("pytorchjob"))
	r.guard.check()
}

func errOf[T any](_ T, err error) error { return err }

// step takes the outcome of some hooks, and checks the invariants.
func (r *rig) step(err error) {
	r.T.Helper()
	// A hook's exit code is judged below, along with those of actions.
	if !errors.As(err, new(*standin.HookError)) {
		require.NoError(r.T, err)
	}
	if r.proxy.inFlight.Load() > 0 {
		r.Until("the requests of a killed hook have ended", func() error { return harness.Want(r.proxy.inFlight.Load() == 0) })
	}
	var killed int64
	for _, run := range r.App.Runs() {
		if run.ExitCode == killedCode {
			killed++
		} else {
			require.Zero(r.T, run.ExitCode, "%s: %s", run.Name, run.Stderr)
		}
	}
	require.LessOrEqual(r.T, killed, r.proxy.kills.Load(), "a hook died that the proxy did not kill")
	r.guard.check()
}

// retry runs a killed hook again, as Juju does, and reports whether there was one.
func (r *rig) retry() bool {
	r.T.Helper()
	units := r.App.Units()
	i := slices.IndexFunc(units, func(u *standin.Unit) bool { return u.Status().State == "error" })
	if i >= 0 {
		r.step(errOf(units[i].Retry(r.Ctx)))
	}
	return i >= 0
}

// finish is step, and then retries until no unit is in error.
func (r *rig) finish(err error) {
	r.T.Helper()
	r.step(err)
	for hooks := 0; r.retry(); hooks++ {
		require.Less(r.T, hooks, maxHooks, "the retries make no progress")
	}
}

// settle requires that ordinary hooks make the charm active, and leave nothing
// to do. One may end in waiting on a slow machine, so it allows a few.
func (r *rig) settle() {
	r.T.Helper()
	for range 3 {
		if r.step(errOf(r.App.UpdateStatus(r.Ctx))); r.App.Status().State == "active" {
			break
		}
		r.T.Logf("an ordinary hook ended in %s", r.App.Status())
	}
	r.Active()
	r.Quiet()
	operator := r.Operator()
	store := pki.Store(operator.Secret().Data)
	require.True(r.T, store.Own().Leaf().Equal(operator.Served()), "the pods serve another certificate than the Secret's")
	for _, hook := range operator.Webhooks() {
		require.Equal(r.T, string(store.Bundle()), string(hook.ClientConfig.CABundle), hook.Name)
	}
	require.Positive(r.T, r.guard.handshakes.Load(), "the guard has judged no certificate")
}

func (r *rig) rotate(unit *standin.Unit) error {
	return errOf(unit.RunAction(r.Ctx, "rotate-certificates", harness.Params{"ca": true}))
}
