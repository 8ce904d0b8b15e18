package pki

import (
	"encoding/json"
	"sync"
)

// A Memo makes Advance and Ask repeatable: given the same state again, they
// return the same keys and certificates. It ignores the clock, so it serves one
// snapshot. A nil Memo remembers nothing.
type Memo struct {
	steps, requests sync.Map
}

// Advance is the function of that name, remembered.
func (m *Memo) Advance(state State, goal Goal) (Step, error) {
	if m == nil {
		return Advance(state, goal)
	}
	key, err := json.Marshal(struct {
		State
		Goal
		Now struct{}
	}{State: state, Goal: goal})
	if err != nil {
		return Step{}, err
	}
	advance, _ := m.steps.LoadOrStore(string(key), sync.OnceValues(func() (Step, error) { return Advance(state, goal) }))
	return advance.(func() (Step, error))()
}

func (m *Memo) newRequest(dnsName string) (Request, error) {
	if m == nil {
		return newRequest(dnsName)
	}
	request, _ := m.requests.LoadOrStore(dnsName, sync.OnceValues(func() (Request, error) { return newRequest(dnsName) }))
	return request.(func() (Request, error))()
}
