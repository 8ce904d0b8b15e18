// Package harness gives end-to-end tests a clean cluster with a model in it,
// and short words for what a user does and sees. Its methods fail the test.
package harness

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/training-operator/tests/sandbox"
	"example.com/training-operator/tests/standin"
)

// AppName is what the Charmed Kubeflow bundle calls the application.
const AppName = "training-operator"

var serial atomic.Int32

// Unique returns a name that no earlier test has used, so that nobody waits
// for a namespace to go.
func Unique(prefix string) string { return fmt.Sprintf("%s-%d", prefix, serial.Add(1)) }

// A World is one test's use of the cluster. A cluster holds one operator, so
// the tests of a package take turns.
type World struct {
	*sandbox.Cluster
	T    testing.TB
	Ctx  context.Context
	Juju *standin.Controller
	// Charm is the archive that is deployed.
	Charm string
	// Model enforces the restricted Pod Security profile.
	Model *standin.Model
	// App is set by Deploy.
	App *standin.Application
	// Jobs is a namespace for users' jobs.
	Jobs string
}

// New returns a world without the charm. All trace of it goes when the test ends.
func New(tb testing.TB) *World { return NewInModel(tb, Unique("kubeflow")) }

// NewInModel is New with a model of the given name.
func NewInModel(tb testing.TB, model string) *World {
	cluster := sandbox.Get(tb)
	w := &World{Cluster: cluster, T: tb, Ctx: context.Background(), Charm: cluster.Charm}
	var err error
	w.Juju, err = standin.NewController(cluster.Config, cluster.Programs[sandbox.ProgramHookTool], cluster.WorkDir)
	require.NoError(tb, err)
	before := w.inventory()
	tb.Cleanup(func() {
		if tb.Failed() {
			w.dump()
		}
		w.wipe(before)
		require.NoError(tb, w.Juju.Close())
	})
	w.Model = w.AddModel(model)
	w.Jobs = w.Namespace(Unique("jobs"))
	return w
}

// Deployed returns a world in which the charm is trusted and active. Options are "name=value".
func Deployed(tb testing.TB, options ...string) *World {
	tb.Helper()
	return New(tb).deployed(options)
}

func (w *World) deployed(options []string) *World {
	w.T.Helper()
	w.Deploy(AppName, options...)
	w.Active()
	return w
}

// In returns the same world, failing another test: a subtest's.
func (w *World) In(tb testing.TB) *World {
	sub := *w
	sub.T = tb
	return &sub
}

// InNamespace is In, with a new namespace for the subtest's jobs.
func (w *World) InNamespace(tb testing.TB, prefix string) *World {
	sub := w.In(tb)
	sub.Jobs = sub.Namespace(Unique(prefix))
	return sub
}

// Part runs a subtest that shares the world's deployment, with a new namespace for its jobs.
func (w *World) Part(name string, test func(*testing.T, *World)) {
	w.T.(*testing.T).Run(name, func(t *testing.T) { test(t, w.InNamespace(t, "jobs")) })
}

// AddModel adds a model that enforces the restricted profile.
func (w *World) AddModel(name string) *standin.Model {
	w.T.Helper()
	model, err := w.Juju.AddModel(w.Ctx, name, standin.ModelOptions{
		Labels:              map[string]string{"pod-security.kubernetes.io/enforce": "restricted"},
		ListBrokenRelations: true,
		// The charm must not send cluster traffic to a model's proxy.
		Env: []string{"https_proxy=http://127.0.0.1:9"},
	})
	require.NoError(w.T, err)
	return model
}

// Namespace creates one, and waits until pods can be made in it.
func (w *World) Namespace(name string) string {
	w.T.Helper()
	w.Put(fmt.Sprintf("{apiVersion: v1, kind: Namespace, metadata: {name: %q}}\n---\n{apiVersion: v1, kind: ServiceAccount, metadata: {name: default, namespace: %[1]q}}", name))
	return name
}

// Put applies manifests as an administrator, or another controller, would.
func (w *World) Put(manifests string) {
	w.T.Helper()
	require.NoError(w.T, w.Apply(w.Ctx, manifests))
}

// K runs kubectl in the model's namespace, unless the arguments name another.
func (w *World) K(args ...string) string {
	w.T.Helper()
	out, err := w.TryK(args...)
	require.NoError(w.T, err)
	return out
}

// TryK is K for commands that may fail.
func (w *World) TryK(args ...string) (string, error) {
	out, err := w.Kubectl(w.Ctx, "", append([]string{"-n", w.Model.Name}, args...)...)
	return strings.TrimSpace(out), err
}

// File returns a file of the checkout.
func (w *World) File(path string) string {
	w.T.Helper()
	text, err := os.ReadFile(filepath.Join(w.RepoRoot, path))
	require.NoError(w.T, err)
	return string(text)
}

// Load makes images available to the node.
func (w *World) Load(images ...string) {
	w.T.Helper()
	require.NoError(w.T, w.LoadImage(w.Ctx, images...))
}

// Until waits for check to pass, for at most a minute and a half.
func (w *World) Until(what string, check func() error) {
	w.T.Helper()
	patience := 90 * time.Second
	// Without a kubelet, nothing but a lost node takes long.
	if w.NoKubelet {
		patience = 30 * time.Second
	}
	w.until(patience, what, check)
}

// UntilCollected is Until for objects whose owner is deleted. The garbage collector learns of new kinds only every 30 seconds, and may need two rounds.
func (w *World) UntilCollected(what string, check func() error) {
	w.T.Helper()
	w.until(90*time.Second, what, check)
}

func (w *World) until(patience time.Duration, what string, check func() error) {
	w.T.Helper()
	// Checks cost the CPU that the awaited work needs, so a long wait makes fewer.
	for began := time.Now(); ; time.Sleep(min(100*time.Millisecond+time.Since(began)/10, time.Second)) {
		err := check()
		if err == nil {
			return
		}
		if time.Since(began) > patience {
			require.NoError(w.T, err, "gave up waiting until %s", what)
		}
	}
}

// Want is a check for Until: nil if ok, otherwise what was seen instead.
func Want(ok bool, seen ...any) error {
	if ok {
		return nil
	}
	return fmt.Errorf("saw %v", seen)
}

// Must returns a value whose error no test expects.
func Must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (w *World) dump() {
	if w.App != nil {
		lines := w.App.Logs()
		for _, line := range lines[max(0, len(lines)-40):] {
			w.T.Logf("%s %s %s %s", line.Time.Format("15:04:05.000"), line.Unit, line.Level, line.Message)
		}
	}
	pods, _ := w.TryK("get", "pods", "-A")
	logs, _ := w.TryK("logs", "-l", "control-plane", "--tail=15", "--prefix")
	w.T.Logf("\n%s\n%s", pods, logs)
}
