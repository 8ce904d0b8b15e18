package manager_test

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"example.com/training-operator/internal/jobs/explain"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/manager/history"
	"example.com/training-operator/internal/manager/store"
	"example.com/training-operator/internal/queues"
	"example.com/training-operator/internal/runs"
	"example.com/training-operator/tests/fleet"
	"example.com/training-operator/tests/harness"
	"example.com/training-operator/tests/sandbox"
	"example.com/training-operator/tests/standin"
)

func (f rig) explain(j *fleet.Job) standin.ActionResult {
	return f.Run("explain-job", harness.Params{"namespace": j.GetNamespace(), "name": j.GetName(), "kind": j.GetKind()})
}

// agrees requires that a job's run has a state and a reason, in the words of explain-job.
func (f rig) agrees(j *fleet.Job, state, reason string) runs.Status {
	f.T.Helper()
	f.RunSays(j.Unstructured, state, reason)
	return f.AwaitRun(j.Unstructured, "has the words of explain-job", func(s runs.Status) bool {
		result := f.explain(j)
		return s.State == state && s.Reason == reason && s.Message == result.Get("summary")+" "+result.Get("remedy")
	})
}

func (f rig) attempts(j *fleet.Job, count int) []runs.Attempt {
	f.T.Helper()
	return f.AwaitRun(j.Unstructured, fmt.Sprint("has ", count, " attempts"), func(s runs.Status) bool { return len(s.Attempts) == count }).Attempts
}

type usageRow struct {
	Queue, Namespace, User, Type string
	GPUHours                     float64 `json:"gpu-hours"`
	Jobs, Failures               int
}

func (f rig) usageOf(namespace, by string) (own []usageRow) {
	var rows []usageRow
	require.NoError(f.T, yaml.Unmarshal([]byte(f.Run("usage", harness.Params{"by": "namespace," + by}).Get("rows")), &rows))
	for _, row := range rows {
		if row.Namespace == namespace {
			own = append(own, row)
		}
	}
	return own
}

// A researcher sees why a job waits, when it starts, and what became of each attempt.
func testRuns(f rig) {
	// The rank that crashes stays in its pod.
	f.Set("avoid-bad-nodes=false")
	defer f.Reset("avoid-bad-nodes")
	f.Configure("node", fleet.Entry("q", teamA, "{"+h100+": 16}", "max-time: 48h"))
	holder := f.Send("trainjob", teamA, 2, 4, harness.Deadline(600)).Runs(2)
	crashing := f.Start(teamA, 2, 4, harness.RestartPolicy(corev1.RestartPolicyOnFailure))
	first, second := f.Queue(teamA, 1, 8, harness.Deadline(60)), f.Queue(teamA, 1, 8)
	require.EqualValues(f.T, 8, f.agrees(holder, "running", "").GPUs)
	f.agrees(crashing, "running", "")
	require.NotContains(f.T, f.explain(crashing).Get("warnings"), "SchedulingGated")

	// The holder's deadline is far shorter than max-time, and so is that of the job ahead.
	admitted := holder.Workload().Admitted().UTC()
	for i, j := range []*fleet.Job{first, second} {
		status := f.agrees(j, "queued", "quota")
		require.Equal(f.T, i+1, status.Position)
		require.Equal(f.T, admitted.Add(time.Duration(600+60*i)*time.Second), status.StartsBy)
	}
	table := f.K("-n", teamA, "get", "trainingruns", "-l", runs.JobLabel+"="+second.GetName())
	require.Regexp(f.T, `^NAME +KIND +USER +STATE +REASON +POSITION +STARTS-BY +GPUS +RESTARTS +AGE\n`+second.GetName()+`-\w{8} +PyTorchJob +\S+ +queued +quota +2 +20\S+Z +8 +0 +\d+s$`, table)
	f.answersFromRuns(second)

	f.ExitPod(crashing.Pods[1], 3)
	attempts := f.attempts(crashing, 2)
	rank := attempts[0].Rank
	require.Equal(f.T, []any{"crash", crashing.Pods[1].Name, crashing.Pods[1].Spec.NodeName, int32(3)}, []any{attempts[0].Reason, rank.Pod, rank.Node, rank.ExitCode})
	require.Contains(f.T, attempts[0].Nodes, crashing.Pods[0].Spec.NodeName)
	require.Equal(f.T, 1, f.agrees(crashing, "restarting", "crash").Restarts)
	require.Contains(f.T, f.explain(crashing).Get("attempts"), "exit-code: 3")
	require.Contains(f.T, f.Run("list-jobs", harness.Params{"name": crashing.GetName()}).Get("jobs"), "attempts: 2")

	holder.End()
	require.Equal(f.T, "succeeded", f.agrees(holder, "succeeded", "").Attempts[0].Reason)
	f.RunSays(first.Unstructured, "running", "")
	f.AwaitRun(second.Unstructured, "moves up", func(s runs.Status) bool { return s.Position == 1 })

	// A run outlives its job, and a job of the same name gets another.
	crashing.Remove()
	gone := f.AwaitRun(crashing.Unstructured, "is closed", func(s runs.Status) bool { return s.Closed() })
	require.Equal(f.T, []string{"deleted", "deleted"}, []string{gone.State, gone.Attempts[1].Reason})
	require.InDelta(f.T, 8*gone.Attempts[1].End.Sub(gone.Attempts[0].Start).Seconds(), gone.GPUSeconds, 16)
	require.Equal(f.T, map[string]int64{h100: gone.GPUSeconds}, gone.GPUSecondsByType)
	again := f.Send("pytorchjob", teamA, 5, 8, harness.Named(crashing.GetName()))
	require.Empty(f.T, f.agrees(again, "queued", "never-fits").Attempts)
	require.Equal(f.T, gone, f.RunOf(crashing.Unstructured).Status)

	for says, job := range map[string]*unstructured.Unstructured{
		"selects the type H10O, which no node has; the nodes have " + h100:        f.Manifest("pytorchjob", teamC, 1, 1, fleet.Selects("H10O")),
		"16 of nvidia.com/gpu in one pod; the largest node that it may use has 8": f.Manifest("trainjob", teamC, 1, 16),
		"16 GPUs in one pod; the largest node that it may use has 8":              f.Manifest("pytorchjob", teamA, 1, 16),
	} {
		require.Contains(f.T, f.warningsFor(job), says)
	}
	f.AddNodes(1, sandbox.Node{Name: "unlabelled", GPUs: 8})
	f.Configure("", fleet.Entry("q", teamA, "{A100: 16}"))
	f.Until("the warning names the label", func() error {
		got := f.warningsFor(f.Manifest("pytorchjob", teamA, 1, 1))
		return harness.Want(strings.Contains(got, "no node has A100; 1 node(s) with GPUs lack the label "+sandbox.TypeLabel), got)
	})
}

