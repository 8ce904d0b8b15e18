package plan_test

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"example.com/training-operator/internal/components"
	"example.com/training-operator/internal/condition"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/plan"
	"example.com/training-operator/internal/snapshot"
)

// newPod adds a pod of the given age and status beside the one that serves.
func newPod(age time.Duration, status string) func(*cluster) {
	return func(c *cluster) {
		w := c.running["operator"]
		pod := *w.Pods[0].DeepCopy()
		pod.Name, pod.UID, pod.CreationTimestamp, pod.Status = "new", "new", metav1.NewTime(c.now.Add(-age)), corev1.PodStatus{}
		require.NoError(c.t, yaml.UnmarshalStrict([]byte(status), &pod.Status))
		if len(pod.Status.ContainerStatuses) == 0 && len(pod.Status.Conditions) > 0 {
			pod.Spec.NodeName = ""
		}
		w.Deployment.Status.Replicas++
		w.Pods, w.Running = []corev1.Pod{pod}, append(w.Running, pod)
		c.history.Began = c.now.Add(-time.Minute)
	}
}

func crashed(container, log string) string {
	text, _ := json.Marshal(log)
	return "containerStatuses: [{name: " + container + ", state: {terminated: {exitCode: 1, message: " + string(text) + "}}}]"
}

func unschedulable(why string) string {
	return "conditions: [{type: PodScheduled, reason: Unschedulable, message: '" + why + "'}]"
}

// thenStarts requires the command line that the next Deployment has.
func thenStarts(change func(*cluster), check func(*testing.T, []string, []string)) func(*cluster) {
	return func(c *cluster) {
		change(c)
		p := c.plan()
		c.take(p)
		container := c.running["operator"].Pods[0].Spec.Containers[0]
		check(c.t, append(container.Command, container.Args...), p.Components[0].Spec.Settings.Args)
		c.settle()
	}
}

func TestRollouts(t *testing.T) {
	const tag = "2030-01-01 [training-operator] "
	fault, rolling := found{condition.PodFault}, found{condition.RollingOut}
	play(t, []scenario{
		{name: "a pod on its way", change: newPod(time.Minute, ""), waiting: rolling},
		{name: "a pod that is overdue", change: newPod(3*time.Minute, ""), found: found{condition.NotReady}},
		{name: "a node on its way", change: newPod(time.Minute, unschedulable("1 node(s) were unschedulable")), waiting: found{condition.AwaitingPod}},
		{name: "no such node", change: newPod(time.Minute, unschedulable("no match")), found: fault, says: "an earlier pod still serves"},
		{name: "no room to surge", change: newPod(3*time.Minute, unschedulable("Insufficient cpu")), found: fault, says: "Recreate"},
		{name: "a crash", change: newPod(0, crashed(components.Container, tag+"panic: boom\n"+tag+"\tmain.go:1\n[pebble] stopped")), found: fault, says: "logs new: panic: boom"},
		{name: "an injected container's crash", change: newPod(0, crashed("proxy", "error: unknown flag")), found: fault, says: "container proxy"},
		{
			name: "a crash that this hook may have cured",
			change: func(c *cluster) {
				newPod(time.Hour, crashed(components.Container, tag+"forbidden"))(c)
				c.history.LastRepair = c.now
			},
			steps: []string{"deleted Pod operator"},
		},
		{
			name: "a Pebble that fails by itself",
			change: thenStarts(newPod(0, crashed(components.Container, "cannot run daemon: cannot replace identities")), func(t *testing.T, command, _ []string) {
				require.Equal(t, []string{"pebble", "run", "--verbose"}, command)
			}),
		},
		{
			name: "an image without Pebble",
			change: thenStarts(newPod(0, `containerStatuses: [{name: training-operator, state: {terminated: {exitCode: 128, reason: StartError, message: 'exec: "pebble": not found'}}}]`),
				func(t *testing.T, command, _ []string) { require.Equal(t, "/manager", command[0]) }),
		},
		{
			name: "an image without the flags for rates",
			change: thenStarts(newPod(0, crashed(components.Container, tag+"flag provided but not defined: -kube-api-qps\n"+tag+"Usage")), func(t *testing.T, _, args []string) {
				require.NotRegexp(t, "qps|burst|threads", args)
			}),
		},
		{
			name: "but one that the user has set is kept", options: options{"controller-threads": 2, "kube-api-qps": 50, "kube-api-burst": 50},
			change: newPod(0, crashed(components.Container, tag+"flag provided but not defined: -kube-api-qps")), found: fault, says: "not defined: -kube-api-qps",
		},
	})
}

