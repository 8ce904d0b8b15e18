// Package suspects says which nodes new jobs keep off, from the marks of health tools and the evidence in runs.
// The manager steers by it, and the actions report it.
package suspects

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"example.com/training-operator/internal/gpu"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/nodehealth"
	"example.com/training-operator/internal/queues"
	"example.com/training-operator/internal/runs"
)

// Lifetime is how long a failure counts against a node.
const Lifetime = 6 * time.Hour

// A Suspect is a node, and what speaks against it.
type Suspect struct {
	Node string
	// Namespace is the only one whose jobs avoid it. It is empty for the mark of a health tool, which holds for all.
	Namespace string `yaml:",omitempty"`
	Evidence  string
	// Until is empty for a mark, which counts for as long as it is there.
	Until string `yaml:",omitempty"`

	jobs        int
	first, last time.Time
}

// Evidence is what one run holds against nodes.
type Evidence struct {
	Namespace, Job string
	Suspicions     []runs.Suspicion
}

// EvidenceOf returns a run's.
func EvidenceOf(run *runs.Run) Evidence {
	return Evidence{run.Namespace, run.Spec.Kind + " " + run.Spec.Name, run.Status.Suspects}
}

// A Fleet has the health of each node with GPUs, by its name.
type Fleet map[string]nodehealth.Health

// Add leaves out a node without GPUs. One that is marked may have lost them all.
func (f Fleet) Add(node *queues.Node) {
	if node.Health.Mark != "" || gpu.Of(node.Allocatable) != (gpu.Count{}) {
		f[node.Name] = node.Health
	}
}

// A List has the suspects of one moment. The zero value has none.
type List struct {
	// byNamespace has the marked nodes under the empty name.
	byNamespace map[string][]Suspect
	// Excess has, for each namespace with evidence against more nodes than Limit, how many those are.
	Excess map[string]int
	Limit  int
	// Expires is when time alone next changes it, or zero.
	Expires time.Time
}

// Judge makes the list. Of a namespace with too many suspects, it keeps those that most jobs blame.
func Judge(fleet Fleet, evidence []Evidence, now time.Time) List {
	l := List{byNamespace: map[string][]Suspect{}, Excess: map[string]int{}, Limit: (len(fleet) + 9) / 10}
	for _, name := range slices.Sorted(maps.Keys(fleet)) {
		if l.isMarked(fleet[name], now) {
			l.byNamespace[""] = append(l.byNamespace[""], Suspect{Node: name, Evidence: fleet[name].Mark})
		}
	}
	for _, s := range l.weigh(fleet, evidence, now) {
		if l.Find("", s.Node) == nil {
			l.byNamespace[s.Namespace] = append(l.byNamespace[s.Namespace], *s)
		}
	}
	for namespace, suspects := range l.byNamespace {
		slices.SortFunc(suspects, func(a, b Suspect) int {
			return cmp.Or(b.jobs-a.jobs, a.first.Compare(b.first), strings.Compare(a.Node, b.Node))
		})
		if namespace != "" && len(suspects) > l.Limit {
			l.Excess[namespace] = len(suspects)
			l.byNamespace[namespace] = suspects[:l.Limit]
		}
	}
	return l
}

// isMarked takes a mark without a time for a new one once the node has been cleared for a Lifetime.
func (l *List) isMarked(h nodehealth.Health, now time.Time) bool {
	if h.Mark == "" || !h.Marked.IsZero() {
		return h.Marked.After(h.Cleared)
	}
	return !l.lasts(h.Cleared, now)
}

// lasts reports whether something still counts, and notes when it stops.
func (l *List) lasts(since, now time.Time) bool {
	end := since.Add(Lifetime)
	if !end.After(now) {
		return false
	}
	l.Expires = kube.Earlier(l.Expires, end)
	return true
}

// weigh returns a suspect for each namespace and node, with the latest evidence.
func (l *List) weigh(fleet Fleet, evidence []Evidence, now time.Time) map[[2]string]*Suspect {
	found := map[[2]string]*Suspect{}
	for _, e := range evidence {
		for _, suspicion := range e.Suspicions {
			health, hasGPUs := fleet[suspicion.Node]
			if !hasGPUs || !suspicion.Since.After(health.Cleared) || !l.lasts(suspicion.Since, now) {
				continue
			}
			key := [2]string{e.Namespace, suspicion.Node}
			if found[key] == nil {
				found[key] = &Suspect{Node: suspicion.Node, Namespace: e.Namespace}
			}
			found[key].add(e.Job, suspicion)
		}
	}
	return found
}

func (s *Suspect) add(job string, suspicion runs.Suspicion) {
	s.jobs++
	s.first = kube.Earlier(s.first, suspicion.Since)
	text := job + " " + suspicion.Evidence
	if cmp.Or(suspicion.Since.Compare(s.last), strings.Compare(text, s.Evidence)) > 0 {
		s.last = suspicion.Since
		s.Evidence = text
		s.Until = suspicion.Since.Add(Lifetime).UTC().Format(time.RFC3339)
	}
}

// Of returns those that a namespace's jobs avoid.
func (l List) Of(namespace string) []Suspect {
	if namespace == "" {
		return l.byNamespace[""]
	}
	return slices.Concat(l.byNamespace[""], l.byNamespace[namespace])
}

// Find returns nil unless a namespace's jobs avoid the node.
func (l List) Find(namespace, node string) *Suspect {
	for _, s := range l.Of(namespace) {
		if s.Node == node {
			return &s
		}
	}
	return nil
}

// All returns every namespace's, in order of node.
func (l List) All() []Suspect {
	all := slices.Concat(slices.Collect(maps.Values(l.byNamespace))...)
	slices.SortFunc(all, func(a, b Suspect) int {
		return cmp.Or(strings.Compare(a.Node, b.Node), strings.Compare(a.Namespace, b.Namespace))
	})
	return all
}

// Why says who avoids the node, and on what evidence.
func (s Suspect) Why() string {
	if s.Namespace == "" {
		return "new jobs avoid it, since " + s.Evidence
	}
	return fmt.Sprintf("the jobs of namespace %s avoid it until %s, since %s", s.Namespace, s.Until, s.Evidence)
}

// ReadEvidence returns that of one namespace or, if that is empty, of all.
func ReadEvidence(ctx context.Context, client *kube.Client, namespace string) (evidence []Evidence, err error) {
	selector := kube.Selector{Namespace: namespace, Labels: runs.NodesLabel + "=" + runs.Suspects}
	err = kube.Search(ctx, client, runs.Kind, selector, func(run *runs.Run) error {
		evidence = append(evidence, EvidenceOf(run))
		return nil
	})
	return evidence, err
}

// Read is Judge with the nodes and the evidence as they are now.
func Read(ctx context.Context, client *kube.Client, namespace string, now time.Time) (List, error) {
	evidence, err := ReadEvidence(ctx, client, namespace)
	if err != nil {
		return List{}, err
	}
	nodes, err := queues.ReadNodes(ctx, client)
	fleet := Fleet{}
	for _, node := range nodes {
		fleet.Add(node)
	}
	return Judge(fleet, evidence, now), err
}
