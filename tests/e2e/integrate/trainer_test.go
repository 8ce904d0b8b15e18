package integrate_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/training-operator/internal/components"
	"example.com/training-operator/internal/config/configtest"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/tests/harness"
	"example.com/training-operator/tests/sandbox"
	"example.com/training-operator/tests/standin"
)

func newWorld(t *testing.T) *harness.World {
	w := harness.New(t)
	if w.Minor < components.Builtin().Component("trainer").MinKubernetes {
		w.Deploy(harness.AppName, "job-kinds=trainjob")
		w.Status("blocked", "needs Kubernetes 1.32")
		require.Empty(t, w.Owned())
	}
	w.NeedTrainer()
	return w
}

func withTrainer(w *harness.World, options ...string) *harness.World {
	w.Deploy(harness.AppName, append([]string{"job-kinds=trainjob"}, options...)...)
	w.Active()
	return w
}

func runtimes(w *harness.World) []string {
	return strings.Fields(w.K("get", "clustertrainingruntimes", "-o=jsonpath={.items[*].metadata.name}"))
}

func TestTrainerBesideTheOperator(t *testing.T) {
	w := withTrainer(newWorld(t).Slim())
	require.Equal(t, "2.4.0", w.App.WorkloadVersion())
	require.Equal(t, "training-operator-jobset training-operator-manager training-operator-trainer", w.K("get", "deployments", "-o=jsonpath={.items[*].metadata.name}"))
	require.Len(t, w.Metadata("", kube.CRD), 6)
	w.Quiet()

	w.Set("job-kinds=pytorchjob,TrainJob")
	w.Active()
	v1, v2 := w.Create(w.NewJob("pytorchjob")), w.Create(w.NewJob("trainjob"))
	w.Await(v1, "Succeeded")
	w.Await(v2, "Complete")
	log := w.K("-n", w.Jobs, "logs", "-l", "jobset.sigs.k8s.io/jobset-name=hello-trainjob")
	require.ElementsMatch(t, []string{"hello from rank 0 of 2", "hello from rank 1 of 2"}, strings.Split(log, "\n"))
	for _, controller := range []harness.Controller{w.Trainer(), w.JobSet()} {
		controller.Served()
		require.NotRegexp(t, `(?i)forbidden|x509|well-formed|handshake error|cert.*error|error.*cert`, controller.Log())
	}

	require.ErrorContains(t, w.Try(w.NewJob("trainjob", harness.Named("bad"), harness.Runtime("absent"))), `"validator.trainjob.trainer.kubeflow.org" denied`)
	w.CheckProfileRoles("trainjob", "pytorchjob")
	require.Equal(t, map[string]any{"succeeded": "2"}, w.Run("list-jobs", nil).Results["by-state"])
	w.Run("diagnose", nil)
	require.Contains(t, w.Run("pre-upgrade-check", nil).Get("stored-versions"), "jobsets.jobset.x-k8s.io")
	require.Equal(t, "0", w.Run("diff", nil).Get("count"))

	require.Contains(t, w.TryRun("purge-crds", nil).Failure, "trainjobs: 1")
	w.Run("purge-crds", harness.Params{"delete-jobs": true})
	require.Empty(t, w.Metadata("", kube.CRD))
}

func TestTurningTrainJobsOffAndOn(t *testing.T) {
	w := withTrainer(newWorld(t).Slim(), "trainer-runtimes=torch-distributed,jax-distributed")
	job := w.StartJob("trainjob")

	w.Set("job-kinds=pytorchjob")
	w.Active()
	w.Quiet()
	w.Refused("trainjob")
	require.Equal(t, "training-operator training-operator-manager", w.K("get", "deployments", "-o=jsonpath={.items[*].metadata.name}"))
	require.Equal(t, []string{"torch-distributed"}, runtimes(w), "the one in use stays")
	w.K("-n", w.Jobs, "label", "trainjob", job.GetName(), "still=writable")
	job.Intact()

	w.Set("job-kinds=trainjob")
	w.Active()
	w.Refused("pytorchjob")
	w.K("get", "clusterrole", "kubeflow-training-edit")
	job.Intact()

	w.OK(w.App.Remove(w.Ctx))
	job.Intact()
	require.Equal(t, []kube.Ref{harness.ClusterRuntime.Ref("", "torch-distributed")}, w.Owned().DeletionOrder())
	for ref, meta := range w.Metadata("", kube.CRD, harness.ClusterRuntime) {
		require.Nil(t, meta.DeletionTimestamp, ref)
	}

	w.Deploy("again", "job-kinds=trainjob")
	w.Active()
	job.Finish()
}

