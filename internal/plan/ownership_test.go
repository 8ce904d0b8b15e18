package plan_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/training-operator/internal/components"
	"example.com/training-operator/internal/components/componentstest"
	"example.com/training-operator/internal/condition"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/migrate"
	"example.com/training-operator/internal/plan"
	"example.com/training-operator/internal/runtimes"
	"example.com/training-operator/internal/snapshot"
)

const identity = kube.Prefix + "object"

// duplicate copies an object under another name, with its labels, annotations and field managers.
func (c *cluster) duplicate(ref kube.Ref, name string) *stored {
	object := &stored{*c.objects[ref].DeepCopy(), c.objects[ref].content}
	object.Name, object.UID, object.CreationTimestamp = name, "copy", metav1.NewTime(c.now)
	c.objects[ref.Kind.Ref(ref.Namespace, name)] = object
	return object
}

func (c *cluster) ownedBy(id, owner string) {
	c.answers[snapshot.Query{Topic: snapshot.OwnerOf, Component: id}] = snapshot.Answer{Owner: &snapshot.Owner{Name: owner}}
}

// webhooksFor is a configuration with a webhook for each kind, in someone else's namespace.
func webhooksFor(kinds ...kube.Kind) string {
	text := "webhooks:"
	for _, kind := range kinds {
		text += fmt.Sprintf("\n- {name: any, clientConfig: {service: {namespace: other, name: other, path: %s}}, rules: [{apiGroups: [%s]}]}", componentstest.Webhook(kind).Path, kind.Group)
	}
	return text
}

func TestOnlyOurOwn(t *testing.T) {
	torch := runtime.Ref("", "torch-distributed")
	viewers := kube.ClusterRole.Ref("", "kubeflow-training-view")
	play(t, []scenario{
		{name: "a backup of a Secret stays", change: func(c *cluster) { c.duplicate(secret, "backup") }},
		{name: "a copy of a runtime stays", options: withV2, change: func(c *cluster) { c.duplicate(torch, "mine") }},
		{name: "so does a copy in the first format", change: func(c *cluster) { delete(c.duplicate(secret, "backup").Annotations, identity) }},
		{
			name: "an object of the first format is pruned",
			change: func(c *cluster) {
				old := c.duplicate(secret, "old")
				delete(old.Annotations, identity)
				old.CreationTimestamp = c.objects[secret].CreationTimestamp
			},
			steps: []string{"deleted Secret old"},
		},
		{
			name: "a copy under a name that is then wanted stays", options: withV2,
			change: func(c *cluster) {
				c.duplicate(torch, "torchtune-llama3.2-1b")
				c.set(options{"trainer-runtimes": "torch-distributed,torchtune-llama3.2-1b"})
			},
			steps: []string{"updated Secret charm-state"}, found: found{condition.UsersObject}, says: "active",
		},
		{
			name: "a runtime in use is not pruned", options: withV2,
			change: func(c *cluster) {
				c.set(options{"trainer-runtimes": ""})
				c.answers[snapshot.Query{Topic: snapshot.AllRuntimeUsers, Ref: components.Builtin().Component("trainer").Kinds[0].Ref("", "")}] = snapshot.Answer{Users: []runtimes.User{{Runtime: torch.Name}}}
			},
			steps: []string{"updated Secret charm-state"},
		},
		{name: "a stranger's role with our name", change: func(c *cluster) { c.add(viewers, "helm") }, found: found{condition.NameClash}, says: "kubectl annotate clusterrole kubeflow-training-view"},
		{
			name:   "unless it is handed over",
			change: func(c *cluster) { c.add(viewers, "helm").Annotations = map[string]string{kube.AdoptAnnotation: "true"} },
			steps:  []string{"updated ClusterRole kubeflow-training-view"},
		},
		{
			name: "a stranger's Secret with our name stops what rests on it", change: func(c *cluster) { c.add(secret, "kubectl"); delete(c.objects, service) },
			steps: []string{"created Service workload"}, found: found{condition.NameClash},
		},
		{
			name: "a deleted role that Kubernetes brought back", change: func(c *cluster) {
				c.add(kube.ClusterRole.Ref("", "kubeflow-training-admin"), "clusterrole-aggregation-controller", "rules: []")
			},
			steps: []string{"updated ClusterRole kubeflow-training-admin"},
		},
		{name: "an edit", change: func(c *cluster) { c.objects[service].ManagedFields[0].FieldsV1 = metav1.NewFieldsV1("{}") }, steps: []string{"mended Service workload"}},
		{name: "a restore without field managers", options: withV2, change: func(c *cluster) { c.objects[torch].ManagedFields = nil }, steps: []string{"mended ClusterTrainingRuntime torch-distributed"}},
		{
			name: "a restore under another manager",
			change: func(c *cluster) {
				c.objects[service].ManagedFields[0].Manager = "velero"
				require.Equal(c.t, []string{"velero"}, c.plan().Steps[0].Inherit)
			},
			steps: []string{"mended Service workload"},
		},
	})
}

