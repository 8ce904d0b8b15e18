package sandbox

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

const (
	bootTimeout = 3 * time.Minute
	apiServer   = "kube-apiserver"
)

type component struct {
	process *os.Process
	exited  chan struct{}
	// stopped is set if it was told to exit.
	stopped *atomic.Bool
}

func (c component) kill() error {
	c.stopped.Store(true)
	return c.process.Kill()
}

func boot(in Installation) (*Cluster, error) {
	began := time.Now()
	if err := errors.Join(writeConfig(in), prepareEnvironment()); err != nil {
		return nil, fmt.Errorf("cannot configure the node: %w", err)
	}
	c, err := newCluster(in)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), bootTimeout)
	defer cancel()
	if err := c.bootComponents(ctx); err != nil {
		return nil, fmt.Errorf("%w\n%s", err, c.Logs(12))
	}
	c.BootTime = time.Since(began)
	return c, nil
}

func (c *Cluster) bootComponents(ctx context.Context) error {
	if c.NoKubelet {
		return c.bootWithoutKubelet(ctx)
	}
	if err := c.start("etcd", "containerd"); err != nil {
		return err
	}
	group, groupCtx := errgroup.WithContext(ctx)
	group.Go(func() error {
		if err := c.await(groupCtx, "containerd", dial("unix", containerdSocket)); err != nil {
			return err
		}
		return c.LoadImage(groupCtx, imagePause, ImageBusybox, ImageAlpine, ImageDefault, ImageKubectl, ImageUnit)
	})
	group.Go(func() error {
		if err := c.await(groupCtx, "etcd", dial("tcp", strings.TrimPrefix(etcdURL, "http://"))); err != nil {
			return err
		}
		return c.StartAPIServer(groupCtx)
	})
	if err := group.Wait(); err != nil {
		return err
	}
	if err := c.start("kubelet", "kube-controller-manager", "kube-scheduler", "coredns"); err != nil {
		return err
	}
	if err := c.awaitNode(ctx, NodeName); err != nil {
		return err
	}
	if err := c.await(ctx, "the node's storage", c.offerStorage); err != nil {
		return err
	}
	// kube-proxy backs off for seconds if it starts before the node exists.
	if err := c.start("kube-proxy"); err != nil {
		return err
	}
	if err := c.await(ctx, "kube-proxy", dial("tcp", apiServiceIP+":443")); err != nil {
		return err
	}
	if err := c.await(ctx, "CoreDNS", dial("tcp", NodeIP+":53")); err != nil {
		return err
	}
	return c.startControllers(ctx)
}

func (c *Cluster) bootWithoutKubelet(ctx context.Context) error {
	if err := run(ctx, "", nil, c.Programs["busybox"], "ip", "addr", "add", simulatedPodRange, "dev", "lo"); err != nil {
		return err
	}
	if err := c.start("etcd"); err != nil {
		return err
	}
	if err := c.await(ctx, "etcd", dial("tcp", strings.TrimPrefix(etcdURL, "http://"))); err != nil {
		return err
	}
	if err := c.StartAPIServer(ctx); err != nil {
		return err
	}
	if err := c.start("kube-controller-manager", "kube-scheduler"); err != nil {
		return err
	}
	return c.startControllers(ctx)
}

func (c *Cluster) startControllers(ctx context.Context) error {
	if err := c.startSimulation(ctx); err != nil {
		return err
	}
	return c.await(ctx, "the controllers", func(ctx context.Context) error {
		core := c.Clientset.CoreV1()
		_, noAccount := core.ServiceAccounts("default").Get(ctx, "default", metav1.GetOptions{})
		_, noCA := core.ConfigMaps("default").Get(ctx, "kube-root-ca.crt", metav1.GetOptions{})
		return errors.Join(noAccount, noCA)
	})
}

func (c *Cluster) nodeReady(ctx context.Context, name string) error {
	node, err := c.Clientset.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	for _, taint := range node.Spec.Taints {
		if taint.Key == corev1.TaintNodeNotReady || taint.Key == corev1.TaintNodeUnreachable {
			return fmt.Errorf("it has the taint %s", taint.ToString())
		}
	}
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady && condition.Status == corev1.ConditionTrue {
			return nil
		}
	}
	return fmt.Errorf("its conditions are %v", node.Status.Conditions)
}

