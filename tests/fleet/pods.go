package fleet

import (
	"fmt"
	"slices"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/queues"
	"example.com/training-operator/tests/harness"
	"example.com/training-operator/tests/sandbox"
)

// AppLabel is on the pods of an App, and names it.
const AppLabel = "example.com/app"

// An App is a StatefulSet, a Deployment, a DaemonSet or a batch Job.
type App struct {
	*unstructured.Unstructured
	Fleet Fleet
}

// AppManifest has so many pods, each with so many GPUs.
func AppManifest(kind, namespace string, pods, gpus int) *unstructured.Unstructured {
	name := harness.Unique("app")
	selector := fmt.Sprintf("selector: {matchLabels: {%s: %s}}", AppLabel, name)
	apiVersion, restart := "apps/v1", "Always"
	spec := fmt.Sprintf("replicas: %d, %s", pods, selector)
	switch kind {
	case "Job":
		apiVersion, restart = "batch/v1", "Never"
		spec = fmt.Sprintf("parallelism: %d, completions: %[1]d", pods)
	case "StatefulSet":
		spec += ", podManagementPolicy: Parallel"
	case "DaemonSet":
		spec = selector
	}
	object := &unstructured.Unstructured{}
	harness.Must(0, yaml.Unmarshal(fmt.Appendf(nil, `{apiVersion: %s, kind: %s, metadata: {name: %s, namespace: %s}, spec: {%s,
		template: {metadata: {labels: {%s: %[3]s}}, spec: {restartPolicy: %[7]s, tolerations: [{key: %[8]s, operator: Exists}],
		containers: [{name: main, image: %[9]q, resources: {limits: {%[8]s: %[10]d}}}]}}}}`,
		apiVersion, kind, name, namespace, spec, AppLabel, restart, sandbox.GPU, sandbox.ImageBusybox, gpus), object))
	return object
}

// StartApp creates one.
func (f Fleet) StartApp(kind, namespace string, pods, gpus int) *App {
	f.T.Helper()
	return &App{f.Create(AppManifest(kind, namespace, pods, gpus)), f}
}

// Notebook is a StatefulSet of one pod, as Kubeflow's are.
func (f Fleet) Notebook(namespace string, gpus int) *App {
	f.T.Helper()
	return f.StartApp("StatefulSet", namespace, 1, gpus)
}

// Has waits until just so many of its pods run, and so many wait at the gate. It returns those that run.
func (a *App) Has(running, gated int) (pods []corev1.Pod) {
	a.Fleet.T.Helper()
	a.Fleet.Until(fmt.Sprintf("%s %s has %d running and %d gated pods", a.GetKind(), a.GetName(), running, gated), func() error {
		all := a.Fleet.LivePods(AppLabel + "=" + a.GetName())
		pods = slices.DeleteFunc(slices.Clone(all), func(pod corev1.Pod) bool { return !kube.Ready(pod) })
		told := slices.DeleteFunc(slices.Clone(all), func(pod corev1.Pod) bool { return a.Fleet.WhyGated(pod) == "" })
		return harness.Want(len(pods) == running && len(told) == gated && len(all) == running+gated, len(all), len(pods), len(told))
	})
	return pods
}

// Waits requires that its one pod is gated, and returns why.
func (a *App) Waits() string {
	a.Fleet.T.Helper()
	a.Has(0, 1)
	return a.Fleet.WhyGated(a.Fleet.LivePods(AppLabel + "=" + a.GetName())[0])
}

// WhyGated returns the message of a pod's Event, or nothing if it has no gate or no Event yet.
func (f Fleet) WhyGated(pod corev1.Pod) (why string) {
	if !slices.Contains(pod.Spec.SchedulingGates, corev1.PodSchedulingGate{Name: queues.QuotaGate}) {
		return ""
	}
	selector := metav1.ListOptions{FieldSelector: "reason=Queued,involvedObject.uid=" + string(pod.UID)}
	for _, event := range harness.Must(f.Clientset.CoreV1().Events(pod.Namespace).List(f.Ctx, selector)).Items {
		why += event.Message
	}
	return why
}

// Remove deletes it with its pods.
func (a *App) Remove() {
	a.Fleet.T.Helper()
	background := metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)}
	require.NoError(a.Fleet.T, a.Fleet.ClientFor(a.Unstructured).Delete(a.Fleet.Ctx, a.GetName(), background))
}
