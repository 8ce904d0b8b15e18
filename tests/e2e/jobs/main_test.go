package jobs_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"training-operator/tests/harness"
	"training-operator/tests/sandbox"
)

func TestMain(m *testing.M) { sandbox.Main(m, sandbox.NeedTrainer) }

var allKinds = append(slices.Clone(harness.V1Kinds), "trainjob")

// TestJobs shares one deployment. Each part has a namespace of its own.
func TestJobs(t *testing.T) {
	w := harness.New(t)
	if w.Minor < 32 {
		require.False(t, sandbox.InCI(), "CI must run a Kubernetes that Trainer supports")
		t.Skipf("these tests need Trainer, which does not run on Kubernetes 1.%d", w.Minor)
	}
	w.Load(sandbox.ImageTrainer, sandbox.ImageJobSet)
	w.Deploy(harness.AppName, "job-kinds="+strings.Join(allKinds, ","), "trainer-runtimes=torch-distributed,jax-distributed,xgboost-distributed")
	w.Active()

	for _, part := range []struct {
		name string
		run  func(*testing.T, *harness.World)
	}{
		{"examples", testExamples},
	} {
		t.Run(part.name, func(t *testing.T) { part.run(t, inNamespace(t, w, part.name)) })
	}
}

// inNamespace returns the world of a subtest, whose jobs go to a new namespace.
func inNamespace(t *testing.T, w *harness.World, prefix string) *harness.World {
	w = w.In(t)
	w.Jobs = w.Namespace(harness.Unique(prefix))
	return w
}