func TestLeaders(t *testing.T) {
	holder := func(identity string, idle time.Duration) func(*cluster) {
		return func(c *cluster) {
			w := c.running["operator"]
			if identity != "" {
				w.Lease.Spec.HolderIdentity = &identity
			}
			w.Lease.Spec.RenewTime, w.LeaseSince = &metav1.MicroTime{Time: c.now.Add(-idle)}, c.now.Add(-min(idle, 4*time.Second))
		}
	}
	restarted := func(led time.Duration) func(*cluster) {
		return func(c *cluster) {
			w := c.running["operator"]
			w.Lease.Spec.HolderIdentity, w.Lease.Spec.AcquireTime = new(w.Pods[0].Name+"_next"), &metav1.MicroTime{Time: c.now.Add(-led)}
			w.Pods[0].Status.ContainerStatuses[0].LastTerminationState.Terminated = &corev1.ContainerStateTerminated{
				ExitCode: 2, Message: "panic: boom", FinishedAt: metav1.NewTime(c.now.Add(-time.Minute)),
			}
			c.answers[snapshot.Query{Topic: snapshot.InvalidJobs, Component: "operator"}] = snapshot.Answer{Jobs: []snapshot.InvalidJob{{Job: operator.Kinds[0].Ref("team", "odd")}}}
		}
	}
	release, awaiting := []string{"release Lease operator"}, found{condition.AwaitingLease}
	play(t, []scenario{
		{name: "an old pod still leads", change: holder("old_uuid", 0), waiting: awaiting},
		{
			name: "the old pod has ended", steps: release,
			change: func(c *cluster) {
				holder("old_uuid", 0)(c)
				c.running["operator"].Ended = []corev1.Pod{{ObjectMeta: metav1.ObjectMeta{Name: "old"}}}
			},
		},
		{name: "a pod that vanished may still run", change: holder("old_uuid", 12*time.Second), waiting: awaiting},
		{name: "until its Lease has expired", change: holder("old_uuid", 16*time.Second), steps: release},
		{name: "a frozen one", change: holder("", 12*time.Second), found: found{condition.Unresponsive}},
		{
			name: "a clock that is behind is not", waiting: found{condition.Checking},
			change: func(c *cluster) { holder("", time.Hour)(c); c.running["operator"].LeaseSince = c.now },
		},
		{
			name: "nobody leads", found: found{condition.NoLeader},
			change: func(c *cluster) {
				c.running["operator"].Lease = nil
				c.now = c.now.Add(6 * time.Second)
				c.running["manager"].LeaseSince = c.now
				c.running["manager"].Lease.Spec.RenewTime.Time = c.now
			},
		},
		{name: "between two crashes", change: restarted(time.Second), waiting: found{condition.PodFault}, says: "blocked: the training operator crashed: panic: boom; PyTorchJob team/odd"},
		{name: "after the last crash", change: restarted(11 * time.Second), steps: []string{"verify Lease operator"}},
		{
			name: "one that reconciles nothing", found: found{condition.NotReconciling}, says: "team/odd",
			change: func(c *cluster) {
				restarted(11 * time.Second)(c)
				c.history.Failed[plan.StepID{Op: plan.Verify, Ref: operator.Ref(kube.Lease, operator.LeaseName)}] = condition.Condition{Reason: condition.NotReconciling, Component: operator}
			},
		},
	})
}
