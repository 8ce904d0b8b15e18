package queues

import (
	"math"
	"time"

	corev1 "k8s.io/api/core/v1"

	"example.com/training-operator/internal/resources"
)

// Kueue samples each LocalQueue's use so often, and forgets half of it in so long.
const (
	usageInterval = 30 * time.Second
	usageHalfLife = time.Hour
)

// EntryPenalty is what Kueue adds to a LocalQueue's RecentUsage when it admits a job with these requests.
func (s Spec) EntryPenalty(requests resources.Amounts) float64 {
	consumed := corev1.ResourceList{}
	for name, units := range requests {
		consumed[corev1.ResourceName(name)] = resources.Quantity(name, units)
	}
	var local LocalQueue
	local.Status.FairSharing.AdmissionFairSharingStatus.ConsumedResources = consumed
	return s.RecentUsage(&local) * (1 - math.Pow(0.5, usageInterval.Seconds()/usageHalfLife.Seconds()))
}
