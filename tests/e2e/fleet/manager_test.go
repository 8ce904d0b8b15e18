package fleet_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"example.com/training-operator/internal/components"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/upstream"
	"example.com/training-operator/tests/fleet"
	"example.com/training-operator/tests/harness"
	"example.com/training-operator/tests/sandbox"
	"example.com/training-operator/tests/standin"
)

// TestTheManagerTakesOver starts from the last release without one, with jobs running and waiting.
func TestTheManagerTakesOver(t *testing.T) {
	f := newFleet(t)
	current := f.Charm
	f.Charm = f.SlimOf(f.Release(sandbox.ThirdFormat))
	deploy(f, "job-kinds=pytorchjob,trainjob", "kueue=true")
	f.Configure(fleet.InRacks, "q: {namespaces: [team-a], quota: {cpu: 100, nvidia.com/gpu: "+fleet.ByType(24, 0)+"}}")
	running := []*fleet.Job{f.Start(teamA, 2, 8), f.Send("trainjob", teamA, 2, 4).Runs(2)}
	waiting := []*fleet.Job{f.Queue(teamA, 3, 8), f.Send("trainjob", teamA, 3, 8).Queued(), f.Queue(teamA, 3, 8)}
	f.Until("that release has written to each Workload", func() error {
		return harness.Want(!slices.ContainsFunc(slices.Concat(running, waiting), func(j *fleet.Job) bool { return !j.Workload().EditedByCharm() }))
	})
	var workloads []types.UID
	for _, j := range waiting {
		workloads = append(workloads, j.Workload().UID)
	}

	f.Charm = current
	f.Refresh(standin.RefreshOptions{})
	f.AtRest()
	f.Quiet()
	require.NotRegexp(t, "quota-rules|admission-rules|queue-warnings|runtime-in-use|resources-of", f.K("get", "validatingadmissionpolicies,validatingadmissionpolicybindings", "-o=name"))
	for _, j := range running {
		j.Untouched()
	}

	const newer = "registry.k8s.io/kueue/kueue:v0.20.0"
	require.NoError(t, f.TagImage(f.Ctx, sandbox.ImageKueue, newer))
	kueueImage := func() string {
		return f.K("get", "deployment", f.App.Name+"-kueue", "-o=jsonpath={.spec.template.spec.containers[0].image}")
	}
	f.Set("kueue-image=" + newer)
	f.Status("active", "kueue-image "+newer+" is held back until 2 job(s)")
	require.Equal(t, sandbox.ImageKueue, kueueImage())
	require.Contains(t, f.Run("diagnose", nil).Get("jobs-packed-by-old-release"), running[0].GetName())

	for _, j := range running {
		j.Remove()
	}
	for i, j := range waiting {
		w := j.Runs(3).IsIn("rack-2").Workload()
		require.Equal(t, workloads[i], w.UID)
		require.False(t, w.EditedByCharm())
		j.Remove()
	}
	f.Until("the image is let through", func() error { return harness.Want(kueueImage() == newer, f.App.Status()) })
	f.AtRest()
	f.Clear()

	for _, part := range []struct {
		name string
		run  func(fleet.Fleet)
	}{{"pod", testPod}, {"without-juju", testWithoutJuju}, {"tampered", testTamperedProgram}, {"new-program", testNewProgram}} {
		t.Run(part.name, func(t *testing.T) {
			f := f.In(t)
			defer f.Clear()
			part.run(f)
		})
	}
}

func testPod(f fleet.Fleet) {
	pod := f.Manager().Pod()
	require.Equal(f.T, sandbox.ImageUnit, pod.Spec.Containers[0].Image)
	for _, taint := range []string{corev1.TaintNodeUnreachable, corev1.TaintNodeNotReady} {
		first := slices.IndexFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool { return t.Key == taint })
		require.EqualValues(f.T, 10, *pod.Spec.Tolerations[first].TolerationSeconds)
	}
	as := "--as=system:serviceaccount:" + f.Model.Name + ":" + pod.Spec.ServiceAccountName
	for _, right := range []string{"get secrets", "create pods", "delete pytorchjobs", "create workloads.kueue.x-k8s.io", "patch nodes", "update configmaps"} {
		answer, _ := f.TryK(append([]string{"auth", "can-i", as}, strings.Fields(right)...)...)
		require.Equal(f.T, "no", answer, right)
	}
	require.NotContains(f.T, f.Manager().Log(), "forbidden")
}

