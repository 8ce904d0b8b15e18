package queues

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/sets"

	"example.com/training-operator/internal/gpu"
	"example.com/training-operator/internal/kube"
)

// A Spec is what one application's options ask of Kueue.
type Spec struct {
	App    string
	Queues []Queue
	// Exempt are the namespaces that no pattern matches.
	Exempt    []string
	TypeLabel string
	// Levels are those of the option placement.
	Levels []string
}

// Places reports whether Kueue picks each pod's node.
func (s Spec) Places() bool { return len(s.Levels) > 0 }

// Packs reports whether there are racks, or their like, to pack jobs into.
func (s Spec) Packs() bool { return len(s.Levels) > 1 }

// Weighted reports whether fair sharing is on, which Kueue has for all queues or none.
func (s Spec) Weighted() bool {
	return slices.ContainsFunc(s.Queues, func(q Queue) bool { return q.Weight != nil })
}

func isPattern(namespace string) bool { return strings.Contains(namespace, "*") }

// QueueOf returns the queue that names a namespace, or else the one with the longest pattern for it, or nil.
// No pattern takes a namespace that has a default LocalQueue of its own.
func (s Spec) QueueOf(namespace string, hasOwnQueue bool) *Queue {
	var best *Queue
	mostLetters := -1
	for i := range s.Queues {
		for _, pattern := range s.Queues[i].Namespaces {
			if pattern == namespace {
				return &s.Queues[i]
			}
			letters := len(pattern) - strings.Count(pattern, "*")
			if !isPattern(pattern) || letters <= mostLetters {
				continue
			}
			if matches, _ := path.Match(pattern, namespace); matches {
				best = &s.Queues[i]
				mostLetters = letters
			}
		}
	}
	if hasOwnQueue || slices.Contains(s.Exempt, namespace) {
		return nil
	}
	return best
}

// NamespacePattern is a regular expression for the namespaces that some queue names or matches.
func (s Spec) NamespacePattern() string {
	var patterns []string
	for _, q := range s.Queues {
		for _, name := range q.Namespaces {
			patterns = append(patterns, strings.ReplaceAll(name, "*", ".*"))
		}
	}
	return "^(" + strings.Join(patterns, "|") + ")$"
}

// SystemNamespaces matches those of Kubernetes and of the GPU operators. Their pods never wait, and use no team's quota.
const SystemNamespaces = `^kube-|(^|-)gpu-operator(-|$)|^nvidia-(device-plugin|dra-driver)|^(habana-ai-operator|inteldeviceplugins-system|openshift-amd-gpu)$`

var systemNamespaces = regexp.MustCompile(SystemNamespaces)

// IsSystemNamespace goes by SystemNamespaces.
func IsSystemNamespace(name string) bool { return systemNamespaces.MatchString(name) }

// Members maps the namespaces that exist to the names of their queues.
type Members map[string]string

// Members gives each namespace its QueueOf.
func (s Spec) Members(namespaces, withOwnQueue []string) Members {
	members := Members{}
	for _, namespace := range namespaces {
		if q := s.QueueOf(namespace, slices.Contains(withOwnQueue, namespace)); q != nil {
			members[namespace] = q.Name
		}
	}
	return members
}

// Awaited returns the namespaces that a queue names, and that do not exist.
func (s Spec) Awaited(members Members) (namespaces []string) {
	for _, q := range s.Queues {
		for _, name := range q.Namespaces {
			if !isPattern(name) && members[name] == "" {
				namespaces = append(namespaces, name)
			}
		}
	}
	return namespaces
}

// byQueue lists each queue's namespaces in order.
func (m Members) byQueue() map[string][]string {
	lists := map[string][]string{}
	for _, namespace := range slices.Sorted(maps.Keys(m)) {
		lists[m[namespace]] = append(lists[m[namespace]], namespace)
	}
	return lists
}

// A flavor is a set of nodes. Those with GPUs have a resource, and perhaps a type.
type flavor struct {
	name, resource, gpuType string
	// levels are nil without placement.
	levels []string
}

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

