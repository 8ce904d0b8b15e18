package bench_test

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"training-operator/tests/harness"
	"training-operator/tests/sandbox"
)

// BenchmarkInstallQueues times five controllers, from the first hook until a
// queued PyTorchJob, TrainJob and AppWrapper each have a running pod.
func BenchmarkInstallQueues(b *testing.B) {
	s := samples{}
	for b.Loop() {
		inWorld(b, func(w *harness.World) { s.addTime("baseline", baseline(w)()) })
		inWorld(b, func(w *harness.World) {
			w.Load(sandbox.ImageTrainer, sandbox.ImageJobSet, sandbox.ImageKueue, sandbox.ImageAppWrapper)
			rest()
			w.Deploy(harness.AppName, "job-kinds=pytorchjob,trainjob,appwrapper", "queues=all: {namespaces: ["+w.Jobs+"], quota: {cpu: 1}}")
			w.Status("active")
			start := time.Now()
			jobs := []string{"pytorchjob", "trainjob", "appwrapper"}
			for _, kind := range jobs {
				w.Create(w.LongJob(kind))
			}
			w.Until("every job runs", func() error {
				running := len(harness.Must(w.Clientset.CoreV1().Pods(w.Jobs).List(w.Ctx, metav1.ListOptions{FieldSelector: "status.phase=Running"})).Items)
				return harness.Want(running == len(jobs), running)
			})
			first := w.App.Runs()[0]
			s.addTime("charm", first.Wall+time.Since(start))
			s.addTime("first-hook", first.Wall)
			s.add("peak-MiB", float64(first.PeakRSS)/(1<<20))
			// Otherwise finalizers would keep the CRDs.
			w.OK(w.App.Remove(w.Ctx))
		})
	}
	s.report(b)
}