func testWithoutJuju(f fleet.Fleet) {
	f.Configure(fleet.InRacks, fleet.Entry("q", teamA+", late-*", fleet.ByType(40, 0), "max-time: 10s"))
	f.AtRest()
	require.NoError(f.T, f.Model.KillPods())
	hooks := len(f.App.Runs())

	require.NoError(f.T, f.Clientset.CoreV1().Pods(f.Model.Name).Delete(f.Ctx, f.Manager().Pod().Name, metav1.DeleteOptions{}))
	manifest := f.Manifest("pytorchjob", f.Namespace("late-team"), 3, 8)
	// Until the old pod is gone, it may be the one that answers.
	f.Drained()
	f.Until("its successor takes a job", func() error { return f.Try(manifest) })
	j := f.Submitted(manifest).Runs(3).IsIn("rack-2")
	message := j.Stopped("MaxTimeExceeded")
	require.Contains(f.T, f.Manager().Log(), message)
	require.Len(f.T, f.App.Runs(), hooks)
	f.Hook()
	f.AtRest()
}

func parts(f fleet.Fleet) (names []string) {
	for _, volume := range f.Manager().Deployment().Spec.Template.Spec.Volumes {
		if volume.Name == "parts" {
			for _, source := range volume.Projected.Sources {
				names = append(names, source.ConfigMap.Name)
			}
		}
	}
	return names
}

// Someone who may write ConfigMaps puts another program there.
func testTamperedProgram(f fleet.Fleet) {
	prometheus := f.StartPrometheus(f.Relate("metrics-endpoint", "prometheus"))
	prometheus.Query(`training_manager_acts_total{reason="MaxTimeExceeded"}`, 1)
	f.Set("watcher=false")
	defer f.Set("watcher=true")
	other := f.CharmFiles()
	require.NoError(f.T, other.AddManager([]byte("#!/bin/sh\necho taken over\n")))
	configMaps := f.Clientset.CoreV1().ConfigMaps(f.Model.Name)
	for i, name := range parts(f) {
		part := harness.Must(configMaps.Get(f.Ctx, name, metav1.GetOptions{}))
		require.True(f.T, *part.Immutable)
		for key := range part.BinaryData {
			part.BinaryData[key] = map[bool][]byte{true: other[upstream.PartFile(0)]}[i == 0]
		}
		part.ResourceVersion, part.ManagedFields = "", nil
		require.NoError(f.T, configMaps.Delete(f.Ctx, name, metav1.DeleteOptions{}))
		harness.Must(configMaps.Create(f.Ctx, part, metav1.CreateOptions{}))
	}
	// The kubelet keeps an immutable ConfigMap for as long as a pod uses it.
	stop := func() {
		f.K("scale", "deployment", f.Manager().Name, "--replicas=0")
		f.Until("the manager has no pod", func() error {
			pods := f.K("get", "pods", "-l=app.kubernetes.io/component=manager", "-o=name")
			return harness.Want(pods == "", pods)
		})
	}
	stop()
	f.K("scale", "deployment", f.Manager().Name, "--replicas=1")
	f.Until("the pod refuses the program", func() error {
		log, _ := f.TryK("logs", "deployment/"+f.Manager().Name)
		require.NotContains(f.T, log, "taken over")
		return harness.Want(strings.Contains(log, "wrong checksum"), log)
	})
	prometheus.Query(`ALERTS{alertname="KubeflowServiceDown", job="juju_manager"}`, 1)
	require.Regexp(f.T, "ConfigMap .*-manager-.* was edited", f.TryRun("diagnose", nil).Failure)
	f.Hook()
	f.Status("blocked", "the manager crashed", "wrong checksum", "jobs for a queue are refused")
	stop()
	f.Hook()
	f.Active()
}

func testNewProgram(f fleet.Fleet) {
	before := parts(f)
	f.OK(f.App.Refresh(f.Ctx, f.WithOtherManager(), standin.RefreshOptions{}))
	f.AtRest()
	after := parts(f)
	require.NotContains(f.T, after, before[0])
	stored := f.Metadata(components.ComponentLabel+"="+components.ManagerID, kube.ConfigMap)
	for _, name := range before {
		require.NotContains(f.T, stored, kube.ConfigMap.Ref(f.Model.Name, name))
	}
	require.Contains(f.T, stored, kube.ConfigMap.Ref(f.Model.Name, after[0]))
	f.Start(teamA, 2, 8)
}
