// Package integration_test runs the charm's code in the test's process, against a real
// API server with no node. A cluster holds one installation, so the tests take turns.
package integration_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"example.com/training-operator/internal/hook"
	"example.com/training-operator/internal/juju"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/plan"
	"example.com/training-operator/tests/harness"
	"example.com/training-operator/tests/sandbox"
	"example.com/training-operator/tests/standin"
)

func TestMain(m *testing.M) {
	klog.SetLogger(logr.Discard())
	sandbox.MainWithoutNode(m)
}

const (
	service = "training-operator-workload"
	day     = 24 * time.Hour
)

// A world is the harness's, with the charm in this process.
type world struct {
	*harness.World
	charm *charm
}

// A charm does what the packed program's main does.
type charm struct {
	// ahead is how far its clock is from the real one, in nanoseconds.
	ahead atomic.Int64
	// instead, if set, runs in place of a hook.
	instead func(context.Context, hook.Unit) error
}

func (c *charm) dispatch(ctx context.Context, getenv func(string) string, tools standin.HookTools) error {
	unit, err := harness.UnitFor(getenv, tools, func() time.Time { return time.Now().Add(time.Duration(c.ahead.Load())) })
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 3*time.Minute)
	defer cancel()
	ctx = noTimeToWait{ctx}
	if c.instead != nil {
		return c.instead(ctx, unit)
	}
	return harness.Dispatch(ctx, unit)
}

// noTimeToWait always has a deadline so near that the engine takes its steps but
// waits for no pod, as none will come. A real one would cut off a slow machine's writes.
type noTimeToWait struct{ context.Context }

func (noTimeToWait) Deadline() (time.Time, bool) {
	return time.Now().Add(2*plan.SettleTime - time.Second), true
}

func newWorld(t *testing.T) world {
	w := world{harness.NewSlim(t), &charm{}}
	w.Juju.InProcess = w.charm.dispatch
	// No controller gives the model the account that a dry-run pod needs.
	w.Namespace(w.Model.Name)
	return w
}

func installed(t *testing.T, options ...string) world {
	w := newWorld(t)
	w.Deploy(harness.AppName, options...)
	w.awaitsPods()
	return w
}

func (w world) in(t *testing.T) world { return world{w.In(t), w.charm} }

// awaitsPods requires that only the pods are missing, which is as far as the charm gets without a node.
func (w world) awaitsPods() {
	w.T.Helper()
	w.Status("waiting")
	require.Equal(w.T, "waiting for pods: training operator", w.App.Status().Message)
}

// inSession runs use in place of a hook of the leader.
func (w world) inSession(use func(context.Context, *hook.Session)) {
	w.T.Helper()
	w.charm.instead = func(ctx context.Context, unit hook.Unit) error {
		s, err := unit.Open(ctx)
		if err == nil {
			use(ctx, s)
		}
		return err
	}
	defer func() { w.charm.instead = nil }()
	_, err := w.App.Leader().RunHook(w.Ctx, "update-status")
	require.NoError(w.T, err)
}

// notes requires a note of the active status, which the wait for pods hides.
func (w world) notes(text string) {
	w.T.Helper()
	w.awaitsPods()
	w.inSession(func(ctx context.Context, s *hook.Session) {
		status := s.Status().Of(harness.Must(s.Reconcile(ctx, plan.Request{})).View.Conditions...)
		require.Equal(w.T, juju.Active, status.State, status.Message)
		require.Contains(w.T, status.Message, text)
	})
}

// hookAt fires update-status with the charm's clock set to a later time.
func (w world) hookAt(now time.Time) {
	w.T.Helper()
	w.charm.ahead.Store(int64(time.Until(now)))
	defer w.charm.ahead.Store(0)
	w.Hook()
}

// storeJob creates an MPIJob, the one kind that no webhook has to admit, and returns a check that it is untouched.
func (w world) storeJob() (intact func()) {
	w.T.Helper()
	job := w.Example("mpijob")
	job.SetName(harness.Unique("job"))
	job = w.Create(job)
	return func() {
		w.T.Helper()
		live, err := w.ClientFor(job).Get(w.Ctx, job.GetName(), metav1.GetOptions{})
		require.NoError(w.T, err)
		require.Equal(w.T, job, live)
	}
}

// awaitDeadWebhook waits until the API server calls the operator's webhook, which has no pod.
func (w world) awaitDeadWebhook() {
	w.T.Helper()
	w.Until("the webhook is called", func() error {
		err := w.Submit("pytorchjob")
		return harness.Want(kube.IsWebhookFailure(err), err)
	})
}

// patch sends a merge patch as the administrator.
func (w world) patch(ref kube.Ref, body string) {
	w.T.Helper()
	_, err := w.Client(ref.Kind, ref.Namespace).Patch(w.Ctx, ref.Name, types.MergePatchType, []byte(body), metav1.PatchOptions{FieldManager: "kubectl-patch"})
	require.NoError(w.T, err)
}