func TestOtherInstallers(t *testing.T) {
	pytorch, prefixed := operator.Kinds[0].Kind, kube.ValidatingWebhooks.Ref("", "kubeflow-"+webhooks.Name)
	jobSet := components.Builtin().Component("jobset")
	play(t, []scenario{
		{
			name: "one with other names stops only its component", waiting: found{condition.AwaitingManager}, options: withV2,
			change: func(c *cluster) {
				c.add(prefixed, "helm", webhooksFor(pytorch))
				c.ownedBy("operator", "Deployment theirs")
				delete(c.objects, service)
				delete(c.objects, app.Ref(kube.Service, "training-operator-trainer-workload"))
			},
			steps: []string{"created Service trainer-workload", "updated Secret manager-settings"}, found: found{condition.ExternalOwner}, says: "may delete its CRDs and every job",
		},
		{
			name: "one that applies over ours", steps: []string{"updated Secret manager-settings"}, waiting: found{condition.AwaitingManager},
			change: func(c *cluster) {
				labels := c.objects[tfJobs].Labels
				c.add(tfJobs, "helm").Labels = labels
				c.ownedBy("operator", "Deployment theirs")
			},
			found: found{condition.ExternalOwner},
		},
		{
			name: "a queueing controller is none",
			change: func(c *cluster) {
				c.add(prefixed, "helm", webhooksFor(pytorch, kube.Kind{Group: "queues.example", Version: "v1", Name: "Queue"}))
				c.ownedBy("operator", "Deployment queues")
			},
		},
		{
			name: "a JobSet of someone else's is used instead of ours", options: withV2,
			change: func(c *cluster) {
				c.add(prefixed, "helm", webhooksFor(jobSet.Kinds[0].Kind))
				c.ownedBy("jobset", "Deployment theirs")
				c.settle()
				require.Nil(c.t, c.objects[app.Ref(kube.Deployment, "training-operator-jobset")])
			},
			found: found{condition.UsingExternal},
		},
		{
			name: "nothing is installed on one that is too old", waiting: found{condition.AwaitingManager},
			change: func(c *cluster) {
				c.ownedBy("jobset", "Deployment theirs")
				c.answers[snapshot.Query{Topic: snapshot.DryRunCreate, Ref: jobSet.Kinds[0].Ref(app.Model, app.Instance(c.desired.Registry.Component("jobset")).ProbeName(""))}] = snapshot.Answer{Refusal: errors.New("unknown field")}
				c.set(withV2)
			},
			steps: []string{"updated ClusterRole training-manager", "updated Secret charm-state", "updated MutatingWebhookConfiguration charm-training-manager", "updated ValidatingWebhookConfiguration charm-training-manager", "updated Secret manager-settings"}, found: found{condition.ExternalTooOld},
		},
		{
			name: "mpi-operator's CRD",
			change: func(c *cluster) {
				c.add(kube.CRD.Ref("", "mpijobs.kubeflow.org"), "kubectl", "spec: {versions: [{name: v2beta1}]}")
				c.settle()
			},
			found: found{condition.OtherProjectsCRD}, says: "take mpijob out",
		},
	})
}

// python leaves what the Python charm does, with its binding for the given model.
func python(t *testing.T, model string) *cluster {
	c := newCluster(t, components.Builtin(), nil)
	for _, ref := range []kube.Ref{service, secret, operator.Ref(kube.ServiceAccount, operator.Account), kube.ClusterRole.Ref("", "kubeflow-training-operator-charm")} {
		c.add(ref, migrate.Manager)
	}
	c.add(kube.ClusterRoleBinding.Ref("", app.Name), migrate.Manager, "subjects: [{kind: ServiceAccount, name: a, namespace: "+model+"}]")
	c.add(tfJobs, migrate.Manager).Labels = map[string]string{components.JujuCreatedBy: app.Name}
	return c
}

