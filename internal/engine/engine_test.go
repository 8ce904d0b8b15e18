package engine_test

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"example.com/training-operator/internal/components"
	"example.com/training-operator/internal/components/componentstest"
	"example.com/training-operator/internal/condition"
	"example.com/training-operator/internal/config/configtest"
	"example.com/training-operator/internal/engine"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/manager/api"
	"example.com/training-operator/internal/plan"
	"example.com/training-operator/internal/status"
	"example.com/training-operator/tests/fakeapi"
)

var (
	app        = configtest.App
	operator   = app.Instance(components.Builtin().Component("operator"))
	manager    = app.Instance(components.Builtin().Component(components.ManagerID))
	deployment = operator.Ref(kube.Deployment, operator.Base)
	pytorchJob = operator.Kinds[0].Kind
)

const allWell = "active: running PyTorchJob"

// A rig runs engines against an API server in memory, on a clock that jumps whenever all wait.
type rig struct {
	*fakeapi.Server
	t *testing.T
	// beforeWrite stands for the check of leadership.
	beforeWrite func(context.Context) error

	mu sync.Mutex
	// shown are the statuses that the engine has reported on its way.
	shown   []string
	changed []kube.Change
}

func inRig(t *testing.T, test func(*testing.T, *rig)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r := &rig{Server: fakeapi.New(t), t: t}
		r.Put(kube.Namespace.Ref("", app.Model))
		r.Put(app.Ref(kube.StatefulSet, app.Name), "spec: {template: {spec: {containers: [{name: charm, image: charm-base}]}}}")
		test(t, r)
	})
}

func (r *rig) Progress(_ context.Context, conditions []condition.Condition) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.shown = slices.Compact(append(r.shown, status.Writer{App: app}.Of(conditions...).String()))
}

func (r *rig) Changed(_ context.Context, change kube.Change) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.changed = append(r.changed, change)
}

func (r *rig) Warn(_ context.Context, message string) { r.t.Errorf("unexpected warning: %s", message) }

// engine returns a new one, as each hook has.
func (r *rig) engine() *engine.Engine {
	cfg, err := configtest.Parse(r.t, configtest.Options{"job-kinds": "pytorchjob"})
	require.NoError(r.t, err)
	client, registry := r.Client(), components.Builtin()
	client.BeforeWrite = r.beforeWrite
	return engine.New(client, plan.Desired{App: app, Registry: registry, Catalog: componentstest.Catalog(registry), Config: cfg}, time.Now, r)
}

// reconcile returns the final status, and how long that took on the rig's clock.
func (r *rig) reconcile() (string, time.Duration) {
	began := time.Now()
	result := r.engine().Reconcile(r.t.Context(), plan.Request{})
	var last *plan.Plan
	if result.View != nil {
		last = result.View.Plan
	}
	return status.Writer{App: app}.Final(last, result.Conditions).String(), time.Since(began)
}

func (r *rig) requireStatus(part string) {
	r.t.Helper()
	shown, _ := r.reconcile()
	require.Contains(r.t, shown, part)
}

// runOperator plays Kubernetes, the operator and the manager. If the operator reconciles, it gives each job a status.
func (r *rig) runOperator(reconciles bool) {
	go r.runController(operator, func() {
		if reconciles {
			r.reconcileJobs()
		}
	})
	go r.runController(manager, r.report)
}

func (r *rig) reconcileJobs() {
	for _, job := range r.All(pytorchJob) {
		r.Put(pytorchJob.Ref(job.GetNamespace(), job.GetName()), "status: {conditions: [{type: Created, status: 'True'}]}")
	}
}

// report applies one that has the present settings, with their Secret's labels.
func (r *rig) report() {
	secret := r.Get(app.SettingsRef())
	if secret == nil {
		return
	}
	settings, _ := base64.StdEncoding.DecodeString(kube.Field[string](secret.Object, "data", api.SettingsKey))
	report := &unstructured.Unstructured{Object: map[string]any{"data": map[string]any{api.ReportKey: fmt.Sprintf(`{"settings": %q}`, api.Digest(settings))}}}
	report.SetAPIVersion("v1")
	report.SetKind(kube.ConfigMap.Name)
	report.SetNamespace(app.Model)
	report.SetName(app.ReportRef().Name)
	report.SetLabels(secret.GetLabels())
	object, err := kube.NewObject(kube.ConfigMap, report)
	if stored := r.Get(object.Ref); err == nil && (stored == nil || !reflect.DeepEqual(stored.Object["data"], report.Object["data"])) {
		_ = r.Client().Apply(r.t.Context(), object, kube.ApplyOptions{})
	}
}

