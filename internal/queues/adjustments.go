package queues

import (
	"slices"
	"strings"

	"example.com/training-operator/internal/resources"
)

// Adjustments are how Kueue's objects differ from the bare options, for the sake of the present jobs.
type Adjustments struct {
	Queues map[string]Adjustment
	// Retired are ClusterQueues, and OldFlavors flavors, that the options no longer have and that jobs were admitted under.
	Retired, OldFlavors []string
	// Unqueued are the namespaces that have left their queue with unfinished jobs.
	Unqueued []string
}

// An Adjustment is one queue's.
type Adjustment struct {
	// Unbooked comes off the quota: the queue's jobs and pods use it, and Kueue does not count it here.
	Unbooked map[Pool]int64
	// BorrowLimits divide a cap among types.
	BorrowLimits map[Pool]int64
	// Moving counts its jobs that were admitted under a previous ClusterQueue or flavor.
	Moving int
	// MovedAway counts the jobs that it admitted and that now belong to another queue.
	MovedAway int
}

// A Pool is one type of a resource, or all of a resource that has no types.
type Pool struct{ Resource, Type string }

func (a Adjustment) describeUnbooked() string {
	var parts []string
	for pool, units := range a.Unbooked {
		amount := resources.Quantity(pool.Resource, units)
		parts = append(parts, strings.TrimSpace(pool.Resource+": "+amount.String()+" "+pool.Type))
	}
	slices.Sort(parts)
	return strings.Join(parts, "; ")
}
