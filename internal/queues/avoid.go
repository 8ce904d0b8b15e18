package queues

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// This file keeps pods off some nodes, by their hostnames.

func notOn(hosts []string) corev1.NodeSelectorRequirement {
	return corev1.NodeSelectorRequirement{Key: NodeLevel, Operator: corev1.NodeSelectorOpNotIn, Values: hosts}
}

// Avoided returns the hostnames that the request rules out.
func (r Request) Avoided() []string { return strings.Fields(r.Avoid) }

// Avoiding returns a copy of an affinity, which may be nil, that rules out some hosts too.
func Avoiding(affinity *corev1.Affinity, hosts []string) *corev1.Affinity {
	if len(hosts) == 0 {
		return affinity
	}
	affinity = withNodeAffinity(affinity)
	required := &affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	if *required == nil {
		*required = &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{}}}
	}
	for i := range (*required).NodeSelectorTerms {
		term := &(*required).NodeSelectorTerms[i]
		term.MatchExpressions = append(term.MatchExpressions, notOn(hosts))
	}
	return affinity
}

// PreferringOthers returns a copy of an affinity by which some hosts come last. No other preference counts for them.
func PreferringOthers(affinity *corev1.Affinity, hosts []string) *corev1.Affinity {
	if len(hosts) == 0 {
		return affinity
	}
	affinity = withNodeAffinity(affinity)
	terms := append(affinity.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution, corev1.PreferredSchedulingTerm{Weight: 100})
	for i := range terms {
		terms[i].Preference.MatchExpressions = append(terms[i].Preference.MatchExpressions, notOn(hosts))
	}
	affinity.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution = terms
	return affinity
}

func withNodeAffinity(affinity *corev1.Affinity) *corev1.Affinity {
	if affinity = affinity.DeepCopy(); affinity == nil {
		affinity = &corev1.Affinity{}
	}
	if affinity.NodeAffinity == nil {
		affinity.NodeAffinity = &corev1.NodeAffinity{}
	}
	return affinity
}

// NotAvoiding is the reverse of Avoiding.
func NotAvoiding(affinity *corev1.Affinity, hosts []string) *corev1.Affinity {
	if len(hosts) == 0 || affinity == nil || affinity.NodeAffinity == nil || affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return affinity
	}
	affinity = affinity.DeepCopy()
	nodes := affinity.NodeAffinity
	terms := nodes.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms
	for i := range terms {
		last := len(terms[i].MatchExpressions) - 1
		if last < 0 {
			continue
		}
		if r := terms[i].MatchExpressions[last]; r.Key == NodeLevel && r.Operator == corev1.NodeSelectorOpNotIn && slices.Equal(r.Values, hosts) {
			terms[i].MatchExpressions = terms[i].MatchExpressions[:last]
		}
	}
	if len(terms) == 1 && len(terms[0].MatchExpressions)+len(terms[0].MatchFields) == 0 {
		nodes.RequiredDuringSchedulingIgnoredDuringExecution = nil
	}
	if nodes.Size() == 0 {
		affinity.NodeAffinity = nil
	}
	if *affinity == (corev1.Affinity{}) {
		return nil
	}
	return affinity
}

// Avoiding returns the constraints with some hosts ruled out.
func (c Constraints) Avoiding(hosts []string) Constraints {
	spec := c.Spec()
	spec.Affinity = Avoiding(spec.Affinity, hosts)
	return constraintsOf(spec)
}
