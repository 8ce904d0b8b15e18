package observe_test

import (
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/training-operator/internal/components"
	"example.com/training-operator/internal/components/componentstest"
	"example.com/training-operator/internal/config/configtest"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/observe"
	"example.com/training-operator/internal/snapshot"
	"example.com/training-operator/tests/fakeapi"
)

var (
	app        = configtest.App
	operator   = app.Instance(components.Builtin().Component("operator"))
	pytorchJob = operator.Kinds[0].Kind
)

// A rig is one hook's observer of an API server in memory.
type rig struct {
	*fakeapi.Server
	t        *testing.T
	observer *observe.Observer
}

func inRig(t *testing.T, test func(*testing.T, rig)) {
	synctest.Test(t, func(t *testing.T) {
		api, registry := fakeapi.New(t), components.Builtin()
		test(t, rig{api, t, &observe.Observer{Client: api.Client(), App: app, Registry: registry, Catalog: componentstest.Catalog(registry)}})
	})
}

func (r rig) snapshot(lookups ...snapshot.Lookup) *snapshot.Snapshot {
	r.t.Helper()
	s, err := r.observer.Snapshot(r.t.Context(), lookups)
	require.NoError(r.t, err)
	return s
}

func (r rig) ask(lookup snapshot.Lookup) snapshot.Answer {
	r.t.Helper()
	return r.snapshot(lookup).Answers[lookup.Query]
}

func (r rig) controller() *snapshot.Controller {
	r.t.Helper()
	return r.snapshot(snapshot.Lookup{Query: snapshot.Query{Topic: snapshot.ControllerOf, Component: operator.ID}}).Controller(operator.ID)
}

func (r rig) fail(resource string, err error) {
	r.Intercept(func(request fakeapi.Request) error {
		if request.Resource == resource {
			return err
		}
		return nil
	})
}

func TestOnlyWhatEveryPlanNeedsFailsASnapshot(t *testing.T) {
	inRig(t, func(t *testing.T, r rig) {
		broken := apierrors.NewInternalError(errors.New("broken"))
		r.fail(kube.Service.Resource, broken)
		service := snapshot.Query{Topic: snapshot.Metadata, Ref: app.Ref(kube.Service, "any")}
		s := r.snapshot(snapshot.Lookup{Query: service})
		require.Len(t, s.Unlisted, 1)
		require.ErrorContains(t, s.Unlisted[kube.Service], "broken")
		require.ErrorContains(t, s.Answers[service].Err, "broken")
		require.NotContains(t, s.Exact, service.Ref, "an object that cannot be read is not known to be absent")

		for _, kind := range []kube.Kind{kube.CRD, kube.Secret, kube.Namespace, kube.ValidatingWebhooks, kube.MutatingWebhooks} {
			r.fail(kind.Resource, broken)
			_, err := r.observer.Snapshot(t.Context(), nil)
			require.ErrorContains(t, err, "broken", kind.Name)
		}
	})
}

func TestAnAnswerLeavesTheEarlierSnapshotAsItWas(t *testing.T) {
	inRig(t, func(t *testing.T, r rig) {
		secret := snapshot.Query{Topic: snapshot.SecretData, Ref: app.Ref(kube.Secret, "theirs")}
		r.Put(secret.Ref, "data: {key: dmFsdWU=}")
		before := r.snapshot()
		after := r.observer.Answer(t.Context(), before, []snapshot.Lookup{{Query: secret}})
		require.Equal(t, "value", string(after.Answers[secret].Data["key"]))
		require.NotNil(t, after.Exact[secret.Ref])
		require.NotContains(t, before.Answers, secret)
		require.NotContains(t, before.Exact, secret.Ref)
	})
}

func TestADryRunsRefusalIsToldFromAFailureToAnswer(t *testing.T) {
	inRig(t, func(t *testing.T, r rig) {
		dryRun := snapshot.Lookup{
			Query:    snapshot.Query{Topic: snapshot.DryRunCreate, Ref: app.Ref(kube.Pod, "any")},
			Manifest: []byte(`{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "any"}}`),
		}
		require.Zero(t, r.ask(dryRun))
		require.Empty(t, r.All(kube.Pod))
		for err, refused := range map[error]bool{
			apierrors.NewBadRequest("violates PodSecurity"):                      true,
			apierrors.NewInternalError(errors.New(`failed calling webhook "a"`)): true,
			apierrors.NewServiceUnavailable("busy"):                              false,
			apierrors.NewUnauthorized("expired"):                                 false,
			errors.New("connection refused"):                                     false,
		} {
			r.fail(kube.Pod.Resource, err)
			answer := r.ask(dryRun)
			require.Equal(t, []bool{refused, !refused}, []bool{answer.Refusal != nil, answer.Err != nil}, err)
		}
	})
}

