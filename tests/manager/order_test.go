package manager_test

import (
	"fmt"

	"github.com/stretchr/testify/require"

	"example.com/training-operator/tests/fleet"
	"example.com/training-operator/tests/harness"
)

// A job that lacks only room keeps its type from later jobs, and nothing else.
func testProtectedType(f rig) {
	f.Configure("node", "q: {namespaces: [team-a], quota: {cpu: 100, nvidia.com/gpu: {"+l4+": 16, "+h100+": 8}}}")
	nodes := f.NodesIn("rack-3")
	f.occupy(nodes[0], 1)
	release := f.occupy(nodes[1], 1)
	high := f.Queue(teamA, 1, 8, fleet.Selects(l4), fleet.Priority("high"))
	high.WaitsFor("room", "")
	low := f.Queue(teamA, 1, 1, fleet.Selects(l4), fleet.Priority("low"))
	high.Event("Protected")

	f.Start(teamA, 1, 1, fleet.Priority("low")).IsOn(h100)
	f.Submitted(f.NewJob("pytorchjob", harness.InNamespace(teamA), fleet.Priority("low"))).Runs(1)
	low.Waits()
	release()
	high.Runs(1)
	low.Runs(1)
}

// A job that must borrow is protected too. A later one still goes first if its deadline ends before the lender's job does.
func testBackfill(f rig) {
	f.Configure("", fleet.Entry("q", teamA, "4", "borrow: true"), fleet.Entry("lender", teamB, "4", "borrow: true", "max-time: 2h"))
	lenders := f.Start(teamB, 1, 4)
	high := f.Queue(teamA, 1, 8, fleet.Priority("high"))
	endless := f.Queue(teamA, 1, 2, fleet.Priority("low"))
	long := f.Queue(teamA, 1, 2, fleet.Priority("low"), harness.Deadline(3*3600))
	short := f.Start(teamA, 1, 2, fleet.Priority("low"), harness.Deadline(3600))
	short.Remove()
	lenders.Remove()
	high.Runs(1)
	endless.Waits()
	long.Waits()
	high.Remove()
	endless.Runs(1)
	long.Runs(1)
	f.Clear()

	// It has no quota of its own, and the only lender has the second type.
	f.Configure("", fleet.Entry("q", teamA, fleet.ByType(0, 0), "borrow: true"), fleet.Entry("lender", teamB, "{"+l4+": 8}", "borrow: true"))
	f.Submitted(f.WithRoles("tfjob", teamA, 1, map[string]int{"Chief": 1, "PS": 1, "Worker": 2})).Runs(4).IsOn(l4)
}

func testJudgedAgain(f rig) {
	f.twoNodes()
	limit := func(gpus int) {
		f.Put(fmt.Sprintf(`{apiVersion: v1, kind: LimitRange, metadata: {name: limits, namespace: team-a}, spec: {limits: [{type: Container, max: {nvidia.com/gpu: %d}}]}}`, gpus))
	}
	limit(4)
	j := f.Queue(teamA, 1, 8)
	j.WaitsFor("never-fits", "LimitRange")
	limit(8)
	j.Runs(1).Remove()

	large := f.Queue(teamA, 3, 8)
	large.WaitsFor("never-fits", "queue q has 16")
	f.Configure("node", fleet.Entry("q", teamA, "{"+l4+": 24}"))
	large.WaitsFor("never-fits", "the nodes that it may use have 16")
	f.AddGPUNodes(1, l4, "rack-3")
	require.Len(f.T, nodesOf(large.Runs(3)), 3)
	f.Clear()

	f.Set("placement=example.com/rak")
	f.says("lack the label example.com/rak of placement")
}

// Jobs that are set aside come back one by one, so that none overtakes a job that Kueue has passed over.
func testOrderIsKept(f rig) {
	f.Configure(inRacks, fleet.Entry("q", teamA, "{"+l4+": 16}"))
	running := f.Start(teamA, 2, 8)
	high := f.Queue(teamA, 2, 8, fleet.Priority("high"))
	for _, next := range []*fleet.Job{high, f.Send("trainjob", teamA, 2, 8).Queued(), f.Queue(teamA, 2, 8)} {
		running.Remove()
		running = next.Runs(2)
	}
}
