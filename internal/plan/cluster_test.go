package plan_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/structured-merge-diff/v6/typed"

	"example.com/training-operator/internal/components"
	"example.com/training-operator/internal/components/componentstest"
	"example.com/training-operator/internal/condition"
	"example.com/training-operator/internal/config/configtest"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/manager/api"
	"example.com/training-operator/internal/pki"
	"example.com/training-operator/internal/plan"
	"example.com/training-operator/internal/podhealth"
	"example.com/training-operator/internal/snapshot"
	"example.com/training-operator/internal/status"
)

var (
	app = configtest.App
	// firstKeys spares every test's installation its RSA keys.
	firstKeys = &pki.Memo{}
)

// A cluster is just enough of one to give the planner snapshots, and take its steps.
type cluster struct {
	t       *testing.T
	desired plan.Desired
	options configtest.Options
	history plan.History
	// now is the time of snapshots, and age how far the certificates' clock is ahead of it.
	now     time.Time
	age     time.Duration
	minor   int
	objects map[kube.Ref]*stored
	running map[string]*snapshot.Controller
	// answers override what the objects would say.
	answers map[snapshot.Query]snapshot.Answer
	serial  int
	// findings go into the manager's report.
	findings api.Report
	served   map[kube.Kind]bool
}

type stored struct {
	metav1.ObjectMeta
	content []byte
}

func newCluster(t *testing.T, registry *components.Registry, options configtest.Options) *cluster {
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	c := &cluster{
		t: t, now: now, minor: 34, history: plan.NewHistory(now), options: configtest.Options{},
		desired: plan.Desired{App: app, Registry: registry, Catalog: componentstest.Catalog(registry)},
		objects: map[kube.Ref]*stored{}, running: map[string]*snapshot.Controller{}, answers: map[snapshot.Query]snapshot.Answer{},
	}
	c.set(options)
	return c
}

func (c *cluster) set(options configtest.Options) {
	maps.Copy(c.options, options)
	c.desired.Config, c.desired.Invalid = configtest.ParseFor(c.t, c.desired.Registry, c.options)
}

// pass lets time go by, in which the controllers renew their Leases, and starts a new hook.
func (c *cluster) pass(d time.Duration) {
	c.now = c.now.Add(d)
	c.history = plan.NewHistory(c.now)
	for _, w := range c.running {
		w.Lease.Spec.RenewTime, w.LeaseSince = &metav1.MicroTime{Time: c.now}, c.now
	}
}

func decode[T any](t *testing.T, object *stored) *T {
	if object == nil {
		return nil
	}
	value := new(T)
	require.NoError(t, json.Unmarshal(object.content, value))
	if accessor, ok := any(value).(metav1.ObjectMetaAccessor); ok {
		*accessor.GetObjectMeta().(*metav1.ObjectMeta) = *object.DeepCopy()
	}
	return value
}

// put stores an object as a manager's apply would, with every list owned whole.
func (c *cluster) put(ref kube.Ref, manager string, manifest []byte) *stored {
	content, err := kube.Parse(manifest)
	require.NoError(c.t, err)
	value, err := typed.DeducedParseableType.FromUnstructured(content.Object)
	require.NoError(c.t, err)
	fields, err := value.ToFieldSet()
	require.NoError(c.t, err)
	owned, err := fields.ToJSON()
	require.NoError(c.t, err)
	c.serial++
	object := &stored{metaOf(content), nil}
	object.Name, object.UID, object.CreationTimestamp = ref.Name, types.UID(fmt.Sprint(c.serial)), metav1.NewTime(c.now)
	if old := c.objects[ref]; old != nil {
		object.UID, object.CreationTimestamp = old.UID, old.CreationTimestamp
	}
	object.ManagedFields = []metav1.ManagedFieldsEntry{{
		Manager: manager, Operation: metav1.ManagedFieldsOperationApply, Time: new(metav1.NewTime(c.now)), FieldsV1: metav1.NewFieldsV1(string(owned)),
	}}
	object.content, err = content.MarshalJSON()
	require.NoError(c.t, err)
	c.objects[ref] = object
	return object
}

func metaOf(content *unstructured.Unstructured) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: content.GetNamespace(), Labels: content.GetLabels(), Annotations: content.GetAnnotations()}
}

// add stores someone else's object, with the given top-level fields in YAML.
func (c *cluster) add(ref kube.Ref, manager string, fields ...string) *stored {
	return c.put(ref, manager, fmt.Appendf(nil, "apiVersion: %s\nkind: %s\n%s", ref.Kind.APIVersion(), ref.Kind.Name, strings.Join(fields, "\n")))
}