// The whole schemas must take every runtime, and their defaults must not look like drift.
func TestRuntimes(t *testing.T) {
	w := withTrainer(newWorld(t))
	w.Put(strings.Replace(w.K("get", "clustertrainingruntime", "torch-distributed", `-o=jsonpath={"{"}"apiVersion": "{.apiVersion}", "kind": "{.kind}", "metadata": NAME, "spec": {.spec}{"}"}`),
		"NAME", `{"name": "jax-distributed"}`, 1))
	ref := harness.ClusterRuntime.Ref("", "jax-distributed")
	theirs := w.Metadata("", harness.ClusterRuntime)[ref]

	all := "deepspeed-distributed jax-distributed mlx-distributed mpi-distributed torch-distributed torchtune-llama3.2-1b torchtune-llama3.2-3b torchtune-qwen2.5-1.5b xgboost-distributed"
	w.Set("trainer-runtimes="+all, "trainer-runtime-registry=mirror.test:5000/ml/")
	w.Active()
	w.Quiet()
	require.Equal(t, strings.Fields(all), runtimes(w))
	images := strings.Fields(w.K("get", "clustertrainingruntimes", "-l", kube.Prefix+"application", "-o=jsonpath={..image}"))
	require.Contains(t, images, "mirror.test:5000/ml/kubeflow/trainer/mlx-runtime:v2.4.0")
	for _, image := range images {
		require.Regexp(t, `^mirror\.test:5000/ml/.+:.+`, image)
	}

	w.K("patch", "clustertrainingruntime", "mlx-distributed", "--type=merge", "-p", `{"spec": {"mlPolicy": {"numNodes": 9}}}`)
	w.Hook()
	require.Contains(t, w.Logged(), "mended ClusterTrainingRuntime mlx-distributed: spec.mlPolicy.numNodes")

	job := w.Create(w.NewJob("trainjob"))
	w.Set("trainer-runtimes=")
	w.Active()
	require.Equal(t, []string{"jax-distributed", "torch-distributed"}, runtimes(w))
	w.K("-n", w.Jobs, "delete", "trainjob", job.GetName())
	w.Hook()
	require.Equal(t, kube.Inventory{ref: theirs}, w.Metadata("", harness.ClusterRuntime))

	w.K("delete", "clustertrainingruntime", "jax-distributed")
	w.Hook()
	w.Status("blocked", "set trainer-runtimes")
}

