package queueing

import "example.com/training-operator/internal/manager/control"

// NewObserver returns a State for a Kueue whose queues are all users' own. It keeps the backlog, and runs no reconciler.
func NewObserver(env *control.Env) *State {
	// This one is never elected.
	passive := &control.Env{App: env.App, Client: env.Client, Clock: env.Clock, Log: env.Log, Kinds: env.Kinds, Nodes: env.Nodes}
	passive.SetSettings(&control.Settings{})
	return NewState(passive, nil)
}