func (c *cluster) snapshot() *snapshot.Snapshot {
	s := &snapshot.Snapshot{
		Served: c.served, Time: c.now, Cluster: components.Cluster{Minor: c.minor, HasPolicies: c.minor >= 30},
		Labelled: kube.Inventory{}, Exact: kube.Inventory{}, Sweepable: kube.Inventory{}, Answers: map[snapshot.Query]snapshot.Answer{},
		WebhookConfigs: map[kube.Ref]*snapshot.WebhookConfig{}, State: decode[corev1.Secret](c.t, c.objects[app.StateRef()]),
	}
	for ref, object := range c.objects {
		if app.Labelled(&object.ObjectMeta) {
			s.Labelled[ref] = &object.ObjectMeta
		}
		if ref.Kind == kube.ValidatingWebhooks || ref.Kind == kube.MutatingWebhooks {
			s.WebhookConfigs[ref] = decode[snapshot.WebhookConfig](c.t, object)
		}
		if ref.Kind == kube.CRD && object.Labels[components.JujuCreatedBy] != "" {
			s.Sweepable[ref] = &object.ObjectMeta
		}
	}
	return s
}

func (c *cluster) answer(s *snapshot.Snapshot, q snapshot.Query) (answer snapshot.Answer) {
	if given, ok := c.answers[q]; ok {
		return given
	}
	object := c.objects[q.Ref]
	switch q.Topic {
	case snapshot.Metadata, snapshot.SecretData:
		if s.Exact[q.Ref] = nil; object != nil {
			s.Exact[q.Ref] = &object.ObjectMeta
		}
		if object != nil && q.Topic == snapshot.SecretData {
			answer.Data = decode[corev1.Secret](c.t, object).Data
		}
	case snapshot.WholeCRD:
		answer.CRD = decode[snapshot.CRD](c.t, object)
	case snapshot.Binding:
		answer.Binding = decode[rbacv1.ClusterRoleBinding](c.t, object)
	case snapshot.ControllerOf:
		in := app.Instance(c.desired.Registry.Component(q.Component))
		answer.Controller = &snapshot.Controller{}
		if w := c.running[q.Component]; w != nil && c.objects[in.Ref(kube.Deployment, in.Base)] != nil {
			*answer.Controller = *w
		}
		if secret := decode[corev1.Secret](c.t, c.objects[in.Ref(kube.Secret, in.Secret)]); secret != nil {
			answer.Controller.Store = secret.Data
		}
		if in.ID == components.ManagerID {
			answer.Controller.Unit.Image = "juju/charm-base"
			answer.Controller.Report = c.report()
		}
	}
	return answer
}

// report is that of a manager which follows its settings at once.
func (c *cluster) report() *api.Report {
	secret := decode[corev1.Secret](c.t, c.objects[app.SettingsRef()])
	if secret == nil {
		return nil
	}
	report := c.findings
	report.Settings = cmp.Or(report.Settings, api.Digest(secret.Data[api.SettingsKey]))
	return &report
}

func (c *cluster) planWith(next func(*snapshot.Snapshot) *plan.Plan) *plan.Plan {
	if c.desired.Memo = (&pki.Memo{}); len(c.objects) == 0 {
		c.desired.Memo = firstKeys
	}
	for s, round := c.snapshot(), 0; ; round++ {
		p := next(s)
		if len(p.Lookups) == 0 {
			return p
		}
		require.Less(c.t, round, plan.MaxLookupRounds, "the lookups do not end: %+v", p.Lookups[0].Query)
		for _, lookup := range p.Lookups {
			s.Answers[lookup.Query] = c.answer(s, lookup.Query)
		}
	}
}

func (c *cluster) plan() *plan.Plan {
	return c.planWith(func(s *snapshot.Snapshot) *plan.Plan { return plan.Next(c.desired, s, c.history, c.now.Add(c.age)) })
}

// take does a plan's steps. A new Deployment rolls out at once.
func (c *cluster) take(p *plan.Plan) {
	for _, step := range p.Steps {
		switch step.Op {
		case plan.Apply:
			manifest, err := json.Marshal(step.Object)
			require.NoError(c.t, err)
			if object := c.put(step.Ref, kube.FieldManager, manifest); step.Stage == plan.Deployments {
				c.rollOut(step.Component.Instance, decode[appsv1.Deployment](c.t, object))
			}
		case plan.Disown:
			c.objects[step.Ref].Labels = nil
		case plan.Delete:
			delete(c.objects, step.Ref)
		case plan.RemoveJujuLabels:
			delete(c.objects[step.Ref].Labels, components.JujuCreatedBy)
		case plan.SyncLogs:
			c.history.Synced[step.Pod.UID] = nil
		case plan.Verify:
			c.history.Verified[step.Component.ID] = step.Component.Holder()
		}
	}
}

