package sandbox

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"testing"
)

// handoverVariable carries a handover to the process inside the namespaces.
const handoverVariable = "SANDBOX_HANDOVER"

type handover struct {
	Installation Installation
	// Outside identifies the namespaces that must not be changed.
	Outside map[string]string
}

// Run sets up, starts this program again with the same arguments in private
// namespaces, and returns its exit code. When that second process reaches Run,
// it boots the cluster and calls body. So call Run first, and exit afterwards.
func Run(progress io.Writer, needs []Need, body func(*Cluster) int) (int, error) {
	encoded, inside := os.LookupEnv(handoverVariable)
	if !inside {
		installation, err := Setup(context.Background(), progress, needs...)
		if err != nil {
			return 1, err
		}
		return enter(installation)
	}
	var h handover
	if err := errors.Join(json.Unmarshal([]byte(encoded), &h), os.Unsetenv(handoverVariable)); err != nil {
		return 1, fmt.Errorf("cannot read %s, unset it: %w", handoverVariable, err)
	}
	if err := isolate(h); err != nil {
		return 1, err
	}
	cluster, err := boot(h.Installation)
	if err != nil {
		return 1, err
	}
	_, _ = fmt.Fprintf(progress, "sandbox: Kubernetes 1.%d is ready after %.1f s\n", cluster.Minor, cluster.BootTime.Seconds())
	return body(cluster), nil
}

var (
	running    *Cluster
	notRunning error
)

// Main is a package's TestMain. It runs the tests beside a cluster and exits.
// Where the machine cannot host one, it runs them without; see Get.
func Main(m *testing.M, needs ...Need) {
	testMain(m, func(body func(*Cluster) int) (int, error) { return Run(os.Stderr, needs, body) })
}

func testMain(m *testing.M, run func(body func(*Cluster) int) (int, error)) {
	flag.Parse()
	if flag.Lookup("test.list").Value.String() != "" {
		os.Exit(m.Run())
	}
	code, err := run(func(c *Cluster) int {
		running = c
		return m.Run()
	})
	if err != nil {
		fmt.Fprintln(os.Stderr, "sandbox:", err)
	}
	if lack := new(UnsupportedError); errors.As(err, &lack) {
		notRunning = err
		code = m.Run()
	}
	os.Exit(code)
}

// Get returns the cluster that Main booted. If the machine cannot host one, it
// skips the test, or fails it when CI is set.
func Get(tb testing.TB) *Cluster {
	tb.Helper()
	switch {
	case running != nil:
		tb.Cleanup(func() {
			if deaths := running.Deaths(); tb.Failed() && deaths != "" {
				tb.Log(deaths)
			}
		})
	case notRunning == nil:
		tb.Fatal("cannot find a cluster: call sandbox.Main from TestMain")
	case InCI():
		tb.Fatal(notRunning)
	default:
		tb.Skip(notRunning)
	}
	return running
}
