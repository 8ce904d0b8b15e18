package queues

import "example.com/training-operator/internal/kube"

const (
	// HoldAnnotation is an owner's, and keeps a waiting job from starting.
	HoldAnnotation = kube.Prefix + "hold"
	// HeldLabel is the webhook's. The manager watches only the jobs that have it.
	HeldLabel = kube.Prefix + "held"
)

// The values of HeldLabel.
const (
	HeldByAnnotation = "annotation"
	// HeldBySuspend also stops a job that runs.
	HeldBySuspend = "suspend"
)
