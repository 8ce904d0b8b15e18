// Package bench_test times the packed charm, as a whole process, in turn with
// kubectl applying the six v1 CRDs. `make bench` runs it, one benchmark at a time.
package bench_test

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/training-operator/internal/kube"
	"example.com/training-operator/tests/harness"
	"example.com/training-operator/tests/sandbox"
)

func TestMain(m *testing.M) {
	// There is nothing but benchmarks here to boot a cluster for.
	if flag.Parse(); flag.Lookup("test.bench").Value.String() == "" {
		os.Exit(m.Run())
	}
	sandbox.Main(m, sandbox.NeedTrainer, sandbox.NeedQueues, sandbox.NeedFrameworks, sandbox.NeedNodes, sandbox.NeedReleases, sandbox.OnlyCluster)
}

// samples collects figures by their unit, and reports the median of each.
type samples map[string][]float64

func (s samples) add(unit string, value float64) { s[unit] = append(s[unit], value) }

func (s samples) addTime(name string, d time.Duration) {
	s.add(name+"-ms", float64(d.Microseconds())/1000)
}

func (s samples) median(unit string) float64 {
	sorted := slices.Sorted(slices.Values(s[unit]))
	return (sorted[len(sorted)/2] + sorted[(len(sorted)-1)/2]) / 2
}

func (s samples) report(b *testing.B) {
	b.ReportMetric(0, "ns/op")
	for unit := range s {
		b.ReportMetric(s.median(unit), unit)
	}
	if s["charm-ms"] != nil && s["baseline-ms"] != nil {
		b.ReportMetric(s.median("charm-ms")/s.median("baseline-ms"), "charm/baseline")
	}
}

// baseline returns a function that times kubectl applying the CRDs as JSON. Those
// that exist keep their schemas, as kubectl would conflict with what the charm adds to them.
func baseline(w *harness.World) func() time.Duration {
	dir := filepath.Join(w.WorkDir, harness.Unique("crds"))
	require.NoError(w.T, os.Mkdir(dir, 0o755))
	for name, manifest := range w.CRDs("s.kubeflow.org") {
		crd := harness.Must(kube.Parse([]byte(manifest)))
		if live, err := w.Client(kube.CRD, "").Get(w.Ctx, name, metav1.GetOptions{}); err == nil {
			crd.Object["spec"] = live.Object["spec"]
		}
		require.NoError(w.T, os.WriteFile(filepath.Join(dir, name+".json"), harness.Must(crd.MarshalJSON()), 0o600))
	}
	return func() time.Duration {
		cmd := exec.Command(harness.Must(w.Program("kubectl")), "apply", "--server-side", "--validate=false", "-f", dir)
		cmd.Env = w.Environ()
		rest()
		start := time.Now()
		out, err := cmd.CombinedOutput()
		require.NoError(w.T, err, string(out))
		return time.Since(start)
	}
}

// rest lets the API server finish what the last step set off, such as
// rebuilding its OpenAPI, so that neither side pays for the other.
func rest() { time.Sleep(2 * time.Second) }

// round runs part of a round in a world of its own.
type round struct {
	*testing.B
	cleanups []func()
}

func (r *round) Cleanup(f func()) { r.cleanups = append(r.cleanups, f) }

func (r *round) cleanUp() {
	for _, cleanup := range slices.Backward(r.cleanups) {
		cleanup()
	}
}

func inWorld(b *testing.B, do func(w *harness.World)) {
	r := &round{B: b}
	defer r.cleanUp()
	do(harness.New(r))
}

func BenchmarkSize(b *testing.B) {
	w, s := harness.New(b), samples{}
	for b.Loop() {
		s.add("binary-MiB", float64(len(w.CharmFiles()["dispatch"]))/(1<<20))
		s.add("package-MiB", float64(harness.Must(os.Stat(w.Charm)).Size())/(1<<20))
	}
	s.report(b)
	b.Log(fmt.Sprint("Kubernetes 1.", w.Minor))
}