// offerStorage lets in pods that request ephemeral storage, as an MPIJob's
// launcher does. This kubelet cannot measure any, and keeps what it is told.
func (c *Cluster) offerStorage(ctx context.Context) error {
	const patch = `{"status": {"capacity": {"ephemeral-storage": "1Ti"}, "allocatable": {"ephemeral-storage": "1Ti"}}}`
	_, err := c.Clientset.CoreV1().Nodes().Patch(ctx, NodeName, types.MergePatchType, []byte(patch), metav1.PatchOptions{}, "status")
	return err
}

func dial(network, address string) func(context.Context) error {
	return func(ctx context.Context) error {
		conn, err := (&net.Dialer{Timeout: 100 * time.Millisecond}).DialContext(ctx, network, address)
		if err != nil {
			return err
		}
		return conn.Close()
	}
}

// await polls until ready succeeds, and gives up as soon as a component dies.
func (c *Cluster) await(ctx context.Context, what string, ready func(context.Context) error) error {
	for {
		err := ready(ctx)
		if err == nil {
			return nil
		}
		if name := c.deadComponent(); name != "" {
			return fmt.Errorf("cannot wait for %s: %s exited\n%s", what, name, c.Deaths())
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("cannot wait any longer for %s: %w", what, err)
		case <-time.After(50 * time.Millisecond):
		}
	}
}

func (c *Cluster) deadComponent() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	for name, component := range c.components {
		select {
		case <-component.exited:
			return name
		default:
		}
	}
	return ""
}

// start starts those of the named components that are not running.
func (c *Cluster) start(names ...string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, name := range names {
		if _, ok := c.components[name]; ok {
			continue
		}
		log, err := os.OpenFile(state("logs", name), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644)
		if err != nil {
			return fmt.Errorf("cannot open the log of %s: %w", name, err)
		}
		cmd := exec.Command(c.Programs[name], c.argsOf(name)...)
		cmd.Stdout, cmd.Stderr, cmd.Dir = log, log, state()
		cmd.Env = c.envOf(name)
		cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
		if !c.HasNode() {
			endWithParent(cmd.SysProcAttr)
		}
		if err := errors.Join(cmd.Start(), log.Close()); err != nil {
			return fmt.Errorf("cannot start %s: %w", name, err)
		}
		exited := make(chan struct{})
		stopped := &atomic.Bool{}
		c.components[name] = component{cmd.Process, exited, stopped}
		go func() {
			err := cmd.Wait()
			if !stopped.Load() {
				c.noteDeath(name, err)
			}
			close(exited)
		}()
	}
	return nil
}

// StopAPIServer kills the API server. Pods keep running.
func (c *Cluster) StopAPIServer() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	server, ok := c.components[apiServer]
	if !ok {
		return errors.New("cannot stop the API server: it is not running")
	}
	delete(c.components, apiServer)
	if err := server.kill(); err != nil {
		return fmt.Errorf("cannot stop the API server: %w", err)
	}
	<-server.exited
	return nil
}

// StartAPIServer starts the API server unless it runs, and waits until it is
// ready. The other components reconnect at their own pace.
func (c *Cluster) StartAPIServer(ctx context.Context) error {
	if err := c.start(apiServer); err != nil {
		return err
	}
	return c.await(ctx, "the API server", func(ctx context.Context) error {
		return c.Clientset.CoreV1().RESTClient().Get().AbsPath("/readyz").MaxRetries(0).Do(ctx).Error()
	})
}

// Logs returns the last lines of each component's log.
func (c *Cluster) Logs(lines int) string {
	var out strings.Builder
	for _, name := range slices.Sorted(maps.Keys(componentArgs)) {
		if log, err := os.ReadFile(state("logs", name)); err == nil {
			fmt.Fprintf(&out, "--- %s\n%s\n", name, lastLines(log, lines))
		}
	}
	return out.String()
}
