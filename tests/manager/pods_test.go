package manager_test

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"example.com/training-operator/internal/gpu"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/queues"
	"example.com/training-operator/tests/fleet"
	"example.com/training-operator/tests/harness"
	"example.com/training-operator/tests/sandbox"
)

func podUIDs(pods []corev1.Pod) (uids []string) {
	for _, pod := range pods {
		uids = append(uids, string(pod.UID))
	}
	slices.Sort(uids)
	return uids
}

// isGated submits the pod of a manifest as a dry run.
func (f rig) isGated(namespace string, gpuCount int, edit func(*corev1.Pod)) bool {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "try"}}
	pod.Spec.Containers = []corev1.Container{{Name: "main", Image: "none", Resources: corev1.ResourceRequirements{Limits: gpus(int64(gpuCount))}}}
	if edit != nil {
		edit(pod)
	}
	f.Until("the namespace takes pods", func() error {
		created, err := f.Clientset.CoreV1().Pods(namespace).Create(f.Ctx, pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		if err == nil {
			pod = created
		}
		return err
	})
	return len(pod.Spec.SchedulingGates) > 0
}

func testOtherPods(f rig) {
	f.PutCRD("kubeflow.org", "v1", "Notebook", "notebooks")
	f.Configure("", fleet.Entry("q", teamA, "8", "borrow: true", "max-time: 1h"), fleet.Entry("rest", `"*"`, "8", "borrow: true"))
	f.Put("{apiVersion: kubeflow.org/v1, kind: Notebook, metadata: {name: analysis, namespace: team-a}}")
	owner := f.K("-n", teamA, "get", "notebook.kubeflow.org", "analysis", "-o=jsonpath={.metadata.uid}")
	manifest := fleet.AppManifest("StatefulSet", teamA, 6, 1)
	manifest.SetOwnerReferences([]metav1.OwnerReference{{APIVersion: "kubeflow.org/v1", Kind: "Notebook", Name: "analysis", UID: types.UID(owner), Controller: new(true)}})
	notebooks := &fleet.App{Unstructured: f.Create(manifest), Fleet: f.Fleet}
	running := notebooks.Has(6, 0)
	require.Len(f.T, nodesOf(&fleet.Job{Pods: running}), 1, "they spoil one node")

	batch := f.StartApp("Job", teamA, 3, 2)
	step := batch.Has(1, 2)
	server := f.StartApp("Deployment", teamA, 1, 2)
	require.Contains(f.T, server.Waits(), "it asks for 2 GPUs, and queue q has 0 of its 8 free")
	require.Contains(f.T, f.Notebook(teamA, 9).Waits(), "can never start: it asks for 9 GPUs; queue q has 8")
	require.Contains(f.T, f.Run("list-gpus", nil).Get("other-holders"), `{kind: Notebook, namespace: "team-a", name: "analysis", gpus: 6}`)
	require.Regexp(f.T, `(?s)used: \{nvidia.com/gpu: "8"\}.*other-holders:.*analysis.*other-waiting:.*kind: Deployment`, f.Run("list-queues", nil).Get("queues"))

	// The server goes first, and the Job's pods in their turn.
	f.ExitPod(step[0], 0)
	server.Has(1, 0)
	batch.Has(0, 2)
	f.pass(2 * time.Hour)
	f.atRest()
	require.Equal(f.T, podUIDs(running), podUIDs(notebooks.Has(6, 0)))
	f.rewind()

	// The quota is full, and pods wait for it. These still start.
	f.K("-n", teamA, "rollout", "restart", "deployment/"+server.GetName())
	f.K("-n", teamA, "rollout", "status", "deployment/"+server.GetName(), "--timeout=60s")
	require.NoError(f.T, f.Clientset.CoreV1().Pods(teamA).EvictV1(f.Ctx, &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Name: running[0].Name}}))
	f.Until("the evicted pod is replaced", func() error {
		return harness.Want(!slices.Contains(podUIDs(notebooks.Has(6, 0)), string(running[0].UID)))
	})
	batch.Has(0, 2)

	require.True(f.T, f.isGated(teamB, 1, nil))
	require.False(f.T, f.isGated(teamB, 0, nil))
	require.False(f.T, f.isGated(teamB, 1, func(pod *corev1.Pod) {
		pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "DaemonSet", Name: "burn-in", UID: "1"}}
	}))
	for _, namespace := range []string{"kube-system", "kube-public", f.Namespace("gpu-operator")} {
		require.False(f.T, f.isGated(namespace, 1, nil), namespace)
	}

	f.setDown(true)
	f.Notebook(teamB, 8).Has(1, 0)
	f.setDown(false)
	f.Queue(teamB, 1, 1).WaitsFor("quota", "other pods, such as notebooks, hold 8")

	f.Configure("", fleet.Entry("q", teamA, "12", "queue-pods: false"))
	batch.Has(2, 0)
	require.False(f.T, f.isGated(teamA, 1, nil))
	f.Queue(teamA, 1, 1).WaitsFor("quota", "has 0 of its 12")
}

