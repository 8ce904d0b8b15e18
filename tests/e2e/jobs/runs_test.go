package jobs_test

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/training-operator/internal/runs"
	"example.com/training-operator/tests/harness"
)

// A researcher follows the manual with a profile's rights. tests/manager has its section on queues.
func testRuns(t *testing.T, w *harness.World) {
	w.BindProfileRole("ann", "edit", w.Jobs)
	follow := func(section string) (output string) {
		_, text, _ := strings.Cut(w.File("docs/how-to/jobs.md"), "## "+section+"\n")
		text, _, _ = strings.Cut(text, "\n## ")
		text = strings.NewReplacer("team-a", w.Jobs, "examples/", filepath.Join(w.RepoRoot, "examples")+"/").Replace(text)
		for _, command := range regexp.MustCompile(`(?m)^kubectl (.*?)( +#.*)?$`).FindAllStringSubmatch(text, -1) {
			words := []string{"--as=ann"}
			for _, word := range regexp.MustCompile(`('[^']*'|\S)+`).FindAllString(command[1], -1) {
				words = append(words, strings.ReplaceAll(word, "'", ""))
			}
			w.Until("the command works: "+command[1], func() error {
				out, err := w.TryK(words...)
				output += out + "\n"
				return err
			})
		}
		return output
	}
	follow("Submit a job")
	output := follow("Follow it")
	require.Regexp(t, `hello-pytorch-\w+ +PyTorchJob +ann +succeeded`, output)
	require.Contains(t, output, "hello from rank 1")

	// The operator deletes such a pod the moment that it has failed.
	w.K("-n", w.Jobs, "delete", "pytorchjob", "hello-pytorch")
	script := harness.Script(`printf '\033[31mloss is nan\033[0m\nHF_TOKEN=abcdefgh\n'; exit 130`)
	replaced := harness.Must(w.CreateAs("ann", named(w, "pytorchjob", "hello-pytorch", script, harness.RestartPolicy("ExitCode"))))
	stopped := w.Create(named(w, "trainjob", "stopped", harness.Script("echo step 41; trap 'exit 0' TERM; sleep 3600 & wait")))
	w.AwaitRun(replaced, "has restarted", func(s runs.Status) bool { return s.Restarts > 0 })
	w.K("-n", w.Jobs, "patch", "pytorchjob", "hello-pytorch", "--type=merge", `-p={"spec": {"runPolicy": {"suspend": true}}}`)
	w.RunSays(replaced, "suspended", "suspended")
	output = follow("When a job has failed or restarted")
	require.Contains(t, output, "exited with code 130")
	require.Contains(t, output, "loss is nan\nHF_TOKEN=[hidden]\n")
	require.Contains(t, w.Run("explain-job", harness.Params{"namespace": w.Jobs, "name": "hello-pytorch"}).Get("attempts"), "loss is nan")

	w.Until("the job has printed", func() error {
		log, err := w.Clientset.CoreV1().Pods(w.Jobs).GetLogs(w.PodsOf(stopped, 1)[0].Name, &corev1.PodLogOptions{}).DoRaw(w.Ctx)
		return harness.Want(strings.Contains(string(log), "step 41"), err)
	})
	harness.Must(w.ClientFor(stopped).Patch(w.Ctx, "stopped", "application/merge-patch+json", []byte(`{"spec": {"suspend": true}}`), metav1.PatchOptions{}))
	attempt := w.RunSays(stopped, "suspended", "suspended").Attempts[0]
	require.Equal(t, "suspended step 41\n", attempt.Reason+" "+attempt.Rank.LastLines)
	require.Contains(t, w.Run("explain-job", harness.Params{"namespace": w.Jobs, "name": "stopped"}).Get("log"), "step 41")

	misspelt := w.Create(named(w, "pytorchjob", "misspelt", harness.Image("docker.io/library/busybox:1.63")))
	noRoom := w.InNamespace(t, "quota")
	forbidPods(noRoom)
	refused := w.Create(named(noRoom, "trainjob", "refused"))
	w.RunSays(misspelt, "created", "image")
	require.Contains(t, w.RunSays(refused, "created", "quota").Message, "exceeded quota")
	require.Contains(t, follow("When a job is stuck"), "Correct the image's name")
	w.K("-n", w.Jobs, "delete", "pytorchjobs,trainjobs", "--all", "--wait=false")
	w.Delete(refused)
}
