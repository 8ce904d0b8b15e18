package history

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"example.com/training-operator/internal/jobs"
	"example.com/training-operator/internal/queues"
	"example.com/training-operator/internal/queues/queuestest"
	"example.com/training-operator/internal/runs"
	"example.com/training-operator/internal/runtimes"
)

func TestLastLinesStayText(t *testing.T) {
	assert.Equal(t, "100%\nloss: nan <b>\n]0;titleHF_TOKEN=[hidden]\nabc\n", lastLines("1%\r100%\n\x1b[31mloss: nan\x1b[0m <b>\n\x1b]0;title\aHF_TOKEN=abcdefgh\na\x00b\xff\u202ec\n"))
	for _, log := range []string{strings.Repeat("line\n", 9000), strings.Repeat("<é", 90000)} {
		kept := lastLines(log + "end")
		encoded, _ := json.Marshal(kept)
		assert.LessOrEqual(t, len(encoded), maxLogBytes)
		assert.LessOrEqual(t, strings.Count(kept, "\n"), maxLines)
		assert.True(t, strings.HasSuffix(kept, "end") && len(kept) > 90)
	}
}

func TestARunKeepsItsFirstAndLatestAttempts(t *testing.T) {
	for _, size := range []int{1, 200} {
		run := newRun("a", strings.Repeat("a", 253))
		run.Status.Message = strings.Repeat("a", 2000)
		for number := 1; number <= 30; number++ {
			rank := &runs.Rank{LastLines: lastLines(strings.Repeat("<", 20*size))}
			run.Status.Attempts = append(run.Status.Attempts, runs.Attempt{Number: number, Nodes: []string{strings.Repeat("n", 5*size)}, Rank: rank})
			trim(run)
		}
		kept := run.Status.Attempts
		require.LessOrEqual(t, len(encode(run)), maxRunBytes)
		require.Equal(t, size == 1, len(kept) == maxAttempts)
		require.Equal(t, []int{1, 29, 30}, []int{kept[0].Number, kept[len(kept)-2].Number, kept[len(kept)-1].Number})
	}
}

func TestNoOtherNamespaceIsNamed(t *testing.T) {
	lingering := func(namespace string) string {
		return (&queues.Pod{Namespace: namespace, Name: "secret.x-0", Node: "n", GPUs: []queues.Amount{{Units: 8}}}).Lingers()
	}
	for text, want := range map[string]string{
		lingering("b"): "A pod of another namespace is Terminating with 8 GPU(s) of node n",
		lingering("a"): lingering("a"),
		"Preempted to accommodate a workload (UID: 1, JobUID: 2) due to reclamation within the cohort; preemptor path: /app/x.y; preemptee path: /app/z. Its": "Preempted to accommodate a workload due to reclamation within the cohort. Its",
	} {
		assert.Equal(t, want, withoutOthers(text, "a"))
	}
}

func TestOneAdmissionChangesFewRuns(t *testing.T) {
	s := queuestest.New(t, "q: {namespaces: [a], quota: {nvidia.com/gpu: 32}, max-time: 6h}")
	role := queuestest.Role("main", 1, queuestest.GPUs(8))
	for i := range 4 {
		s.Running("a", fmt.Sprint("holder-", i), "q", "app", role)
	}
	for i := range 5000 {
		s.Waiting("a", fmt.Sprint("job-", i), role)
	}
	standings := func() map[string]standing {
		b, all := s.Backlog(), map[string]standing{}
		for _, w := range s.Workloads[4:] {
			all[w.Name] = standingOf(b, &job{Job: jobs.Job{UID: w.UID, Namespace: "a", Queue: "default", Suspended: true}})
		}
		return all
	}
	before := standings()
	for name, position := range map[string]int{"job-0": 1, "job-49": 50, "job-50": 60, "job-99": 100, "job-100": 200, "job-4999": 5000} {
		require.Equal(t, position, before[name].wait.Position)
	}
	exact := queuestest.Now.Add(1250 * 6 * time.Hour)
	require.WithinRange(t, before["job-4999"].startsBy, exact.Add(-time.Hour), exact.Add(exact.Sub(queuestest.Now)/2))

	// A holder ends early, and the first job takes its place.
	s.Workloads[4].Status = s.Workloads[3].Status
	s.Workloads = s.Workloads[1:]
	changed := 0
	for name, now := range standings() {
		if now.place() != before[name].place() {
			changed++
		}
	}
	require.Greater(t, changed, ExactPositions)
	require.Less(t, changed, 120)
	t.Log(changed, "runs change")
}

func TestTheOldestOfTheLargestNamespaceGoFirst(t *testing.T) {
	closed, sizes := map[string][]*storedRun{}, map[string]int64{"busy": 9 * LeastSize}
	for namespace, count := range map[string]int{"sweep": 10, "small": 3, "medium": 6} {
		for i := range count {
			closed[namespace] = append(closed[namespace], &storedRun{namespace: namespace, name: fmt.Sprint(count - i), ended: int64(count - i)})
			sizes[namespace] += LeastSize
		}
	}
	picked, left := oldestOfLargest(closed, sizes, 28*LeastSize, 22*LeastSize)
	var names []string
	for _, run := range picked {
		names = append(names, run.key())
	}
	require.Equal(t, []string{"sweep/1", "sweep/2", "sweep/3", "sweep/4", "medium/1", "sweep/5"}, names)
	require.EqualValues(t, 22*LeastSize, left)
}

func TestOnlyARanksOwnCrashIsLookedAtEarly(t *testing.T) {
	for _, c := range []struct {
		lastLines, restartsWhole string
		want                     time.Duration
	}{
		{"ValueError", "true", crashTime},
		{"RuntimeError: Connection closed by peer", "true", settleTime},
		{"ValueError", "", settleTime},
	} {
		stored := &storedPod{}
		stored.Labels = map[string]string{runtimes.RestartsWholeLabel: c.restartsWhole}
		stored.Status.ContainerStatuses = []corev1.ContainerStatus{{State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}}
		index := &podIndex{byJob: map[jobKey][]trackedPod{}}
		put := func() time.Duration {
			return index.put(pack(stored.slim(nil), "job", newLogs(nil).keepMessages(stored)), false)
		}
		require.Equal(t, settleTime, put())
		stored.Status.ContainerStatuses[0].State = corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 1, Message: c.lastLines}}
		require.Equal(t, c.want, put(), c.lastLines)
	}
}

func TestManySilentJobsAreLookedAtLessOftenButMeetTheirTimeouts(t *testing.T) {
	now := time.Now()
	wait := func(timeout time.Duration, jobs int) time.Duration {
		h := hearing{question: question{period: 30 * time.Minute, timeout: timeout}, heard: now.Add(-time.Hour)}
		return h.nextLook(now, jobs).Sub(now)
	}
	assert.Equal(t, listenPause, wait(0, 10))
	assert.Equal(t, 250*time.Second, wait(0, 5000))
	assert.Equal(t, time.Minute, wait(61*time.Minute, 5000))
	assert.Equal(t, listenPause, wait(45*time.Minute, 5000))
}
