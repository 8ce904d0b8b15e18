package faults_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// allOr returns every scenario in the whole run. The sample has time for each
// only once: a change of job-kinds is in the walk.
func allOr(sampled ...*scenario) []*scenario {
	if whole {
		return []*scenario{install, refresh, rotation, kindsChange, removal}
	}
	return sampled
}

// TestChained has one hook after another meet a fault at the next request that
// has not had it yet.
func TestChained(t *testing.T) {
	for _, s := range allOr(install, rotation, removal) {
		t.Run(s.name, func(t *testing.T) {
			if !whole {
				r := s.start(t)
				chain(t, s, r, mixture(s, seeded(t)))
				return
			}
			for _, f := range s.faults() {
				t.Run(f.name, func(t *testing.T) { chain(t, s, s.start(t), everywhere(f)) })
			}
		})
	}
}

func chain(t *testing.T, s *scenario, r *rig, p plan) {
	missed := s.disturb(r, p)
	met := r.faults.faulted()
	t.Logf("covered %s: %d faults; %d requests when undisturbed, %d missed %v", t.Name(), len(met), len(s.undisturbed.requests), len(missed), missed)
	require.Greater(t, len(met), len(missed), "most faults were never dealt")
}

// mixture deals each fault to one request, more often a write than a read.
func mixture(s *scenario, random *rand.Rand) plan {
	writes := s.writes()
	reads := slices.DeleteFunc(slices.Clone(s.undisturbed.requests), request.writes)
	chosen := map[request]fault{}
	for _, f := range s.faults() {
		read, write := pick(random, reads), pick(random, writes)
		switch {
		// A hang lasts as long as the charm's time-out, so the sample affords one.
		case f == hangs && s != install:
		case f == hangs || f.fits(read) && random.IntN(3) == 0:
			chosen[read] = f
		default:
			chosen[write] = f
		}
	}
	return only(chosen)
}

func (s *scenario) writes() []request {
	return slices.DeleteFunc(slices.Clone(s.undisturbed.requests), func(id request) bool { return !id.writes() })
}

// TestIsolated kills the charm just after one write of a fresh start, so that
// only ordinary hooks deal with what that leaves.
func TestIsolated(t *testing.T) {
	for _, s := range allOr(refresh) {
		t.Run(s.name, func(t *testing.T) {
			s.observe(t)
			for i, write := range sample(seeded(t), 1, s.writes()) {
				t.Run(fmt.Sprint(i), func(t *testing.T) {
					if missed := s.disturb(s.fresh(t), only(map[request]fault{write: killsAfter})); len(missed) > 0 {
						t.Logf("this run converged without %s, so nothing was cut", write)
						return
					}
					t.Logf("covered %s: 1 cut, after %s", t.Name(), write)
				})
			}
		})
	}
}
