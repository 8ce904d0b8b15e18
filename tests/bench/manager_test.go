package bench_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"example.com/training-operator/internal/queues"
	"example.com/training-operator/tests/fleet"
	"example.com/training-operator/tests/harness"
	"example.com/training-operator/tests/sandbox"
)

// BenchmarkPacking times a packed job from its submission until its pods have nodes. The baseline is a job that is annotated
// by hand, in a queue that is not the charm's. Both are timed again right after a burst of jobs that must wait.
func BenchmarkPacking(b *testing.B) {
	const burst = 2000
	// Nothing is cleaned up. The cluster ends with this benchmark.
	w := harness.NewSlim(&round{B: b}).WithJujuExec()
	w.Load(sandbox.ImageKueue)
	f := fleet.New(w)
	w.Deploy(harness.AppName, "job-kinds=pytorchjob", "kueue=true")
	f.Configure(fleet.InRacks, fleet.Entry("packed", fleet.TeamA, "{"+h100+": 40}"), fleet.Entry("full", fleet.TeamC, "{"+l4+": 8}"))
	flavor := w.K("get", "clusterqueue", "packed", "-o=jsonpath={.spec.resourceGroups[0].flavors[-1].name}")
	w.Put(fmt.Sprintf(`
{apiVersion: kueue.x-k8s.io/v1beta2, kind: ClusterQueue, metadata: {name: own}, spec: {namespaceSelector: {},
 resourceGroups: [{coveredResources: [nvidia.com/gpu], flavors: [{name: %s, resources: [{name: nvidia.com/gpu, nominalQuota: 40}]}]}]}}
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: LocalQueue, metadata: {name: default, namespace: %s}, spec: {clusterQueue: own}}`, flavor, fleet.TeamB))
	w.K("-n", fleet.TeamB, "wait", "localqueue/default", "--for=condition=Active")
	f.Start(fleet.TeamC, 1, 8)
	w.AtRest()

	s := samples{}
	for b.Loop() {
		timePacking(f, s, "")
		hooks := w.Wakes()
		var group errgroup.Group
		group.SetLimit(8)
		for range burst {
			job := f.Manifest("pytorchjob", fleet.TeamC, 2, 4)
			group.Go(func() error {
				_, err := w.ClientFor(job).Create(w.Ctx, job, metav1.CreateOptions{})
				return err
			})
		}
		require.NoError(b, group.Wait())
		timePacking(f, s, "after-burst-")
		s.add("hooks", float64(w.Wakes()-hooks))
	}
	s.report(b)
	b.ReportMetric(s.median("after-burst-charm-ms")/s.median("after-burst-baseline-ms"), "after-burst-charm/baseline")
}

// timePacking submits the two jobs at the same moment, so that both meet the same load.
func timePacking(f fleet.Fleet, s samples, prefix string) {
	byHand := func(job *unstructured.Unstructured) error {
		for role := range fleet.Part(job, "spec", "pytorchReplicaSpecs") {
			annotations := map[string]any{queues.PreferredTopologyAnnotation: sandbox.RackLabel, queues.GroupAnnotation: "gpus"}
			fleet.Part(job, "spec", "pytorchReplicaSpecs", role, "template")["metadata"] = map[string]any{"annotations": annotations}
		}
		return nil
	}
	for range 7 {
		jobs := []*unstructured.Unstructured{f.Manifest("pytorchjob", fleet.TeamA, 2, 8), f.Manifest("pytorchjob", fleet.TeamB, 2, 8, byHand)}
		took := make([]time.Duration, len(jobs))
		var group errgroup.Group
		for i, job := range jobs {
			group.Go(func() (err error) {
				took[i], err = timeToNodes(f.World, job)
				return err
			})
		}
		require.NoError(f.T, group.Wait())
		s.addTime(prefix+"charm", took[0])
		s.addTime(prefix+"baseline", took[1])
		for _, job := range jobs {
			f.Delete(job)
		}
		timeUntil(f.World, "their nodes are free", func() bool { return len(f.LivePods(queues.PodSetLabel)) == 1 })
	}
}

func timeToNodes(w *harness.World, job *unstructured.Unstructured) (time.Duration, error) {
	began := time.Now()
	_, err := w.ClientFor(job).Create(w.Ctx, job, metav1.CreateOptions{})
	scheduled := metav1.ListOptions{LabelSelector: "training.kubeflow.org/job-name=" + job.GetName(), FieldSelector: "spec.nodeName!="}
	for err == nil && time.Since(began) < 10*time.Minute {
		pods, err := w.Clientset.CoreV1().Pods(job.GetNamespace()).List(w.Ctx, scheduled)
		if err != nil || len(pods.Items) == 2 {
			return time.Since(began), err
		}
		time.Sleep(20 * time.Millisecond)
	}
	return 0, fmt.Errorf("%s has no nodes: %w", job.GetName(), err)
}

// BenchmarkSinceLastRelease compares an install, until it admits a job, and a quiet hook with those of release 0.1.0.
func BenchmarkSinceLastRelease(b *testing.B) {
	s := samples{}
	for b.Loop() {
		for _, name := range []string{"release", "current"} {
			inWorld(b, func(w *harness.World) {
				if name == "release" {
					w.Charm = w.Release(sandbox.ThirdFormat)
				}
				rest()
				// It passes no webhook before there is one, since the webhooks precede the CRDs.
				job := w.NewJob("pytorchjob")
				admitted := make(chan time.Time, 1)
				go func() {
					for w.Ctx.Err() == nil && w.Try(job) != nil {
						time.Sleep(50 * time.Millisecond)
					}
					admitted <- time.Now()
				}()
				w.Deploy(harness.AppName, "watcher=false")
				w.Active()
				// The first status comes with the first hook, so unpacking the archive does not count.
				s.addTime(name+"-first-job", (<-admitted).Sub(w.App.StatusHistory()[0].Time))
				// The API server and the garbage collector go on with the new CRDs for some seconds.
				time.Sleep(6 * time.Second)
				for range 2 * hooksPerRound {
					s.addTime(name+"-quiet-hook", w.Hook()[0].Wall)
					time.Sleep(100 * time.Millisecond)
				}
			})
		}
	}
	s.report(b)
}

var peakKiB = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)

// measureManagerAtRest reads its peak memory, and counts its writes but those of its Lease.
func measureManagerAtRest(w *harness.World, s samples) {
	for _, dir := range harness.Must(filepath.Glob("/proc/[0-9]*")) {
		line, _ := os.ReadFile(dir + "/cmdline")
		if program, _, _ := strings.Cut(string(line), "\x00"); filepath.Base(program) == "training-manager" {
			status := harness.Must(os.ReadFile(dir + "/status"))
			s.add("manager-peak-MiB", harness.Must(strconv.ParseFloat(string(peakKiB.FindSubmatch(status)[1]), 64))/1024)
		}
	}
	s.add("manager-writes", float64(len(managerWrites(w, func() { time.Sleep(10 * time.Second) }))))
}