func TestUnfinishedJobs(t *testing.T) {
	inRig(t, func(t *testing.T, r rig) {
		unfinished := 0
		for i, c := range []struct {
			conditions string
			counts     bool
		}{
			{"", true},
			{"{type: Running, status: 'True'}", true},
			{"{type: Suspended, status: 'True'}", true},
			{"{type: Failed, status: 'False'}", true},
			{"{type: Running, status: 'False'}, {type: Succeeded, status: 'True'}", false},
			{"{type: Failed, status: 'True'}", false},
		} {
			r.Put(pytorchJob.Ref("team", fmt.Sprint("job-", i)), "spec: {}", "status: {conditions: ["+c.conditions+"]}")
			if c.counts {
				unfinished++
			}
			count, err := r.observer.Unfinished(t.Context(), pytorchJob)
			require.NoError(t, err)
			require.Equal(t, unfinished, count, c.conditions)
		}

		r.Put(pytorchJob.Ref(app.Model, operator.ProbeName("holder")), "spec: {}")
		count, err := r.observer.Unfinished(t.Context(), pytorchJob)
		require.NoError(t, err)
		require.Equal(t, unfinished, count, "the charm's test job is nobody's work")
	})
}

func TestWebhooksAreFollowedToWhoeverServesThem(t *testing.T) {
	inRig(t, func(t *testing.T, r rig) {
		ownerBehind := func(client admissionv1.WebhookClientConfig) *snapshot.Owner {
			config := &snapshot.WebhookConfig{ObjectMeta: metav1.ObjectMeta{Name: "theirs"}, Webhooks: []admissionv1.ValidatingWebhook{{ClientConfig: client}}}
			answer := r.ask(snapshot.Lookup{
				Query: snapshot.Query{Topic: snapshot.OwnerOf, Component: operator.ID}, Suspects: snapshot.Suspects{Webhooks: []*snapshot.WebhookConfig{config}},
			})
			require.NoError(t, answer.Err)
			return answer.Owner
		}
		theirs := admissionv1.WebhookClientConfig{Service: &admissionv1.ServiceReference{Namespace: "other", Name: "webhook"}}
		require.Nil(t, ownerBehind(theirs), "what a departed installation left leads nowhere")

		r.Put(kube.Service.Ref("other", "webhook"), "spec: {selector: {app: operator}}")
		r.Put(kube.Deployment.Ref("other", "neighbour"), "spec: {template: {metadata: {labels: {app: neighbour}}}}")
		require.Nil(t, ownerBehind(theirs))

		r.Put(kube.Deployment.Ref("other", "operator"), "spec: {template: {metadata: {labels: {app: operator}}}}")
		require.Equal(t, "Deployment operator in namespace other", ownerBehind(theirs).Name)
		require.Contains(t, ownerBehind(admissionv1.WebhookClientConfig{URL: new("https://example.test")}).Name, "outside the cluster")
	})
}

func TestALeaseIsTimedByThisHooksClock(t *testing.T) {
	inRig(t, func(t *testing.T, r rig) {
		// The holder's clock is years behind.
		renew := func(second int) {
			r.Put(operator.Ref(kube.Lease, operator.LeaseName), fmt.Sprintf("spec: {holderIdentity: pod, renewTime: '1990-01-01T00:00:0%d.000000Z'}", second))
		}
		renew(0)
		r.Put(kube.Lease.Ref("other", operator.LeaseName), "spec: {holderIdentity: theirs}")
		first := r.controller()
		require.Equal(t, "pod", first.Holder())
		require.Len(t, first.OtherLeases, 1)

		time.Sleep(5 * time.Second)
		silent := r.controller()
		require.Equal(t, 5*time.Second, time.Since(silent.LeaseSince))
		require.False(t, silent.LeaseRenewed)

		renew(2)
		renewed := r.controller()
		require.Zero(t, time.Since(renewed.LeaseSince))
		require.True(t, renewed.LeaseRenewed)
	})
}

func TestAnOldPodDrainsFromWhenANewOneIsReady(t *testing.T) {
	inRig(t, func(t *testing.T, r rig) {
		const running = "containerStatuses: [{name: training-operator, state: {running: {}}}]"
		labels := fmt.Sprintf("labels: {%s: %s}", components.PodLabel, operator.Selector)
		r.Put(operator.Ref(kube.Pod, "old"), fmt.Sprintf("metadata: {%s, deletionTimestamp: %q}", labels, time.Now().Add(5*time.Second).Format(time.RFC3339)), "status: {"+running+"}")
		r.controller()
		time.Sleep(2 * time.Second)
		require.Zero(t, time.Since(r.controller().Draining["old"]), "the Service has nowhere else to lead")

		r.Put(operator.Ref(kube.Pod, "new"), "metadata: {"+labels+"}", "status: {conditions: [{type: Ready, status: 'True'}], "+running+"}")
		time.Sleep(2 * time.Second)
		require.Equal(t, 2*time.Second, time.Since(r.controller().Draining["old"]))

		time.Sleep(2 * time.Second)
		overdue := r.controller()
		require.Empty(t, overdue.Draining, "its grace is over, though a lost node keeps it listed")
		require.Empty(t, overdue.Ended, "nor is it known to have ended")

		r.Put(operator.Ref(kube.Pod, "old"), "status: {containerStatuses: [{name: training-operator, state: {terminated: {exitCode: 0}}}]}")
		require.Len(t, r.controller().Ended, 1)
	})
}
