package history

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"example.com/training-operator/internal/jobs"
	"example.com/training-operator/internal/jobs/explain"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/runs"
	"example.com/training-operator/internal/runtimes"
)

var noon = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

func at(second int) metav1.Time { return metav1.NewTime(noon.Add(time.Duration(second) * time.Second)) }

// A play is a job of two ranks, whose pods change as a kubelet would change them. Times are seconds after noon.
type play struct {
	t *testing.T
	scene
	attempts []runs.Attempt
	lastLine map[string]time.Time
}

func newPlay(t *testing.T) *play {
	p := &play{t: t}
	p.job = &job{Job: jobs.Job{Kind: &jobs.Kind{}, Pods: 2, Created: noon, Changed: noon}}
	p.nodes = &kube.Nodes{Unreachable: map[string]time.Time{}}
	p.stop = func(*pod) (explain.End, bool) {
		return explain.End{Cause: explain.Preempted, Summary: "Preempted."}, p.job != nil && p.job.Suspended
	}
	p.log = func(e ending) tail {
		return tail{fmt.Sprint(e.pod.Name, " #", e.Restarts), p.lastLine[e.pod.Name], strings.HasPrefix(e.pod.Name, "peer")}
	}
	return p
}

func (p *play) start(second int, name, node string) *pod {
	started := &pod{Pod: &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(fmt.Sprint(len(p.pods), "-", second)), CreationTimestamp: at(second)},
		Spec:       corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{Name: "node"}}},
		Status:     corev1.PodStatus{Phase: corev1.PodRunning, ContainerStatuses: []corev1.ContainerStatus{{Name: "node"}}},
	}}
	started.container().State.Running = &corev1.ContainerStateRunning{StartedAt: at(second)}
	p.pods = append(p.pods, started)
	return started
}

func (p *pod) container() *corev1.ContainerStatus { return &p.Status.ContainerStatuses[0] }

// crash leaves the pod running, as restartPolicy OnFailure does.
func (p *pod) crash(second int, code int32) *pod {
	c := p.container()
	c.State = corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: code, StartedAt: c.State.Running.StartedAt, FinishedAt: at(second)}}
	return p
}

func (p *pod) restart(second int) {
	c := p.container()
	c.RestartCount++
	c.LastTerminationState = c.State
	c.State = corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: at(second)}}
}

func (p *pod) exit(second int, code int32) *pod {
	p.crash(second, code).Status.Phase = map[bool]corev1.PodPhase{true: corev1.PodSucceeded, false: corev1.PodFailed}[code == 0]
	return p
}

func (p *pod) delete(second int) *pod {
	p.stopped = !kube.Ended(p.Status.Phase)
	p.deletion = at(second).Time
	return p
}

func (p *play) finish(second int, state jobs.State) {
	p.job.Reported = state
	p.job.Changed = at(second).Time
}

// look requires the attempts, as "START-END REASON POD CODE on NODES", and that a second look finds the same.
func (p *play) look(second int, want ...string) {
	p.t.Helper()
	p.now = at(second).Time
	p.attempts, _ = p.advance(p.attempts)
	p.unseenEnd = time.Time{}
	again, _ := p.advance(p.attempts)
	require.Equal(p.t, p.attempts, again)
	var got []string
	for i, a := range p.attempts {
		require.Equal(p.t, i+1, a.Number)
		text := fmt.Sprint(a.Start.Sub(noon).Seconds(), "-")
		if a.Ended() {
			text += fmt.Sprint(a.End.Sub(noon).Seconds(), " ", a.Reason)
		}
		if a.Rank != nil {
			text += fmt.Sprint(" ", a.Rank.Pod, " ", a.Rank.ExitCode)
		}
		got = append(got, text+" on "+strings.Join(a.Nodes, ","))
	}
	require.Equal(p.t, want, got)
}

func TestRanksThatCrashForAnotherAreOneAttempt(t *testing.T) {
	p := newPlay(t)
	a, b := p.start(0, "a", "n1"), p.start(1, "b", "n2")
	p.look(5, "0- on n1,n2")
	b.crash(100, 3)
	p.look(100, "0-100 crash b 3 on n1,n2")
	b.restart(100)
	a.crash(105, 1).restart(106)
	p.look(107, "0-100 crash b 3 on n1,n2", "100- on n1,n2")
	a.crash(150, 7).restart(160)
	p.look(161, "0-100 crash b 3 on n1,n2", "100-150 crash a 7 on n1,n2", "160- on n1,n2")
	assert.Equal(t, "a #1", p.attempts[1].Rank.LastLines)
	a.exit(300, 0)
	b.exit(300, 0)
	p.finish(301, jobs.Succeeded)
	p.look(302, "0-100 crash b 3 on n1,n2", "100-150 crash a 7 on n1,n2", "160-301 succeeded on n1,n2")
}

