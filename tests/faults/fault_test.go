package faults_test

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
)

// A request is a call to the API, named alike in every run of a scenario.
type request struct {
	verb, path, selector string
	// nth counts the writes to one object from 1, and is 0 for what stores nothing.
	nth int
}

var podName = regexp.MustCompile(`/pods/[^/]+`)

// identify leaves nth at 1 for a write: only the injector knows what came before.
func identify(r *http.Request, model string) request {
	query := r.URL.Query()
	id := request{
		verb:     r.Method,
		path:     podName.ReplaceAllString(withoutDigests(strings.ReplaceAll(r.URL.Path, model, "MODEL")), "/pods/POD"),
		selector: strings.ReplaceAll(query.Get("labelSelector"), model, "MODEL"),
	}
	if strings.Contains(r.Header.Get("Content-Type"), "apply-patch") {
		id.verb = "APPLY"
	}
	if r.Method != http.MethodGet && !query.Has("dryRun") && !isUpgrade(r) {
		id.nth = 1
	}
	return id
}

func isUpgrade(r *http.Request) bool { return r.Header.Get("Upgrade") != "" }

func (r request) writes() bool { return r.nth > 0 }

func (r request) String() string {
	if r.writes() {
		return fmt.Sprintf("%s %s #%d", r.verb, r.path, r.nth)
	}
	return strings.TrimSuffix(r.verb+" "+r.path+"?"+r.selector, "?")
}

type effect int

const (
	pass effect = iota
	refuse
	hang
	loseReply
	killBefore
	killAfter
)

// A fault is what the proxy does with a request. The zero value is none.
type fault struct {
	name   string
	effect effect
	// code is the answer of a refusal.
	code int
	// lasting faults meet every retry too, until the hook ends.
	lasting bool
}

var (
	hangs      = fault{name: "hang", effect: hang}
	killsAfter = fault{name: "kill-after", effect: killAfter}

	faults = []fault{
		{name: "403", effect: refuse, code: http.StatusForbidden},
		{name: "409", effect: refuse, code: http.StatusConflict},
		{name: "429", effect: refuse, code: http.StatusTooManyRequests},
		{name: "500", effect: refuse, code: http.StatusInternalServerError},
		{name: "lost-reply", effect: loseReply},
		{name: "kill-before", effect: killBefore},
		killsAfter,
		{name: "lasting-403", effect: refuse, code: http.StatusForbidden, lasting: true},
		{name: "lasting-500", effect: refuse, code: http.StatusInternalServerError, lasting: true},
		hangs,
	}
)

func (f fault) kills() bool { return f.effect == killBefore || f.effect == killAfter }

// absorbed reports whether the charm's client gets past the fault by sending the request again.
func (f fault) absorbed() bool {
	return f.effect == loseReply || f.effect == refuse && !f.lasting && f.code != http.StatusConflict
}

// fits leaves out a kill after a read, which is the same as one before it.
func (f fault) fits(r request) bool { return f.effect != killAfter || r.writes() }

// A plan says which fault a request is due to meet.
type plan func(request) fault

func everywhere(f fault) plan {
	return func(r request) fault {
		if !f.fits(r) {
			return fault{}
		}
		return f
	}
}

func only(chosen map[request]fault) plan { return func(r request) fault { return chosen[r] } }