func (c *cluster) rollOut(in components.Instance, d *appsv1.Deployment) {
	c.serial++
	d.Status = appsv1.DeploymentStatus{Replicas: *d.Spec.Replicas, UpdatedReplicas: *d.Spec.Replicas, AvailableReplicas: *d.Spec.Replicas}
	pod := corev1.Pod{ObjectMeta: *d.Spec.Template.ObjectMeta.DeepCopy(), Spec: d.Spec.Template.Spec, Status: corev1.PodStatus{
		Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}},
		ContainerStatuses: []corev1.ContainerStatus{{Name: components.Container, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}},
	}}
	pod.Name, pod.UID, pod.CreationTimestamp = fmt.Sprint(in.Base, "-", c.serial), types.UID(fmt.Sprint(c.serial)), metav1.NewTime(c.now)
	pod.Spec.NodeName = "node"
	pods, at := []corev1.Pod{pod}, &metav1.MicroTime{Time: c.now}
	c.running[in.ID] = &snapshot.Controller{
		Rollout: podhealth.Rollout{Deployment: d, Pods: pods}, Running: pods, LeaseSince: c.now,
		Lease: &coordinationv1.Lease{Spec: coordinationv1.LeaseSpec{HolderIdentity: new(pod.Name + "_uuid"), AcquireTime: at, RenewTime: at}},
	}
}

// settle plans and takes steps until there are none, and returns the last plan.
func (c *cluster) settle() *plan.Plan {
	c.t.Helper()
	for range 12 {
		p := c.plan()
		if len(p.Steps) == 0 {
			return p
		}
		c.take(p)
	}
	require.FailNow(c.t, "the plans do not end", "%v", steps(c.plan()))
	return nil
}

// installations holds a cluster for each set of options, since installing is most of a test's time.
var installations sync.Map

// installed returns a cluster in which the charm has been at rest for an hour.
func installed(t *testing.T, options configtest.Options) *cluster {
	install, _ := installations.LoadOrStore(fmt.Sprint(options), sync.OnceValue(func() *cluster {
		c := newCluster(t, components.Builtin(), options)
		require.Empty(t, c.settle().Conditions)
		return c
	}))
	first, c := install.(func() *cluster)(), newCluster(t, components.Builtin(), options)
	c.serial = first.serial
	for ref, object := range first.objects {
		c.objects[ref] = &stored{*object.DeepCopy(), object.content}
	}
	for id, w := range first.running {
		pods := []corev1.Pod{*w.Pods[0].DeepCopy()}
		c.running[id] = &snapshot.Controller{Rollout: podhealth.Rollout{Deployment: w.Deployment.DeepCopy(), Pods: pods}, Running: pods, Lease: w.Lease.DeepCopy()}
	}
	c.pass(time.Hour)
	return c
}

// steps describes a plan's steps in their order, without the digests in names.
func steps(p *plan.Plan) []string {
	described := []string{}
	for _, step := range p.Steps {
		verb := map[plan.Op]string{plan.ReleaseLease: "release", plan.SyncLogs: "sync", plan.Verify: "verify", plan.RemoveJujuLabels: "unlabel", plan.Disown: "disown"}[step.Op]
		if verb == "" {
			verb = string(step.Verb)
		}
		name := strings.NewReplacer("kubeflow-training-operator-", "", "training-operator-", "").Replace(step.Ref.Name)
		if name, _, _ = strings.Cut(name, "files-"); step.Ref.Kind == kube.Pod || step.Ref.Kind == kube.Lease {
			name = step.Component.ID
		}
		described = append(described, strings.TrimSpace(verb+" "+step.Ref.Kind.Name+" "+name))
	}
	return described
}

func reasons(conditions []condition.Condition) []condition.Reason {
	found := []condition.Reason{}
	for _, c := range conditions {
		if !slices.Contains(found, c.Reason) {
			found = append(found, c.Reason)
		}
	}
	return found
}

// A scenario changes a cluster at rest, and says what the next plan must be.
type scenario struct {
	name    string
	options configtest.Options
	change  func(c *cluster)
	steps   []string
	found   []condition.Reason
	waiting []condition.Reason
	// says is part of the status.
	says string
}

func play(t *testing.T, scenarios []scenario) {
	for _, s := range scenarios {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			options := configtest.Options{"job-kinds": "pytorchjob,tfjob,mpijob,xgboostjob,paddlejob,jaxjob"}
			maps.Copy(options, s.options)
			c := installed(t, options)
			s.change(c)
			p := c.plan()
			shown := status.Writer{App: app}.Of(slices.Concat(p.Conditions, p.Waiting)...).String()
			require.Equal(t, append([]string{}, s.steps...), steps(p), shown)
			require.ElementsMatch(t, s.found, reasons(p.Conditions), shown)
			require.ElementsMatch(t, s.waiting, reasons(p.Waiting), shown)
			require.Contains(t, shown, s.says)
		})
	}
}
