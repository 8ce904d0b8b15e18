// Package fleet_test runs the packed manager in its pod, beside the real Kueue and simulated GPUs.
// What needs no container is in tests/manager.
package fleet_test

import (
	"testing"

	"example.com/training-operator/tests/fleet"
	"example.com/training-operator/tests/harness"
	"example.com/training-operator/tests/sandbox"
)

func TestMain(m *testing.M) {
	sandbox.Main(m, sandbox.NeedTrainer, sandbox.NeedQueues, sandbox.NeedNodes, sandbox.NeedPrometheus, sandbox.NeedReleases)
}

const teamA = fleet.TeamA

func newFleet(t *testing.T) fleet.Fleet {
	w := harness.NewSlim(t).WithJujuExec()
	w.NeedTrainer()
	w.Load(sandbox.ImageKueue)
	return fleet.New(w)
}

func deploy(f fleet.Fleet, options ...string) {
	f.Deploy(harness.AppName, options...)
	f.AtRest()
	// Kueue's finalizers would keep its CRDs.
	f.T.Cleanup(func() { f.OK(f.App.Remove(f.Ctx)) })
}