// answersFromRuns requires that the actions say the same where Workloads are too many to read, and again without the manager.
func (f rig) answersFromRuns(waiting *fleet.Job) {
	answer := func() []string {
		result := f.explain(waiting)
		listed := f.Run("list-jobs", harness.Params{"namespace": waiting.GetNamespace(), "state": "queued"})
		all := append(f.Names(result.Get("holders")), listed.Get("by-waiting-for.quota"), listed.Get("stuck"))
		for _, key := range []string{"state", "cause", "summary", "remedy", "queue", "waiting-for", "position", "starts-by"} {
			all = append(all, result.Get(key))
		}
		return all
	}
	want := answer()
	defer func(usual int) { explain.ManyWorkloads = usual }(explain.ManyWorkloads)
	explain.ManyWorkloads = 1
	mark := harness.Must(f.MarkAudit(f.Ctx))
	require.ElementsMatch(f.T, want, answer())
	for _, request := range harness.Must(f.RequestsSince(f.Ctx, mark, "system:serviceaccount:"+f.Model.Name+":"+f.App.Name)) {
		require.NotEqual(f.T, queues.ClusterQueueKind.Resource, request.Resource, "the action has read the backlog")
	}
	f.setDown(true)
	require.Equal(f.T, want, answer())
	f.setDown(false)
}

