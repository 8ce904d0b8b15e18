package manager_test

import (
	"fmt"
	"time"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"example.com/training-operator/internal/queues"
	"example.com/training-operator/tests/fleet"
	"example.com/training-operator/tests/harness"
	"example.com/training-operator/tests/sandbox"
	"example.com/training-operator/tests/standin"
)

func testReasons(f rig) {
	entries := func(more ...string) []string {
		return []string{fleet.Entry("q", teamA, fleet.ByType(8, 4), "max-time: 2h"), fleet.Entry("lender", teamB, "4", "borrow: true"), fleet.Entry("borrower", teamC, "0", append(more, "borrow: true")...)}
	}
	f.Configure("", entries()...)
	holder, l4Holder := f.Start(teamA, 2, 4), f.Start(teamA, 1, 4)
	tooLarge := f.Queue(teamA, 5, 8)
	second := f.Queue(teamA, 1, 8)
	first := f.Queue(teamA, 1, 8, fleet.Priority("high"), fleet.Selects(h100))
	otherType := f.Queue(teamA, 1, 1, fleet.Selects("A100"))
	misspelt := f.Send("pytorchjob", teamA, 1, 1, fleet.Priority("hihg"))
	foreign := f.Send("trainjob", teamA, 1, 1, harness.Label(queues.NameLabel, "user-queue"))

	remedies := map[string]bool{}
	for _, c := range []struct {
		job                    *fleet.Job
		reason, says, position string
	}{
		{first, "quota", "asks for 8 GPUs; queue q has 0 of its 8 of type " + h100 + " free", "1"},
		{tooLarge, "never-fits", "asks for 40 GPUs; queue q has 8", ""},
		{misspelt, "unknown-priority", `"hihg"`, ""},
		{foreign, "unknown-queue", `"user-queue"`, ""},
	} {
		result := c.job.WaitsFor(c.reason, c.says)
		require.Equal(f.T, c.position, result.Get("position"))
		remedies[result.Get("remedy")] = true
	}
	require.Len(f.T, remedies, 4)
	otherType.WaitsFor("never-fits", "selects the type A100, of which queue q has none")

	// Each job ahead may run for its whole max-time.
	for i, j := range []*fleet.Job{first, second} {
		result := j.WaitsFor("quota", "")
		require.Equal(f.T, []string{"q", fmt.Sprint(i + 1)}, []string{result.Get("queue"), result.Get("position")})
		require.Equal(f.T, []string{holder.GetName(), l4Holder.GetName()}[:i+1], f.Names(result.Get("holders")))
		started := holder.Workload().Condition("Admitted").LastTransitionTime
		require.WithinDuration(f.T, started.Add(time.Duration(i+1)*2*time.Hour), harness.Must(time.Parse(time.RFC3339, result.Get("starts-by"))), time.Second)
	}
	listed := f.Run("list-jobs", harness.Params{"namespace": teamA})
	require.Equal(f.T, "4", listed.Get("stuck"))
	require.Equal(f.T, map[string]any{"quota": "2", "never-fits": "2", "unknown-priority": "1", "unknown-queue": "1"}, listed.Results["by-waiting-for"])

	outside := f.Start(f.Jobs, 1, 1)
	listed = f.Run("list-queues", nil)
	var rows map[string]struct {
		GPUs        map[string]struct{ Quota, Used, Waiting int }
		LongestWait string `json:"longest-wait"`
	}
	require.NoError(f.T, yaml.Unmarshal([]byte(listed.Get("queues")), &rows))
	require.Equal(f.T, map[string]struct{ Quota, Used, Waiting int }{h100: {8, 8, 8}, l4: {4, 4, 0}, "any": {0, 0, 8}}, rows["q"].GPUs)
	require.NotEmpty(f.T, rows["q"].LongestWait)
	require.ElementsMatch(f.T, []string{outside.GetName(), foreign.GetName()}, f.Names(listed.Get("unqueued.jobs")))

	f.K("-n", teamA, "patch", "workload", first.Workload().Name, "--type=merge", `-p={"spec": {"active": false}}`)
	f.Paste(first.WaitsFor("held", "active: false").Get("remedy"))
	first.WaitsFor("quota", "")

	borrowing := f.Start(teamC, 1, 4)
	owner := f.Start(teamB, 1, 4)
	require.Equal(f.T, []string{owner.GetName()}, f.Names(borrowing.WaitsFor("preempted", "no fault of it").Get("holders")))
	f.Configure("", entries("hold: true")...)
	borrowing.WaitsFor("held", "Queue borrower is on hold")
	owner.Remove()
	f.Configure("", entries("max-time: 2s")...)
	require.Contains(f.T, borrowing.WaitsFor("time-limit", "has used up its time").Get("remedy"), "delete workload.kueue.x-k8s.io ")
}

func testRoom(f rig) {
	f.Configure("node", fleet.Entry("q", teamA, "{"+h100+": 64}"))
	holder := f.Start(teamA, 1, 4)
	require.Equal(f.T, []string{holder.GetName()}, f.Names(f.Queue(teamA, 5, 8).WaitsFor("room", "the nodes have no room").Get("holders")))
	f.Queue(teamA, 1, 16).WaitsFor("never-fits", "16 GPUs in one pod; the largest node that it may use has 8")
	f.Queue(teamA, 6, 8).WaitsFor("never-fits", "asks for 48 GPUs; the nodes that it may use have 40")
}

// What diff foretells then happens.
func testForecast(f rig) {
	f.Configure("", fleet.Entry("q", teamA, "8"))
	running := f.Start(teamA, 2, 4, fleet.Selects(h100))
	fits, tooLarge, later := f.Queue(teamA, 1, 8), f.Queue(teamA, 3, 8), f.Queue(teamA, 1, 8)
	entries := fleet.Entry("q", teamA, fleet.ByType(4, 8), "borrow: true") + fleet.Entry("lender", teamB, "{"+h100+": 4, A100: 1}", "borrow: true")
	var result standin.ActionResult
	require.Empty(f.T, f.Writes(func() { result = f.Run("diff", harness.Params{"queues": entries}) }))
	for key, j := range map[string]*fleet.Job{"could-start": fits, "could-never-start": tooLarge, "would-wait": later, "on-borrowed-quota": running} {
		require.Equal(f.T, []string{j.GetName()}, f.Names(result.Get(key+".jobs")), result.Results)
	}
	require.Contains(f.T, result.Get("notes"), "the type A100, which no node has")
	require.Equal(f.T, "3", f.Run("diff", harness.Params{"queues": ""}).Get("could-start.count"))
	require.Equal(f.T, "3", f.Run("diff", harness.Params{"queues": map[string]any{"q": map[string]any{"namespaces": teamA, "quota": map[string]any{sandbox.GPU: 4}}}}).Get("could-never-start.count"))
	require.Contains(f.T, f.TryRun("diff", harness.Params{"queues": fleet.Entry("q", teamA, "eight")}).Failure, "invalid queues: in queue q")

	f.Configure("", entries)
	fits.Runs(1).IsOn(l4)
	tooLarge.WaitsFor("never-fits", "")
	later.WaitsFor("quota", "")
	running.Untouched()
}