func TestCrashesWithinOneSecond(t *testing.T) {
	p := newPlay(t)
	a := p.start(0, "a", "n1")
	p.start(0, "b", "n1")
	a.crash(0, 1).restart(0)
	p.look(0, "0-0 crash a 1 on n1", "0- on n1")
	a.crash(0, 2)
	p.look(1, "0-0 crash a 1 on n1", "0-0 crash a 2 on n1")
}

func TestARestartAsAWhole(t *testing.T) {
	for _, end := range []int{0, 50} {
		p := newPlay(t)
		a, b := p.start(0, "a", "n1"), p.start(0, "b", "n2")
		b.exit(end, 137).delete(end)
		first := fmt.Sprintf("0-%d crash b 137 on n1,n2", end)
		p.look(end, first)
		a.delete(end).exit(end, 143)
		p.look(end, first)
		c, d := p.start(end, "c", "n3"), p.start(end, "d", "n4")
		p.look(end+1, first, fmt.Sprintf("%d- on n3,n4", end))
		c.exit(end+9, 1)
		p.finish(end+9, jobs.Failed)
		d.delete(end+9).exit(end+10, 143)
		p.look(end+11, first, fmt.Sprintf("%d-%d crash c 1 on n3,n4", end, end+9))
	}
}

func TestAStopIsNoCrash(t *testing.T) {
	p := newPlay(t)
	a, b := p.start(0, "a", "n1"), p.start(0, "b", "n2")
	p.job.Suspended = true
	a.delete(60).exit(60, 143)
	b.exit(60, 1)
	p.look(61, "0-60 preempted a 0 on n1,n2")
	assert.Equal(t, "a #0", p.attempts[0].Rank.LastLines)
	p.job.Suspended = false
	c := p.start(500, "a", "n3")
	p.look(501, "0-60 preempted a 0 on n1,n2", "500- on n3")

	c.delete(600)
	p.look(601, "0-60 preempted a 0 on n1,n2", "500- on n3")
	p.look(603, "0-60 preempted a 0 on n1,n2", "500-600 evicted a 0 on n3")
}

func TestAStopSoonAfterACrash(t *testing.T) {
	p := newPlay(t)
	a, b := p.start(0, "a", "n1"), p.start(0, "b", "n2")
	b.crash(50, 1).restart(51)
	p.look(52, "0-50 crash b 1 on n1,n2", "51- on n1,n2")
	p.job.Suspended = true
	a.delete(60)
	b.delete(60)
	p.look(61, "0-50 crash b 1 on n1,n2", "51-60 preempted a 0 on n1,n2")
}

func TestTheCleanUpOfAFinishedJobEndsNothing(t *testing.T) {
	p := newPlay(t)
	a, b := p.start(0, "a", "n1"), p.start(0, "b", "n2")
	a.exit(59, 0)
	b.delete(59).exit(60, 143)
	p.finish(60, jobs.Succeeded)
	p.look(61, "0-60 succeeded on n1,n2")

	p = newPlay(t)
	p.start(0, "a", "n1").delete(60)
	p.finish(60, jobs.Failed)
	p.look(61, "0-60 failed a 0 on n1")
}

func TestTheLogsTellWhichRankWasFirst(t *testing.T) {
	for want, lines := range map[string]map[string]time.Time{"b": {"a": noon.Add(2), "b": noon.Add(1), "c": noon.Add(3)}, "c": nil} {
		p := newPlay(t)
		p.lastLine = lines
		for i, name := range []string{"a", "b", "c"} {
			p.start(0, name, "n1").exit(9, 1).failedAs = uint64(3 - i)
		}
		p.look(10, "0-9 crash "+want+" 1 on n1")
	}
}

func TestALostNodeIsBlamedLater(t *testing.T) {
	p := newPlay(t)
	a, _ := p.start(0, "a", "n1"), p.start(0, "b", "n2")
	p.nodes.Unreachable["n2"] = at(90).Time
	p.look(91, "0- on n1,n2")
	delete(p.nodes.Unreachable, "n2")

	a.crash(200, 1)
	p.look(201, "0-200 crash a 1 on n1,n2")
	p.nodes.Unreachable["n2"] = at(245).Time
	p.look(246, "0-200 node-lost b 0 on n1,n2")
	assert.Equal(t, "n2", p.attempts[0].Rank.Node)
}

func TestAnElasticJobGoesOnWithFewer(t *testing.T) {
	p := newPlay(t)
	p.job.MinPods = 1
	p.start(0, "a", "n1")
	p.start(0, "b", "n2").delete(50).exit(51, 143)
	p.look(60, "0- on n1,n2")
}

func TestWhatHappenedDuringAnOutage(t *testing.T) {
	p := newPlay(t)
	p.start(0, "a", "n1")
	p.look(1, "0- on n1")
	p.pods = nil
	p.start(300, "a", "n2")
	p.unseenEnd = p.guessEnd(&runs.Run{Status: runs.Status{Attempts: p.attempts}}, at(100).Time)
	p.look(900, "0-300 unknown on n1", "300- on n2")

	p.job, p.pods = nil, nil
	p.unseenEnd = p.guessEnd(&runs.Run{Status: runs.Status{Attempts: p.attempts}}, at(1000).Time)
	p.look(90000, "0-300 unknown on n1", "300-1000 deleted on n2")
}

