package bench_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"example.com/training-operator/internal/kube"
	"example.com/training-operator/tests/harness"
	"example.com/training-operator/tests/sandbox"
)

func trainingWorld(b *testing.B) *harness.World {
	w := harness.New(b).WithJujuExec()
	w.NeedTrainer()
	w.NeedFrameworks()
	w.Deploy(harness.AppName, "job-kinds=pytorchjob,trainjob")
	w.AtRest()
	return w
}

func endless(ranks int) harness.TrainingOptions {
	return harness.TrainingOptions{Name: harness.Unique("train"), Ranks: ranks, Steps: 100000, Pause: 300 * time.Millisecond}
}

func deleteJob(w *harness.World, job *harness.Training, flags ...string) {
	w.K(append(flags, "-n", w.Jobs, "delete", job.GetKind(), job.GetName())...)
}

// BenchmarkKilledRank times three ranks of real PyTorch, from each of four kills to
// the next step. Units that start with "upstream-" are the same with job-restarts=0, and "slow-" with a script that takes 20 s to exit.
func BenchmarkKilledRank(b *testing.B) {
	w, s := trainingWorld(b), samples{}
	// The very first start reads PyTorch from the disk, which would flatter the ratios.
	warmUp := w.Train("trainjob", endless(3))
	warmUp.AwaitStep()
	deleteJob(w, warmUp, "--cascade=foreground")
	for b.Loop() {
		for prefix, restarts := range map[string]int{"": 6, "slow-": 6, "upstream-": 0} {
			w.Set(fmt.Sprint("job-restarts=", restarts))
			options := endless(3)
			options.SlowToExit = prefix == "slow-"
			job := w.Train("trainjob", options)
			// The job's own timestamp has only whole seconds.
			submitted := time.Now()
			job.AwaitStep()
			first := job.Steps()[0].Time.Sub(submitted)
			s.addTime(prefix+"first-start", first)
			survived := 0
			for ; survived < 4; survived++ {
				_, at := job.Kill((survived + 1) % 3)
				if !resumes(w, job, survived+1) {
					break
				}
				took := job.AwaitResume(at).Time.Sub(at)
				s.addTime(fmt.Sprint(prefix, "kill-", survived+1), took)
				s.add(fmt.Sprint(prefix, "kill-", survived+1, "/first-start"), took.Seconds()/first.Seconds())
			}
			s.add(prefix+"kills-survived", float64(survived))
			deleteJob(w, job, "--cascade=foreground")
		}
	}
	s.report(b)
}

// resumes reports whether a job resumes for the nth time, rather than fail.
func resumes(w *harness.World, job *harness.Training, n int) bool {
	timeUntil(w, "the job resumes or fails", func() bool {
		// A kubectl for each look would take the cores from the ranks, as nothing does during the first start.
		time.Sleep(time.Second)
		conditions := kube.Items(harness.Must(w.ClientFor(job.Unstructured).Get(w.Ctx, job.GetName(), metav1.GetOptions{})).Object, "status", "conditions")
		return len(job.Resumes()) >= n || slices.ContainsFunc(conditions, func(c map[string]any) bool { return c["type"] == "Failed" })
	})
	// A job that has run out of restarts may still train through its pods' grace period.
	rest()
	return len(job.Resumes()) >= n && !slices.ContainsFunc(w.PodsOf(job.Unstructured, 0), func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil })
}

// BenchmarkLostNode times a job from its node's last heartbeat to a step on another. A simulated
// node runs no program, so that step is the job's first. Upstream's settings are measured once.
func BenchmarkLostNode(b *testing.B) {
	w, s := trainingWorld(b), samples{}
	w.Set("lost-node-timeout=60s", "job-restarts=1")
	for b.Loop() {
		loseNode(w, s, "")
	}
	w.Set("lost-node-timeout=", "job-restarts=0")
	loseNode(w, s, "upstream-")
	s.report(b)
}

func loseNode(w *harness.World, s samples, prefix string) {
	const patience = 450 * time.Second
	node := w.AddNodes(1, sandbox.Node{Name: "lost", GPUs: 8})[0]
	defer w.RemoveNodes(node)
	w.K("cordon", sandbox.NodeName)
	options := endless(2)
	options.Edit = func(job *unstructured.Unstructured) {
		for _, role := range []string{"Master", "Worker"} {
			toleration := []any{map[string]any{"key": sandbox.GPU, "operator": "Exists"}}
			require.NoError(w.T, unstructured.SetNestedSlice(job.Object, toleration, "spec", "pytorchReplicaSpecs", role, "template", "spec", "tolerations"))
		}
	}
	waiting := map[string]*harness.Training{"pytorchjob": w.Train("pytorchjob", options), "trainjob": w.Train("trainjob", endless(2))}
	for _, job := range waiting {
		w.ReadyPods(job.Unstructured, 2)
	}
	w.K("uncordon", sandbox.NodeName)
	for heartbeat := w.SilenceNode(node); len(waiting) > 0; time.Sleep(time.Second) {
		for kind, job := range waiting {
			if steps := job.Steps(); len(steps) > 0 {
				s.add(prefix+kind+"-s", steps[0].Time.Sub(heartbeat).Seconds())
			} else if time.Since(heartbeat) > patience {
				s.add(prefix+kind+"-stranded-after-s", patience.Seconds())
			} else {
				continue
			}
			deleteJob(w, job, "--wait=false")
			delete(waiting, kind)
		}
	}
}

// BenchmarkManyNodes times repairs and a hook with nothing to do, and weighs the watcher, on
// 1,000 nodes. Units that start with "unset-" are the same without the options that follow nodes.
func BenchmarkManyNodes(b *testing.B) {
	w, s, unset := harness.New(b).WithJujuExec(), samples{}, samples{}
	w.Deploy(harness.AppName)
	w.AddNodes(1000, sandbox.Node{Name: "gpu", Type: "NVIDIA-H100-80GB-HBM3", GPUs: 8})
	for b.Loop() {
		for timeout, s := range map[string]samples{"60s": s, "": unset} {
			// Each gets a new watcher.
			w.Set("watcher=false")
			w.Set("watcher=true", "lost-node-timeout="+timeout)
			rest()
			w.AtRest()
			timeRepairs(w, s)
			measureQuietHook(w, s)
			measureRest("")(w, s)
		}
	}
	for unit, values := range unset {
		s["unset-"+unit] = values
	}
	s.report(b)
}
