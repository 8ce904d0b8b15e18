package manager_test

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"example.com/training-operator/internal/queues"
	"example.com/training-operator/tests/fleet"
	"example.com/training-operator/tests/harness"
)

type warnings []string

func (w *warnings) HandleWarningHeader(_ int, _, text string) { *w = append(*w, text) }

// warningsFor returns what kubectl apply would print for a job.
func (f rig) warningsFor(job *unstructured.Unstructured) string {
	got, config, gvk := &warnings{}, rest.CopyConfig(f.Config), job.GroupVersionKind()
	config.WarningHandler, config.WarningHandlerWithContext = got, nil
	resource := schema.GroupVersionResource{Group: gvk.Group, Version: gvk.Version, Resource: strings.ToLower(gvk.Kind) + "s"}
	_, err := dynamic.NewForConfigOrDie(config).Resource(resource).Namespace(job.GetNamespace()).Create(f.Ctx, job, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	require.NoError(f.T, err)
	return strings.Join(*got, "\n")
}

// The manual's commands are run as a user who has only the charm's role for viewers, in one namespace.
func testResearcher(f rig) {
	f.Put("{apiVersion: kueue.x-k8s.io/v1beta2, kind: WorkloadPriorityClass, metadata: {name: urgent}, value: 500}")
	f.Put("{apiVersion: kueue.x-k8s.io/v1beta2, kind: LocalQueue, metadata: {name: night, namespace: team-a}, spec: {clusterQueue: research}}")
	defer f.K("-n", teamA, "delete", "localqueue/night", "workloadpriorityclass/urgent")
	f.Configure("", fleet.Entry("research", teamA, fleet.ByType(8, 4), "max-time: 48h", "borrow: {nvidia.com/gpu: 2}"), fleet.Entry("lender", teamB, fleet.ByType(8, 0), "borrow: true"))
	f.Start(teamA, 1, 8)
	f.Queue(teamA, 1, 8, fleet.Priority("high"), fleet.Selects(h100))
	f.Queue(teamA, 5, 8)
	f.K("-n", teamA, "create", "rolebinding", "viewer", "--clusterrole=kubeflow-kueue-view", "--user=viewer")
	f.K("-n", teamA, "create", "rolebinding", "run-viewer", "--clusterrole=kubeflow-training-view", "--user=viewer")
	f.Until("the runs say why", func() error {
		return harness.Want(strings.Contains(f.K("-n", teamA, "get", "trainingruns"), "never-fits"))
	})

	_, section, _ := strings.Cut(f.File("docs/how-to/jobs.md"), "## When a job waits in a queue")
	var output string
	for _, command := range regexp.MustCompile(`(?m)^kubectl (.*)$`).FindAllStringSubmatch(strings.ReplaceAll(strings.Split(section, "\n## ")[0], "\\\n", ""), -1) {
		words, _, _ := strings.Cut(strings.ReplaceAll(command[1], "'", ""), " #")
		output += f.K(append(strings.Fields(words), "--as=viewer")...) + "\n"
	}
	for _, text := range []string{"asks for 8 GPUs", "never-fits", "nvidia.com/gpu: 8 " + h100 + ", 4 " + l4 + ", and 2 to borrow", "max-time: 48h", "urgent"} {
		require.Contains(f.T, output, text)
	}

	for i, c := range []struct {
		job  *unstructured.Unstructured
		says string
	}{
		{f.Manifest("pytorchjob", teamA, 1, 1, fleet.Priority("hihg")), "there is no priority hihg. Use one of default, high, low, normal, urgent"},
		{f.Manifest("trainjob", teamA, 1, 1, harness.Label(queues.NameLabel, "user-queue")), "no queue user-queue. Take out the label " + queues.NameLabel + ", or use one of default, night"},
		{f.Manifest("pytorchjob", teamC, 1, 1, harness.Label(queues.NameLabel, "user-queue")), "its namespace has no queue user-queue"},
		{f.Manifest("pytorchjob", teamA, 5, 8), "it asks for 40 GPUs; queue research has 8 of type " + h100 + ", and can borrow 2"},
		{f.Manifest("trainjob", teamA, 11, 1), "it asks for 11 GPUs"},
		{f.Manifest("pytorchjob", teamA, 10, 1, fleet.Priority("urgent")), ""},
		{f.Manifest("trainjob", teamA, 2, 1, harness.Label(queues.NameLabel, "night")), ""},
		{f.NewJob("tfjob", harness.InNamespace(teamA)), ""},
		{f.Wrap(f.Manifest("pytorchjob", teamA, 2, 1)), ""},
	} {
		f.Until(fmt.Sprintf("job %d gets %q", i, c.says), func() error {
			got := f.warningsFor(c.job)
			return harness.Want(strings.Contains(got, c.says) && (c.says != "" || !strings.Contains(got, "will not start")), got)
		})
	}
}
