package queues

import (
	"encoding/json"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"example.com/training-operator/internal/kube"
)

// An Installation is what Kueue's configuration depends on.
type Installation struct {
	Version                              string
	WebhookPort, MetricsPort, HealthPort int
	LeaseName                            string
	QPS, Burst                           int
	// Kinds are the kinds of job to queue.
	Kinds []kube.Kind
	Spec  Spec
}

// ignoreUndeclared leaves unlimited the resources that a quota does not name.
const ignoreUndeclared = "IgnoreUndeclared"

type configuration struct {
	metav1.TypeMeta  `json:",inline"`
	Health           map[string]string         `json:"health"`
	Metrics          metrics                   `json:"metrics"`
	Webhook          map[string]int            `json:"webhook"`
	LeaderElection   map[string]string         `json:"leaderElection"`
	Controller       map[string]map[string]int `json:"controller"`
	CertManagement   map[string]bool           `json:"internalCertManagement"`
	ClientConnection map[string]int            `json:"clientConnection"`
	Resources        map[string]string         `json:"resources"`
	FeatureGates     map[string]bool           `json:"featureGates"`
	Integrations     map[string][]string       `json:"integrations"`
	PodsReady        map[string]string         `json:"waitForPodsReady"`
	FairSharing      map[string][]string       `json:"fairSharing,omitempty"`
	UsageOrder       *admissionFairSharing     `json:"admissionFairSharing,omitempty"`

	Retention map[string]map[string]string `json:"objectRetentionPolicies"`
}

// admissionFairSharing orders the namespaces of a queue by what they have used.
type admissionFairSharing struct {
	HalfLife string             `json:"usageHalfLifeTime"`
	Interval string             `json:"usageSamplingInterval"`
	Weights  map[string]float64 `json:"resourceWeights"`
}

// usageWeights count GPUs. Left at Kueue's weight of 1, each byte of memory would count as much.
func (s Spec) usageWeights() map[string]float64 {
	weights := map[string]float64{"cpu": 0.01, "pods": 0.001, "memory": 0, "ephemeral-storage": 0}
	for _, q := range s.Queues {
		for _, name := range q.Resources() {
			if strings.HasPrefix(name, "hugepages-") {
				weights[name] = 0
			}
		}
	}
	return weights
}

// RecentUsage is the figure by which Kueue orders a queue's namespaces, the lowest first. It is 0 without weights.
func (s Spec) RecentUsage(local *LocalQueue) (usage float64) {
	if !s.Weighted() {
		return 0
	}
	weights := s.usageWeights()
	for name, amount := range local.Status.FairSharing.AdmissionFairSharingStatus.ConsumedResources {
		weight, set := weights[string(name)]
		if !set {
			weight = 1
		}
		usage += weight * amount.AsApproximateFloat64()
	}
	return usage
}

type metrics struct {
	Address        string `json:"bindAddress"`
	QueueResources bool   `json:"enableClusterQueueResources"`
}

// canSkipPodsReady is false for an unknown version. Kueue means to drop that gate in 0.21, and does not start with one that it lacks.
func (in Installation) canSkipPodsReady() bool {
	parsed, err := version.ParseGeneric(in.Version)
	return err == nil && parsed.AtLeast(version.MajorMinor(0, 19)) && parsed.LessThan(version.MajorMinor(0, 21))
}

// Configuration returns the file that Kueue starts with.
func (in Installation) Configuration() ([]byte, error) {
	workers, frameworks := map[string]int{"Workload.kueue.x-k8s.io": 10, "LocalQueue.kueue.x-k8s.io": 5, "ClusterQueue.kueue.x-k8s.io": 5}, []string{}
	for _, kind := range in.Kinds {
		workers[kind.Name+"."+kind.Group], frameworks = 5, append(frameworks, framework(kind))
	}
	c := configuration{
		TypeMeta: metav1.TypeMeta{APIVersion: "config.kueue.x-k8s.io/v1beta2", Kind: "Configuration"},
		Health:   map[string]string{"healthProbeBindAddress": fmt.Sprint(":", in.HealthPort)},
		Metrics:  metrics{fmt.Sprint(":", in.MetricsPort), true},
		// With less than a century, a Kueue that waits for ready pods would evict a job that pulls or initializes for long.
		PodsReady:        map[string]string{"timeout": "876000h"},
		LeaderElection:   map[string]string{"resourceName": in.LeaseName, "retryPeriod": "1s"},
		Controller:       map[string]map[string]int{"groupKindConcurrency": workers},
		Integrations:     map[string][]string{"frameworks": frameworks},
		Webhook:          map[string]int{"port": in.WebhookPort},
		CertManagement:   map[string]bool{"enable": false},
		ClientConnection: map[string]int{"qps": in.QPS, "burst": in.Burst},
		Resources:        map[string]string{"quotaCheckStrategy": ignoreUndeclared},
		FeatureGates: map[string]bool{
			// It would need an APIService, which breaks discovery while Kueue is down.
			"VisibilityOnDemand": false,
			// These say why each job waits, also one that Kueue has not tried because its like did not fit.
			"UnadmittedWorkloadsObservability":  true,
			"UnadmittedWorkloadsExplicitStatus": true,
			// Otherwise a pod's priorityClassName would outrank the queue's priorities.
			"WorkloadPriorityClassDefaulting": true,
			// The manager counts claims; see devices.go.
			"KueueDRAIntegration":                     false,
			"KueueDRAIntegrationExtendedResource":     false,
			"KueueDRAIntegrationPartitionableDevices": false,
			"KueueDRARejectWorkloadsWhenDRADisabled":  false,
			// It would fill the smallest gaps first, and so spread a job over the most racks.
			"TASProfileMixed": !in.Spec.Packs(),
		},
	}
	if in.canSkipPodsReady() {
		// The manager looks at the pods itself. This spares each job several writes to its Workload.
		c.FeatureGates["DisableWaitForPodsReady"] = true
	}
	// Runs keep the history. Kueue's other retention, of deactivated Workloads, would delete their jobs.
	c.Retention = map[string]map[string]string{"workloads": {"afterFinished": "24h"}}
	if in.Spec.Weighted() {
		c.FairSharing = map[string][]string{"preemptionStrategies": {"LessThanOrEqualToFinalShare", "LessThanInitialShare"}}
		c.UsageOrder = &admissionFairSharing{HalfLife: usageHalfLife.String(), Interval: usageInterval.String(), Weights: in.Spec.usageWeights()}
	}
	return json.MarshalIndent(c, "", "  ")
}
