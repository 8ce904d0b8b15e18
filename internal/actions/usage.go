package actions

import (
	"context"
	"errors"
	"strings"

	"example.com/training-operator/internal/jobs"
	"example.com/training-operator/internal/jobs/explain"
	"example.com/training-operator/internal/juju"
	"example.com/training-operator/internal/runs/usage"
)

func reportUsage(ctx context.Context, c *jobs.Cluster, p usage.Params) (*usage.Report, error) {
	report, err := usage.Sum(ctx, c.Client, p, c.Now(), c.Config.RunRetention)
	if err != nil {
		return nil, err
	}
	// A table that lacks rows would be taken for the whole.
	if _, shown := rowsOf(report.Rows); shown < len(report.Rows) || len(report.CSV) > juju.MaxValue {
		return nil, errors.New("there are more groups than a result can hold; name fewer in by, take a shorter period, or use format=csv, which holds more")
	}
	recording, err := explain.IsRecording(ctx, c)
	if err == nil && !recording {
		report.Message = strings.TrimSpace("The manager is not running, so jobs count as it last saw them. " + report.Message)
	}
	return report, err
}