// Each way of being stopped has its own reason.
func testRunStops(f rig) {
	f.Configure("", fleet.Entry("lender", teamB, "4", "borrow: true"), fleet.Entry("borrower", teamC, "0", "borrow: true", "max-time: 1h"))
	borrowing := f.Start(teamC, 1, 4)
	f.RunSays(borrowing.Unstructured, "running", "")
	owner := f.Start(teamB, 1, 4)
	status := f.RunSays(borrowing.Unstructured, "queued", "preempted")
	require.Equal(f.T, []string{"preempted", borrowing.Pods[0].Spec.NodeName}, []string{status.Attempts[0].Reason, status.Attempts[0].Rank.Node})
	for _, foreign := range []string{teamB, owner.GetName(), string(owner.GetUID()), string(owner.Workload().UID)} {
		require.NotContains(f.T, string(harness.Must(json.Marshal(f.RunOf(borrowing.Unstructured)))), foreign)
	}
	owner.Remove()
	borrowing.Runs(1)
	require.Contains(f.T, f.agrees(borrowing, "running", "").Message, "Kueue preempted the job")

	// No queue has these. A wrapped job counts once, and one that is deleted as soon as it ends has still failed.
	team := f.Namespace(harness.Unique("team"))
	wrapper := f.Submitted(f.Wrap(f.Manifest("pytorchjob", team, 1, 2, fleet.Selects(l4))))
	brief := f.Start(team, 1, 1, fleet.Selects(l4), harness.RestartPolicy(corev1.RestartPolicyNever), func(job *unstructured.Unstructured) error {
		return unstructured.SetNestedField(job.Object, int64(0), "spec", "runPolicy", "ttlSecondsAfterFinished")
	})
	f.ExitPod(brief.Pods[0], 9)
	require.EqualValues(f.T, 9, f.RunSays(brief.Unstructured, "failed", "crash").Attempts[0].Rank.ExitCode)
	require.Equal(f.T, map[string]int64{l4: 2}, f.RunSays(wrapper.Unstructured, "running", "").Holding)
	f.Until("the wrapped job has a run too", func() error {
		return harness.Want(strings.Contains(f.K("-n", team, "get", "trainingruns", "-o=jsonpath={.items[*].status.partOf}"), wrapper.GetName()))
	})
	rows := f.usageOf(team, "type,queue")
	require.Len(f.T, rows, 1)
	require.Equal(f.T, usageRow{"(none)", team, "", l4, rows[0].GPUHours, 2, 1}, rows[0])

	f.pass(time.Hour)
	status = f.RunSays(borrowing.Unstructured, "queued", "time-limit")
	require.Equal(f.T, "time-limit", status.Attempts[1].Reason)
}

// Nobody writes another's name or a run, and use is counted across an outage.
func testRunUsers(f rig) {
	f.Configure("")
	team := f.Namespace(harness.Unique("team"))
	f.BindProfileRole("ann", "edit", team)
	submit := func(name string) (*unstructured.Unstructured, error) {
		job := f.Manifest("pytorchjob", team, 1, 8)
		if name != "" {
			job.SetAnnotations(map[string]string{runs.UserAnnotation: name})
		}
		return f.CreateAs("ann", job)
	}
	rename := func(job *unstructured.Unstructured) error {
		_, err := f.TryK("-n", team, "--as=ann", "annotate", "--overwrite", "pytorchjob", job.GetName(), runs.UserAnnotation+"=bob")
		return err
	}
	job := harness.Must(submit("bob"))
	require.NoError(f.T, rename(job))
	require.Equal(f.T, "ann", f.RunSays(job, "running", "").User)
	require.Equal(f.T, "ann", f.Field(job, `{.metadata.annotations.charm\.training-operator/user}`))

	require.Contains(f.T, f.K("-n", team, "--as=ann", "get", "trainingruns,jobsets"), job.GetName())
	for _, command := range [][]string{
		{"-n", teamA, "get", "trainingruns"},
		{"-n", team, "delete", "trainingrun", f.RunOf(job).Name},
		{"-n", team, "label", "trainingrun", f.RunOf(job).Name, "a=b"},
	} {
		_, err := f.TryK(append(command, "--as=ann")...)
		require.ErrorContains(f.T, err, "forbidden")
	}
	_, err := f.TryK("delete", "crd", runs.Kind.CRDName(), "--dry-run=server")
	require.ErrorContains(f.T, err, "purge-crds")

	f.setDown(true)
	_, err = submit("bob")
	require.ErrorContains(f.T, err, "cannot be set to another name")
	require.ErrorContains(f.T, rename(job), "cannot be set to another name")
	unnamed, named := harness.Must(submit("")), harness.Must(submit("ann"))
	require.ErrorContains(f.T, rename(unnamed), "cannot be set to another name")
	pod := f.ReadyPods(job, 1)[0]
	time.Sleep(time.Until(pod.CreationTimestamp.Add(3 * time.Second)))
	f.ExitPod(pod, 0)
	f.AwaitSuccess(job)
	require.Contains(f.T, f.Run("usage", nil).Get("message"), "The manager is not running")

	f.setDown(false)
	require.Empty(f.T, f.RunSays(unnamed, "running", "").User)
	require.Equal(f.T, "ann", f.RunSays(named, "running", "").User)
	pod = f.PodsOf(job, 1)[0]
	held := pod.Status.ContainerStatuses[0].State.Terminated.FinishedAt.Sub(kube.PodCondition(&pod, corev1.PodScheduled).LastTransitionTime.Time)
	require.EqualValues(f.T, 8*held.Seconds(), f.RunSays(job, "succeeded", "").GPUSeconds)

	// Kueue runs, and its only queue is a user's own.
	own := f.Submitted(f.Manifest("pytorchjob", team, 1, 1, harness.Label(queues.NameLabel, "absent")))
	f.agrees(own, "queued", "unknown-queue")
	f.atRest()
}

