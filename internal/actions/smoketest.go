package actions

import (
	"context"
	"fmt"
	"strings"
	"time"

	"training-operator/internal/jobs"
	"training-operator/internal/juju"
)

func smokeTest(ctx context.Context, c *jobs.Cluster, options jobs.SmokeOptions, results juju.Results) error {
	all, err := c.SmokeTest(ctx, options)
	if err != nil {
		return err
	}
	var failed []string
	var first error
	for _, r := range all {
		if r.Err == nil {
			continue
		}
		prefix := "failures." + r.Kind.Option + "."
		if results[prefix+"error"] = r.Err.Error(); r.Explanation != nil {
			setExplanation(results, prefix, c, r.Explanation)
		}
		if failed = append(failed, r.Kind.Option); first == nil {
			first = r.Err
		}
	}
	results["passed"], results["failed"] = fmt.Sprint(len(all)-len(failed)), fmt.Sprint(len(failed))
	setRows(results, "jobs", all, func(r jobs.SmokeResult) string {
		return fmt.Sprintf("kind: %s, namespace: %q, passed: %t", r.Kind.Option, r.Namespace, r.Err == nil) +
			seconds("admitted", r.Admitted) + seconds("scheduled", r.Scheduled) + seconds("succeeded", r.Succeeded)
	})
	if first != nil {
		// It is about a job, so it must not be reworded as a fault of the charm's.
		return fmt.Errorf("the smoke test failed for %s: %s", strings.Join(failed, ", "), first.Error())
	}
	return nil
}

func seconds(field string, d time.Duration) string {
	if d == 0 {
		return ""
	}
	return fmt.Sprintf(", %s: %.1fs", field, d.Seconds())
}
