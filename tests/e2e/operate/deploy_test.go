package operate_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"example.com/training-operator/internal/kube"
	"example.com/training-operator/tests/harness"
	"example.com/training-operator/tests/sandbox"
)

func TestDeploy(t *testing.T) {
	w := harness.Deployed(t)

	t.Run("reports the version and no certificate error", func(t *testing.T) {
		require.Equal(t, "1.9.3", w.App.WorkloadVersion())
		log := w.In(t).Operator().Log()
		require.Contains(t, log, "no cert refresh needed")
		for _, complaint := range []string{"ERROR", "refreshing", "not well-formed", "has been modified", "forbidden"} {
			require.NotContains(t, log, complaint)
		}
		w.In(t).Operator().Served()
	})
	t.Run("every example gets pods, and a PyTorchJob succeeds", func(t *testing.T) {
		w := w.In(t)
		for _, kind := range harness.V1Kinds {
			require.NotEmpty(t, w.PodsOf(w.Create(w.NewJob(kind)), 1))
		}
		w.Await(w.NewJob("pytorchjob"), "Succeeded")
		require.Equal(t, "hello from rank 0 of 1", w.K("-n", w.Jobs, "logs", "hello-pytorch-master-0"))
	})
	t.Run("the real webhook refuses an invalid job", func(t *testing.T) {
		err := w.Try(w.NewJob("pytorchjob", harness.Container(func(c *corev1.Container) { c.Name = "other" })))
		require.ErrorContains(t, err, "must have at least one container with name pytorch")
	})
	t.Run("the pod is confined", func(t *testing.T) {
		w := w.In(t)
		_, err := w.TryK("exec", w.Operator().Pod().Name, "--", "touch", "/tmp/x")
		require.ErrorContains(t, err, "Read-only")
		account := "--as=system:serviceaccount:" + w.Model.Name + ":training-operator-workload"
		w.K("get", "secrets", account)
		for _, scope := range []string{"--namespace=kube-system", "--all-namespaces"} {
			_, err = w.TryK("get", "secrets", account, scope)
			require.ErrorContains(t, err, "forbidden")
		}
	})
	t.Run("Juju's webhook has not labelled the CRDs", func(t *testing.T) {
		require.Len(t, w.Metadata("juju-resource-lifecycle=persistent,!app.juju.is/created-by", kube.CRD), 7)
	})
	t.Run("a quiet hook is cheap", func(t *testing.T) {
		w := w.In(t)
		w.Quiet()
		require.LessOrEqual(t, len(w.Hook()[0].Calls), 15)
	})
	t.Run("unknown hooks and stop do nothing", func(t *testing.T) {
		for _, hook := range []string{"stop", "secret-rotate", "some-future-hook"} {
			require.Empty(t, w.Requests(func() {
				run, err := w.App.Leader().RunHook(w.Ctx, hook)
				require.NoError(t, err)
				require.Empty(t, run.Calls)
			}))
		}
	})
}

func TestEveryKindOfImageRunsOneOperator(t *testing.T) {
	w := harness.DeployedSlim(t)
	require.Len(t, w.Operator().Processes(), 1)
	for _, image := range []string{sandbox.ImageRock, sandbox.ImageOldPebble} {
		w.Load(image)
		w.Set("training-operator-image=" + image)
		w.Active()
		require.Equal(t, image, w.Operator().Pod().Spec.Containers[0].Image)
		require.Len(t, w.Operator().Processes(), 1, image)
		require.Regexp(t, `^Service.*\ntraining-operator +enabled +active[^\n]*$`, w.Operator().Exec("pebble", "services"))
		w.Quiet()
	}

	w.Load(sandbox.ImageDistroless)
	w.Set("training-operator-image=" + sandbox.ImageDistroless)
	w.Active()
	pod := w.Operator().Pod()
	require.Equal(t, []string{"/manager"}, pod.Spec.Containers[0].Command)
	w.Quiet()

	// The image is remembered, so coming back to it disturbs nothing.
	w.Set("training-operator-image=example.test/absent:1")
	w.Set("training-operator-image=" + sandbox.ImageDistroless)
	w.Active()
	require.Equal(t, pod.UID, w.Operator().Pod().UID)
}

func TestAnyNamesWork(t *testing.T) {
	for _, names := range [][2]string{
		{"training", "operator"},
		{"1e3", "no"},
		{"model-" + strings.Repeat("m", 40), "app-" + strings.Repeat("a", 46)},
	} {
		t.Run(names[1], func(t *testing.T) {
			w := harness.NewInModel(t, names[0]).Slim()
			w.Deploy(names[1])
			w.Active()
			w.Operator().Served()
			w.Await(w.Create(w.NewJob("pytorchjob")), "Succeeded")
			w.Quiet()
		})
	}
}

func TestANameThatIsTakenBlocks(t *testing.T) {
	w := harness.NewSlim(t)
	w.Deploy("cluster-admin")
	w.Status("blocked", "ClusterRoleBinding cluster-admin", "another application name")
	require.Empty(t, w.Owned())
	require.Equal(t, "cluster-admin", w.K("get", "clusterrolebinding", "cluster-admin", "-o=jsonpath={.roleRef.name}"))
}
