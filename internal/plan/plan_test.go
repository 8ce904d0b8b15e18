package plan_test

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"slices"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/training-operator/internal/components"
	"example.com/training-operator/internal/condition"
	"example.com/training-operator/internal/config/configtest"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/pebble"
	"example.com/training-operator/internal/plan"
	"example.com/training-operator/internal/snapshot"
	"example.com/training-operator/manifests"
)

type (
	options = configtest.Options
	found   = []condition.Reason
)

var (
	operator   = app.Instance(components.Builtin().Component("operator"))
	service    = operator.Ref(kube.Service, operator.Service)
	deployment = operator.Ref(kube.Deployment, operator.Base)
	secret     = operator.Ref(kube.Secret, operator.Secret)
	webhooks   = operator.WebhookRefs()[0]
	tfJobs     = kube.CRD.Ref("", "tfjobs.kubeflow.org")
	runtime    = components.Builtin().Component("trainer").RuntimeKind
	withV2     = options{"job-kinds": "pytorchjob,tfjob,mpijob,xgboostjob,paddlejob,jaxjob,trainjob"}

	newPods = []string{"updated Secret charm-state", "created ConfigMap", "updated Deployment training-operator"}
)

func TestInstall(t *testing.T) {
	c := newCluster(t, components.Builtin(), options{"job-kinds": "pytorchjob"})
	first := c.plan()
	order := []string{
		"created ClusterRole training-operator", "created ServiceAccount workload", "created ValidatingAdmissionPolicy protect-crds", "created Secret webhook-cert",
		"created ValidatingWebhookConfiguration " + webhooks.Name, "created ConfigMap", "created CustomResourceDefinition tfjobs.kubeflow.org", "created Deployment training-operator",
	}
	require.Equal(t, order, slices.DeleteFunc(steps(first), func(step string) bool { return !slices.Contains(order, step) }))
	require.NotContains(t, steps(first), "created CustomResourceDefinition mpijobs.kubeflow.org", "mpi-operator may want the name")
	require.False(t, first.Components[0].Ready)

	c.take(first)
	c.take(c.plan())
	require.Equal(t, []string{"verify Lease operator"}, steps(c.plan()))
	require.NotContains(t, c.running, components.ManagerID, "its webhook would hold up the first job")
	last := c.settle()
	require.Contains(t, c.running, components.ManagerID)
	require.True(t, last.Components[0].Ready)
	require.Empty(t, last.Conditions)
}

