package juju

import "context"

// AppBag returns what this application has published. It needs the leader.
func (t Tools) AppBag(ctx context.Context, id, app string) (Bag, error) {
	return t.bag(ctx, id, app, "--app")
}
