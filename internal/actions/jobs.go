package actions

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"training-operator/internal/jobs"
	"training-operator/internal/juju"
)

// jobActions run on any unit: what they write is the user's to decide, not the leader's.
var jobActions = map[string]action{
	"convert-job":  jobAction(convertJob),
	"explain-job":  jobAction(explainJob),
	"list-jobs":    jobAction(listJobs),
	"prune-jobs":   jobAction(changeJobs("deleted", (*jobs.Cluster).Prune)),
	"resume-jobs":  jobAction(changeJobs("resumed", (*jobs.Cluster).Resume)),
	"smoke-test":   jobAction(smokeTest),
	"suspend-jobs": jobAction(changeJobs("suspended", (*jobs.Cluster).Suspend)),
}

type listParams struct {
	jobs.Filter
	Limit int
}

func listJobs(ctx context.Context, c *jobs.Cluster, p listParams, results juju.Results) error {
	// Each page is garbage at once, so collecting early costs little and keeps the peak low.
	defer debug.SetGCPercent(debug.SetGCPercent(30))
	census, err := c.TakeCensus(ctx, p.Filter, p.Limit)
	if err != nil {
		return err
	}
	results["total"], results["stuck"] = fmt.Sprint(census.Jobs), fmt.Sprint(census.Stuck)
	results["gpus"], results["gpus-in-use"] = fmt.Sprint(census.GPUs), fmt.Sprint(census.GPUsInUse)
	setCounts(results, "by-kind", census.ByKind)
	setCounts(results, "by-state", census.ByState)
	setCounts(results, "by-reason", census.ByCause)
	setIfAny(results, "message", census.Message)

	namespaces := slices.SortedFunc(maps.Keys(census.ByNamespace), func(a, b string) int {
		return cmp.Or(census.ByNamespace[b].Jobs-census.ByNamespace[a].Jobs, strings.Compare(a, b))
	})
	setRows(results, "by-namespace", namespaces, func(name string) string {
		t := census.ByNamespace[name]
		return fmt.Sprintf("namespace: %q, jobs: %d, running: %d, stuck: %d, gpus: %d, gpus-in-use: %d", name, t.Jobs, t.Running, t.Stuck, t.GPUs, t.GPUsInUse)
	})
	results["shown"] = fmt.Sprint(setRows(results, "jobs", census.Newest, func(j jobs.Job) string {
		row := fmt.Sprintf("%s, state: %s, age: %s", identify(j), j.State, age(c, j.Created))
		if j.GPUs > 0 {
			row += fmt.Sprintf(", gpus: %d", j.GPUs)
		}
		if j.Restarts > 0 {
			row += fmt.Sprintf(", restarts: %d", j.Restarts)
		}
		if j.Stuck() || j.State == jobs.Failed {
			row += ", reason: " + string(j.Cause)
		}
		return row
	}))
	return nil
}

type changeParams struct {
	jobs.Filter
	DryRun bool `json:"dry-run"`
}

// changeJobs reports on an action that changes jobs. done says what it does to them.
func changeJobs(
	done string, change func(*jobs.Cluster, context.Context, jobs.Filter, bool) (*jobs.Report, error),
) func(context.Context, *jobs.Cluster, changeParams, juju.Results) error {
	return func(ctx context.Context, c *jobs.Cluster, p changeParams, results juju.Results) error {
		report, err := change(c, ctx, p.Filter, p.DryRun)
		if report == nil {
			return err
		}
		results["dry-run"], results["count"] = fmt.Sprint(p.DryRun), fmt.Sprint(report.Changed.Count)
		setRows(results, "jobs", report.Changed.Rows, explainRow)
		setTally(results, "skipped", report.Skipped)
		setTally(results, "failed", report.Failed)
		summary := fmt.Sprintf("%d %s", report.Changed.Count, done)
		if p.DryRun && report.Changed.Count > 0 {
			summary = fmt.Sprintf("nothing has changed yet; with dry-run=false, %d would be %s", report.Changed.Count, done)
		}
		results["message"] = cmp.Or(report.Message, summary)
		return err
	}
}

func identify(j jobs.Job) string {
	return fmt.Sprintf("kind: %s, namespace: %q, name: %q", j.Kind.Option, j.Namespace, j.Name)
}

func age(c *jobs.Cluster, since time.Time) string {
	return duration.HumanDuration(max(0, c.Now().Sub(since)))
}

func explainRow(r jobs.Row) string {
	if r.Why == "" {
		return identify(r.Job)
	}
	return fmt.Sprintf("%s, why: %q", identify(r.Job), r.Why)
}

// setRows stores a YAML list with a line for each item, and returns how many
// fit. Whole rows are left out rather than have the list cut inside one.
func setRows[T any](results juju.Results, key string, items []T, fields func(T) string) (shown int) {
	var rows strings.Builder
	for _, item := range items {
		row := "- {" + fields(item) + "}\n"
		if rows.Len()+len(row) > juju.MaxValue {
			break
		}
		rows.WriteString(row)
		shown++
	}
	results[key] = cmp.Or(rows.String(), "[]")
	return shown
}

func setTally(results juju.Results, key string, tally jobs.Tally) {
	if results[key+".count"] = fmt.Sprint(tally.Count); tally.Count > 0 {
		setRows(results, key+".jobs", tally.Rows, explainRow)
	}
}

func setCounts[K ~string](results juju.Results, key string, counts map[K]int) {
	for name, count := range counts {
		results[key+"."+string(name)] = fmt.Sprint(count)
	}
}

func setIfAny(results juju.Results, key, value string) {
	if value != "" {
		results[key] = value
	}
}
