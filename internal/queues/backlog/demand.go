package backlog

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/util/duration"

	"example.com/training-operator/internal/gpu"
	"example.com/training-operator/internal/queues"
	"example.com/training-operator/internal/resources"
)

// A Demand is what jobs ask of a queue. It leaves out those that can never start.
type Demand struct {
	GPUs map[string]GPUs `yaml:"gpus,omitempty"`
	// LongestWait is that of the job which has waited longest so far.
	LongestWait string `yaml:"longest-wait,omitempty"`
	// NotReady counts the jobs that hold quota, and do not run.
	NotReady int `yaml:"not-ready,omitempty"`
}

// GPUs are a queue's of one type.
type GPUs struct{ Quota, Used, Waiting int64 }

// anyType has the quota that names no type, and the waiting jobs that could get several.
const anyType = "any"

// Demand returns a ClusterQueue's.
func (b *Backlog) Demand(name string) Demand {
	q := cmp.Or(b.queues[name], &queue{})
	d := Demand{GPUs: map[string]GPUs{}}
	var types []string
	for resource, quotas := range q.quotas {
		for _, own := range quotas {
			if !gpu.Is(resource) || gpu.IsSlice(resource) || gpu.IsSlicedType(own.Type) {
				continue
			}
			gpuType := cmp.Or(own.Type, anyType)
			gpus := d.GPUs[gpuType]
			gpus.Quota += own.nominal
			gpus.Used += own.used
			d.GPUs[gpuType] = gpus
			types = append(types, gpuType)
		}
	}
	for _, e := range q.waiting {
		gpuType := cmp.Or(e.selected, anyType)
		if len(types) == 1 {
			gpuType = types[0]
		}
		if gpus := d.GPUs[gpuType]; e.gpus() > 0 && !gpu.IsSlicedType(gpuType) {
			gpus.Waiting += e.gpus()
			d.GPUs[gpuType] = gpus
		}
	}
	for _, e := range q.admitted {
		if e.runs() && !b.fleet.isReady(e.key()) {
			d.NotReady++
		}
	}
	if len(q.waiting) > 0 {
		oldest := slices.MinFunc(q.waiting, func(a, b *entry) int { return a.since.Compare(b.since) })
		d.LongestWait = duration.HumanDuration(max(b.Now.Sub(oldest.since), 0))
	}
	return d
}

// CorrectUsage replaces Kueue's figures for a queue of the option with those that count every live pod.
func (b *Backlog) CorrectUsage(name string, u *queues.Usage) {
	q := b.queues[name]
	if q == nil || q.option == nil {
		return
	}
	for resource, quotas := range q.quotas {
		var used, borrowed int64
		for _, own := range quotas {
			used += own.used
			borrowed += max(own.used-own.nominal, 0)
		}
		u.Used[resource] = resources.Quantity(resource, used)
		delete(u.Borrowed, resource)
		if borrowed > 0 && q.cohort != "" {
			u.Borrowed[resource] = resources.Quantity(resource, borrowed)
		}
	}
}

// OtherPods returns those that hold a queue's GPUs outside its jobs, and those that wait in it.
func (b *Backlog) OtherPods(name string) (holding, waiting []*queues.Pod) {
	q := cmp.Or(b.queues[name], &queue{})
	for _, h := range q.holders {
		if len(h.holds) > 0 {
			holding = append(holding, h.Pod)
		}
	}
	for _, e := range b.ordered {
		if e.queue == q {
			waiting = append(waiting, e.pods...)
		}
	}
	return holding, waiting
}
