package manager

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/manager/api"
	"example.com/training-operator/internal/manager/control"
	"example.com/training-operator/internal/manager/history"
	"example.com/training-operator/internal/manager/queueing"
	"example.com/training-operator/internal/manager/recovery"
	"example.com/training-operator/internal/manager/steering"
	"example.com/training-operator/internal/manager/store"
)

// A supervisor follows the settings, and runs the caches and reconcilers that they call for.
type supervisor struct {
	env  *control.Env
	logs *Forwarder

	// running has a function that stops each feature, and waits for it.
	running map[string]func()
	state   atomic.Pointer[queueing.State]
	started atomic.Bool

	steering *steering.Steering
	history  *history.Keeper
	observer atomic.Pointer[queueing.State]
}

// A feature runs until its context ends.
type feature func(context.Context) error

// features returns those that the settings call for. One is started afresh if its name changes.
func (s *supervisor) features(settings *control.Settings) map[string]feature {
	wanted := map[string]feature{
		"report":     func(ctx context.Context) error { return s.env.Run(ctx, s.env.Report.Reconciler()) },
		"steering":   s.steering.Run,
		"lost nodes": func(ctx context.Context) error { return recovery.LostNodes(ctx, s.env) },
	}
	for _, kind := range s.env.Kinds {
		if !slices.Contains(settings.Kinds, kind.Option) {
			continue
		}
		namespace := ""
		if kind.IsV1() {
			namespace = settings.WatchNamespace
			wanted["deadlines of "+kind.Option+" "+namespace] = func(ctx context.Context) error { return recovery.Deadlines(ctx, s.env, kind, namespace) }
		}
		wanted["resuming "+kind.Option+" "+namespace] = func(ctx context.Context) error { return recovery.Resume(ctx, s.env, kind, namespace) }
	}
	s.addRuns(wanted, settings)
	if settings.KueueGone {
		wanted["gates"] = func(ctx context.Context) error { return queueing.RemoveGates(ctx, s.env) }
	}
	if settings.Queues != nil {
		wanted["queues"] = func(ctx context.Context) error {
			state := queueing.NewState(s.env, s.steering)
			s.state.Store(state)
			defer s.state.Store(nil)
			return state.Run(ctx)
		}
	}
	return wanted
}

// NeedLeaderElection is false, since every replica needs the caches for its webhooks.
func (*supervisor) NeedLeaderElection() bool { return false }

// Start runs until ctx ends.
func (s *supervisor) Start(ctx context.Context) error {
	ref := s.env.App.SettingsRef()
	secrets := store.Whole[corev1.Secret](s.env.Client, kube.Selection{Kind: ref.Kind, Namespace: ref.Namespace, Name: ref.Name})
	if store.Start(ctx, secrets, s.env.Nodes, s.env.Report.Stored) != nil {
		return nil
	}
	changed := make(chan struct{}, 1)
	secrets.OnChange(ctx, func(string, *corev1.Secret) {
		select {
		case changed <- struct{}{}:
		default:
		}
	})
	s.running = map[string]func(){}
	group, ctx := errgroup.WithContext(ctx)
	for {
		select {
		case <-ctx.Done():
			return group.Wait()
		case <-changed:
		}
		// The last settings stay in effect until a hook has repaired their Secret.
		settings, err := readSettings(secrets.Get(ref.Namespace + "/" + ref.Name))
		if err != nil {
			s.env.Log.Error(err, "The settings stay as they were.")
			if last := s.env.Settings(); last != nil {
				s.env.SetSettings(&control.Settings{Settings: last.Settings, Digest: last.Digest, Since: last.Since})
			}
			continue
		}
		s.apply(ctx, group, settings)
	}
}

func readSettings(secret *corev1.Secret) (*control.Settings, error) {
	if secret == nil {
		return nil, errors.New("the Secret with the settings was deleted")
	}
	data := secret.Data[api.SettingsKey]
	settings := &control.Settings{Digest: api.Digest(data), Secret: secret.UID, Since: secret.CreationTimestamp.Time}
	if err := json.Unmarshal(data, &settings.Settings); err != nil {
		return nil, fmt.Errorf("cannot read Secret %s: %w", secret.Name, err)
	}
	return settings, nil
}

// apply stops features first, so that none sees settings which it cannot work with.
func (s *supervisor) apply(ctx context.Context, group *errgroup.Group, settings *control.Settings) {
	wanted := s.features(settings)
	for name, stop := range s.running {
		if wanted[name] == nil {
			stop()
			delete(s.running, name)
		}
	}
	s.env.SetSettings(settings)
	s.logs.SetTargets(settings.LogTargets)
	s.env.Log.Info("The settings are in effect.", "digest", settings.Digest)
	for name, run := range wanted {
		if s.running[name] != nil {
			continue
		}
		ctx, cancel := context.WithCancel(ctx)
		done := make(chan struct{})
		group.Go(func() error {
			defer close(done)
			if err := run(ctx); ctx.Err() == nil {
				return fmt.Errorf("the reconcilers of %s have stopped: %w", name, err)
			}
			return nil
		})
		s.running[name] = func() {
			cancel()
			<-done
		}
	}
}

// queues returns nil if the settings have none.
func (s *supervisor) queues() (*queueing.State, error) {
	settings := s.env.Settings()
	if settings != nil && settings.Queues == nil {
		return nil, nil
	}
	if state := s.state.Load(); state != nil && state.Synced() {
		return state, nil
	}
	return nil, errors.New("the manager is still reading the queues; try again in a moment")
}

// ready stays true once it has been: a pod that reads new queues goes on answering for all else.
func (s *supervisor) ready() error {
	if s.started.Load() {
		return nil
	}
	_, err := s.queues()
	s.started.Store(err == nil)
	return err
}
