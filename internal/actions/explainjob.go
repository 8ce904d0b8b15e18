package actions

import (
	"context"
	"fmt"

	"training-operator/internal/jobs"
	"training-operator/internal/juju"
)

func explainJob(ctx context.Context, c *jobs.Cluster, f jobs.Filter, results juju.Results) error {
	x, err := c.Explain(ctx, f)
	if err != nil {
		return err
	}
	results["job"] = x.String()
	results["restarts"] = fmt.Sprint(x.Restarts)
	if left, limited := x.RestartsLeft(); limited {
		results["restarts-left"] = fmt.Sprint(left)
	}
	setExplanation(results, "", c, x)
	return nil
}

func setExplanation(results juju.Results, prefix string, c *jobs.Cluster, x *jobs.Explanation) {
	results[prefix+"state"], results[prefix+"cause"] = string(x.State), string(x.Cause)
	results[prefix+"summary"], results[prefix+"remedy"] = x.Summary, x.Remedy
	setIfAny(results, prefix+"log", x.Log)
	setIfAny(results, prefix+"log-of", x.LogOf)
	results[prefix+"pod-count"] = fmt.Sprint(x.PodCount)
	setRows(results, prefix+"pods", x.Pods, func(p jobs.Pod) string {
		return fmt.Sprintf("name: %q, status: %q, restarts: %d, node: %q", p.Name, p.Status, p.Restarts, p.Node)
	})
	setRows(results, prefix+"warnings", x.Warnings, func(w jobs.Warning) string {
		return fmt.Sprintf("age: %s, object: %q, reason: %q, message: %q", age(c, w.Time), w.Object, w.Reason, w.Message)
	})
}
