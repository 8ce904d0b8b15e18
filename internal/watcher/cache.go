package watcher

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/watch"

	"example.com/training-operator/internal/kube"
)

// A cache keeps the items of some selections current, with one watch for each.
type cache struct {
	cluster cluster
	// changed gets a signal after each event.
	changed chan<- struct{}

	mu    sync.Mutex
	feeds map[kube.Selection]*feed
}

type feed struct {
	stop context.CancelFunc
	// items is nil while the watch is down.
	items map[string]item
	// unserved is set once the cluster has said that it lacks the kind.
	unserved bool
}

// follow starts and stops watches, so that exactly these selections have one.
// It asks again for a kind that was not served, which a hook may have installed.
func (c *cache) follow(ctx context.Context, selections []kube.Selection) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for s, f := range c.feeds {
		if f.unserved || !slices.Contains(selections, s) {
			f.stop()
			delete(c.feeds, s)
		}
	}
	for _, s := range selections {
		if c.feeds[s] == nil {
			ctx, stop := context.WithCancel(ctx)
			c.feeds[s] = &feed{stop: stop}
			go c.keep(ctx, s, c.feeds[s])
		}
	}
}

// items returns each selection's items, or false while a watch is down.
func (c *cache) items() (map[kube.Selection][]item, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	all := map[kube.Selection][]item{}
	for s, f := range c.feeds {
		if f.items == nil {
			return nil, false
		}
		all[s] = slices.Collect(maps.Values(f.items))
	}
	return all, true
}

func (c *cache) update(change func()) {
	c.mu.Lock()
	change()
	c.mu.Unlock()
	select {
	case c.changed <- struct{}{}:
	default:
	}
}

// keep lists and watches until ctx ends. It says nothing of failures: the next
// hook meets the same ones, and has the words for them.
func (c *cache) keep(ctx context.Context, s kube.Selection, f *feed) {
	for failures := 0; ; failures++ {
		began := time.Now()
		err := c.listAndWatch(ctx, s, f)
		if err == nil {
			c.update(func() { f.unserved = true })
			return
		}
		c.update(func() { f.items = nil })
		if time.Since(began) > time.Minute {
			failures = 0
		}
		// Only a person grants rights.
		limit := 5 * time.Second
		if kube.IsUnauthorized(err) {
			limit = time.Minute
		}
		if kube.Sleep(ctx, doubled(250*time.Millisecond, failures, limit)) != nil {
			return
		}
	}
}

// listAndWatch returns nil only if the cluster does not serve the kind.
func (c *cache) listAndWatch(ctx context.Context, s kube.Selection, f *feed) error {
	objects, version, err := c.cluster.list(ctx, s)
	if err != nil {
		return err
	}
	c.update(func() {
		f.items = map[string]item{}
		for _, o := range objects {
			f.items[o.key()] = o.item(s)
		}
	})
	for version != "" && err == nil {
		began := time.Now()
		err = c.cluster.watch(ctx, s, version, func(event watch.EventType, o object) {
			version = o.Metadata.ResourceVersion
			switch event {
			case watch.Bookmark:
			case watch.Deleted:
				c.update(func() { delete(f.items, o.key()) })
			default:
				c.update(func() { f.items[o.key()] = o.item(s) })
			}
		})
		// An API server that is shutting down ends each watch at once.
		if err == nil {
			err = kube.Sleep(ctx, time.Second-time.Since(began))
		}
	}
	return err
}