func testLenders(f rig) {
	quota := func(gpus int) string { return fmt.Sprintf("{%s: %d}", l4, gpus) }
	lender, borrower := fleet.Entry("lender", teamB, quota(8), "borrow: true"), fleet.Entry("borrower", teamA, quota(8), "borrow: true")
	f.Configure("", lender, borrower)
	own, borrowing := f.Start(teamA, 1, 8), f.Start(teamA, 1, 8, fleet.Priority("low"))
	f.SlowToStop(borrowing.Pods[0], 2)
	notebook := f.Notebook(teamB, 1)
	require.Contains(f.T, borrowing.Stopped("Preempted"), "Queue lender takes back")
	require.Equal(f.T, borrowing.Pods[0].Spec.NodeName, notebook.Has(1, 0)[0].Spec.NodeName)
	own.Untouched()
	borrowing.WaitsFor("quota", "can borrow 7")
	notebook.Remove()
	borrowing.Runs(1)

	// Kueue does not know that a job under a former name borrows.
	for _, placement := range []string{"", "node"} {
		name := harness.Unique("renamed")
		f.Configure(placement, lender, fleet.Entry(name, teamA, quota(8), "borrow: true"))
		borrowing.Untouched()
		lenders := f.Start(teamB, 1, 8)
		borrowing.Stopped("Preempted")
		own.Untouched()
		lenders.Remove()
		borrowing.Runs(1)
		// From now on it is Kueue that would stop this one.
		f.Configure(placement, lender, borrower)
	}
}

// Each of these holds the whole quota without Kueue's knowledge, and the next job waits until its pods have gone.
func testLeftovers(f rig) {
	f.Configure("", fleet.Entry("q", teamA, "4"))
	stop := f.watchUsage(func(used usage) error { return used.atMost(teamA, 4) })
	defer stop()
	next := func(leave func()) {
		f.T.Helper()
		waiting := f.Queue(teamA, 1, 4)
		leave()
		waiting.WaitsFor("quota", "other pods")
		for _, pod := range f.LivePods("training.kubeflow.org/job-name") {
			require.NoError(f.T, f.Clientset.CoreV1().Pods(teamA).Delete(f.Ctx, pod.Name, metav1.DeleteOptions{}))
		}
		waiting.Runs(1).Remove()
	}
	failed := f.Start(teamA, 2, 2, harness.KeepPods(), harness.RestartPolicy(corev1.RestartPolicyNever))
	next(func() { f.ExitPod(failed.Pods[0], 1) })
	orphaned := f.Start(teamA, 2, 2)
	next(func() { f.K("-n", teamA, "delete", "pytorchjob", orphaned.GetName(), "--cascade=orphan") })

	slow := f.Start(teamA, 1, 4)
	f.SlowToStop(slow.Pods[0], 25)
	waiting := f.Queue(teamA, 1, 4)
	slow.Remove()
	waiting.WaitsFor("quota", "pods that are still stopping")
	f.K("-n", teamA, "delete", "pod", slow.Pods[0].Name, "--force")
	running := waiting.Runs(1)

	// Kueue passes over these two, so their pods wait, and start together.
	pod := harness.Must(f.Client(kube.Pod, teamA).Get(f.Ctx, running.Pods[0].Name, metav1.GetOptions{}))
	waitsAtTheGate := func(j *fleet.Job) {
		f.Until(j.GetName()+" waits", func() error {
			return harness.Want(!slices.ContainsFunc(f.PodsOf(j.Unstructured, 2), func(pod corev1.Pod) bool {
				return gpu.OfPod(&pod.Spec).Whole > 0 && f.WhyGated(pod) == ""
			}))
		})
	}
	child := f.Send("pytorchjob", teamA, 2, 2, harness.OwnedBy(pod))
	// That takes over a second, so the next job is behind it.
	waitsAtTheGate(child)
	mpi := f.Submitted(f.NewJob("mpijob", harness.InNamespace(teamA), func(job *unstructured.Unstructured) error {
		workers := fleet.Part(job, "spec", "mpiReplicaSpecs", "Worker")
		workers["replicas"] = int64(3)
		pod := kube.Field[map[string]any](workers, "template", "spec")
		pod["tolerations"] = []any{map[string]any{"operator": "Exists"}}
		kube.Items(pod, "containers")[0]["resources"] = map[string]any{"limits": map[string]any{sandbox.GPU: "1"}}
		return nil
	}))
	waitsAtTheGate(mpi)
	running.End()
	child.Runs(2).Remove()
	mpi.Runs(4)
}

