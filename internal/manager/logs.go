package manager

import (
	"context"
	"time"

	"github.com/canonical/pebble/internals/overlord/logstate/loki"
	"github.com/canonical/pebble/internals/servicelog"

	"example.com/training-operator/internal/pebble"
)

const (
	// batchSize is what Pebble's client holds.
	batchSize     = 100
	flushInterval = time.Second
	service       = "training-manager"
)

// A Forwarder sends log lines to the Lokis of the logging relation, as Pebble does for the other controllers.
// It drops lines rather than hold the manager up.
type Forwarder struct {
	lines   chan servicelog.Entry
	targets chan map[string]pebble.LogTarget
}

// NewForwarder keeps the first lines until it has been given targets.
func NewForwarder() *Forwarder {
	return &Forwarder{lines: make(chan servicelog.Entry, 20*batchSize), targets: make(chan map[string]pebble.LogTarget, 1)}
}

// Write takes one line.
func (f *Forwarder) Write(line []byte) (int, error) {
	select {
	case f.lines <- servicelog.Entry{Time: time.Now(), Service: service, Message: string(line)}:
	default:
	}
	return len(line), nil
}

// SetTargets does nothing on nil. Only one goroutine may call it.
func (f *Forwarder) SetTargets(targets map[string]pebble.LogTarget) {
	if f == nil {
		return
	}
	select {
	case <-f.targets:
	default:
	}
	f.targets <- targets
}

// Run returns when ctx ends.
func (f *Forwarder) Run(ctx context.Context) {
	var clients []*loki.Client
	var lines <-chan servicelog.Entry
	flush := func() {
		for _, client := range clients {
			// The client sends them again with the next batch. Its error would show the URL, and any password in it.
			_ = client.Flush(ctx)
		}
	}
	ticker := time.NewTicker(flushInterval)
	defer ticker.Stop()
	for added := 0; ctx.Err() == nil; {
		select {
		case <-ctx.Done():
		case <-ticker.C:
			flush()
		case targets := <-f.targets:
			flush()
			clients = clientsFor(targets)
			lines = f.lines
		case line := <-lines:
			for _, client := range clients {
				_ = client.Add(line)
			}
			added++
			if added%batchSize == 0 {
				flush()
			}
		}
	}
}

func clientsFor(targets map[string]pebble.LogTarget) (clients []*loki.Client) {
	for name, target := range targets {
		client := loki.NewClient(&loki.ClientOptions{TargetName: name, Location: target.Location, UserAgent: service, MaxRequestEntries: batchSize})
		client.SetLabels(service, target.Labels)
		clients = append(clients, client)
	}
	return clients
}
