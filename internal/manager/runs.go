package manager

import (
	"context"
	"errors"
	"fmt"

	"example.com/training-operator/internal/manager/control"
	"example.com/training-operator/internal/manager/queueing"
)

// addRuns adds the features that keep the runs.
func (s *supervisor) addRuns(wanted map[string]feature, settings *control.Settings) {
	// Settings without a retention are an earlier release's, whose rights and CRDs lack the runs.
	if settings.RunRetention == 0 {
		return
	}
	wanted[fmt.Sprint("runs of ", settings.Kinds, settings.WatchNamespace)] = func(ctx context.Context) error { return s.history.Run(ctx, settings) }
	if settings.Queues != nil || !settings.HasKueue {
		return
	}
	wanted["users' queues"] = func(ctx context.Context) error {
		select {
		case <-s.env.Elected:
		case <-ctx.Done():
			return nil
		}
		state := queueing.NewObserver(s.env)
		s.observer.Store(state)
		defer s.observer.Store(nil)
		return state.Run(ctx)
	}
}

// anyQueues is queues, or else those that users have made themselves.
func (s *supervisor) anyQueues() (*queueing.State, error) {
	state, err := s.queues()
	if state != nil || err != nil || !s.env.Settings().HasKueue {
		return state, err
	}
	if state := s.observer.Load(); state != nil && state.Synced() {
		return state, nil
	}
	return nil, errors.New("the manager is still reading the queues")
}
