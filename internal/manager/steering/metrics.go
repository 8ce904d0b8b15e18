package steering

import (
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
)

var (
	suspectNode = prometheus.NewDesc("training_manager_node_suspect",
		"1 for a node that a namespace's new jobs avoid. The namespace is empty if all do.", []string{"node", "job_namespace"}, nil)

	// exported is nil unless a Steering runs.
	exported atomic.Pointer[Steering]
)

func init() {
	metrics.Registry.MustRegister(prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
		if s := exported.Load(); s != nil {
			for _, suspect := range s.Suspects().All() {
				out <- prometheus.MustNewConstMetric(suspectNode, prometheus.GaugeValue, 1, suspect.Node, suspect.Namespace)
			}
		}
	}))
}

func exportMetrics(s *Steering) (stop func()) {
	exported.Store(s)
	return func() { exported.CompareAndSwap(s, nil) }
}
