package harness

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"example.com/training-operator/tests/sandbox"
)

// TrainingOptions change examples/train-KIND.yaml. A zero field leaves the file as it is.
type TrainingOptions struct {
	// Name is that of the job, its script and its claim. A later job of the same name resumes.
	Name string
	// Ranks is the number of pods, from 2 up.
	Ranks, Steps int
	// SaveEvery is 1 if it is zero, so that a test knows which step a killed job resumes from.
	SaveEvery int
	// Pause follows each step.
	Pause time.Duration
	// SlowToExit has the script take its time over a crash, and ignore SIGTERM meanwhile.
	SlowToExit bool
	Edit       func(job *unstructured.Unstructured)
}

// A Training is a job that runs real PyTorch.
type Training struct {
	*unstructured.Unstructured
	w *World
	// logs stay open, and so outlive the pods and containers that a restart removes.
	logs map[string]containerLog
}

type containerLog struct {
	pod  string
	file *os.File
}

// A Line is what a container printed.
type Line struct {
	Pod  string
	Time time.Time
	Text string
}

// A Step is a line that rank 0 prints, after the step's checkpoint if that is due.
type Step struct {
	Line
	N    int
	Loss float64
}

// NeedFrameworks loads the images with PyTorch and Open MPI, and makes claims bind.
func (w *World) NeedFrameworks() {
	w.T.Helper()
	w.Load(sandbox.ImagePyTorch, sandbox.ImageMPI)
	w.ProvideVolumes()
}

// Train submits the training example of a kind, pytorchjob or trainjob, in the jobs' namespace.
func (w *World) Train(kind string, o TrainingOptions) *Training {
	w.T.Helper()
	w.NeedFrameworks()
	text := w.File("examples/train-" + kind + ".yaml")
	replace := func(wanted bool, old, format string, value any) {
		if wanted {
			require.Contains(w.T, text, fmt.Sprintf(format, old))
			text = strings.ReplaceAll(text, fmt.Sprintf(format, old), fmt.Sprintf(format, value))
		}
	}
	replace(o.Steps != 0, "20", `STEPS, value: "%v"`, o.Steps)
	replace(true, "5", `SAVE_EVERY, value: "%v"`, cmp.Or(o.SaveEvery, 1))
	replace(o.Pause != 0, "0", `PAUSE_SECONDS, value: "%v"`, o.Pause.Seconds())
	if kind == "trainjob" {
		replace(o.Name != "", "train-trainjob", ": %v", o.Name)
		replace(o.Ranks != 0, "2", "numNodes: %v", o.Ranks)
	} else {
		replace(o.Name != "", "train-pytorch", ": %v", o.Name)
		replace(o.Ranks != 0, "1", "Worker:\n      replicas: %v", o.Ranks-1)
	}
	replace(o.SlowToExit, "os._exit(1)", "%v\n", "time.sleep(20)")
	first, rest, _ := strings.Cut(text, "\n---\n")
	_, err := w.Kubectl(w.Ctx, rest, "-n", w.Jobs, "apply", "-f", "-")
	require.NoError(w.T, err)
	job := &unstructured.Unstructured{}
	require.NoError(w.T, yaml.Unmarshal([]byte(first), job))
	job.SetNamespace(w.Jobs)
	if o.Edit != nil {
		o.Edit(job)
	}
	return w.Follow(w.Create(job))
}

// Follow reads the logs of a job that has been submitted.
func (w *World) Follow(job *unstructured.Unstructured) *Training {
	t := &Training{Unstructured: job, w: w, logs: map[string]containerLog{}}
	w.T.Cleanup(func() {
		if w.T.Failed() {
			lines := t.Lines()
			for _, line := range lines[max(0, len(lines)-80):] {
				w.T.Logf("%s %s %s", line.Time.Format("15:04:05.000"), line.Pod, line.Text)
			}
		}
		for _, log := range t.logs {
			require.NoError(w.T, log.file.Close())
		}
	})
	return t
}

