// Package manager is the charm's own controller. It does all that happens for one job or namespace, so that none waits for a hook.
package manager

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	ctrl "sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/webhook"

	"example.com/training-operator/internal/components"
	"example.com/training-operator/internal/jobs"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/manager/control"
	"example.com/training-operator/internal/manager/history"
	"example.com/training-operator/internal/manager/steering"
	"example.com/training-operator/internal/manager/store"
	"example.com/training-operator/internal/manager/webhooks"
	"example.com/training-operator/internal/queues"
)

// Options say where and as whom one manager runs.
type Options struct {
	App    components.App
	Config *rest.Config
	// Host is empty for every address. It does not listen on a port that is 0.
	Host  string
	Ports components.Ports
	// CertDir is empty for controller-runtime's usual place.
	CertDir string
	Clock   clock.WithTicker
	Log     logr.Logger
	// DrainTime is how long it goes on answering once it is told to stop.
	DrainTime time.Duration
	// Logs, if it is set, is given the targets of the logging relation.
	Logs *Forwarder
}

func (o Options) address(port int) string {
	if port == 0 {
		return "0"
	}
	return net.JoinHostPort(o.Host, strconv.Itoa(port))
}

// Run returns when ctx ends, or with an error when the process has stopped leading.
func Run(ctx context.Context, o Options) error {
	registry := components.Builtin()
	runner, err := ctrl.New(o.Config, ctrl.Options{
		Scheme:                        scheme.Scheme,
		Logger:                        o.Log,
		LeaderElection:                true,
		LeaderElectionNamespace:       o.App.Model,
		LeaderElectionID:              o.App.Instance(registry.Component(components.ManagerID)).LeaseName,
		LeaderElectionReleaseOnCancel: true,
		RetryPeriod:                   new(2 * time.Second),
		Metrics:                       metricsserver.Options{BindAddress: o.address(o.Ports.Metrics)},
		HealthProbeBindAddress:        o.address(o.Ports.Health),
		WebhookServer:                 webhook.NewServer(webhook.Options{Host: o.Host, Port: o.Ports.Webhook, CertDir: o.CertDir}),
	})
	if err != nil {
		return fmt.Errorf("cannot set up the manager: %w", err)
	}
	env := &control.Env{App: o.App, Clock: o.Clock, Log: o.Log, Elected: runner.Elected()}
	if env.Client, err = kube.NewClient(o.Config); err != nil {
		return err
	}
	if env.Kinds, err = jobs.Kinds(registry); err != nil {
		return err
	}
	env.Nodes = store.New(env.Client, kube.Selection{Kind: kube.Node}, (*queues.StoredNode).Node)
	env.NodesWithHostname = env.Nodes.Index("hostname", func(n *queues.Node) string { return n.Labels[queues.NodeLevel] })
	env.Report = control.NewReport(env)

	s := &supervisor{env: env, logs: o.Logs, steering: steering.New(env)}
	s.history = history.NewKeeper(ctx, env, s.steering, s.anyQueues)
	webhooks.Register(drainingServer{runner.GetWebhookServer(), ctx.Done()}, env, s.steering, s.queues)
	err = errors.Join(
		runner.Add(s),
		runner.AddHealthzCheck("ping", healthz.Ping),
		runner.AddReadyzCheck("webhooks", runner.GetWebhookServer().StartedChecker()),
		runner.AddReadyzCheck("caches", func(*http.Request) error { return s.ready() }),
	)
	if err != nil {
		return err
	}
	drained, cancel := o.afterDrain(ctx)
	defer cancel()
	return runner.Start(drained)
}
