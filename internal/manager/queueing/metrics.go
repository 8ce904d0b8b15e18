package queueing

import (
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"example.com/training-operator/internal/manager/control"
	"example.com/training-operator/internal/queues/backlog"
)

func queueGauge(name, help string) *prometheus.GaugeVec {
	return control.Metrics.NewGaugeVec(prometheus.GaugeOpts{Name: "training_manager_queue_" + name, Help: help}, []string{"cluster_queue"})
}

var (
	waitingJobs  = queueGauge("waiting_jobs", "Jobs that wait in the queue, including those that are set aside.")
	setAsideJobs = queueGauge("set_aside_jobs", "Jobs that wait in the queue, and that Kueue does not count as pending.")
	stalled      = queueGauge("stalled", "1 if jobs wait in the queue, and none of those that hold its quota runs.")

	exportedMu sync.Mutex
	exported   map[string]backlog.Load
)

// setMetrics deletes only the series of queues that have gone, so that a scrape never misses one.
func setMetrics(loads map[string]backlog.Load) {
	exportedMu.Lock()
	defer exportedMu.Unlock()
	for name := range exported {
		if _, exists := loads[name]; !exists {
			waitingJobs.DeleteLabelValues(name)
			setAsideJobs.DeleteLabelValues(name)
			stalled.DeleteLabelValues(name)
		}
	}
	for name, load := range loads {
		waitingJobs.WithLabelValues(name).Set(float64(load.Waiting))
		setAsideJobs.WithLabelValues(name).Set(float64(load.SetAside))
		stalled.WithLabelValues(name).Set(map[bool]float64{true: 1}[load.Stalled])
	}
	exported = loads
}

func resetMetrics() { setMetrics(nil) }
