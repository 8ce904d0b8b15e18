package manager_test

import (
	"strings"

	"github.com/stretchr/testify/require"

	"example.com/training-operator/tests/fleet"
	"example.com/training-operator/tests/harness"
)

// One job fills its quota and one waits, while everything that either is booked by changes.
func testChanges(f rig) {
	f.Configure("", "q: {namespaces: [team-a], quota: {cpu: 100}}")
	running := f.Start(teamA, 2, 4, fleet.Selects(h100))
	stop := f.watchUsage(func(used usage) error { return used.atMost(teamA, 8) })
	defer stop()

	f.Configure("", fleet.Entry("q", teamA, "8"))
	f.Status("active", "moving queue q: 1 running job(s)")
	waiting := f.Queue(teamA, 2, 4)
	other := fleet.Entry("other", teamB, "8")
	for _, step := range []struct {
		placement string
		entries   []string
		says      string
	}{
		{"", []string{fleet.Entry("q", teamA, fleet.ByType(8, 0))}, "moving queue q"},
		{inRacks, []string{fleet.Entry("q", teamA, fleet.ByType(8, 0))}, "moving queue q"},
		{inRacks, []string{fleet.Entry("renamed", teamA, fleet.ByType(8, 0)), other}, "moving off ClusterQueue q"},
	} {
		f.Configure(step.placement, step.entries...)
		f.Status("active", step.says)
		running.Untouched()
		waiting.Waits()
	}
	f.atRest()

	// The manager gives the quota back, and the next job runs placed.
	running.End()
	running, waiting = waiting.Runs(2), f.Queue(teamA, 2, 4)
	f.Until("nothing is being moved", func() error {
		f.Hook()
		return harness.Want(!strings.Contains(f.App.Status().Message, "moving"), f.App.Status())
	})
	require.Equal(f.T, "other renamed", f.K("get", "clusterqueues", "-o=jsonpath={.items[*].metadata.name}"))

	// Back to one number and no placement, and the namespace moves away from a queue that still has a waiting job.
	f.Configure("", fleet.Entry("renamed", teamA+","+teamC, "8"), other)
	f.Status("active", "moving queue renamed")
	running.Untouched()
	waiting.Waits()
	running.End()
	running, waiting = waiting.Runs(2), f.Queue(teamA, 2, 4)
	leftBehind := f.Queue(teamC, 2, 4)
	f.Configure("", fleet.Entry("renamed", teamC, "8"), fleet.Entry("other", teamB+","+teamA, "8"))
	running.Untouched()
	waiting.Waits()
	running.End()
	leftBehind.Runs(2)
	running, waiting = waiting.Runs(2), f.Queue(teamA, 2, 4)
	stop()

	// With its queue removed, a waiting job starts as a new one would.
	f.Configure("", fleet.Entry("renamed", teamC, "8"))
	f.Status("active", "moving namespace team-a out of the queues")
	running.Untouched()
	waiting.Runs(2)
	f.Clear()
	f.Until("only the one queue is left", func() error {
		left := f.K("get", "clusterqueues,localqueues,resourceflavors,topologies", "-A", "-o=jsonpath={.items[*].metadata.name}")
		return harness.Want(left == "renamed default "+harness.AppName, left)
	})
}
