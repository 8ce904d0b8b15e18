// Package usage_test compares the recorded GPU-hours with what jobs have held.
package usage_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"example.com/training-operator/internal/kube"
	"example.com/training-operator/tests/fleet"
	"example.com/training-operator/tests/harness"
	"example.com/training-operator/tests/sandbox"
)

func TestMain(m *testing.M) {
	sandbox.Main(m, sandbox.NeedTrainer, sandbox.NeedQueues, sandbox.NeedNodes, sandbox.NeedPrometheus)
}

const (
	h100, l4            = fleet.H100, fleet.L4
	teamA, teamB, teamC = fleet.TeamA, fleet.TeamB, fleet.TeamC
)

// Three jobs hold GPUs for known times, during which Kueue is restarted, and another queue stalls.
// It takes minutes, so that GPU-hours can be compared to 2%.
func TestGPUHours(t *testing.T) {
	w := harness.NewSlim(t).WithJujuExec()
	w.NeedTrainer()
	w.Load(sandbox.ImageKueue)
	f := fleet.New(w)
	f.Deploy(harness.AppName, "job-kinds=pytorchjob", "kueue=true")
	f.AtRest()
	// Kueue's finalizers would keep its CRDs.
	defer func() { f.OK(f.App.Remove(f.Ctx)) }()
	defer f.Clear()
	f.Configure("", fleet.Entry("typed", teamA+","+teamB, fleet.ByType(16, 8)), fleet.Entry("stalled", teamC, "8"))
	prometheus := f.StartPrometheus(f.Relate("metrics-endpoint", "prometheus"))
	prometheus.Query(`kueue_cluster_queue_nominal_quota{cluster_queue="typed"}`, 1)
	f.Send("pytorchjob", teamC, 1, 8, harness.Pod(func(pod *corev1.PodSpec) { pod.NodeSelector = map[string]string{"example.com/pool": "absent"} }))
	f.Queue(teamC, 1, 8)

	// gpuSeconds is by namespace and type, and by queue and type. It goes by Kueue's own record of each admission.
	gpuSeconds := map[[2]string]float64{}
	start := func(namespace, gpuType string, gpus int) (end func()) {
		j := f.Send("pytorchjob", namespace, 1, gpus, fleet.Selects(gpuType))
		f.Until("it is admitted", func() error { return harness.Want(j.Workload().HoldsQuota()) })
		name, began := j.Workload().Name, j.Workload().Admitted()
		return func() {
			j.Runs(1).End()
			var finished string
			f.Until(name+" has finished", func() error {
				finished = f.K("-n", namespace, "get", "workload", name, `-o=jsonpath={.status.conditions[?(@.type=="Finished")].lastTransitionTime}`)
				return harness.Want(finished != "")
			})
			held := harness.Must(time.Parse(time.RFC3339, finished)).Sub(began).Seconds() * float64(gpus)
			gpuSeconds[[2]string{namespace, strings.ToLower(gpuType)}] += held
			gpuSeconds[[2]string{"typed", strings.ToLower(gpuType)}] += held
		}
	}
	began := time.Now()
	long, other := start(teamA, h100, 8), start(teamB, l4, 4)
	short := start(teamA, h100, 2)
	f.Queue(teamA, 2, 8, fleet.Selects(h100), harness.Named("behind-running-jobs"))
	time.Sleep(20 * time.Second)
	short()

	// Without a pod, Kueue gives no figures for long enough that a gap would show.
	kueue := "deployment/" + f.App.Name + "-kueue"
	f.Set("watcher=false")
	f.K("scale", kueue, "--replicas=0")
	prometheus.Query(`up{job="juju_kueue"} == 0`, 1)
	time.Sleep(5 * time.Second)
	f.Set("watcher=true")
	f.Active()

	prometheus.Query(`ALERTS{alertname="TrainingQueueStalled", cluster_queue="stalled"} unless on () ALERTS{alertname="TrainingQueueStalled", cluster_queue="typed"}`, 1)
	require.Contains(f.T, f.Run("list-queues", nil).Get("queues"), "not-ready: 1")
	f.K("-n", teamA, "delete", "pytorchjob", "behind-running-jobs")
	// Kueue's times, the scrapes and the rules each have a grain of a second, which must stay well below 2%.
	time.Sleep(time.Until(began.Add(150 * time.Second)))
	long()
	other()

	prometheus.Query(`absent(cluster_queue:kueue_gpus:sum{cluster_queue="typed"}) and on () absent(namespace:kueue_gpus:sum{namespace=~"team-[ab]"})`, 1)
	time.Sleep(2 * time.Second)
	require.Len(f.T, gpuSeconds, 4)
	for key, want := range gpuSeconds {
		by := map[bool]string{true: "cluster_queue", false: "namespace"}[key[0] == "typed"]
		hours := prometheus.Query(fmt.Sprintf(`%s:kueue_gpu_hours:1d{%[1]s=%q, type=%q}`, by, key[0], key[1]), 1)
		got := harness.Must(hours[0].Value[1].Float64()) * harness.Hour.Seconds()
		f.T.Logf("%v: %.0f GPU-seconds, recorded as %.0f", key, want, got)
		require.InEpsilon(f.T, want, got, 0.02, key)
	}

	f.Start(teamA, 1, 1)
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	require.NoError(f.T, json.Unmarshal([]byte(f.File("manifests/cos/dashboard.json")), &dashboard))
	queries := 0
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			if kube.ContainsAny(target.Expr, ":kueue_", "training_manager_namespace_") {
				prometheus.Query(harness.ShortenWindows(strings.ReplaceAll(target.Expr, "$__range", "6h")), 1)
				queries++
			}
		}
	}
	require.Equal(f.T, 8, queries)
}
