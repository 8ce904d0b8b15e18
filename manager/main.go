// Command manager is training-manager, the charm's own controller. The charm's archive carries it, and a hook deploys it.
package main

import (
	"flag"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strconv"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager/signals"

	"example.com/training-operator/internal/manager"
)

func main() {
	o := manager.Options{Clock: clock.RealClock{}, DrainTime: time.Second, Logs: manager.NewForwarder()}
	flag.StringVar(&o.App.Model, "model", "", "the model, which is its namespace")
	flag.StringVar(&o.App.Name, "application", "", "the application's name")
	flag.IntVar(&o.Ports.Webhook, "webhook-port", 9443, "where it answers webhooks")
	flag.IntVar(&o.Ports.Metrics, "metrics-port", 0, "where it serves metrics")
	flag.IntVar(&o.Ports.Health, "health-port", 0, "where it answers the kubelet's probes")
	level := flag.String("log-level", "info", "debug, info, error, or a verbosity")
	flag.Parse()

	handler := slog.NewJSONHandler(io.MultiWriter(os.Stderr, o.Logs), &slog.HandlerOptions{Level: levelOf(*level)})
	o.Log = logr.FromSlogHandler(handler)
	log.SetLogger(o.Log)
	klog.SetLogger(o.Log)
	go paceGC()

	ctx := signals.SetupSignalHandler()
	go o.Logs.Run(ctx)
	var err error
	if o.Config, err = rest.InClusterConfig(); err == nil {
		err = manager.Run(ctx, o)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "fatal:", err)
		os.Exit(1)
	}
}

// maxVerbosity is below that at which client-go logs the bodies of answers, such as the settings' Secret.
const maxVerbosity = 5

func levelOf(option string) slog.Level {
	if verbosity, err := strconv.Atoi(option); err == nil {
		return slog.Level(-min(verbosity, maxVerbosity))
	}
	var level slog.Level
	_ = level.UnmarshalText([]byte(option))
	return level
}
