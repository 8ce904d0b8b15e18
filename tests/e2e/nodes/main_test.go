package nodes_test

import (
	"testing"

	"example.com/training-operator/tests/harness"
	"example.com/training-operator/tests/sandbox"
)

func TestMain(m *testing.M) {
	sandbox.Main(m, sandbox.NeedTrainer, sandbox.NeedQueues, sandbox.NeedNodes, sandbox.NeedReleases)
}

var h100 = sandbox.Node{Name: "h100", Type: "NVIDIA-H100-80GB-HBM3", Rack: "rack-1", Zone: "zone-a", GPUs: 8}

// TestNodes shares one deployment. Each part has a namespace, and nodes, of its own.
func TestNodes(t *testing.T) {
	w := harness.New(t).WithJujuExec()
	w.NeedTrainer()
	w.Load(sandbox.ImageKueue)
	w.Namespace(teamA)
	w.Namespace(teamB)
	w.Deploy(harness.AppName, "job-kinds=pytorchjob,mpijob,trainjob", queues)
	w.AtRest()
	for _, namespace := range []string{teamA, teamB} {
		w.K("-n", namespace, "wait", "localqueue/default", "--for=condition=Active", "--timeout=60s")
	}
	// Kueue's finalizers would keep its CRDs.
	t.Cleanup(func() { w.OK(w.App.Remove(w.Ctx)) })

	for _, part := range []struct {
		name string
		run  func(*testing.T, *harness.World)
	}{
		{"gpus", testListGPUs},
		{"placement", testPlacement},
		{"exits", testExits},
		{"refresh", testRefresh},
		{"runtimes", testRuntimes},
		{"own-runtimes", testOwnRuntimes},
		{"resume", testResume},
		{"preemption", testPreemption},
		{"drain", testDrain},
		{"finished", testFinishedJobs},
		{"deadlines", testDeadlines},
		{"stuck", testStuck},
		{"convert", testConvertQueued},
		{"lost", testLostNodes},
	} {
		t.Run(part.name, func(t *testing.T) {
			w := w.InNamespace(t, part.name)
			// A job that stayed would take the next part's GPUs.
			t.Cleanup(func() { w.K("-n", w.Jobs, "delete", "pytorchjobs,trainjobs", "--all", "--wait=false") })
			part.run(t, w)
		})
	}
}
