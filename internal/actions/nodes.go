package actions

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/training-operator/internal/input"
	"example.com/training-operator/internal/jobs"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/nodehealth"
	"example.com/training-operator/internal/queues"
	"example.com/training-operator/internal/runs/suspects"
)

// maxNamedSuspects bounds a message. The results have them all.
const maxNamedSuspects = 3

// nodes names the suspect ones.
func (d *diagnosis) nodes(ctx context.Context) error {
	cluster, err := openJobs(ctx, d.Session)
	if err != nil || !cluster.Config.AvoidBadNodes {
		return err
	}
	list, err := suspects.Read(ctx, cluster.Client, "", d.Now())
	if d.Suspects = list.All(); err != nil || len(d.Suspects) == 0 {
		return err
	}
	var messages []string
	for _, namespace := range slices.Sorted(maps.Keys(list.Excess)) {
		messages = append(messages, fmt.Sprintf("the jobs of namespace %s blame %d nodes and may avoid only %d, so the fault is probably not the nodes'",
			namespace, list.Excess[namespace], list.Limit))
	}
	messages = messages[:min(len(messages), maxNamedSuspects)]
	for _, suspect := range d.Suspects[:min(len(d.Suspects), maxNamedSuspects)] {
		messages = append(messages, fmt.Sprintf("node %s is suspect: %s", suspect.Node, suspect.Why()))
	}
	return fmt.Errorf("%s; once a node is repaired, run: %s", strings.Join(messages, "; "), cluster.ClearCommand(d.Suspects[0].Node))
}

type clearParams struct{ Nodes string }

type clearResult struct {
	Cleared []string `result:"cleared,yaml"`
}

// clearNodes has the manager forget what has spoken against some nodes so far.
func clearNodes(ctx context.Context, c *jobs.Cluster, p clearParams) (result clearResult, err error) {
	names := strings.FieldsFunc(strings.ToLower(p.Nodes), input.IsSeparator)
	if len(names) == 0 {
		return result, errors.New("no node is named; give nodes=NAME, as list-gpus or diagnose shows it")
	}
	nodes, err := queues.ReadNodes(ctx, c.Client)
	if err != nil {
		return result, err
	}
	var known []string
	for _, node := range nodes {
		known = append(known, node.Name)
	}
	for _, name := range names {
		if !slices.Contains(known, name) {
			return result, fmt.Errorf("there is no node %s, so none was cleared; list-gpus names the suspect ones", input.Quote(name))
		}
	}
	cleared := metav1.ObjectMeta{Annotations: map[string]string{nodehealth.ClearedAnnotation: c.Now().UTC().Format(time.RFC3339)}}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		if err := c.Client.PatchJob(ctx, kube.Node.Ref("", name), map[string]metav1.ObjectMeta{"metadata": cleared}); err != nil {
			return result, err
		}
		result.Cleared = append(result.Cleared, name)
	}
	return result, nil
}