// runController waits for a Deployment. Then a pod is ready, renews the Lease, and works each second.
func (r *rig) runController(in components.Instance, work func()) {
	deployment := in.Ref(kube.Deployment, in.Base)
	// Off the engine's beat, it never acts halfway through a reading.
	_ = kube.Sleep(r.t.Context(), time.Millisecond)
	for r.Get(deployment) == nil {
		if kube.Sleep(r.t.Context(), time.Second) != nil {
			return
		}
	}
	now := func() string { return time.Now().UTC().Format(metav1.RFC3339Micro) }
	template, _, _ := unstructured.NestedMap(r.Get(deployment).Object, "spec", "template")
	pod, _ := yaml.Marshal(template)
	r.Put(in.Ref(kube.Pod, in.ID), string(pod),
		"status: {phase: Running, conditions: [{type: Ready, status: 'True'}], containerStatuses: [{name: training-operator, state: {running: {}}}]}")
	for acquired := now(); r.t.Context().Err() == nil; _ = kube.Sleep(r.t.Context(), time.Second) {
		r.Put(in.Ref(kube.Lease, in.LeaseName), fmt.Sprintf("spec: {holderIdentity: %s_uuid, acquireTime: %q, renewTime: %q}", in.ID, acquired, now()))
		if r.Get(deployment) != nil {
			r.Put(deployment, "status: {replicas: 1, updatedReplicas: 1, availableReplicas: 1}")
			work()
		}
	}
}

func (r *rig) install() {
	r.t.Helper()
	r.runOperator(true)
	r.requireStatus(allWell)
	r.shown, r.changed = nil, nil
}

// refuse answers the lasting writes to a resource with an error.
func (r *rig) refuse(resource string, err error) {
	r.Intercept(func(request fakeapi.Request) error {
		if request.IsWrite() && request.Resource == resource {
			return err
		}
		return nil
	})
}

// requireOrder requires that writes which start with each of the prefixes come in that order.
func requireOrder(t *testing.T, writes []string, prefixes ...string) {
	t.Helper()
	last := -1
	for _, prefix := range prefixes {
		at := slices.IndexFunc(writes, func(write string) bool { return strings.HasPrefix(write, prefix) })
		require.Greater(t, at, last, "%s in %q", prefix, writes)
		last = at
	}
}

func TestAnInstallationGoesInStagesAndIsVerified(t *testing.T) {
	inRig(t, func(t *testing.T, r *rig) {
		r.runOperator(true)
		requireOrder(t, r.Writes(func() { r.requireStatus(allWell) }),
			"PATCH clusterroles training-operator", "PATCH serviceaccounts", "PATCH secrets "+operator.Secret, "PATCH validatingwebhookconfigurations",
			"PATCH configmaps", "PATCH customresourcedefinitions", "PATCH deployments", "POST pytorchjobs", "DELETE pytorchjobs charm-probe-")
		require.Empty(t, r.All(pytorchJob))
		require.Equal(t, []string{
			"maintenance: applying Kubernetes objects", "waiting: waiting for pods: training operator",
			"maintenance: applying Kubernetes objects", "waiting: waiting for pods: manager",
			"maintenance: applying Kubernetes objects",
		}, r.shown)
		require.Contains(t, r.changed, kube.Change{Verb: kube.Created, Ref: deployment})
	})
}

func TestAQuietHookNeitherWritesNorWaits(t *testing.T) {
	inRig(t, func(t *testing.T, r *rig) {
		r.install()
		require.Empty(t, r.Writes(func() {
			shown, took := r.reconcile()
			require.Equal(t, allWell, shown)
			require.Zero(t, took)
		}))
		require.Empty(t, r.shown)
	})
}

func TestAPreviewWritesNothing(t *testing.T) {
	inRig(t, func(t *testing.T, r *rig) {
		require.Empty(t, r.Writes(func() {
			view, err := r.engine().Preview(t.Context())
			require.NoError(t, err)
			require.True(t, slices.ContainsFunc(view.Steps, func(step plan.Step) bool { return step.Ref == deployment }))
		}))
	})
}

