package manager_test

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-logr/logr"
	dto "github.com/prometheus/client_model/go"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	testingclock "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"example.com/training-operator/internal/components"
	"example.com/training-operator/internal/config"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/manager"
	"example.com/training-operator/tests/fleet"
	"example.com/training-operator/tests/harness"
	"example.com/training-operator/tests/sandbox"
	"example.com/training-operator/tests/standin"
)

// A rig is a fleet whose manager the test can reach into.
type rig struct {
	fleet.Fleet
	*process
}

// A process stands for the manager's.
type process struct {
	clock *testingclock.FakeClock
	// ahead is how far the clock is from the real one.
	ahead atomic.Int64
	// remove removes the application.
	remove func()

	mu  sync.Mutex
	log bytes.Buffer
	// kill ends the present run, and down keeps the next from starting.
	kill context.CancelFunc
	down bool
	// dieAfter, if it is set, is asked after each write whether the manager dies there.
	dieAfter func(*http.Request) bool
	writes   int
}

const allKinds = "job-kinds=pytorchjob,tfjob,mpijob,xgboostjob,paddlejob,jaxjob,trainjob,appwrapper"

func newRig(t *testing.T) rig {
	w := harness.NewSlim(t)
	w.NeedTrainer()
	// The restricted profile allows no host network.
	w.K("label", "namespace", w.Model.Name, "pod-security.kubernetes.io/enforce-")
	w.AddNodes(1, sandbox.Node{Name: "cpu"})
	w.Namespace(neighbours)
	f := rig{fleet.New(w), &process{clock: testingclock.NewFakeClock(time.Now())}}
	go func() {
		for kube.Sleep(t.Context(), 5*time.Millisecond) == nil {
			f.clock.SetTime(f.now())
		}
	}()
	w.Juju.InProcess = func(ctx context.Context, getenv func(string) string, tools standin.HookTools) error {
		unit, err := harness.UnitFor(getenv, tools, f.now)
		if err != nil {
			return err
		}
		return harness.Dispatch(ctx, unit)
	}
	w.RunControllers(f.runManager)
	t.Cleanup(func() {
		if t.Failed() && w.App != nil {
			t.Log(f.lastLines())
		}
	})
	w.Deploy(harness.AppName, allKinds, "kueue=true", "host-network=true")
	w.Active()
	// Kueue's finalizers would keep its CRDs.
	f.remove = sync.OnceFunc(func() { w.OK(w.App.Remove(w.Ctx)) })
	t.Cleanup(f.remove)
	// Clear waits until the garbage collector knows the new kinds, so that no part has to.
	f.Configure("", fleet.Entry("q", teamA, "8"))
	f.Start(teamA, 1, 8)
	f.Clear()
	return f
}

func (f rig) in(t *testing.T) rig { return rig{f.In(t), f.process} }

var lacksRight = regexp.MustCompile(`.*is forbidden: User.*`)

// finish leaves the rig as the next part expects it.
func (f rig) finish() {
	if f.T.Failed() {
		f.T.Log(f.lastLines())
	}
	f.dieAt(nil)
	f.setDown(false)
	f.Clear()
	f.rewind()
	require.Empty(f.T, lacksRight.FindString(f.logged()))
}

func (p *process) now() time.Time { return time.Now().Add(time.Duration(p.ahead.Load())) }

// pass moves the clock. Kubernetes and Kueue go on stamping objects with the real time.
func (p *process) pass(d time.Duration) {
	p.ahead.Add(int64(d))
	p.clock.SetTime(p.now())
}

// rewind goes back to the real time, in which new pods do not look old. The manager's timers were set by the other clock.
func (f rig) rewind() {
	if f.ahead.Load() != 0 {
		f.setDown(true)
		f.ahead.Store(0)
		f.setDown(false)
	}
}

func (p *process) Write(line []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.log.Write(line)
}

func (p *process) logged() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.log.String()
}

func (f rig) lastLines() string {
	lines := slices.DeleteFunc(strings.Split(f.logged(), "\n"), func(line string) bool {
		return kube.ContainsAny(line, "Starting", "Stopping", "Shutdown", "All workers", "Registering")
	})
	return strings.Join(lines[max(0, len(lines)-25):], "\n") + "\n" + f.Log(sandbox.ProgramKueue, 3)
}

// seriesOf returns those of one of the manager's metrics.
func seriesOf(name string) []*dto.Metric {
	for _, family := range harness.Must(metrics.Registry.Gather()) {
		if family.GetName() == name {
			return family.Metric
		}
	}
	return nil
}

// acts reads the manager's counter.
func acts(reason string) float64 {
	for _, series := range seriesOf("training_manager_acts_total") {
		if series.Label[0].GetValue() == reason {
			return series.Counter.GetValue()
		}
	}
	return 0
}

