package integration_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/training-operator/internal/components"
	"example.com/training-operator/internal/hook"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/observe"
	"example.com/training-operator/internal/plan"
	"example.com/training-operator/internal/snapshot"
	"example.com/training-operator/tests/harness"
	"example.com/training-operator/tests/jobshapes"
)

func TestObserver(t *testing.T) {
	shared := installed(t, "job-kinds=mpijob")
	var o *observe.Observer
	var expected []snapshot.Lookup
	shared.inSession(func(_ context.Context, s *hook.Session) {
		o = &observe.Observer{Client: harness.Must(s.Connect()), App: s.App(), Registry: s.Registry, Catalog: s.Catalog}
		expected = plan.Expected(plan.Desired{App: s.App(), Registry: s.Registry, Catalog: s.Catalog, Config: s.Config})
	})
	read := func() *snapshot.Snapshot { return harness.Must(o.Snapshot(shared.Ctx, expected)) }

	t.Run("finds what the charm applied, and writes nothing", func(t *testing.T) {
		w := shared.in(t)
		var s *snapshot.Snapshot
		require.Empty(t, w.Writes(func() { s = read() }))
		require.Equal(t, w.Minor, s.Cluster.Minor)
		require.ElementsMatch(t, append(w.Owned().DeletionOrder(), w.Metadata("", kube.CRD).DeletionOrder()...), s.Owned(o.App).DeletionOrder())
		require.Equal(t, w.Operator().Deployment().UID, s.Controller("operator").Deployment.UID)
		require.EqualValues(t, w.Operator().Secret().Data, s.Controller("operator").Store)
		require.Empty(t, s.Unlisted)
	})

	t.Run("tells a kind that is not served from one without objects", func(t *testing.T) {
		w := shared.in(t)
		require.False(t, read().Served[kube.AuthorizationPolicy])
		w.PutCRD("security.istio.io", "v1", "AuthorizationPolicy", "authorizationpolicies")
		require.True(t, read().Served[kube.AuthorizationPolicy])
	})

	t.Run("finds the CRDs that Juju would delete with this application", func(t *testing.T) {
		w := shared.in(t)
		for plural, model := range map[string]string{"ours": w.Model.Name, "theirs": "another"} {
			w.PutCRD("example.test", "v1", "Of"+plural, plural)
			w.patch(kube.CRD.Ref("", plural+".example.test"), `{"metadata": {"labels": {"app.juju.is/created-by": "`+harness.AppName+`", "model.juju.is/name": "`+model+`"}}}`)
		}
		w.Until("the watch cache has both", func() error {
			return harness.Want(len(harness.Must(o.Client.ListMeta(w.Ctx, kube.CRD, "", components.JujuCreatedBy))) == 2)
		})
		require.Equal(t, []kube.Ref{kube.CRD.Ref("", "ours.example.test")}, read().Sweepable.DeletionOrder())
	})

	t.Run("a refresh says whether the controller has changed", func(t *testing.T) {
		w, before := shared.in(t), read()
		_, changed := o.Refresh(w.Ctx, before, []string{"operator"})
		require.False(t, changed)

		w.patch(kube.Deployment.Ref(w.Model.Name, harness.AppName), `{"spec": {"replicas": 2}}`)
		after, changed := o.Refresh(w.Ctx, before, []string{"operator"})
		require.True(t, changed)
		require.EqualValues(t, 2, *after.Controller("operator").Deployment.Spec.Replicas)
		require.EqualValues(t, 1, *before.Controller("operator").Deployment.Spec.Replicas)
	})

	t.Run("a watch signals a controller's new pod", func(t *testing.T) {
		w, changed := shared.in(t), make(chan struct{}, 1)
		go o.WatchPods(t.Context(), changed)
		template := w.Operator().Deployment().Spec.Template
		template.Name = "by-hand"
		harness.Must(w.Clientset.CoreV1().Pods(w.Model.Name).Create(w.Ctx, &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}, metav1.CreateOptions{}))
		select {
		case <-changed:
		case <-time.After(time.Minute):
			t.Fatal("no signal came")
		}
		require.Len(t, read().Controller("operator").Running, 1)
	})

	t.Run("counts users' jobs, and names an invalid one", func(t *testing.T) {
		w := shared.in(t)
		w.storeJob()
		w.DropJobRules()
		invalid := jobshapes.NewJob(w.World, jobshapes.MPIJob, jobshapes.UnreadableMPIJob.Edits...)
		require.NoError(t, jobshapes.Create(w.World, invalid))

		require.Equal(t, 2, harness.Must(o.Unfinished(w.Ctx, jobshapes.MPIJob)))
		found := harness.Must(o.InvalidJobs(w.Ctx, o.Registry.Component("operator")))
		require.Len(t, found, 1)
		require.Equal(t, jobshapes.RefOf(invalid), found[0].Job)
		require.Contains(t, found[0].Reason, jobshapes.UnreadableMPIJob.Words)
	})
}