// Lines returns, oldest first, the output of every container that this or an earlier call has seen.
func (t *Training) Lines() (lines []Line) {
	t.w.T.Helper()
	for _, pod := range t.w.PodsOf(t.Unstructured, 0) {
		for _, path := range Must(filepath.Glob(fmt.Sprintf("/var/log/pods/*_%s/*/*.log", pod.UID))) {
			if _, known := t.logs[path]; known {
				continue
			}
			// The kubelet may just have removed it.
			if file, err := os.Open(path); err == nil {
				t.logs[path] = containerLog{pod.Name, file}
			}
		}
	}
	for _, log := range t.logs {
		for entry := range strings.Lines(string(Must(io.ReadAll(io.NewSectionReader(log.file, 0, math.MaxInt64))))) {
			// An entry is "TIME STREAM TAG TEXT", and the last may be half written.
			if f := strings.SplitN(entry, " ", 4); strings.HasSuffix(entry, "\n") {
				lines = append(lines, Line{log.pod, Must(time.Parse(time.RFC3339Nano, f[0])), strings.TrimSuffix(f[3], "\n")})
			}
		}
	}
	slices.SortStableFunc(lines, func(a, b Line) int { return cmp.Or(a.Time.Compare(b.Time), cmp.Compare(a.Pod, b.Pod)) })
	return lines
}

// Steps returns the steps among Lines.
func (t *Training) Steps() (steps []Step) {
	for _, line := range t.Lines() {
		step := Step{Line: line}
		if _, err := fmt.Sscanf(line.Text, "step %d loss %f", &step.N, &step.Loss); err == nil {
			steps = append(steps, step)
		}
	}
	return steps
}

// Resumes returns the step of the checkpoint that each start went on from, if it found one.
func (t *Training) Resumes() (steps []int) {
	for _, line := range t.Lines() {
		if n, ok := strings.CutPrefix(line.Text, "resumed from step "); ok {
			steps = append(steps, Must(strconv.Atoi(n)))
		}
	}
	return steps
}

// AwaitStep waits for the job to train, and returns its latest step.
func (t *Training) AwaitStep() (step Step) {
	t.w.T.Helper()
	t.w.until(3*time.Minute, t.GetName()+" trains", func() error {
		steps := t.Steps()
		if len(steps) > 0 {
			step = steps[len(steps)-1]
		}
		return Want(len(steps) > 0, "no step")
	})
	return step
}

// AwaitResume waits for the job to resume after a time, and returns the step that
// follows. A step alone proves nothing, as rank 0 may finish one after a kill.
func (t *Training) AwaitResume(after time.Time) (step Step) {
	t.w.T.Helper()
	t.w.until(3*time.Minute, t.GetName()+" resumes", func() error {
		for _, line := range t.Lines() {
			if !line.Time.After(after) || !strings.HasPrefix(line.Text, "resumed from step ") {
				continue
			}
			for _, step = range t.Steps() {
				if step.Time.After(line.Time) {
					return nil
				}
			}
		}
		return Want(false, "no step after a resume")
	})
	return step
}

// Kill sends SIGKILL to the training process of a rank, as the kernel does
// when memory runs out. It returns the rank's pod, and the time.
func (t *Training) Kill(rank int) (pod corev1.Pod, at time.Time) {
	t.w.T.Helper()
	return t.Signal(rank, syscall.SIGKILL)
}

// Signal is Kill with any signal.
func (t *Training) Signal(rank int, signal syscall.Signal) (pod corev1.Pod, at time.Time) {
	t.w.T.Helper()
	t.w.Until(fmt.Sprintf("rank %d runs", rank), func() error {
		t.Lines()
		for _, pod = range t.w.PodsOf(t.Unstructured, 0) {
			if pid := processOf(pod, rank); pid != 0 && pod.DeletionTimestamp == nil {
				at = time.Now()
				return syscall.Kill(pid, signal)
			}
		}
		return Want(false, "no such process")
	})
	return pod, at
}

// processOf finds what torchrun started for a rank in a pod. /proc shows only the sandbox's processes.
func processOf(pod corev1.Pod, rank int) int {
	for _, dir := range Must(filepath.Glob("/proc/[0-9]*")) {
		// A process that has ended reads as empty.
		environ, _ := os.ReadFile(dir + "/environ")
		variables := strings.Split(string(environ), "\x00")
		if !slices.Contains(variables, "LOCAL_RANK=0") || !slices.Contains(variables, fmt.Sprint("RANK=", rank)) {
			continue
		}
		if mounts, _ := os.ReadFile(dir + "/mountinfo"); strings.Contains(string(mounts), string(pod.UID)) {
			return Must(strconv.Atoi(filepath.Base(dir)))
		}
	}
	return 0
}
