package backlog_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/queues"
	"example.com/training-operator/internal/queues/backlog"
	"example.com/training-operator/tests/fakeapi"
)

// These test the arithmetic. tests/manager has the real Kueue cause each reason.

var now = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

// A scene has a queue for each namespace, of the same name.
type scene struct {
	*fakeapi.Server
	t    *testing.T
	spec queues.Spec
	jobs int
}

func parse(t *testing.T, option string) []queues.Queue {
	all, err := queues.Parser(nil)(option)
	require.NoError(t, err)
	return all
}

func newScene(t *testing.T, option string) *scene {
	s := &scene{Server: fakeapi.New(t), t: t, spec: queues.Spec{App: "app", Queues: parse(t, option), TypeLabel: "type"}}
	for _, gpuType := range []string{"H100", "L4"} {
		s.Put(queues.FlavorKind.Ref("", gpuType), "spec: {nodeLabels: {type: "+gpuType+"}}")
	}
	for _, q := range s.spec.Queues {
		s.Put(queues.ClusterQueueKind.Ref("", q.Name), "spec: {}")
		s.Put(queues.LocalQueueKind.Ref(q.Name, "default"), "spec: {clusterQueue: "+q.Name+"}")
	}
	return s
}

// add stores a job that is later than the others. With a flavor, it has run for so long.
func (s *scene) add(namespace, name string, gpus int, flavor string, ran time.Duration) backlog.Waiter {
	s.jobs++
	status := "status: {}"
	if flavor != "" {
		status = fmt.Sprintf(`status: {admission: {clusterQueue: %s, podSetAssignments: [{flavors: {nvidia.com/gpu: %s}}]}, conditions: [
			{type: QuotaReserved, status: "True", lastTransitionTime: %q}, {type: Admitted, status: "True", lastTransitionTime: %[3]q}]}`,
			namespace, flavor, now.Add(-ran).Format(time.RFC3339))
	}
	s.Put(queues.WorkloadKind.Ref(namespace, name), status,
		fmt.Sprintf("metadata: {ownerReferences: [{kind: TFJob, name: %s, uid: %[1]s, controller: true}]}", name),
		fmt.Sprintf("spec: {queueName: default, priority: %d, podSets: [{count: %d, template: {spec: {containers: [{resources: {limits: {nvidia.com/gpu: 1}}}]}}}]}", -s.jobs, gpus))
	return backlog.Waiter{UID: types.UID(name), Namespace: namespace, LocalQueue: "default"}
}

func (s *scene) waiting(namespace, name string, gpus int) backlog.Waiter {
	return s.add(namespace, name, gpus, "", 0)
}

func (s *scene) read() *backlog.Backlog {
	b, err := backlog.Source{Spec: s.spec, Owns: func(kube.Ref, *metav1.ObjectMeta) bool { return true }, Now: now}.Read(s.t.Context(), s.Client())
	require.NoError(s.t, err)
	return b
}

func TestStartsByPlaysTheQueueForward(t *testing.T) {
	s := newScene(t, "{a: {namespaces: [a], quota: {nvidia.com/gpu: 8}, max-time: 10h}, b: {namespaces: [b], quota: {nvidia.com/gpu: 1}}}")
	s.add("a", "old", 4, "any", 9*time.Hour)
	s.add("a", "new", 4, "any", time.Hour)
	s.add("b", "endless", 1, "any", time.Hour)
	half, never, whole, small := s.waiting("a", "half", 4), s.waiting("a", "never", 9), s.waiting("a", "whole", 8), s.waiting("a", "small", 1)
	behindEndless := s.waiting("b", "behind", 1)
	b := s.read()
	for i, c := range []struct {
		job   backlog.Waiter
		after time.Duration
	}{{half, time.Hour}, {whole, 11 * time.Hour}, {small, 21 * time.Hour}} {
		require.Equal(t, i+1, b.Why(c.job).Position)
		require.Equal(t, now.Add(c.after).Format(time.RFC3339), b.Outlook(c.job).StartsBy, c.job.UID)
	}
	require.Zero(t, b.Outlook(never))
	require.Equal(t, backlog.Outlook{Holders: []backlog.Holder{{Job: backlog.Job{Kind: "tfjob", Namespace: "b", Name: "endless"}, GPUs: 1, For: "60m"}}}, b.Outlook(behindEndless))
}

func TestACapBoundsWhatAllTypesBorrow(t *testing.T) {
	s := newScene(t, `{a: {namespaces: [a], quota: {nvidia.com/gpu: {H100: 2, L4: 2}}, borrow: {nvidia.com/gpu: 4}},
		b: {namespaces: [b], quota: {nvidia.com/gpu: {H100: 8, L4: 8}}, borrow: true}}`)
	s.add("a", "borrows", 5, "H100", 0)
	later, never := s.waiting("a", "later", 4), s.waiting("a", "never", 7)
	b := s.read()
	require.Equal(t, "the job asks for 4 GPUs; queue a has 2 of its 2 of type L4 free, and can borrow 1", b.Why(later).Why)
	require.Equal(t, "the job can never start: it asks for 7 GPUs; queue a has 2 of type H100, and can borrow 4", b.Why(never).Why)
}

func TestAForecastFollowsNamespaces(t *testing.T) {
	s := newScene(t, "{a: {namespaces: [a], quota: {nvidia.com/gpu: 4}}, b: {namespaces: [b], quota: {nvidia.com/gpu: 4}}, c: {namespaces: [c], quota: {nvidia.com/gpu: 0}}}")
	s.add("a", "first", 4, "any", 2*time.Hour)
	s.add("b", "second", 4, "any", time.Hour)
	s.waiting("b", "waits", 1)
	s.waiting("c", "freed", 1)
	f, err := s.read().Forecast(t.Context(), s.Client(), parse(t, "merged: {namespaces: [a, b], quota: {nvidia.com/gpu: 6}}"))
	require.NoError(t, err)
	row := func(namespace, name, queue string, gpus int64, why string) backlog.Tally {
		return backlog.Tally{Count: 1, Rows: []backlog.Row{{Job: backlog.Job{Kind: "tfjob", Namespace: namespace, Name: name}, Queue: queue, GPUs: gpus, Why: why}}}
	}
	require.Equal(t, &backlog.Forecast{
		CouldStart: row("c", "freed", "", 1, "its namespace would have no quota"),
		WouldWait:  row("b", "waits", "merged", 1, "it asks for 1 GPU, and 0 would be free"),
		Borrowing:  row("b", "second", "merged", 4, "it holds 4 GPUs, and 2 of the queue's own would be left; it would run on"),
	}, f)
}
