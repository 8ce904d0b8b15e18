package faults_test

import (
	"bytes"
	"crypto/sha256"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"
)

// An injector decides which requests meet a fault. Each meets it in one hook
// only, so a chain of hooks gets a little further every time.
type injector struct {
	mu   sync.Mutex
	plan plan
	// gentle allows a hook only one fault that its client does not absorb.
	gentle bool
	met    map[request]bool
	// sent holds the reads, and the writes that landed.
	sent   map[request]bool
	landed map[request]landing
	// last is the latest fault that was not absorbed.
	last strike
}

// A landing is the latest write to an object that the API server accepted.
type landing struct {
	nth  int
	body [sha256.Size]byte
}

type strike struct {
	request
	fault
	hook int
	at   time.Time
}

// arm starts afresh with a plan, which may be nil.
func (in *injector) arm(p plan, gentle bool) {
	in.mu.Lock()
	in.plan, in.gentle, in.met = p, gentle, map[request]bool{}
	in.mu.Unlock()
	in.rewind()
}

// rewind is for a scenario that begins again: its writes count from 1, and what
// has met its fault is spared.
func (in *injector) rewind() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.sent, in.landed, in.last = map[request]bool{}, map[request]landing{}, strike{}
}

// spare calls do with no fault, and with no record of its requests.
func (in *injector) spare(do func()) {
	in.mu.Lock()
	p := in.plan
	in.plan = nil
	in.mu.Unlock()
	do()
	in.rewind()
	in.mu.Lock()
	defer in.mu.Unlock()
	in.plan = p
}

// decide numbers a write, and returns the fault that the request meets now.
func (in *injector) decide(id request, body []byte, hook int) (request, fault) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if !id.writes() {
		in.sent[id] = true
	} else if before := in.landed[id]; before.body == sha256.Sum256(body) || before.nth > 0 && isOfProbe(id, body) {
		// A retry after a lost reply is the same write. So is creating or deleting
		// the test job, which each attempt at a proof makes under a new name.
		id.nth = before.nth
	} else {
		id.nth = before.nth + 1
	}
	if in.last.hook < hook {
		in.last = strike{}
	}
	if in.plan == nil || in.last.hook > hook {
		return id, fault{}
	}
	return id, in.choose(id, hook)
}

func isOfProbe(id request, body []byte) bool {
	return strings.Contains(id.path, "/charm-probe") || id.verb == http.MethodPost && bytes.Contains(body, []byte("charm-probe"))
}

func (in *injector) choose(id request, hook int) fault {
	due, last := in.plan(id), in.last
	switch {
	case last.lasting && last.request == id:
		return last.fault
	case due.effect == pass || in.met[id]:
		return fault{}
	// A write that landed beside the faulty request would never have its own turn.
	case last.kills():
		return hangs
	case last.lasting && id.writes():
		return last.fault
	case last.lasting:
		return fault{}
	case in.gentle && last.effect != pass && !due.absorbed() && !last.hangsWith(id):
		return fault{}
	}
	in.met[id] = true
	if !due.absorbed() {
		in.last = strike{id, due, hook, time.Now()}
	}
	return due
}

// hangsWith picks out reads that were sent together, and so cost one time-out.
func (s strike) hangsWith(id request) bool {
	return s.effect == hang && !s.writes() && !id.writes() && time.Since(s.at) < time.Second
}

// answered notes what the API server made of a write.
func (in *injector) answered(id request, f fault, body []byte, accepted bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if accepted {
		object := id
		object.nth = 1
		in.sent[id], in.landed[object] = true, landing{id.nth, sha256.Sum256(body)}
	} else if f.effect == killAfter {
		delete(in.met, id)
	}
}

func (in *injector) sorted(set *map[request]bool) []request {
	in.mu.Lock()
	defer in.mu.Unlock()
	return slices.SortedFunc(maps.Keys(*set), func(a, b request) int { return strings.Compare(a.String(), b.String()) })
}

func (in *injector) requests() []request { return in.sorted(&in.sent) }

func (in *injector) faulted() []request { return in.sorted(&in.met) }
