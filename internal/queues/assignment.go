package queues

import (
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"example.com/training-operator/internal/resources"
)

// An Assignment is one pod set's share of an admission. They are not in the order of the pod sets.
type Assignment struct {
	Name string
	// Bookings are in order of resource. Kueue's two maps would take ten times the memory.
	Bookings []Booking
	// Hosts is nil unless Kueue has placed its pods.
	Hosts Hosts
	// order has their names as Kueue gives them to the ranks.
	order []string
}

// HostsByRank returns the node of each of its pods.
func (a Assignment) HostsByRank() (hosts []string) {
	for _, host := range a.order {
		hosts = append(hosts, slices.Repeat([]string{host}, int(a.Hosts[host]))...)
	}
	return hosts
}

// A Booking is what Kueue has assigned of one resource. Counted is false if it gives only the flavor.
type Booking struct {
	Resource, Flavor string
	Units            int64
	Counted          bool
}

// BookingOf is empty for a resource that Kueue has left out.
func (a Assignment) BookingOf(resource string) Booking {
	if i := slices.IndexFunc(a.Bookings, func(b Booking) bool { return b.Resource == resource }); i >= 0 {
		return a.Bookings[i]
	}
	return Booking{}
}

// UnmarshalJSON reads one of a Workload.
func (a *Assignment) UnmarshalJSON(data []byte) error {
	var stored struct {
		Name               string
		Flavors            map[corev1.ResourceName]string
		ResourceUsage      corev1.ResourceList
		TopologyAssignment topologyAssignment
	}
	err := json.Unmarshal(data, &stored)
	*a = Assignment{Name: stored.Name, Hosts: stored.TopologyAssignment.hosts, order: stored.TopologyAssignment.order}
	for _, name := range sets.List(sets.KeySet(stored.Flavors).Union(sets.KeySet(stored.ResourceUsage))) {
		quantity, counted := stored.ResourceUsage[name]
		a.Bookings = append(a.Bookings, Booking{string(name), stored.Flavors[name], resources.Units(string(name), quantity), counted})
	}
	return err
}

// Hosts has the number of pods that Kueue has assigned to each node, by its hostname label.
type Hosts map[string]int64

type topologyAssignment struct {
	hosts Hosts
	order []string
}

// UnmarshalJSON reads one in which Kueue stores once what a slice of nodes has in common.
func (t *topologyAssignment) UnmarshalJSON(data []byte) error {
	var stored struct {
		Levels []string
		Slices []struct {
			DomainCount    int
			ValuesPerLevel []struct {
				Universal  string
				Individual struct {
					Prefix, Suffix string
					Roots          []string
				}
			}
			PodCounts struct {
				Universal  int64
				Individual []int64
			}
		}
	}
	if err := json.Unmarshal(data, &stored); err != nil {
		return err
	}
	last := len(stored.Levels) - 1
	if last < 0 || stored.Levels[last] != NodeLevel {
		return nil
	}
	t.hosts = Hosts{}
	for _, slice := range stored.Slices {
		if len(slice.ValuesPerLevel) <= last {
			continue
		}
		values := slice.ValuesPerLevel[last]
		for i := range slice.DomainCount {
			host := values.Universal
			if i < len(values.Individual.Roots) {
				host = values.Individual.Prefix + values.Individual.Roots[i] + values.Individual.Suffix
			}
			pods := slice.PodCounts.Universal
			if i < len(slice.PodCounts.Individual) {
				pods = slice.PodCounts.Individual[i]
			}
			if _, known := t.hosts[host]; !known {
				t.order = append(t.order, host)
			}
			t.hosts[host] += max(pods, 0)
		}
	}
	return nil
}
