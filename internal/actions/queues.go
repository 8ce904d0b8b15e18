package actions

import (
	"cmp"
	"context"
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"example.com/training-operator/internal/config"
	"example.com/training-operator/internal/gpu"
	"example.com/training-operator/internal/hook"
	"example.com/training-operator/internal/jobs"
	"example.com/training-operator/internal/jobs/explain"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/queues"
	"example.com/training-operator/internal/queues/backlog"
	"example.com/training-operator/internal/status"
)

type queueRow struct {
	queues.Usage   `yaml:",inline"`
	backlog.Demand `yaml:",inline"`
	// OtherHolders have GPUs outside its training jobs, and OtherWaiting wait for some.
	OtherHolders []jobs.Holder `yaml:"other-holders,omitempty"`
	OtherWaiting []jobs.Holder `yaml:"other-waiting,omitempty"`
}

type queueList struct {
	Count   int                 `result:"count"`
	Running int                 `result:"running"`
	Waiting int                 `result:"waiting"`
	Queues  map[string]queueRow `result:"queues,yaml,omitempty"`
	// Unqueued are the jobs that reach no queue.
	Unqueued *jobs.Tally `result:"unqueued"`
	Message  string      `result:"message,omitempty"`
}

func listQueues(ctx context.Context, c *jobs.Cluster, _ struct{}) (*queueList, error) {
	all, err := queues.ReadUsage(ctx, c.Client)
	if err != nil {
		return nil, err
	} else if len(all) == 0 {
		return &queueList{Message: "there are no queues; the option queues makes them"}, nil
	}
	b, err := c.BacklogWithPods(ctx)
	if err != nil {
		return nil, err
	}
	list := &queueList{Count: len(all), Queues: map[string]queueRow{}}
	loads := b.Loads()
	for name, usage := range all {
		// Kueue does not count those as pending.
		usage.Waiting += loads[name].SetAside
		b.CorrectUsage(name, &usage)
		holding, waiting := b.OtherPods(name)
		list.Queues[name] = queueRow{usage, b.Demand(name), byOwner(ctx, c, holding), byOwner(ctx, c, waiting)}
		list.Running, list.Waiting = list.Running+usage.Running, list.Waiting+usage.Waiting
	}
	unqueued, err := explain.Unqueued(ctx, c, b)
	list.Unqueued = &unqueued
	return list, err
}

func byOwner(ctx context.Context, c *jobs.Cluster, pods []*queues.Pod) []jobs.Holder {
	holders := jobs.Holders{}
	for _, pod := range pods {
		var count gpu.Count
		for _, held := range pod.GPUs {
			count.Add(held.Resource, held.Units)
		}
		holders[jobs.HolderOf(pod.Namespace, pod.Name, pod.Owner)] += count.Whole
	}
	return holders.Largest(ctx, c.Client)
}

type forecast struct {
	*backlog.Forecast
	// Notes are those that the status would have about the nodes.
	Notes string `result:"notes,omitempty"`
}

// diffQueues takes the option's text, or the map that Juju makes of an argument which is YAML.
func diffQueues(ctx context.Context, s *hook.Session, value json.RawMessage) (*forecast, error) {
	text := string(value)
	_ = json.Unmarshal(value, &text)
	entries, err := config.Queues(text, s.Registry.Choices(s.App(), s.Catalog.Index))
	if err != nil {
		return nil, err
	}
	defer collectEarly()()
	c, err := openJobs(ctx, s)
	if err != nil {
		return nil, err
	}
	b, err := c.BacklogWithPods(ctx)
	if err != nil {
		return nil, err
	}
	f := &forecast{}
	if f.Forecast, err = b.Forecast(ctx, c.Client, entries); err != nil {
		return nil, err
	}
	nodes, err := queues.ReadNodes(ctx, c.Client)
	for _, m := range b.Spec.Mismatches(nodes) {
		f.Notes += status.Mismatch(m) + "\n"
	}
	return f, err
}

// queues finds the GPUs that no quota counts. They are no fault, as a platform may mean to leave a namespace out.
func (d *diagnosis) queues(ctx context.Context) error {
	if len(d.view.Renderer.Config.Queues) == 0 {
		return nil
	}
	edited, err := queues.ReadWorkloads(ctx, d.Kube, (*queues.Workload).RunsEdited)
	if err != nil {
		return err
	}
	for _, w := range edited {
		d.EditedJobs = append(d.EditedJobs, w.Job().String())
	}
	spec := d.App().QueueSpec(d.view.Renderer.Config)
	kinds, err := jobs.Kinds(d.Registry)
	seen, outside := map[types.UID]bool{}, map[string]int64{}
	for _, kind := range kinds {
		err = cmp.Or(err, kind.EachPod(ctx, d.Kube, "", "", func(pod *corev1.Pod) error {
			isCounted := pod.Labels[queues.PodSetLabel] != "" || spec.QueueOf(pod.Namespace, false) != nil
			isLive := pod.Spec.NodeName != "" && !kube.Ended(pod.Status.Phase)
			if gpus := gpu.OfPod(&pod.Spec).Whole; gpus > 0 && isLive && !isCounted && !seen[pod.UID] {
				seen[pod.UID] = true
				outside[pod.Namespace] += gpus
			}
			return nil
		}))
	}
	if len(outside) > 0 {
		d.OutsideQueues = outside
	}
	return err
}
