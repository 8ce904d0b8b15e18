package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"example.com/training-operator/internal/pack"
)

// MainWithoutNode is Main for tests that need only an API server. That and etcd
// run as plain processes on loopback, which takes no root. Nothing else runs: no
// pod starts, nothing is garbage-collected, and a deleted namespace stays Terminating.
// The cluster's Charm has no program, so its hooks must run in the test's process.
func MainWithoutNode(m *testing.M) {
	testMain(m, func(body func(*Cluster) int) (int, error) { return runControlPlane(os.Stderr, body) })
}

// HasNode is false under MainWithoutNode.
func (c *Cluster) HasNode() bool { return c.loopback == nil }

func runControlPlane(progress io.Writer, body func(*Cluster) int) (code int, err error) {
	in, err := setupControlPlane(progress)
	if err != nil {
		return 1, err
	}
	began := time.Now()
	if stateRoot, err = os.MkdirTemp("", "control-plane-"); err != nil {
		return 1, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(stateRoot)) }()
	c, err := newControlPlane(in)
	if err != nil {
		return 1, fmt.Errorf("cannot configure the control plane: %w", err)
	}
	defer c.stopComponents()

	ctx, cancel := context.WithTimeout(context.Background(), bootTimeout)
	defer cancel()
	packed := make(chan error, 1)
	go func() { packed <- packWithoutProgram(ctx, c.RepoRoot, c.Charm) }()
	if err := c.bootControlPlane(ctx); err != nil {
		return 1, fmt.Errorf("%w\n%s", err, c.Logs(12))
	}
	c.BootTime = time.Since(began)
	_, _ = fmt.Fprintf(progress, "sandbox: the API server of Kubernetes 1.%d is ready after %.1f s\n", c.Minor, c.BootTime.Seconds())
	if err := <-packed; err != nil {
		return 1, err
	}
	return body(c), nil
}

func setupControlPlane(progress io.Writer) (Installation, error) {
	in, err := newInstaller(progress)
	if err != nil {
		return Installation{}, err
	}
	lock, err := in.lock()
	if err != nil {
		return Installation{}, err
	}
	err = in.kubernetes(context.Background(), nil)
	return in.Installation, errors.Join(err, lock.Close())
}

func newControlPlane(in Installation) (*Cluster, error) {
	addresses, err := freeAddresses()
	if err != nil {
		return nil, err
	}
	if err := errors.Join(
		os.Mkdir(state("logs"), 0o700), os.Mkdir(state("work"), 0o700), writeCredentials(),
		os.WriteFile(state("audit-policy.yaml"), []byte(auditPolicy), 0o600),
		os.WriteFile(state("kubeconfig"), []byte(addresses.replacer().Replace(kubeconfig)), 0o600),
	); err != nil {
		return nil, err
	}
	c, err := newCluster(in)
	if err != nil {
		return nil, err
	}
	c.loopback, c.Charm = addresses, state("training-operator.charm")
	return c, nil
}

func (c *Cluster) bootControlPlane(ctx context.Context) error {
	if err := c.start("etcd"); err != nil {
		return err
	}
	if err := c.await(ctx, "etcd", dial("tcp", c.loopback.etcd)); err != nil {
		return err
	}
	return c.StartAPIServer(ctx)
}

func (c *Cluster) stopComponents() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, component := range c.components {
		_ = component.kill() // It may have exited.
		<-component.exited
	}
}

// packWithoutProgram packs the real manifests, and saves compiling what would not be run.
func packWithoutProgram(ctx context.Context, root, path string) error {
	files, err := pack.Upstream(ctx)
	if err != nil {
		return err
	}
	if err := files.AddManager(nil); err != nil {
		return err
	}
	files["manifest.yaml"] = pack.Manifest(runtime.GOARCH)
	for _, name := range []string{"metadata.yaml", "config.yaml", "actions.yaml"} {
		if files[name], err = os.ReadFile(filepath.Join(root, name)); err != nil {
			return err
		}
	}
	return files.WriteArchive(path)
}

// loopbackAddresses replace the fixed ones that a private network allows.
type loopbackAddresses struct{ apiServer, etcd, etcdPeer string }

func freeAddresses() (*loopbackAddresses, error) {
	a := &loopbackAddresses{}
	for _, address := range []*string{&a.apiServer, &a.etcd, &a.etcdPeer} {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		// All stay open until the last is chosen, so that they differ.
		defer func() { _ = listener.Close() }()
		*address = listener.Addr().String()
	}
	return a, nil
}

func (a *loopbackAddresses) replacer() *strings.Replacer {
	return strings.NewReplacer(apiServerURL, "https://"+a.apiServer, etcdURL, "http://"+a.etcd, NodeIP, "127.0.0.1", stateDir, stateRoot)
}

// adapt turns a component's arguments in the sandbox into those on the host.
func (a *loopbackAddresses) adapt(component string, args []string) []string {
	for i := range args {
		args[i] = a.replacer().Replace(args[i])
	}
	if component != apiServer {
		return append(args, "--listen-peer-urls=http://"+a.etcdPeer)
	}
	host, port, _ := net.SplitHostPort(a.apiServer)
	// With aggregator routing, a webhook's Service is looked up among the endpoints, of which
	// there are none. Without it, the API server would dial a cluster IP on the host's network.
	return append(args, "--bind-address="+host, "--secure-port="+port, "--endpoint-reconciler-type=none", "--enable-aggregator-routing")
}
