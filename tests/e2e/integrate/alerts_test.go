package integrate_test

import (
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"example.com/training-operator/tests/harness"
	"example.com/training-operator/tests/sandbox"
)

var caused = map[string]bool{}

// raised waits until an alert's expression holds for n series with the labels.
// Its wait is tested with promtool.
func raised(p harness.Prometheus, alert, labels string, n int) {
	p.Query(fmt.Sprintf(`ALERTS{alertname=%q, %s}`, alert, labels), n)
	caused[alert] = true
}

func neverRaised(p harness.Prometheus, alert string) {
	p.Query(fmt.Sprintf(`absent_over_time(ALERTS{alertname=%q}[1h])`, alert), 1)
}

func awaitScrape(p harness.Prometheus) {
	p.Query(fmt.Sprintf("timestamp(process_start_time_seconds) > %d", time.Now().Unix()+1), 3)
}

// putRuntime adds a runtime whose jobs are not retried.
func putRuntime(w *harness.World) {
	w.Put(`
apiVersion: trainer.kubeflow.org/v1alpha1
kind: ClusterTrainingRuntime
metadata: {name: once}
spec:
  mlPolicy: {numNodes: 1}
  template:
    spec:
      replicatedJobs:
        - name: node
          template:
            metadata: {labels: {trainer.kubeflow.org/trainjob-ancestor-step: trainer}}
            spec:
              backoffLimit: 0
              template:
                spec:
                  restartPolicy: Never
                  imagePullSecrets: [{name: registry}]
                  containers: [{name: node, image: busybox}]`)
	w.Until("Trainer has seen the runtime", func() error { return w.Try(trainJob(w)) })
}

func trainJob(w *harness.World, edits ...harness.Edit) *unstructured.Unstructured {
	return w.NewJob("trainjob", append(edits, harness.Named(harness.Unique("job")), harness.Runtime("once"), harness.Nodes(1))...)
}

func v1Job(w *harness.World, kind string, edits ...harness.Edit) *unstructured.Unstructured {
	return w.NewJob(kind, append(edits, harness.Named(harness.Unique("job")))...)
}

func jobsFail(w *harness.World, p harness.Prometheus) {
	fails := harness.Script("exit 1")
	overLimit := w.Create(v1Job(w, "pytorchjob", fails, harness.BackoffLimit(0)))
	w.Create(v1Job(w, "tfjob"))
	w.Create(trainJob(w))
	p.Query("training_operator_jobs_successful_total or jobset_completed_total", 2)
	neverRaised(p, "TrainingJobsFailing")
	for range 5 {
		w.Create(v1Job(w, "tfjob", fails, harness.RestartPolicy(corev1.RestartPolicyNever)))
		w.Create(trainJob(w, fails))
	}
	raised(p, "TrainingJobsFailing", `framework=~"tensorflow|jobset"`, 2)

	// The docs and a panel say that this failure is not counted.
	w.Await(overLimit, "Failed")
	awaitScrape(p)
	p.Query(`absent(training_operator_jobs_failed_total{framework="pytorch"})`, 1)
}

// Trainer's webhook overlooks that it could not merge a patch into the runtime.
func nodeIsMarked(w *harness.World, p harness.Prometheus) {
	neverRaised(p, "TrainingNodeSuspect")
	w.K("label", "node", sandbox.NodeName, "autopilot.ibm.com/gpuhealth=EVICT")
	defer w.K("label", "node", sandbox.NodeName, "autopilot.ibm.com/gpuhealth-")
	raised(p, "TrainingNodeSuspect", fmt.Sprintf("node=%q", sandbox.NodeName), 1)
}

func webhookPanics(w *harness.World, p harness.Prometheus) {
	neverRaised(p, "TrainingWebhookErrors")
	job := trainJob(w, harness.Pod(func(pod *corev1.PodSpec) { pod.ImagePullSecrets = []corev1.LocalObjectReference{{}} }))
	require.ErrorContains(w.T, w.Try(job), "panic")
	raised(p, "TrainingWebhookErrors", `job="juju_trainer"`, 1)
	p.Query(`absent(controller_runtime_webhook_requests_total{code!="200"} > 0)`, 1)
}

