// Package census accounts for every GPU of the cluster's nodes, each exactly once.
package census

import (
	"context"

	"example.com/training-operator/internal/jobs"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/runs/suspects"
)

// Options are the parameters of list-gpus.
type Options struct {
	// Resources lists, separated by commas, further resources to count as GPUs.
	Resources string
}

// Held counts GPUs by what holds them.
type Held struct {
	Working int64 `result:"working"`
	// Incomplete are held by a job that lacks a pod, Finished by one that has ended, and Other by a pod of no job.
	Incomplete int64 `result:"incomplete"`
	Finished   int64 `result:"finished"`
	Other      int64 `result:"other"`
}

// A Balance accounts for some nodes' GPUs: its other fields add up to Total.
type Balance struct {
	Total int64 `result:"total"`
	Held  `yaml:",inline"`
	// Unavailable are on a node that is lost or not ready, unused on a cordoned or suspect one, or unhealthy.
	Unavailable int64 `result:"unavailable"`
	Free        int64 `result:"free"`
}

// A Type is the GPUs, or slices, that have one model and one resource.
type Type struct {
	Type, Resource string
	Balance        `yaml:",inline"`
	// LargestJob is the most pods of the greatest size that would fit now.
	LargestJob string `yaml:"largest-job"`
	isSlice    bool
	largestPod int64
	suchPods   int
}

// A Namespace is what its pods hold of one type.
type Namespace struct {
	Namespace, Type string
	Held            `yaml:",inline"`
}

// A Waste is a job or a node whose GPUs do no work.
type Waste struct {
	GPUs        int64
	Object, Why string
	// Command frees them, and Loses says at what cost.
	Command string
	Loses   string `yaml:",omitempty"`
}

// A Census is the result of list-gpus. Only Slices counts those.
type Census struct {
	Balance
	Types      []*Type      `result:"by-type"`
	Slices     []*Type      `result:"slices,omitempty"`
	Namespaces []*Namespace `result:"by-namespace"`
	// Others are what holds the GPUs under Other.
	Others   []jobs.Holder      `result:"other-holders,omitempty"`
	Suspects []suspects.Suspect `result:"suspect-nodes,omitempty"`
	Wastes   []Waste            `result:"wastes"`
	Message  string             `result:"message,omitempty"`
}

const maxWastes = 10

// Take reads the nodes, then the pods and then the jobs, a page at a time.
func Take(ctx context.Context, c *jobs.Cluster, o Options) (*Census, error) {
	l, err := newLedger(c, o)
	if err == nil {
		err = c.Client.EachNode(ctx, l.addNode)
	}
	if err == nil {
		err = c.Client.EachPod(ctx, kube.Selector{Fields: "status.phase!=Failed"}, l.addPod)
	}
	for _, kind := range c.Kinds {
		// Most kinds hold no GPU, and need not be read.
		if err == nil && l.holds[kind] {
			err = kind.Each(ctx, c.Client, kube.Selector{}, l.addJob)
		}
	}
	if err != nil {
		return nil, err
	}
	var suspected []suspects.Suspect
	if c.Config.AvoidBadNodes {
		evidence, err := suspects.ReadEvidence(ctx, c.Client, "")
		if err != nil {
			return nil, err
		}
		suspected = suspects.Judge(l.fleet, evidence, c.Now()).All()
	}
	for _, suspect := range suspected {
		l.nodes[suspect.Node].suspicion = suspect.Why()
	}
	census := l.close()
	census.Suspects = suspected
	census.Others = l.others.Largest(ctx, c.Client)
	return census, nil
}