func TestOptions(t *testing.T) {
	withoutService := func(o options) func(*cluster) {
		return func(c *cluster) { c.set(o); delete(c.objects, service) }
	}
	repair := []string{"created Service workload"}
	play(t, []scenario{
		{name: "nothing changed", change: func(*cluster) {}},
		{name: "a new value keeps the old files", change: func(c *cluster) { c.set(options{"log-level": "info"}) }, steps: append(newPods, "updated Deployment manager")},
		{
			name: "bad ones stop no repair and replace no pod", change: withoutService(options{"log-level": "loud", "replicas": 0, "memory-limit": "2Gi"}),
			steps: repair, found: found{condition.InvalidOption}, says: "2 invalid options (replicas, log-level)",
		},
		{
			name:   "unreadable ones",
			change: func(c *cluster) { c.desired.Invalid = errors.New("no answer"); delete(c.objects, service) },
			steps:  repair, found: found{condition.Failed},
		},
		{
			name: "bad ones with none accepted", change: func(c *cluster) { withoutService(options{"replicas": 0})(c); delete(c.objects, app.StateRef()) },
			found: found{condition.InvalidOption},
		},
		{name: "a missing PodGroup CRD", change: withoutService(options{"gang-scheduler": "volcano"}), steps: repair, found: found{condition.OptionNeedsCRD}},
		{name: "a missing namespace", change: withoutService(options{"watch-namespace": "kubeflwo"}), steps: repair, found: found{condition.OptionNeedsNamespace}, says: "kubeflwo"},
		{
			name: "a namespace that goes after it was accepted",
			change: func(c *cluster) {
				c.add(kube.Namespace.Ref("", "team"), "kubectl")
				c.set(options{"watch-namespace": "team"})
				c.settle()
				delete(c.objects, kube.Namespace.Ref("", "team"))
				delete(c.objects, service)
			},
			steps: repair, found: found{condition.OptionNeedsNamespace},
		},
		{
			name: "a scheduler that does not seem to run",
			change: func(c *cluster) {
				c.add(kube.CRD.Ref("", "podgroups.scheduling.volcano.sh"), "helm")
				c.set(options{"gang-scheduler": "volcano"})
			},
			steps: newPods, found: found{condition.OptionNamesNoDeployment}, says: "active",
		},
		{
			name: "a missing pull Secret", change: func(c *cluster) { c.set(options{"image-pull-secrets": "nope"}); c.settle() },
			found: found{condition.MissingPullSecret}, says: "active: image-pull-secrets names nope",
		},
		{
			name: "a patch that changes the account", change: withoutService(options{"deployment-patch": "all: {spec: {template: {spec: {serviceAccountName: a}}}}"}),
			steps: repair, found: found{condition.OptionRefused}, says: "service account",
		},
		{
			name: "a patch that the server refuses",
			change: func(c *cluster) {
				c.set(options{"deployment-patch": "all: {spec: {minReadySeconds: -1}}"})
				c.answers[snapshot.Query{Topic: snapshot.DryRunApply, Ref: deployment}] = snapshot.Answer{Refusal: errors.New("must be positive")}
			},
			found: found{condition.OptionRefused}, says: "must be positive",
		},
		{
			name: "a host network that the namespace forbids",
			change: func(c *cluster) {
				c.set(options{"host-network": true})
				c.answers[snapshot.Query{Topic: snapshot.DryRunCreate, Ref: operator.Ref(kube.Pod, operator.Base)}] = snapshot.Answer{Refusal: errors.New("violates PodSecurity")}
			},
			found: found{condition.OptionRefused}, says: "cannot use host-network",
		},
		{
			name: "rates that would starve the Lease", change: func(c *cluster) { c.set(options{"controller-threads": 200, "kube-api-qps": 20}) },
			steps: newPods, found: found{condition.RatesAdjusted}, says: "9 threads",
		},
		{
			name: "draining", change: func(c *cluster) { c.set(options{"accept-jobs": false}) },
			steps: []string{"created ValidatingAdmissionPolicy job-kinds", "created ValidatingAdmissionPolicyBinding job-kinds", "updated Secret charm-state"},
			found: found{condition.NotAccepting},
		},
		{
			name: "no guard", change: func(c *cluster) { c.set(options{"protect-crds": false}) },
			steps: []string{"updated Secret charm-state", "deleted ValidatingAdmissionPolicyBinding protect-crds", "deleted ValidatingAdmissionPolicy protect-crds"},
		},
		{
			name: "a disabled kind with unfinished jobs",
			change: func(c *cluster) {
				c.answers[snapshot.Query{Topic: snapshot.Unfinished, Ref: operator.Kinds[1].Ref("", "")}] = snapshot.Answer{Count: 3}
				c.set(options{"job-kinds": "pytorchjob"})
				c.settle()
			},
			found: found{condition.UnfinishedJobs}, says: "3 unfinished tfjobs",
		},
		{
			name: "a disabled kind is not counted again once it has none",
			change: func(c *cluster) {
				c.set(options{"job-kinds": "pytorchjob"})
				c.settle()
				c.answers[snapshot.Query{Topic: snapshot.Unfinished, Ref: operator.Kinds[1].Ref("", "")}] = snapshot.Answer{Err: errors.New("was asked")}
			},
		},
	})
}

