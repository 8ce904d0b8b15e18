package jobs

import (
	"time"

	"example.com/training-operator/internal/kube"
)

// HangAnnotation is on a job, and says after how much silence it is restarted. It takes the place of the option hang-timeout.
const HangAnnotation = kube.Prefix + "hang-timeout"

// SilentTime is how long all ranks of a job with GPUs must have logged nothing for it to be called silent.
const SilentTime = 30 * time.Minute