func TestPodsGetTwoMinutesHoweverManyHooksWait(t *testing.T) {
	inRig(t, func(t *testing.T, r *rig) {
		began := time.Now()
		ctx, cancel := context.WithTimeout(t.Context(), 32*time.Second)
		defer cancel()
		cutShort := r.engine().Reconcile(ctx, plan.Request{})
		require.Equal(t, "waiting: waiting for pods: training operator", status.Writer{App: app}.Of(cutShort.Conditions...).String())
		require.NoError(t, ctx.Err(), "a hook stops waiting while it has time to say so")

		time.Sleep(110 * time.Second)
		shown, _ := r.reconcile()
		require.Contains(t, shown, "waiting: the training operator is not ready after 2 minutes")
		require.InDelta(t, 120, time.Since(began).Seconds(), 2)

		again, took := r.reconcile()
		require.Equal(t, shown, again)
		require.Less(t, took, 5*time.Second)
	})
}

func TestAControllerThatReconcilesNothingIsNotReady(t *testing.T) {
	inRig(t, func(t *testing.T, r *rig) {
		r.runOperator(false)
		shown, took := r.reconcile()
		require.Contains(t, shown, "waiting: the training operator has not reconciled a test job")
		require.InDelta(t, 21, took.Seconds(), 2)
		require.Empty(t, r.All(pytorchJob), "the test job is deleted all the same")
	})
}

func TestNoControllerStartsBeforeItsCRDIsServed(t *testing.T) {
	inRig(t, func(t *testing.T, r *rig) {
		r.Intercept(func(request fakeapi.Request) error {
			if request.Group == pytorchJob.Group {
				return apierrors.NewNotFound(schema.GroupResource{}, "")
			}
			return nil
		})
		began := time.Now()
		done := make(chan struct{})
		go func() { defer close(done); r.reconcile() }()
		time.Sleep(20 * time.Second)
		require.NotNil(t, r.Get(kube.CRD.Ref("", pytorchJob.CRDName())))
		require.Nil(t, r.Get(deployment))

		r.Intercept(nil)
		r.runOperator(true)
		<-done
		require.WithinDuration(t, began.Add(20*time.Second), r.Get(deployment).GetCreationTimestamp().Time, time.Second)
	})
}

func TestNoControllerStartsOnTheStubOfItsCRD(t *testing.T) {
	inRig(t, func(t *testing.T, r *rig) {
		crd := kube.CRD.Ref("", pytorchJob.CRDName())
		isStub := func() bool { return kube.IsStub(&metav1.ObjectMeta{Annotations: r.Get(crd).GetAnnotations()}) }
		var writes atomic.Int32
		r.Intercept(func(request fakeapi.Request) error {
			if request.IsWrite() && request.Name == crd.Name && writes.Add(1) > 1 {
				return apierrors.NewBadRequest("refused")
			}
			return nil
		})
		r.runOperator(true)
		for range 2 {
			r.requireStatus("refused")
			require.True(t, isStub())
			require.Nil(t, r.Get(deployment))
		}

		r.Intercept(nil)
		r.requireStatus(allWell)
		require.False(t, isStub())
	})
}

func TestNoJobMeetsTheManagerBeforeThatHasAReadyPod(t *testing.T) {
	inRig(t, func(t *testing.T, r *rig) {
		webhooks := func() []any {
			config := r.Get(kube.MutatingWebhooks.Ref("", manager.WebhookConfigs.Mutating))
			require.NotNil(t, config)
			return kube.Field[[]any](config.Object, "webhooks")
		}
		go r.runController(operator, r.reconcileJobs)
		r.requireStatus("the manager is not ready")
		require.Empty(t, webhooks())

		go r.runController(manager, r.report)
		time.Sleep(time.Second)
		r.requireStatus(allWell)
		require.NotEmpty(t, webhooks())
	})
}

func TestAnAPIServerThatDoesNotAnswer(t *testing.T) {
	always := func(err error) func(fakeapi.Request) error { return func(fakeapi.Request) error { return err } }
	cases := map[string]struct {
		answer func(fakeapi.Request) error
		says   string
		within time.Duration
	}{
		"slow":       {fakeapi.Hang, "waiting: the Kubernetes API is not answering", 10 * time.Second},
		"down":       {always(errors.New("connection refused")), "waiting: the Kubernetes API is not answering", 3 * time.Second},
		"overloaded": {always(apierrors.NewServiceUnavailable("busy")), "waiting: the Kubernetes API is not answering", 3 * time.Second},
		"not trusting": {
			always(apierrors.NewForbidden(schema.GroupResource{Resource: "secrets"}, "", errors.New(`User "charm" cannot list`))),
			"blocked: no rights in the cluster; run: juju trust training-operator --scope=cluster", 3 * time.Second,
		},
	}
	inRig(t, func(t *testing.T, r *rig) {
		r.install()
		for name, c := range cases {
			r.Intercept(c.answer)
			shown, took := r.reconcile()
			require.Contains(t, shown, c.says, name)
			require.LessOrEqual(t, took, c.within, name)

			r.Intercept(nil)
			r.requireStatus(allWell)
		}
	})
}

