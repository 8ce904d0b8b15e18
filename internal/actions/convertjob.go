package actions

import (
	"context"
	"fmt"
	"strings"

	"training-operator/internal/jobs"
	"training-operator/internal/juju"
)

func convertJob(ctx context.Context, c *jobs.Cluster, f jobs.Filter, results juju.Results) error {
	if strings.TrimSpace(f.Name) == "" {
		return surveyJobs(ctx, c, f, results)
	}
	converted, err := c.Convert(ctx, f)
	if err != nil {
		return err
	}
	manifest, err := converted.Manifest()
	switch {
	case err != nil:
		return err
	case len(manifest) > juju.MaxValue:
		return fmt.Errorf("the TrainJob for %s is too large for a result; move its scripts and data to a ConfigMap", converted.Job)
	case manifest != "":
		results["manifest"], results["checked"] = manifest, fmt.Sprint(converted.Unchecked == "" && converted.Obstacle == "")
		setIfAny(results, "message", converted.Unchecked)
		setIfAny(results, "notes", strings.Join(converted.Notes, "\n"))
		shown := setRows(results, "not-converted", converted.Losses, func(l jobs.Loss) string { return fmt.Sprintf("field: %q, why: %q", l.Field, l.Why) })
		if shown < len(converted.Losses) {
			return fmt.Errorf("%s loses %d fields, more than a result can list; convert it by hand", converted.Job, len(converted.Losses))
		}
	}
	if converted.Obstacle != "" {
		return fmt.Errorf("%s does not convert: %s", converted.Job, converted.Obstacle)
	}
	return nil
}

func surveyJobs(ctx context.Context, c *jobs.Cluster, f jobs.Filter, results juju.Results) error {
	survey, err := c.Survey(ctx, f)
	if err != nil {
		return err
	}
	results["total"] = fmt.Sprint(survey.Whole.Count + survey.Partial.Count + survey.Blocked.Count)
	results["unchecked"] = fmt.Sprint(survey.Unchecked)
	setTally(results, "whole", survey.Whole)
	setTally(results, "partial", survey.Partial)
	setTally(results, "blocked", survey.Blocked)
	setIfAny(results, "message", survey.Message)
	return nil
}