func TestAStopBetweenAttemptsEndsNone(t *testing.T) {
	p := newPlay(t)
	a := p.start(0, "a", "n1").crash(50, 1)
	p.look(51, "0-50 crash a 1 on n1")
	p.job.Suspended = true
	a.delete(55)
	p.look(56, "0-50 crash a 1 on n1")
	p.start(58, "a", "n2")
	p.look(59, "0-50 crash a 1 on n1", "58- on n2")
}

func TestANodeWhoseClockIsAhead(t *testing.T) {
	p := newPlay(t)
	p.start(0, "a", "n1").exit(51, 4)
	p.finish(50, jobs.Failed)
	p.look(51, "0-51 crash a 4 on n1")
}

func TestARankThatOnlyLostItsPeerIsNotBlamed(t *testing.T) {
	p := newPlay(t)
	killed, peer := p.start(0, "killed", "n1"), p.start(0, "peer", "n2")
	peer.exit(50, 1)
	p.look(50, "0-50 crash peer 1 on n1,n2")
	killed.exit(51, 137)
	p.look(52, "0-50 crash killed 137 on n1,n2")
}

func TestARankThatStartsLateIsOfTheSameAttempt(t *testing.T) {
	p := newPlay(t)
	early, late := p.start(0, "early", "n1"), p.start(0, "late", "n2")
	early.exit(2, 3)
	late.container().State.Running.StartedAt = at(4)
	late.exit(9, 1)
	p.look(10, "0-2 crash early 3 on n1,n2")
}

// of makes it a pod of a batch Job that fails with any of its pods.
func (p *pod) of(batchJob types.UID) *pod {
	p.Labels = map[string]string{runtimes.RestartsWholeLabel: "true"}
	p.OwnerReferences = []metav1.OwnerReference{{Kind: "Job", UID: batchJob, Controller: new(true)}}
	return p
}

// The pods' times have only whole seconds, and a rank can crash before its peers exist.
func TestThePeersOfARankThatCrashesAtOnce(t *testing.T) {
	for name, stop := range map[string]func(*pod, int){
		"deleted": func(peer *pod, second int) { peer.delete(second).exit(second, 1) },
		"crashed": func(peer *pod, second int) { peer.exit(second, 1) },
	} {
		for crash := range 2 {
			for created := range 3 {
				for _, restart := range []int{3, 4, 300} {
					t.Run(fmt.Sprint(name, " ", crash, " ", created, " ", restart), func(t *testing.T) {
						p := newPlay(t)
						p.start(0, "a", "n1").of("first").exit(crash, 3)
						stop(p.start(created, "b", "n1").of("first"), 3)
						first := fmt.Sprintf("0-%d crash a 3 on n1", crash)
						p.look(3, first)
						p.pods = p.pods[1:]
						c := p.start(restart, "c", "n2").of("second")
						p.start(restart, "d", "n2").of("second")
						p.look(restart+4, first, fmt.Sprint(restart, "- on n2"))
						c.exit(restart+5, 3)
						p.look(restart+5, first, fmt.Sprintf("%d-%d crash c 3 on n2", restart, restart+5))
					})
				}
			}
		}
	}
}

func TestABatchJobThatRetriesStartsAnAttempt(t *testing.T) {
	p := newPlay(t)
	p.start(0, "a", "n1").of("only").exit(5, 3)
	p.look(6, "0-5 crash a 3 on n1")
	p.start(15, "b", "n1").of("only")
	p.look(16, "0-5 crash a 3 on n1", "15- on n1")
}

func TestANodeWhosePodWentDuringAnOutage(t *testing.T) {
	for name, c := range map[string]struct {
		lost, survivors int
		want            []string
	}{
		"all pods are replaced":        {200, 0, []string{"0-300 node-lost on n1,n2", "300- on n3"}},
		"one pod is replaced":          {200, 1, []string{"0-300 node-lost on n1,n2", "300- on n1,n3"}},
		"the job had left it by then":  {400, 0, []string{"0-300 unknown on n1,n2", "300- on n3"}},
		"the lost pod is still listed": {200, 2, []string{"0- on n1,n2,n3"}},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPlay(t)
			p.start(0, "a", "n1")
			p.start(0, "b", "n2")
			p.look(1, "0- on n1,n2")
			p.nodes.Unreachable["n2"] = at(c.lost).Time
			p.pods = p.pods[:c.survivors]
			p.start(300, "c", "n3")
			p.unseenEnd = p.guessEnd(&runs.Run{Status: runs.Status{Attempts: p.attempts}}, at(100).Time)
			p.look(900, c.want...)
		})
	}
}