// A mutating webhook decodes a job before any rule sees it, and the time that a
// quantity takes grows with its exponent.
func webhookIsSlow(w *harness.World, p harness.Prometheus) {
	const webhook = `webhook=~"/mutate-trainer.*"`
	for exponent := 2_000_000; exponent < 20_000_000; exponent *= 2 {
		job := trainJob(w)
		require.NoError(w.T, unstructured.SetNestedField(job.Object, fmt.Sprint("1e-", exponent), "spec", "trainer", "resourcesPerNode", "limits", "cpu"))
		_ = w.Try(job)
		awaitScrape(p)
		if p.Query(`count(ALERTS{`+webhook+`}) or vector(0)`, 1)[0].Value[1] != "0" {
			break
		}
	}
	raised(p, "TrainingWebhookSlow", webhook, 1)
}

func controllersFallBehind(w *harness.World, p harness.Prometheus) {
	neverRaised(p, "TrainingWorkQueueGrowing")
	// It takes connections and never answers.
	listener := harness.Must(net.Listen("tcp", "127.0.0.1:0"))
	w.Jobs = w.Namespace(harness.Unique("held"))
	w.Put(fmt.Sprintf(`
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: silent}
webhooks:
  - name: silent.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    timeoutSeconds: 10
    clientConfig: {url: "https://%s"}
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %s}}
    rules: [{apiGroups: ["", batch], apiVersions: [v1], resources: [pods, configmaps, jobs], operations: [CREATE]}]`, listener.Addr(), w.Jobs))

	jobSet := &unstructured.Unstructured{}
	require.NoError(w.T, jobSet.UnmarshalJSON([]byte(`{"apiVersion": "jobset.x-k8s.io/v1alpha2", "kind": "JobSet", "spec": {"replicatedJobs": [{"name": "a",
		"template": {"spec": {"template": {"spec": {"containers": [{"name": "a", "image": "busybox"}]}}}}}], "network": {"enableDNSHostnames": false}}}`)))
	jobSet.SetNamespace(w.Jobs)
	jobs := []*unstructured.Unstructured{v1Job(w, "tfjob"), trainJob(w), jobSet}
	var group errgroup.Group
	for _, job := range jobs {
		group.Go(func() error {
			for range 100 {
				job.SetName(harness.Unique("held"))
				if _, err := w.ClientFor(job).Create(w.Ctx, job, metav1.CreateOptions{}); err != nil {
					return err
				}
			}
			return nil
		})
	}
	require.NoError(w.T, group.Wait())
	const controllers = `controller=~"tfjob-controller|trainjob_controller|jobset"`
	raised(p, "TrainingWorkQueueGrowing", controllers+`, priority=""`, 3)

	// Now it refuses connections, so that attempts fail at once.
	require.NoError(w.T, listener.Close())
	p.Query(`increase(controller_runtime_reconcile_errors_total{`+controllers+`}[1m]) > 50`, 3)
	raised(p, "TrainingReconcileErrors", controllers, 3)
	for _, job := range jobs {
		require.NoError(w.T, w.ClientFor(job).DeleteCollection(w.Ctx, metav1.DeleteOptions{}, metav1.ListOptions{}))
	}
}

func operatorIsDown(w *harness.World, p harness.Prometheus) {
	pod := w.Operator().Pod()
	w.K("cordon", pod.Spec.NodeName)
	w.K("delete", "pod", pod.Name, "--now")
	raised(p, "KubeflowServiceDown", `job="juju", alertstate="firing"`, 1)
	raised(p, "KubeflowServiceIsNotStable", `job="juju"`, 1)

	w.K("uncordon", pod.Spec.NodeName)
	w.Lead()
	p.Query(`absent(ALERTS{alertname="KubeflowServiceDown"})`, 1)
	// The first panel's title rests on this.
	stored := len(strings.Fields(w.K("get", "tfjobs", "-A", "-o=name")))
	p.Query(fmt.Sprintf(`sum(training_operator_jobs_created_total{framework="tensorflow"}) == %d`, stored), 1)
}