// Runs that are dropped for the bound still count, and no pruning touches a job.
func testRunHistory(f rig) {
	f.Configure("")
	f.atRest()
	for ref := range f.Metadata("", runs.Kind) {
		require.NoError(f.T, f.Client(runs.Kind, ref.Namespace).Delete(f.Ctx, ref.Name, metav1.DeleteOptions{}))
	}
	sweep, quiet := f.Namespace(harness.Unique("sweep")), f.Namespace(harness.Unique("quiet"))
	var finished []*fleet.Job
	for _, namespace := range []string{quiet, sweep, sweep, sweep, sweep} {
		finished = append(finished, f.Send("pytorchjob", namespace, 1, 8))
	}
	running := f.Start(sweep, 1, 1)
	for _, j := range finished {
		j.Runs(1).End()
		status := f.AwaitRun(j.Unstructured, "is closed", func(s runs.Status) bool { return s.Closed() })
		// The next one is younger.
		time.Sleep(time.Until(status.EndTime.Add(time.Second)))
	}
	totals := func() string {
		return f.Run("usage", harness.Params{"by": "namespace,user", "format": "csv"}).Get("csv")
	}
	running.End()
	f.AwaitRun(running.Unstructured, "is closed", func(s runs.Status) bool { return s.Closed() })
	unfinished := f.Send("pytorchjob", sweep, 1, 1, harness.Suspended())
	f.RunSays(unfinished.Unstructured, "suspended", "suspended")
	before := totals()

	// This pruner has a bound that a test can reach, and is cut off after each write.
	ctx, stop := context.WithCancel(f.Ctx)
	defer stop()
	stored := history.NewStored(harness.Must(kube.NewClient(f.Config)))
	require.NoError(f.T, store.Start(ctx, stored))
	// Two runs must go, and a third for their sum.
	bound := int64(len(stored.Keys())-2)*history.LeastSize + history.LeastSize/2
	f.Until("the oldest runs of the sweep are dropped", func() error {
		pruner := &history.Pruner{Client: harness.Must(kube.NewClient(f.Config)), Runs: stored, Bound: bound}
		writes := 0
		pruner.Client.BeforeWrite = func(context.Context) error {
			writes++
			return harness.Want(writes == 1, "a second write")
		}
		_, err := pruner.Prune(ctx, time.Now(), time.Hour)
		require.Equal(f.T, before, totals())
		return harness.Want(err == nil && writes == 0, err, writes)
	})
	f.restart()
	f.atRest()
	require.Equal(f.T, before, totals())
	var kept []bool
	for _, j := range append(finished, running, unfinished) {
		kept = append(kept, f.RunOf(j.Unstructured) != nil)
	}
	require.Equal(f.T, []bool{true, false, false, false, true, true, true}, kept)
	require.Contains(f.T, f.K("-n", sweep, "get", "trainingruns", "-o=wide"), "3 run(s) that ended on")

	f.Set("run-retention=2 days")
	defer f.Reset("run-retention")
	f.pass(49 * time.Hour)
	f.Until("only the unfinished job has a run", func() error {
		names := f.K("get", "trainingruns", "-A", "-o=jsonpath={.items[*].spec.name}:{.items[*].status.state}")
		return harness.Want(names == unfinished.GetName()+":suspended", names)
	})
	f.restart()
	f.atRest()
	for _, j := range finished {
		require.Nil(f.T, f.RunOf(j.Unstructured))
		require.Equal(f.T, j.GetUID(), harness.Must(f.ClientFor(j.Unstructured).Get(f.Ctx, j.GetName(), metav1.GetOptions{})).GetUID())
	}
}

// With weights, jobs start in the order of their positions.
func testRunTurns(f rig) {
	busy, idle := f.Namespace(harness.Unique("busy")), f.Namespace(harness.Unique("idle"))
	f.Configure("", fleet.Entry("shared", busy+","+idle, "8", "weight: 1", "borrow: true"))
	running := f.Start(busy, 1, 8)
	earlier, later := f.Queue(busy, 1, 8), f.Queue(idle, 1, 8)
	for i, j := range []*fleet.Job{later, earlier} {
		f.AwaitRun(j.Unstructured, "has its place", func(s runs.Status) bool { return s.Position == i+1 })
		require.Equal(f.T, strconv.Itoa(i+1), f.explain(j).Get("position"))
	}
	running.End()
	later.Runs(1)
	earlier.Waits()
}
