package bench_test

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	crclient "sigs.k8s.io/controller-runtime/pkg/client"

	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/queues"
	"example.com/training-operator/tests/harness"
	"example.com/training-operator/tests/sandbox"
)

const (
	teams = 50
	// Half of the jobs run, so there are twice as many pods as jobs.
	ranks = 4
)

// BenchmarkAnswers times the actions that read every job, pod or node, beside kubectl listing those.
// It also counts the manager's writes when the first of the waiting jobs is admitted.
func BenchmarkAnswers(b *testing.B) {
	w, fleet := newCrowdedFleet(b)
	for _, jobs := range []int{1000, 10000} {
		b.Run(fmt.Sprint(jobs, "-jobs"), func(b *testing.B) {
			w, s := w.In(b), samples{}
			// An action that times out must not cost the figures before it.
			defer s.report(b)
			fleet.grow(w, jobs)
			last := harness.Params{"kind": "pytorchjob", "namespace": w.CrowdNamespace((jobs - 1) % teams), "name": fmt.Sprint("job-", jobs-1)}
			require.Equal(b, "quota", w.Run("explain-job", last).Get("waiting-for"))
			measureAdmission(w, s)
			for b.Loop() {
				measureManagerAtRest(w, s)
				for _, c := range []struct {
					action string
					params harness.Params
					kinds  string
				}{
					{"explain-job", last, "workloads"},
					{"list-gpus", nil, "nodes,pods,pytorchjobs"},
					{"list-jobs", nil, "pods,pytorchjobs,workloads"},
					{"list-queues", nil, "nodes,pods,pytorchjobs,workloads"},
					{"usage", nil, "trainingruns"},
					{"diff", harness.Params{"queues": crowdQueues(w, 2*jobs)}, "nodes,pods,workloads"},
				} {
					list := exec.Command(harness.Must(w.Program("kubectl")), "get", c.kinds, "--all-namespaces")
					list.Env = w.Environ()
					start := time.Now()
					require.NoError(b, list.Run())
					s.addTime(c.action+"-kubectl", time.Since(start))
					result := w.Run(c.action, c.params)
					s.addTime(c.action, result.Wall)
					s.add(c.action+"-MiB", float64(result.PeakRSS)/(1<<20))
				}
			}
		})
	}
}

// crowdQueues puts all teams in one queue, with quota for half of the jobs.
func crowdQueues(w *harness.World, jobs int) string {
	pattern := strings.TrimSuffix(w.CrowdNamespace(0), "0") + "*"
	return fmt.Sprintf("q: {namespaces: [%s], quota: {%s: %d}, max-time: 24h}", pattern, sandbox.GPU, jobs/2*ranks)
}

// A crowdedFleet has a simulated node for every ten jobs.
type crowdedFleet struct {
	jobs     int
	withPods map[string]bool
}

func newCrowdedFleet(b *testing.B) (*harness.World, *crowdedFleet) {
	// Nothing is cleaned up, as that would take longer than the rest. The cluster ends with this benchmark.
	w := harness.NewSlim(&round{B: b})
	w.Load(sandbox.ImageKueue)
	// Kueue queues the jobs, but their pods are made here: the operator would take an hour.
	w.Deploy(harness.AppName, "job-kinds=pytorchjob", "kueue=true", "watch-namespace="+w.Jobs, "kube-api-qps=500", "kube-api-burst=1000")
	w.Fill(harness.Crowd{}, harness.Crowd{Namespaces: teams})
	return w, &crowdedFleet{withPods: map[string]bool{}}
}

func (f *crowdedFleet) grow(w *harness.World, jobs int) {
	w.Set("queues=" + crowdQueues(w, jobs))
	w.Active()
	var group errgroup.Group
	group.SetLimit(8)
	example := w.GPUJob("pytorchjob", ranks, 1)
	for i := f.jobs; i < jobs; i++ {
		job := example.DeepCopy()
		job.SetName(fmt.Sprint("job-", i))
		job.SetNamespace(w.CrowdNamespace(i % teams))
		create(w, &group, func() error {
			_, err := w.ClientFor(job).Create(w.Ctx, job, metav1.CreateOptions{})
			return err
		})
	}
	require.NoError(w.T, group.Wait())

	client := harness.Must(kube.Connect(w.Kubeconfig))
	slowly(w, "Kueue has admitted half of the jobs", func() bool {
		status := harness.Must(kube.Get[queues.ClusterQueue](w.Ctx, client, queues.ClusterQueueKind.Ref("", "q"))).Status
		return status.AdmittedWorkloads == jobs/2
	})
	// Starting a job costs more beside many pods, and the nodes' heartbeats take their share too.
	awaitRuns(w, jobs)
	admitted := harness.Must(queues.ReadWorkloads(w.Ctx, client, (*queues.Workload).HoldsQuota))
	var nodes []sandbox.Node
	for i := f.jobs / 10; i < jobs/10; i++ {
		nodes = append(nodes, sandbox.Node{Name: fmt.Sprint("node-", i), Type: fmt.Sprint("type-", i%2), GPUs: 24})
	}
	require.NoError(w.T, w.Cluster.AddNodes(w.Ctx, nodes...))
	for _, workload := range admitted {
		if f.withPods[workload.Key()] {
			continue
		}
		for rank := range ranks {
			pod := rankPod(workload, rank, fmt.Sprint("node-", len(f.withPods)/5))
			create(w, &group, func() error {
				_, err := w.Clientset.CoreV1().Pods(workload.Namespace).Create(w.Ctx, pod, metav1.CreateOptions{})
				return err
			})
		}
		f.withPods[workload.Key()] = true
	}
	require.NoError(w.T, group.Wait())
	slowly(w, "every pod runs", func() bool {
		pending := metav1.ListOptions{FieldSelector: "status.phase=Pending", ResourceVersion: "0"}
		return len(harness.Must(w.Clientset.CoreV1().Pods("").List(w.Ctx, pending)).Items) == 0
	})
	awaitRuns(w, jobs)
	f.jobs = jobs
}

// create tries again while the API server is overloaded, so that one lost connection does not cost the run.
func create(w *harness.World, group *errgroup.Group, try func() error) {
	group.Go(func() error {
		return crclient.IgnoreAlreadyExists(kube.Retry(w.Ctx, 2*time.Minute, kube.IsUnavailable, try))
	})
}

// slowly polls seldom, as each look takes the cores from what it waits for.
func slowly(w *harness.World, what string, done func() bool) {
	for began := time.Now(); !done(); time.Sleep(10 * time.Second) {
		require.Less(w.T, time.Since(began), 30*time.Minute, what)
	}
}

func rankPod(workload *queues.Workload, rank int, node string) *corev1.Pod {
	job := workload.Job().Name
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Name: fmt.Sprint(job, "-rank-", rank),
			Labels: map[string]string{
				"training.kubeflow.org/job-name": job, "training.kubeflow.org/operator-name": "pytorchjob-controller", queues.PodSetLabel: "worker",
			},
			Annotations:     map[string]string{queues.WorkloadAnnotation: workload.Name},
			OwnerReferences: workload.OwnerReferences,
		},
		Spec: corev1.PodSpec{
			NodeName: node, Tolerations: []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
			Containers: []corev1.Container{{
				Name: "pytorch", Image: sandbox.ImageBusybox,
				Resources: corev1.ResourceRequirements{Limits: corev1.ResourceList{sandbox.GPU: resource.MustParse("1")}},
			}},
		},
	}
}
