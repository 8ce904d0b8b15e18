package plan_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/training-operator/internal/components"
	"example.com/training-operator/internal/condition"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/manager/api"
	"example.com/training-operator/internal/plan"
	"example.com/training-operator/internal/queues"
	"example.com/training-operator/internal/snapshot"
	"example.com/training-operator/internal/status"
)

var kueue = components.Builtin().Component("kueue")

func says(p *plan.Plan) string { return status.Writer{App: app}.Of(p.Conditions...).String() }

func TestADepartedControllerIsClearedUpAfter(t *testing.T) {
	finalized, queued := snapshot.Query{Topic: snapshot.WithFinalizer, Component: kueue.ID}, snapshot.Query{Topic: snapshot.Queued, Component: kueue.ID}
	held := kueue.Kinds[0].Ref("team", "job")
	releases := func(p *plan.Plan) (refs []kube.Ref) {
		for _, step := range p.Steps {
			if step.Op == plan.RemoveFinalizer {
				refs = append(refs, step.Ref)
			}
		}
		return refs
	}
	c := installed(t, options{"job-kinds": "tfjob", "kueue": true})
	c.answers[finalized], c.answers[queued] = snapshot.Answer{Refs: []kube.Ref{held}}, snapshot.Answer{Count: 2}
	require.Empty(t, releases(c.plan()))

	c.set(options{"job-kinds": "tfjob", "kueue": false})
	require.Empty(t, releases(c.plan()), "the controller still has its rights")
	c.take(c.plan())
	require.Equal(t, []kube.Ref{held}, releases(c.plan()))
	require.Equal(t, []kube.Ref{held}, releases(c.removal()))

	delete(c.answers, finalized)
	require.Contains(t, says(c.settle()), "2 suspended job(s) still wait for Kueue")
	delete(c.answers, queued)
	c.settle()
	c.answers[queued] = snapshot.Answer{Count: 1}
	require.Empty(t, c.plan().Conditions, "no hook reads jobs once none was left")
}

func TestSomeoneElsesKueue(t *testing.T) {
	files := kube.ConfigMap.Ref("kueue-system", "config")
	c := newCluster(t, components.Builtin(), options{"job-kinds": "pytorchjob,tfjob,jaxjob", "queues": "q: {namespaces: [team], quota: {cpu: 1}}"})
	c.answers[snapshot.Query{Topic: snapshot.OwnerOf, Component: kueue.ID}] = snapshot.Answer{Owner: &snapshot.Owner{Name: "Deployment theirs", ConfigMaps: []kube.Ref{files}}}
	configure := func(text string) {
		found := queues.ReadExternalConfiguration("apiVersion: config.kueue.x-k8s.io/v1beta2\nkind: Configuration\n" + text)
		c.answers[snapshot.Query{Topic: snapshot.KueueConfiguration, Ref: files}] = snapshot.Answer{Configuration: found}
	}
	configure("integrations:\n  frameworks:\n  - kubeflow.org/tfjob\n# - kubeflow.org/jaxjob")
	c.findings.Queues = &api.QueueReport{Awaited: []string{"team"}}
	c.served = map[kube.Kind]bool{queues.ClusterQueueKind: true}
	require.NotRegexp(t, "kueue", steps(c.plan()))
	p := c.settle()
	require.ElementsMatch(t, found{condition.UsingExternal, condition.ExternalLacks, condition.AwaitingNamespace}, reasons(p.Conditions))
	require.Contains(t, says(p), "lacks kubeflow.org/pytorchjob, kubeflow.org/jaxjob, so those jobs pass by every quota")
	require.Contains(t, says(p), "stops a job whose pods are not ready in 30m")

	const sound = "integrations: {frameworks: [kubeflow.org/pytorchjob, kubeflow.org/tfjob, kubeflow.org/jaxjob]}\nresources: {quotaCheckStrategy: IgnoreUndeclared}\n"
	for text, want := range map[string]string{
		"waitForPodsReady: {timeout: 48h}":                                    "",
		"featureGates: {DisableWaitForPodsReady: true}":                       "",
		"waitForPodsReady: {timeout: 48h, recoveryTimeout: 3m}":               "not ready in 3m",
		"objectRetentionPolicies: {workloads: {afterDeactivatedByKueue: 1h}}": "deletes the jobs",
		"[": "some kinds may pass by every quota",
	} {
		configure(sound + text)
		p := c.settle()
		require.Contains(t, says(p), want)
		require.Equal(t, want == "", len(reasons(p.Conditions)) == 2, says(p))
	}
}

func TestTheManagersReport(t *testing.T) {
	play(t, []scenario{
		{
			name: "most nodes are lost", options: options{"lost-node-timeout": "60s"},
			change: func(c *cluster) { c.findings.Outage = &api.Outage{Unreachable: 14} },
			found:  found{condition.MostNodesLost}, says: "most nodes (14)",
		},
		{
			name:   "it cannot apply the queues",
			change: func(c *cluster) { c.findings.Failure = "no room in etcd" },
			found:  found{condition.ManagerFails}, says: "no room in etcd",
		},
	})
}

func TestAGateThatKubernetesIsTooOldFor(t *testing.T) {
	c := installed(t, options{"job-kinds": "trainjob"})
	c.set(options{"job-kinds": "trainjob", "feature-gates": "TrainJobWorkloadAwareScheduling"})
	p := c.plan()
	require.Empty(t, steps(p))
	require.Contains(t, says(p), "needs Kubernetes 1.37")
}

func TestAGateWhoseAPIIsOff(t *testing.T) {
	workloads := kube.Kind{Group: "scheduling.k8s.io", Version: "v1beta1", Name: "Workload", Resource: "workloads"}
	for _, gate := range []string{"TrainJobWorkloadAwareScheduling", "JobSetWorkloadAwareSchedulingAPI"} {
		c := installed(t, options{"job-kinds": "trainjob"})
		c.minor = 37
		c.set(options{"job-kinds": "trainjob", "feature-gates": gate})
		p := c.plan()
		require.Empty(t, steps(p))
		require.Contains(t, says(p), gate+" needs the API scheduling.k8s.io/v1beta1, with workloads")

		c.answers[snapshot.Query{Topic: snapshot.Serving, Ref: workloads.Ref("", "")}] = snapshot.Answer{Served: true}
		require.NotEmpty(t, steps(c.plan()))
	}
}
