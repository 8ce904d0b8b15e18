package queues_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/training-operator/internal/kube"
	"example.com/training-operator/tests/harness"
	"example.com/training-operator/tests/sandbox"
	"example.com/training-operator/tests/standin"
)

const (
	teamA, teamB = "team-a", "team-b"
	queueKinds   = "clusterqueues,localqueues,resourceflavors,workloadpriorityclasses"
	allKinds     = "job-kinds=pytorchjob,tfjob,mpijob,xgboostjob,paddlejob,jaxjob,trainjob,appwrapper"
)

// One deployment goes through every step, each of which leaves the queues empty.
func TestQueues(t *testing.T) {
	w := harness.NewSlim(t)
	w.NeedTrainer()
	w.Load(sandbox.ImageKueue, sandbox.ImageAppWrapper)
	w.Namespace(teamA)
	w.PutCRD("security.istio.io", "v1", "AuthorizationPolicy", "authorizationpolicies")
	w.Deploy(harness.AppName, allKinds, "watcher=false", "feature-gates="+gates(w), "tolerations=[{key: training, operator: Exists}]")
	w.OK(w.Relate("service-mesh", "beacon").SetRemoteAppData(w.Ctx, standin.Bag{"labels": `{"istio.io/dataplane-mode": "ambient"}`}))
	w.Active("AppWrapper")

	for _, step := range []struct {
		name string
		run  func(*harness.World)
		// needed is set if later steps rest on it.
		needed bool
	}{
		{"AppWrapper works without Kueue", wrapWithoutKueue, false},
		{"suspend-jobs stops the wrapper, not what it wraps", suspendWrapped, false},
		{"a TrainJob reports its progress", reportProgress, false},
		{"queues turns Kueue on", turnOn, true},
		{"three kinds take turns, a high priority first", takeTurns, false},
		{"the requests of both SDKs succeed", useSDKs, false},
		{"idle quota is lent and taken back", borrow, false},
		{"a wrapped job takes quota once", wrapInQueue, false},
		{"placement and mesh", likeTheOthers, false},
		{"the dashboard and the alert see a queue", observeQueues, false},
		{"changing and removing entries stops no job", changeEntries, false},
		{"pods start while Kueue is down", kueueDown, false},
		{"the cache runtime brings LeaderWorkerSet", dataCache, false},
		{"turning both off keeps pods and leaves no finalizer", turnOff, true},
		{"someone else's Kueue is used", external, false},
		{"removal keeps pods and leaves no finalizer", remove, true},
		{"the watcher keeps queues, and purge-crds clears them", watchAndPurge, false},
	} {
		if !t.Run(step.name, func(t *testing.T) { step.run(w.In(t)) }) && step.needed {
			return
		}
	}
}

func turnOn(w *harness.World) {
	earlier := submit(w, "pytorchjob", teamA, "earlier")
	defer earlier.delete()
	defer earlier.stillRuns()()
	w.Set("queues=" + entry("a", true, teamA) + entry("b", true, teamB))
	w.Active("namespace team-b does not exist yet")
	w.Namespace(teamB)
	w.Until("the status no longer names that namespace", func() error {
		w.Hook()
		return harness.Want(!strings.Contains(w.App.Status().Message, teamB), w.App.Status())
	})
	awaitDefault(w, teamA)
	awaitDefault(w, teamB)
	w.Quiet()
	require.Equal(w.T, "0", w.Run("diff", nil).Get("count"))
	w.Run("diagnose", nil)
	require.ErrorContains(w.T, second(w.TryK("delete", "crd", "workloads.kueue.x-k8s.io", "--dry-run=server")), "purge-crds")

	require.ElementsMatch(w.T,
		strings.Fields("appwrappers clusterqueues jaxjobs jobsets paddlejobs pytorchjobs resourceflavors tfjobs trainjobs workloads xgboostjobs"),
		strings.Fields(w.K("get", "mutatingwebhookconfiguration", "kueue-mutating-webhook-configuration", "-o=jsonpath={.webhooks[*].rules[*].resources[*]}")))
	for _, id := range []string{"kueue", "appwrapper", "manager"} {
		require.NotRegexp(w.T, `is forbidden|x509|well-formed`, w.K("logs", controller(w, id)), id)
	}

	w.K("patch", "clusterqueue", "a", "--type=json", `-p=[{"op": "replace", "path": "/spec/resourceGroups/0/flavors/0/resources/0/nominalQuota", "value": "9"}]`)
	w.K("wait", "clusterqueue/a", "--for=jsonpath={.spec.resourceGroups[0].flavors[0].resources[0].nominalQuota}=50m")
	require.Equal(w.T, map[string]string{"cpu": "50m"}, awaitQueue(w, "a", 0, 0).Quota)
}

func second[T any](_ T, err error) error { return err }

func takeTurns(w *harness.World) {
	// Team B uses its own quota, so there is none to borrow.
	other := submit(w, "pytorchjob", teamB, "other")
	defer other.delete()
	other.runs()
	first := submit(w, "pytorchjob", teamA, "first")
	first.runs()
	waiting := []job{submit(w, "trainjob", teamA, "train")}
	awaitQueue(w, "a", 1, 1)
	prioritised := func(class string) harness.Edit { return harness.Label("kueue.x-k8s.io/priority-class", class) }
	waiting = append(waiting, submit(w, "appwrapper", teamA, "wrapped", prioritised("low")))
	waiting = append([]job{submit(w, "pytorchjob", teamA, "urgent", prioritised("high"))}, waiting...)
	require.Equal(w.T, map[string]string{"cpu": "50m"}, awaitQueue(w, "a", 1, 3).Used)
	require.Equal(w.T, "3", w.Run("list-jobs", harness.Params{"namespace": teamA}).Get("by-state.queued"))
	require.Equal(w.T, "queued", w.Run("explain-job", harness.Params{"namespace": teamA, "name": "train"}).Get("cause"))

	for running := first; ; running, waiting = waiting[0], waiting[1:] {
		running.runs()
		for _, j := range waiting {
			require.True(w.T, j.suspended(), "%s runs beside %s", j.GetName(), running.GetName())
		}
		if running.finish(); len(waiting) == 0 {
			break
		}
	}
	awaitQueue(w, "a", 0, 0)
}

