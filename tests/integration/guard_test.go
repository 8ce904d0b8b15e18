package integration_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/training-operator/internal/kube"
	"example.com/training-operator/tests/harness"
	"example.com/training-operator/tests/standin"
)

func TestTheCRDsAreGuardedUntilTheyArePurged(t *testing.T) {
	w := installed(t)
	w.NeedPolicies()
	intact, crds := w.storeJob(), w.Client(kube.CRD, "")
	w.AwaitPolicies()
	for _, err := range []error{
		crds.Delete(w.Ctx, "pytorchjobs.kubeflow.org", metav1.DeleteOptions{}),
		crds.DeleteCollection(w.Ctx, metav1.DeleteOptions{}, metav1.ListOptions{}),
	} {
		require.ErrorContains(t, err, "purge-crds")
		require.ErrorContains(t, err, "protect-crds=false")
	}
	intact()
	w.PutCRD("example.test", "v1", "Other", "others")
	w.K("delete", "crd", "others.example.test")

	w.Set("protect-crds=false")
	w.AwaitPolicies()
	w.K("delete", "crd", "tfjobs.kubeflow.org")
	w.Reset("protect-crds")
	w.awaitsPods()
	w.AwaitPolicies()

	require.Empty(t, w.Writes(func() {
		require.Contains(t, w.TryRun("purge-crds", nil).Failure, "mpijobs: 1); delete them first, or run again with delete-jobs=true")
	}))
	intact()
	require.Equal(t, "1", w.Run("purge-crds", harness.Params{"delete-jobs": true}).Get("deleted-jobs"))
	w.Quiet()
	w.Status("blocked", "purged")
	require.Empty(t, w.Metadata("", kube.CRD))

	w.TryRun("reconcile", nil)
	w.awaitsPods()
	require.Len(t, w.Metadata("", kube.CRD), 6)

	w.Relate("dashboard-links", "kubeflow-dashboard")
	w.Run("purge-crds", nil)
	w.OK(w.App.Remove(w.Ctx))
	require.Empty(t, w.Metadata("", kube.CRD), "the relation's last hooks brought nothing back")
	require.Empty(t, w.Owned())
}

func TestJobsSurviveAJujuThatLabelsEveryCRD(t *testing.T) {
	for name, remove := range map[string]func(w world){
		"remove-application": func(w world) {
			w.OK(w.App.Remove(w.Ctx))
			require.ErrorContains(w.T, errors.Join(w.App.SweepErrors()...), "would delete every job")
		},
		// This one spares what is labelled persistent, so the label is taken off to leave only the guard.
		"destroy-model": func(w world) {
			w.K("label", "crd", "--all", "juju-resource-lifecycle-")
			require.NoError(w.T, w.Model.Destroy(w.Ctx))
			require.ErrorContains(w.T, errors.Join(w.Model.SweepErrors()...), "would delete every job")
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.Model = harness.Must(w.Juju.AddModel(w.Ctx, harness.Unique("kubeflow"), standin.ModelOptions{IgnoreDisableWebhook: true}))
			w.Deploy(harness.AppName)
			if !w.HasPolicies() {
				w.Status("blocked", "could delete every job; upgrade Kubernetes to 1.30")
			}
			w.NeedPolicies()
			w.notes("their guard will outlive the application")
			intact := w.storeJob()
			w.AwaitPolicies()

			remove(w)
			require.Len(t, w.Metadata("app.juju.is/created-by", kube.CRD), 6)
			intact()
		})
	}
}

func TestTheStubOfACRDTakesNoJob(t *testing.T) {
	w := harness.New(t)
	const name = "mpijobs.kubeflow.org"
	crd := harness.Must(kube.NewObject(kube.CRD, harness.Must(kube.Parse([]byte(w.CRDs(name)[name])))))
	client := harness.Must(kube.NewClient(w.Config))
	require.NoError(t, client.Apply(w.Ctx, crd.Stub("v1"), kube.ApplyOptions{}))
	w.Until("a job is refused", func() error {
		err := w.Submit("mpijob")
		return harness.Want(err != nil && strings.Contains(err.Error(), "theCharmIsStillInstallingThisKind: Required"), err)
	})
	require.NoError(t, client.Apply(w.Ctx, crd, kube.ApplyOptions{}))
	w.Until("a job is admitted", func() error { return w.Submit("mpijob") })
}