func (c *cluster) removal() *plan.Plan {
	return c.planWith(func(s *snapshot.Snapshot) *plan.Plan { return plan.Removal(c.desired, s, c.history, true) })
}

func TestTakeOverFromThePythonCharm(t *testing.T) {
	p := python(t, app.Model).plan()
	require.Equal(t, "unlabel CustomResourceDefinition tfjobs.kubeflow.org", steps(p)[0])
	require.Contains(t, steps(p), "deleted ClusterRole charm")
	for _, step := range p.Steps {
		if step.Op == plan.Apply && step.Live != nil {
			require.Equal(t, []string{migrate.Manager}, step.Inherit, step.Ref)
		}
	}

	blocked := python(t, app.Model)
	blocked.set(options{"replicas": 0})
	require.Equal(t, steps(p)[:1], steps(blocked.plan()))
	blocked.history.Failed[p.Steps[0].StepID] = errors.New("refused")
	require.Equal(t, found{condition.InvalidOption, condition.Failed}, reasons(blocked.plan().Conditions))
}

func TestRemoval(t *testing.T) {
	t.Run("webhooks go first, and no CRD", func(t *testing.T) {
		c := installed(t, nil)
		c.duplicate(secret, "backup")
		p := c.removal()
		require.Equal(t, []kube.Ref{app.Instance(components.Builtin().Component(components.ManagerID)).WebhookRefs()[0], webhooks}, []kube.Ref{p.Steps[0].Ref, p.Steps[1].Ref})
		require.Contains(t, steps(p), "deleted ValidatingAdmissionPolicy protect-crds")
		require.NotRegexp(t, "CustomResourceDefinition|backup", steps(p))
		c.history.Failed[p.Steps[0].StepID] = errors.New("refused")
		c.history.Failed[p.Steps[1].StepID] = errors.New("refused")
		require.Equal(t, []string{"deleted MutatingWebhookConfiguration charm-training-manager"}, steps(c.removal()), "a webhook must not outlive its pods")
	})
	t.Run("the guard stays while Juju's labels do", func(t *testing.T) {
		c := installed(t, options{"protect-crds": false})
		c.objects[tfJobs].Labels[components.JujuCreatedBy] = app.Name
		c.history.Failed[c.removal().Steps[0].StepID] = plan.ErrLabelsReturn
		require.Equal(t, found{condition.JujuLabelsUnguarded}, reasons(c.plan().Conditions))
		require.Contains(t, steps(c.removal()), "created ValidatingAdmissionPolicy protect-crds")
		require.Equal(t, found{condition.JujuLabelsGuarded}, reasons(c.removal().Conditions))
	})
	t.Run("where there can be no guard, the option is not the remedy", func(t *testing.T) {
		c := installed(t, nil)
		c.minor = 29
		c.settle()
		c.objects[tfJobs].Labels[components.JujuCreatedBy] = app.Name
		c.history.Failed[c.removal().Steps[0].StepID] = plan.ErrLabelsReturn
		require.Contains(t, says(c.plan()), "could delete every job; upgrade Kubernetes to 1.30")
	})
	t.Run("what another installer has applied over ours stays", func(t *testing.T) {
		c := installed(t, nil)
		role := c.objects[kube.ClusterRole.Ref("", operator.ClusterRole)]
		role.ManagedFields = append(role.ManagedFields, metav1.ManagedFieldsEntry{Manager: "helm"})
		c.ownedBy("operator", "Deployment theirs")
		require.NotContains(t, steps(c.removal()), "deleted ClusterRole training-operator")
		require.Contains(t, steps(c.removal()), "disown ClusterRole training-operator")
		require.Contains(t, steps(c.removal()), "deleted Deployment training-operator")
	})
	t.Run("the binding of a Python application in another model stays", func(t *testing.T) {
		for _, model := range []string{app.Model, "other"} {
			c := python(t, model)
			c.take(c.removal())
			require.Equal(t, model == app.Model, slices.Contains(steps(c.removal()), "deleted ClusterRoleBinding training-operator"))
		}
	})
}