func TestOneFaultStopsNothingElse(t *testing.T) {
	trainer := app.Instance(components.Builtin().Component("trainer"))
	play(t, []scenario{
		{
			name:   "a CRD that is terminating",
			change: func(c *cluster) { c.objects[tfJobs].DeletionTimestamp = &metav1.Time{}; delete(c.objects, deployment) },
			steps:  []string{"created Deployment training-operator"}, found: found{condition.Terminating},
		},
		{
			name: "a write that has failed",
			change: func(c *cluster) {
				c.history.Failed[plan.StepID{Op: plan.Apply, Ref: service}] = errors.New("refused")
				delete(c.objects, service)
				delete(c.objects, deployment)
			},
			steps: []string{"created Deployment training-operator"}, found: found{condition.Failed}, says: "refused",
		},
		{
			name: "but pods never get a certificate that could not be stored",
			change: func(c *cluster) {
				c.history.Failed[plan.StepID{Op: plan.Apply, Ref: secret}] = errors.New("refused")
				delete(c.objects, secret)
				delete(c.objects, service)
			},
			steps: []string{"created Service workload"}, found: found{condition.Failed},
		},
		{
			name: "a component that cannot be read is neither written nor pruned", options: withV2,
			change: func(c *cluster) {
				c.answers[snapshot.Query{Topic: snapshot.ControllerOf, Component: trainer.ID}] = snapshot.Answer{Err: errors.New("no answer")}
				delete(c.objects, service)
			},
			steps: []string{"created Service workload"}, found: found{condition.Failed},
		},
		{
			name: "a Kubernetes that is too old for one component", waiting: found{condition.AwaitingManager},
			change: func(c *cluster) {
				c.minor = 31
				c.set(withV2)
				delete(c.objects, service)
			},
			steps: []string{"updated ClusterRole training-manager", "created Service workload", "updated Secret charm-state", "updated MutatingWebhookConfiguration charm-training-manager", "updated ValidatingWebhookConfiguration charm-training-manager", "updated Secret manager-settings"}, found: found{condition.KubernetesTooOld},
		},
		{
			name: "a Kubernetes that is too old for the guard", change: func(c *cluster) { c.minor = 29; c.settle() },
			found: found{condition.Unguarded}, says: "active: protect-crds needs Kubernetes 1.30",
		},
		{
			name: "a CRD with a stored version that would be dropped",
			change: func(c *cluster) {
				c.add(tfJobs, "kubectl", "status: {storedVersions: [v1beta2]}")
				delete(c.objects, service)
				c.settle()
				require.NotNil(c.t, c.objects[service])
			},
			found: found{condition.StoredVersion},
		},
		{
			name: "another image does not start on such a CRD",
			change: func(c *cluster) {
				c.add(tfJobs, "kubectl", "status: {storedVersions: [v1beta2]}")
				c.set(configtest.Options{"training-operator-image": "example.test/newer:2"})
				c.settle()
				require.NotContains(c.t, string(c.objects[app.Ref(kube.Deployment, app.Name)].content), "example.test/newer")
			},
			found: found{condition.StoredVersion},
		},
		{
			name: "relations that cannot be read keep their last data",
			change: func(c *cluster) {
				c.desired.Relations.LogTargets = map[string]pebble.LogTarget{"loki-0": pebble.NewLogTarget("http://loki", nil)}
				c.settle()
				c.desired.Relations = plan.Relations{LogsUnreadable: true}
			},
		},
		{
			name: "a mesh without Istio", change: func(c *cluster) { c.desired.Relations.Meshed = true; c.settle() }, found: found{condition.NoMeshCRD},
		},
		{
			name: "a purge",
			change: func(c *cluster) {
				c.add(app.PurgeMarkerRef(), kube.FieldManager).Labels = c.objects[app.StateRef()].Labels
				delete(c.objects, service)
			},
			found: found{condition.Purged},
		},
	})
}

func TestLogs(t *testing.T) {
	relate := func(c *cluster) {
		c.desired.Relations.LogTargets = map[string]pebble.LogTarget{"loki-0": pebble.NewLogTarget("http://loki", nil)}
	}
	synced := func(err error) func(*cluster) {
		return func(c *cluster) {
			relate(c)
			c.take(c.plan())
			c.history.Synced[c.running["operator"].Pods[0].UID] = err
			before := c.running["operator"].Pods[0].Annotations
			c.take(c.plan())
			require.Equal(c.t, err == nil, maps.Equal(before, c.running["operator"].Pods[0].Annotations), "whether the pod is kept")
			c.settle()
		}
	}
	play(t, []scenario{
		{name: "the targets go to running pods", waiting: found{condition.AwaitingManager}, change: relate, steps: []string{"created Secret log-targets", "updated Secret charm-state", "updated Secret manager-settings", "sync Pod operator"}},
		{name: "a pod that takes them stays", change: synced(nil)},
		{name: "an old Pebble is replaced", change: synced(pebble.ErrTooOld)},
		{name: "so is one that cannot be reached", change: synced(errors.New("no route"))},
	})
}

// The same directory is deployed for real by the end-to-end tests.
func TestAComponentIsADirectory(t *testing.T) {
	files := fstest.MapFS{}
	for _, source := range []fs.FS{manifests.Files, os.DirFS("../../tests/e2e/lifecycle/testdata")} {
		require.NoError(t, fs.WalkDir(source, ".", func(path string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() {
				files[path] = &fstest.MapFile{}
				files[path].Data, err = fs.ReadFile(source, path)
			}
			return err
		}))
	}
	registry, err := components.Load(files)
	require.NoError(t, err)
	c := newCluster(t, registry, options{"job-kinds": "widgetjob"})
	require.Subset(t, steps(c.plan()), []string{"created CustomResourceDefinition widgetjobs.example.test", "created Deployment widget"})
	require.NotRegexp(t, "Webhook|Service ", steps(c.plan()))
	require.True(t, c.settle().Components[0].Ready)

	c.set(options{"job-kinds": "tfjob"})
	require.Subset(t, steps(c.plan()), []string{"deleted Deployment widget", "created ValidatingAdmissionPolicy job-kinds"})
}