const noGPUsByDefault = `{apiVersion: v1, kind: LimitRange, metadata: {name: defaults, namespace: %s},
	spec: {limits: [{type: Container, default: {nvidia.com/gpu: 0}, defaultRequest: {nvidia.com/gpu: 0, cpu: 10m}}]}}`

// Kueue would take the default of 0 GPUs for what a job with only limits requests.
func testLimitRanges(f rig) {
	f.Configure("node", "q: {namespaces: [team-a], quota: {cpu: 4, nvidia.com/gpu: 8}}")
	f.Put(fmt.Sprintf(noGPUsByDefault, teamA))
	f.Put(fmt.Sprintf(gpuRuntime, "TrainingRuntime", teamA, sandbox.ImageBusybox))
	onlyLimits := func(limits corev1.ResourceList) harness.Edit {
		return harness.Container(func(c *corev1.Container) { c.Resources = corev1.ResourceRequirements{Limits: limits} })
	}
	manifest := f.Manifest("pytorchjob", teamA, 1, 4, onlyLimits(gpus(4)))
	apply := func() { f.Put(harness.Text(manifest.Object)) }
	apply()
	first := &fleet.Job{Unstructured: harness.Must(f.ClientFor(manifest).Get(f.Ctx, manifest.GetName(), metav1.GetOptions{})), Fleet: f.Fleet}
	first.Runs(1)
	f.Send("trainjob", teamA, 2, 1, onlyLimits(gpus(1))).Runs(2)
	ofRuntime := f.Manifest("trainjob", teamA, 1, 1, harness.RuntimeOfKind("TrainingRuntime", "with-gpus"))
	delete(fleet.Part(ofRuntime, "spec", "trainer"), "resourcesPerNode")
	f.Submitted(ofRuntime).Runs(1)
	f.Queue(teamA, 1, 1, onlyLimits(gpus(1))).WaitsFor("quota", "has 0 of its 8")

	cpus := onlyLimits(corev1.ResourceList{"cpu": resource.MustParse("3")})
	f.Start(teamA, 1, 0, cpus)
	waiting := f.Manifest("pytorchjob", teamA, 1, 0, cpus)
	f.Put(harness.Text(waiting.Object))
	f.Put(harness.Text(waiting.Object))
	require.Equal(f.T, "3", f.Field(waiting, "{.spec.pytorchReplicaSpecs.Master.template.spec.containers[0].resources.requests.cpu}"))
	require.Equal(f.T, "true", f.Field(waiting, "{.spec.runPolicy.suspend}"))
	first.Untouched()
}

func testKueueDown(f rig) {
	f.Configure("", fleet.Entry("q", teamA, "2"))
	running := f.Start(teamA, 2, 1)
	waiting := f.Notebook(teamA, 1)
	waiting.Waits()
	scale := []string{"-n", teamA, "scale", "pytorchjob/" + running.GetName(), "--replicas=7"}
	f.K(append(scale, "--dry-run=server")...)

	f.K("-n", f.Model.Name, "scale", "deployment/"+harness.AppName+"-kueue", "--replicas=0")
	f.Until("the job cannot grow", func() error {
		_, err := f.TryK(append(scale, "--dry-run=server")...)
		return harness.Want(err != nil && strings.Contains(err.Error(), "Kueue is down"), err)
	})
	f.Until("the notebook starts", func() error {
		f.pass(5 * time.Second)
		return harness.Want(len(f.LivePods(queues.GatedLabel)) == 0)
	})
	waiting.Has(1, 0)
	f.Hook()
	f.Status("active")
	running.Untouched()
}
