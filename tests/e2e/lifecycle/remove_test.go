package lifecycle_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/training-operator/internal/kube"
	"example.com/training-operator/tests/harness"
	"example.com/training-operator/tests/standin"
)

func TestRemovalKeepsJobsForTheNextDeployment(t *testing.T) {
	w := harness.NewSlim(t)
	w.DeployWith(harness.AppName, standin.DeployOptions{Trust: true, Units: 2})
	job := w.StartJob("pytorchjob")
	w.RunSays(job.Unstructured, "running", "")
	run := w.RunOf(job.Unstructured).UID
	// The last unit out is a follower.
	w.OK(w.App.SetLeader(w.Ctx, w.App.Unit(1)))

	var order []string
	for _, write := range w.Writes(func() { w.OK(w.App.Remove(w.Ctx)) }) {
		require.Equal(t, "delete", write.Verb)
		order = append(order, write.Resource)
	}
	require.Equal(t, "validatingwebhookconfigurations", order[0])
	require.Less(t, slices.Index(order, "deployments"), slices.Index(order, "clusterrolebindings"))
	require.NotContains(t, order, "customresourcedefinitions")
	require.Contains(t, order, "clusterrolebindings")
	require.Empty(t, w.Owned())
	require.Contains(t, w.Logged(), "left the CRDs")
	job.Intact()
	w.K("-n", w.Jobs, "label", "pytorchjob", job.GetName(), "still=writable")

	w.Model = w.AddModel(harness.Unique("second"))
	w.Deploy("another-name")
	w.Active()
	w.Quiet()

	require.NoError(t, w.Model.Destroy(w.Ctx))
	require.Len(t, w.Metadata(kube.Prefix+"application", kube.CRD), 7)
	require.Equal(t, run, w.RunOf(job.Unstructured).UID)
	job.Intact()
}

func TestRemovalWithoutRights(t *testing.T) {
	w := harness.DeployedSlim(t)
	job := w.StartJob("pytorchjob")
	require.NoError(t, w.App.SetRights(w.Ctx, false))
	w.OK(w.App.Remove(w.Ctx))
	require.Contains(t, w.Logged(), "left the webhooks")
	w.Until("the manager's report has followed its owner", func() error {
		return harness.Want(!w.Exists(kube.ConfigMap.Ref(w.Model.Name, w.App.Name+"-manager-report")))
	})
	for ref := range w.Owned() {
		require.Contains(t, []kube.Kind{kube.Policy, kube.PolicyBinding}, ref.Kind, "Juju's own clean-up takes the webhooks along with the pods, but no admission policy")
	}
	job.Intact()
}