// runManager does what the program's main does, and again whenever a test has killed it.
func (f rig) runManager(ctx context.Context, pod *corev1.Pod, files map[string][]byte) error {
	certs, err := os.MkdirTemp(f.WorkDir, "certs")
	for _, name := range []string{"tls.crt", "tls.key"} {
		err = errors.Join(err, os.WriteFile(filepath.Join(certs, name), files["/tmp/k8s-webhook-server/serving-certs/"+name], 0o600))
	}
	for err == nil && kube.Sleep(ctx, 10*time.Millisecond) == nil {
		run, kill := context.WithCancel(ctx)
		f.mu.Lock()
		f.kill = kill
		down := f.down
		f.mu.Unlock()
		if !down {
			cluster := rest.AnonymousClientConfig(f.Config)
			cluster.BearerToken = string(files[harness.TokenFile])
			cluster.Wrap(func(next http.RoundTripper) http.RoundTripper { return transport{next, f.process, run} })
			err = manager.Run(run, manager.Options{
				App: components.App{Name: harness.AppName, Model: pod.Namespace}, Config: cluster, CertDir: certs, Clock: f.clock,
				Ports: components.Ports{Webhook: components.Builtin().Component(components.ManagerID).PortsIn(config.Config{HostNetwork: true}).Webhook},
				Log:   logr.FromSlogHandler(slog.NewTextHandler(f.process, nil)),
			})
		}
		// A busy API server can cost it its Lease. Its process then exits, and a kubelet would start it again.
		if err != nil && err.Error() == "leader election lost" {
			f.T.Log("The manager has lost its Lease, and is started again.")
			err = nil
		}
		kill()
	}
	return err
}

// A transport lets nothing of a killed manager through but the release of its Lease, which spares each test 15 seconds.
type transport struct {
	next http.RoundTripper
	*process
	run context.Context
}

func (t transport) RoundTrip(request *http.Request) (*http.Response, error) {
	isElection := request.UserAgent() != kube.FieldManager
	if err := t.run.Err(); err != nil && !isElection {
		return nil, err
	}
	response, err := t.next.RoundTrip(request)
	t.mu.Lock()
	defer t.mu.Unlock()
	if request.Method != http.MethodGet && !isElection && !request.URL.Query().Has("dryRun") {
		t.writes++
		// A refused write has changed nothing, and the next manager would die at the same one.
		if t.dieAfter != nil && err == nil && response.StatusCode < http.StatusBadRequest && t.dieAfter(request) {
			t.kill()
		}
	}
	return response, err
}

func (p *process) dieAt(after func(*http.Request) bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.dieAfter = after
}

func (p *process) writeCount() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.writes
}

func (f rig) setDown(down bool) {
	f.T.Helper()
	f.mu.Lock()
	was := f.down
	f.down = down
	if down {
		f.kill()
	}
	f.mu.Unlock()
	if was != down {
		f.awaitManager(!down)
	}
}

func (f rig) restart() {
	f.setDown(true)
	f.setDown(false)
}

// awaitManager goes by the Lease, by whether its webhook answers, and by whether it keeps the runs.
func (f rig) awaitManager(up bool) {
	f.T.Helper()
	in := components.App{Name: f.App.Name, Model: f.Model.Name}.Instance(components.Builtin().Component(components.ManagerID))
	probe := components.Renderer{App: in.Application(), Registry: components.Builtin()}.ManagerProbe(in)
	client := harness.Must(kube.NewClient(f.Config))
	f.Until("the manager is up or down", func() error {
		lease := harness.Must(f.Client(kube.Lease, in.Model).Get(f.Ctx, in.LeaseName, metav1.GetOptions{}))
		leads := kube.Field[string](lease.Object, "spec", "holderIdentity") != ""
		err := client.TryCreate(f.Ctx, kube.ConfigMap, in.Model, probe)
		// A new leader that still lists the pods misses one that comes and goes.
		keepsRuns := len(seriesOf("training_manager_history_bytes")) > 0
		return harness.Want(leads == up && (err == nil) == up && keepsRuns == up, leads, err, keepsRuns)
	})
}

// says runs a hook until the status has the text.
func (f rig) says(text string) {
	f.T.Helper()
	f.Until("the status says "+text, func() error {
		f.Hook()
		return harness.Want(strings.Contains(f.App.Status().Message, text), f.App.Status())
	})
}

// atRest requires that neither the manager nor a hook writes anything.
func (f rig) atRest() {
	f.T.Helper()
	f.Until("the manager writes nothing", func() error {
		before := f.writeCount()
		time.Sleep(time.Second)
		return harness.Want(f.writeCount() == before, f.writeCount()-before)
	})
	f.Hook()
	f.Quiet()
}

// dieOnce kills the manager after the first such write, and requires by the test's end that there was one.
func (f rig) dieOnce(after func(*http.Request) bool) {
	var died atomic.Bool
	f.dieAt(func(r *http.Request) bool { return after(r) && !died.Swap(true) })
	f.T.Cleanup(func() { require.True(f.T, died.Load(), "the manager made no such write") })
}
