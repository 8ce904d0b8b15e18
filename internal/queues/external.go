package queues

import (
	"cmp"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"example.com/training-operator/internal/kube"
)

// An ExternalConfiguration is the part of someone else's Kueue's that the charm counts on.
type ExternalConfiguration struct {
	metav1.TypeMeta `json:",inline"`
	Integrations    struct{ Frameworks []string }
	Resources       struct{ QuotaCheckStrategy string }
	FairSharing     *struct{}
	FeatureGates    map[string]bool

	WaitForPodsReady        struct{ Timeout, RecoveryTimeout metav1.Duration }
	ObjectRetentionPolicies struct {
		Workloads struct{ AfterDeactivatedByKueue *metav1.Duration }
	}
}

// ReadExternalConfiguration returns nil for any other file.
func ReadExternalConfiguration(text string) *ExternalConfiguration {
	c := &ExternalConfiguration{}
	if yaml.Unmarshal([]byte(text), c) != nil || c.GroupVersionKind().Group != "config.kueue.x-k8s.io" {
		return nil
	}
	return c
}

// Integrates reports whether that Kueue queues a kind.
func (c *ExternalConfiguration) Integrates(kind kube.Kind) bool {
	return slices.Contains(c.Integrations.Frameworks, framework(kind))
}

// A MissingSetting is one that the charm counts on, with what happens without it.
type MissingSetting struct{ Setting, Consequence string }

const (
	// defaultPodsReadyTimeout is Kueue's. Under leastPodsReadyTimeout, a slow download or restart could reach it.
	defaultPodsReadyTimeout = 30 * time.Minute
	leastPodsReadyTimeout   = 24 * time.Hour
)

// Missing returns the settings that it lacks for those kinds and queues.
func (c *ExternalConfiguration) Missing(kinds []kube.Kind, s Spec) (missing []MissingSetting) {
	var frameworks []string
	for _, kind := range kinds {
		if !c.Integrates(kind) {
			frameworks = append(frameworks, framework(kind))
		}
	}
	if len(frameworks) > 0 {
		missing = append(missing, MissingSetting{strings.Join(frameworks, ", "),
			"those jobs pass by every quota; add them, or if it no longer has them, move to TrainJobs and take those kinds out of job-kinds"})
	}
	if len(s.Queues) > 0 && c.Resources.QuotaCheckStrategy != ignoreUndeclared {
		missing = append(missing, MissingSetting{ignoreUndeclared, "a job waits for ever if it requests a resource that its quota does not name"})
	}
	if s.Weighted() && c.FairSharing == nil {
		missing = append(missing, MissingSetting{"fairSharing", "weights have no effect"})
	}
	timeout := cmp.Or(c.WaitForPodsReady.Timeout.Duration, defaultPodsReadyTimeout)
	timeout = min(timeout, cmp.Or(c.WaitForPodsReady.RecoveryTimeout.Duration, timeout))
	if timeout < leastPodsReadyTimeout && !c.FeatureGates["DisableWaitForPodsReady"] {
		missing = append(missing, MissingSetting{"waitForPodsReady timeouts of 24h or more", "it stops a job whose pods are not ready in " + timeout.String()})
	}
	if c.ObjectRetentionPolicies.Workloads.AfterDeactivatedByKueue != nil {
		missing = append(missing, MissingSetting{"objectRetentionPolicies without afterDeactivatedByKueue", "it deletes the jobs that it has stopped for good"})
	}
	return missing
}