func TestABlipIsRiddenOut(t *testing.T) {
	inRig(t, func(t *testing.T, r *rig) {
		r.install()
		over := time.Now().Add(time.Second)
		r.Intercept(func(fakeapi.Request) error {
			if time.Now().Before(over) {
				return apierrors.NewServiceUnavailable("busy")
			}
			return nil
		})
		r.requireStatus(allWell)
	})
}

func TestAFailedStepStopsOnlyThoseThatNeedIt(t *testing.T) {
	inRig(t, func(t *testing.T, r *rig) {
		r.refuse(kube.ValidatingWebhooks.Resource, apierrors.NewBadRequest("a policy denied request: no webhooks here"))
		writes := r.Writes(func() { r.requireStatus("no webhooks here") })
		require.Len(t, slices.DeleteFunc(writes, func(write string) bool { return !strings.Contains(write, "webhookconfigurations") }), 1, "it is not tried again")
		require.NotNil(t, r.Get(operator.Ref(kube.Service, operator.Service)))
		require.Empty(t, r.All(kube.CRD), "a job could get in unchecked")
		require.Nil(t, r.Get(deployment))
	})
}

func TestAConflictIsPlannedAgainButNotForEver(t *testing.T) {
	conflict := apierrors.NewConflict(schema.GroupResource{Resource: "services"}, operator.Service, errors.New("modified"))
	for conflicts, says := range map[int32]string{3: allWell, 1000: "waiting: someone else is writing the same objects"} {
		t.Run(fmt.Sprint(conflicts), func(t *testing.T) {
			inRig(t, func(t *testing.T, r *rig) {
				var attempts atomic.Int32
				r.Intercept(func(request fakeapi.Request) error {
					if request.IsWrite() && request.Name == operator.Service && request.Resource == "services" && attempts.Add(1) <= conflicts {
						return conflict
					}
					return nil
				})
				r.runOperator(true)
				r.requireStatus(says)
				require.Equal(t, min(conflicts+1, 20), attempts.Load())
			})
		})
	}
}

func TestNoWriteFollowsARefusalToWrite(t *testing.T) {
	inRig(t, func(t *testing.T, r *rig) {
		r.beforeWrite = func(context.Context) error {
			if r.Get(kube.ClusterRole.Ref("", operator.ClusterRole)) != nil {
				return errors.New("another unit leads")
			}
			return nil
		}
		require.Equal(t, []string{"PATCH clusterroles training-operator"}, r.Writes(func() { r.requireStatus("another unit leads") }))
	})
}

func TestAProbeOutlastsABlipOfItsWebhook(t *testing.T) {
	inRig(t, func(t *testing.T, r *rig) {
		r.install()
		for outage, says := range map[time.Duration]string{time.Second: allWell, time.Hour: "waiting: webhook validator has no endpoints"} {
			over := time.Now().Add(outage)
			r.Intercept(func(request fakeapi.Request) error {
				if request.Method == http.MethodPost && time.Now().Before(over) {
					return apierrors.NewInternalError(errors.New(`failed calling webhook "validator": no endpoints available`))
				}
				return nil
			})
			shown, took := r.reconcile()
			require.Contains(t, shown, says)
			require.Less(t, took, 3*time.Second)
		}
	})
}

func TestRemoval(t *testing.T) {
	inRig(t, func(t *testing.T, r *rig) {
		r.install()
		job := pytorchJob.Ref("team", "mine")
		r.Put(job)

		r.refuse(kube.ValidatingWebhooks.Resource, apierrors.NewBadRequest("not now"))
		_, err := r.engine().Remove(t.Context())
		require.ErrorContains(t, err, "not now")
		require.NotNil(t, r.Get(deployment), "a webhook must not outlive its pods")

		r.Intercept(nil)
		requireOrder(t, r.Writes(func() { _, err = r.engine().Remove(t.Context()) }), "DELETE validatingwebhookconfigurations", "DELETE deployments", "DELETE clusterroles")
		require.NoError(t, err)
		for _, kind := range kube.Managed {
			require.Empty(t, r.All(kind), kind.Name)
		}
		require.NotEmpty(t, r.All(kube.CRD))
		require.NotNil(t, r.Get(job))
	})
}