func borrow(w *harness.World) {
	own := submit(w, "pytorchjob", teamA, "own")
	defer own.delete()
	ownRuns := own.stillRuns()
	borrower := submit(w, "pytorchjob", teamA, "borrower")
	defer borrower.delete()
	borrower.runs()
	require.Equal(w.T, map[string]string{"cpu": "50m"}, awaitQueue(w, "a", 2, 0).Borrowed)

	owner := submit(w, "pytorchjob", teamB, "owner")
	owner.runs()
	require.True(w.T, borrower.suspended())
	owner.finish()
	borrower.runs()
	ownRuns()
}

// likeTheOthers covers what the engine does for every component.
func likeTheOthers(w *harness.World) {
	for _, id := range []string{"kueue", "appwrapper", "manager"} {
		w.K("get", "authorizationpolicies", "-l", "app.kubernetes.io/component="+id, "-o=jsonpath={.items[0].metadata.name}")
		require.Equal(w.T, "ambient training", w.K("get", controller(w, id), `-o=jsonpath={.spec.template.metadata.labels.istio\.io/dataplane-mode} {.spec.template.spec.tolerations[?(@.key=="training")].key}`))
	}
}

func observeQueues(w *harness.World) {
	prometheus := w.StartPrometheus(w.Relate("metrics-endpoint", "prometheus"))
	prometheus.Query("up == 1", 6)
	running := submit(w, "pytorchjob", teamA, "watched")
	defer running.delete()
	running.runs()
	tooLarge := w.NewJob("pytorchjob", harness.InNamespace(teamB), harness.Requests(wholeCPU))
	defer job{w.Create(tooLarge), w}.delete()

	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	require.NoError(w.T, json.Unmarshal([]byte(w.File("manifests/cos/dashboard.json")), &dashboard))
	queries := 0
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			// Those of the recording rules need GPUs, and are in tests/e2e/usage.
			if strings.Contains(target.Expr, "(kueue_") {
				prometheus.Query(target.Expr, 1)
				queries++
			}
		}
	}
	require.Equal(w.T, 4, queries)
	prometheus.Query(`ALERTS{alertname="TrainingQueueStalled", cluster_queue="b"} unless on () ALERTS{alertname="TrainingQueueStalled", cluster_queue="a"}`, 1)
}

func changeEntries(w *harness.World) {
	w.Put(fmt.Sprintf(`
{apiVersion: kueue.x-k8s.io/v1beta2, kind: ClusterQueue, metadata: {name: mine}, spec: {namespaceSelector: {}}}
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: LocalQueue, metadata: {name: default, namespace: %s}, spec: {clusterQueue: mine}}`, w.Jobs))
	a, b := submit(w, "pytorchjob", teamA, "kept"), submit(w, "pytorchjob", teamB, "kept")
	defer a.delete()
	defer b.delete()
	aRuns, bRuns := a.stillRuns(), b.stillRuns()

	// Queue b goes, its namespace moves, and a's quota falls below what it uses.
	w.Set("queues=" + w.Replace(entry("a", false, teamA, teamB, w.Jobs), "50m", "10m"))
	w.Active("LocalQueue " + w.Jobs + "/default is someone else's")
	w.Active("moving queue a: 1 running job(s)", "moving off ClusterQueue b")
	require.Equal(w.T, "a b mine", w.K("get", "clusterqueues", "-o=jsonpath={.items[*].metadata.name}"))
	require.Equal(w.T, "a", b.kubectl("get", "localqueue", "default", "-o=jsonpath={.spec.clusterQueue}"))
	awaitDefault(w, teamB)

	w.Set("queues=a: {namespaces: [team-a], quota: {gpu: 1}}")
	w.Status("blocked", "invalid queues", "nvidia.com/gpu")

	// Made again, it counts the job that it had admitted.
	w.Set("queues=" + entry("a", false, teamA) + entry("b", false, teamB))
	w.Active()
	awaitQueue(w, "b", 1, 0)
	aRuns()
	bRuns()
	require.Equal(w.T, "mine", w.K("-n", w.Jobs, "get", "localqueue", "default", "-o=jsonpath={.spec.clusterQueue}"))
	w.K("-n", w.Jobs, "delete", "localqueue", "default")
}

func kueueDown(w *harness.World) {
	w.K("scale", controller(w, "kueue"), "--replicas=0")
	w.Until("no job gets past its quota", func() error {
		err := w.Submit("pytorchjob")
		return harness.Want(kube.IsWebhookFailure(err), err)
	})
	w.K("-n", teamA, "create", "job", "plain", "--image="+sandbox.ImageBusybox, "--", "true")
	w.K("-n", teamA, "wait", "job/plain", "--for=condition=Complete", "--timeout=60s")
	w.K("-n", teamA, "create", "deployment", "plain", "--image="+sandbox.ImageBusybox, "--dry-run=server")
	w.Hook()
	w.Active()
}
