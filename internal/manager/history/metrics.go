package history

import (
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
)

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("training_manager_"+name, help, labels, nil)
}

var (
	gpusHeld    = describe("namespace_gpus", "GPUs that the pods of a namespace's jobs hold, queued or not.", "job_namespace", "type")
	waitingJobs = describe("namespace_waiting_jobs", "Jobs of a namespace that wait in a queue, and can start.", "job_namespace")
	longestWait = describe("namespace_longest_wait_seconds", "How long the first of those has waited.", "job_namespace")
	historySize = describe("history_bytes", "The size of all runs, as their bound counts it.")

	// exported is nil unless this process keeps the runs.
	exported atomic.Pointer[Stored]
)

func init() { metrics.Registry.MustRegister(collector{}) }

func exportMetrics(runs *Stored) (stop func()) {
	exported.Store(runs)
	return func() { exported.CompareAndSwap(runs, nil) }
}

// A collector sums up the runs at each scrape.
type collector struct{}

func (collector) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{gpusHeld, waitingJobs, longestWait, historySize} {
		out <- desc
	}
}

func (collector) Collect(out chan<- prometheus.Metric) {
	stored := exported.Load()
	if stored == nil {
		return
	}
	type team struct {
		gpus    map[string]int64
		waiting int
		longest time.Duration
	}
	teams := map[string]*team{}
	var size int64
	for run := range stored.All() {
		size += run.weight()
		if teams[run.namespace] == nil {
			teams[run.namespace] = &team{gpus: map[string]int64{}}
		}
		if run.open == nil {
			continue
		}
		t := teams[run.namespace]
		for _, h := range run.open.holding {
			t.gpus[h.gpuType] += h.gpus
		}
		if since := run.open.waitsSince; !since.IsZero() {
			t.waiting++
			t.longest = max(t.longest, time.Since(since))
		}
	}
	gauge := func(desc *prometheus.Desc, value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	}
	gauge(historySize, float64(size))
	for namespace, t := range teams {
		gauge(waitingJobs, float64(t.waiting), namespace)
		gauge(longestWait, t.longest.Seconds(), namespace)
		for gpuType, gpus := range t.gpus {
			gauge(gpusHeld, float64(gpus), namespace, gpuType)
		}
	}
}