// flavor names one after all that it is made of, since little of a flavor can change while jobs are booked on it.
func (s Spec) flavor(resource, gpuType string) flavor {
	f := flavor{resource: resource, gpuType: gpuType, levels: s.Levels}
	label := ""
	switch {
	case resource == "" && !s.Places():
		return flavor{name: s.App}
	case resource == "":
		// Nodes without GPUs need not be in a rack.
		f.levels = []string{NodeLevel}
	case gpuType != "":
		label = s.TypeLabel
	}
	word := "cpu"
	if resource != "" {
		word = notInName.ReplaceAllString(strings.ToLower(cmp.Or(gpuType, "any")), "-")
	}
	// The dots let a query of Kueue's metrics find the type.
	f.name = fmt.Sprintf("%s.%s.%.6s", s.App, word, kube.Digest(resource, label, gpuType, fmt.Sprint(f.levels)))
	return f
}

func (s Spec) topologyName(levels []string) string {
	return fmt.Sprintf("%s-%.6s", s.App, kube.Digest(levels...))
}

// A group is resources for which a pod gets one of the flavors.
type group struct {
	resources []string
	flavors   []flavor
}

// A layout is how a queue's quota is spread over flavors.
type layout struct {
	*Queue
	groups []group
	// quotas has, by resource, the flavors on which the queue has a quota of it, in order of preference.
	quotas map[string][]share
}

type share struct {
	flavor
	amount resource.Quantity
}

// layout puts GPUs on flavors of their own where they have types or are placed.
// A placed pod gets one flavor for all its resources, so the others are then repeated on each.
func (s Spec) layout(q *Queue) layout {
	l := layout{Queue: q, quotas: map[string][]share{}, groups: []group{{flavors: []flavor{s.flavor("", "")}}}}
	var general []string
	for _, name := range q.Resources() {
		for _, t := range q.Types[name] {
			l.quotas[name] = append(l.quotas[name], share{s.flavor(name, t.Type), t.Amount})
		}
		if amount, untyped := q.Quota[name]; untyped && s.Places() && gpu.Is(name) {
			l.quotas[name] = []share{{s.flavor(name, ""), amount}}
		} else if untyped {
			general = append(general, name)
			continue
		}
		if !s.Places() {
			l.groups = append(l.groups, group{})
		}
		last := &l.groups[len(l.groups)-1]
		last.resources = append(last.resources, name)
		for _, own := range l.quotas[name] {
			last.flavors = append(last.flavors, own.flavor)
		}
	}
	first := &l.groups[0]
	if s.Places() {
		// Kueue finds no node for a pod that requests nothing. On this flavor, the scheduler places it.
		// It does not come last, since Kueue words a refusal by the last flavors that it has tried.
		first.flavors = slices.Insert(first.flavors, 1, flavor{name: s.App})
	}
	for _, name := range general {
		for _, f := range first.flavors {
			l.quotas[name] = append(l.quotas[name], share{f, q.Quota[name]})
		}
	}
	// Kueue never admits a pod that requests nothing which its queue covers, such as a master without GPUs.
	first.resources = append(first.resources, general...)
	if l.quotas["pods"] == nil && len(first.resources) < maxResources {
		first.resources = append(first.resources, "pods")
	}
	slices.Sort(first.resources)
	return l
}

func (s Spec) layouts() map[string]layout {
	all := map[string]layout{}
	for i := range s.Queues {
		all[s.Queues[i].Name] = s.layout(&s.Queues[i])
	}
	return all
}

// Flavors returns those on which a queue has a quota of each pool. Several hold copies of one quota.
func (s Spec) Flavors(q *Queue) map[Pool][]string {
	flavors := map[Pool][]string{}
	for name, shares := range s.layout(q).quotas {
		for _, own := range shares {
			pool := own.pool(name)
			flavors[pool] = append(flavors[pool], own.name)
		}
	}
	return flavors
}

// FlavorNames returns the flavors of every queue.
func (s Spec) FlavorNames() sets.Set[string] {
	names := sets.New[string]()
	for _, l := range s.layouts() {
		for _, g := range l.groups {
			for _, f := range g.flavors {
				names.Insert(f.name)
			}
		}
	}
	return names
}

// pool returns the one that a resource on this flavor counts towards.
func (f flavor) pool(name string) Pool {
	if f.resource == name {
		return Pool{name, f.gpuType}
	}
	return Pool{Resource: name}
}