func TestWhatHoldsForV1HoldsHere(t *testing.T) {
	w := newWorld(t).Slim()
	w.Load(sandbox.ImageTrainerRock)
	w.PutCRD("security.istio.io", "v1", "AuthorizationPolicy", "authorizationpolicies")
	w.Deploy(harness.AppName, "job-kinds=trainjob", "trainer-image="+sandbox.ImageTrainerRock,
		"image-pull-secrets=mirror", "node-selector=kubernetes.io/os=linux", "kube-api-qps=70", "log-level=info")
	w.Active()
	job, both := w.StartJob("trainjob"), []harness.Controller{w.Trainer(), w.JobSet()}

	t.Run("options", func(t *testing.T) {
		for _, controller := range both {
			require.Equal(t, "mirror", controller.Pod().Spec.ImagePullSecrets[0].Name)
			require.Equal(t, "linux", controller.Pod().Spec.NodeSelector["kubernetes.io/os"])
		}
		require.Regexp(t, `qps"?: ?70`, w.Trainer().Log())
		require.Regexp(t, `qps"?: ?500`, w.JobSet().Log(), "no controller is slowed below upstream's rate")
	})
	t.Run("Pebble and logs", func(t *testing.T) {
		w := w.In(t)
		loki, pod := w.StartLoki(), w.Trainer().Pod()
		relation := w.Relate("logging", "loki")
		w.OK(relation.AddRemoteUnit(w.Ctx, "loki/0", loki.Bag()))
		w.Active("logs of the JobSet are not forwarded")
		loki.Await("Starting manager")
		require.Equal(t, "live", w.Run("show-pebble-plan", nil).Get("trainer.source"))
		require.Len(t, w.Trainer().Processes(), 1)
		w.OK(relation.Break(w.Ctx))
		require.Equal(t, pod.UID, w.Trainer().Pod().UID)
	})
	t.Run("rotation, restart and outside certificates", func(t *testing.T) {
		w := w.In(t)
		issuer := w.NewIssuer()
		traffic := w.UnderTraffic("trainjob", func() {
			result := w.Run("rotate-certificates", harness.Params{"ca": true})
			require.NotEqual(t, result.Get("trainer.ca.sha256"), result.Get("jobset.ca.sha256"))
			w.Run("restart", nil)

			relation := w.Relate("certificates", "issuer")
			issuer.Answer(relation, 0)
			w.Active()
			for _, controller := range both {
				require.True(t, issuer.Signed(controller.Served()))
			}
			w.OK(relation.Break(w.Ctx))
		})
		require.Empty(t, traffic.Failed)
	})
	t.Run("drift, and the test job of a hook that was killed", func(t *testing.T) {
		w := w.In(t)
		registry, app := components.Builtin(), components.App{Name: w.App.Name, Model: w.Model.Name}
		trainer := app.Instance(registry.Component("trainer"))
		renderer := components.Renderer{App: app, Registry: registry, Config: harness.Must(configtest.Parse(t, nil))}
		probe := harness.Must(renderer.Probe(trainer, trainer.Kinds[0], "abc123", "torch-distributed"))
		w.Until("the last probe is collected, and another is left", func() error {
			_, err := w.Kubectl(w.Ctx, string(probe), "create", "-f", "-")
			return err
		})
		w.Until("it has its JobSet", func() error {
			_, err := w.TryK("get", "jobset", trainer.ProbeName("abc123"))
			return err
		})
		defer func() { require.Empty(t, w.K("get", "trainjobs", "-o=name")) }()

		w.K("delete", "secret", w.Trainer().Secret().Name)
		w.K("delete", "mutatingwebhookconfiguration", "jobset-mutating-webhook-configuration")
		w.JobSet().EditSecret(func(data map[string][]byte) { clear(data) })
		require.Empty(t, w.UnderTraffic("trainjob", func() { w.Hook() }).Failed)
		w.Active()
		w.Quiet()
		w.K("get", "mutatingwebhookconfiguration", "jobset-mutating-webhook-configuration")
		w.Run("diagnose", nil)
	})
	t.Run("replicas, mesh and metrics", func(t *testing.T) {
		w := w.In(t)
		w.OK(w.Relate("service-mesh", "beacon").SetRemoteAppData(w.Ctx, standin.Bag{"labels": `{"istio.io/dataplane-mode": "ambient"}`}))
		w.Set("replicas=2")
		metrics := w.Relate("metrics-endpoint", "prometheus")
		w.Active()
		w.Quiet()
		require.Equal(t, `["9443","8443"] ["9443","8080"] ["9443","8443"]`, w.K("get", "authorizationpolicies", "-o=jsonpath={..ports}"))
		require.Len(t, strings.Fields(w.K("get", "pdb", "-o=name")), 3)
		require.Equal(t, "ambient", w.JobSet().Pods()[1].Labels["istio.io/dataplane-mode"])
		prometheus := w.StartPrometheus(metrics)
		prometheus.Query(`up{job=~"juju_(trainer|jobset).*"} == 1`, 6)
		prometheus.Query("process_resident_memory_bytes", 4)

		token := w.K("get", "secret", "training-operator-jobset-metrics", "-o=go-template={{.data.token | base64decode}}")
		require.NotContains(t, w.Logged(), token)
		w.OK(metrics.Break(w.Ctx))
		require.Empty(t, w.K("get", "secret,serviceaccount", "training-operator-jobset-metrics", "--ignore-not-found"))
	})
	job.Finish()
}
