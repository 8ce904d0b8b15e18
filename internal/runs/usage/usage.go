// Package usage sums up the runs of a period, for the action of that name.
package usage

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/runs"
)

// A Report is the use in one period.
type Report struct {
	Since string `result:"since"`
	Until string `result:"until"`
	Totals
	// Rows have the most GPU-hours first. CSV takes their place if it was asked for.
	Rows []Row  `result:"rows,omitempty"`
	CSV  string `result:"csv,omitempty"`
	// Message says what the figures lack.
	Message string `result:"message,omitempty"`
}

// Totals are a group's figures, as they are shown.
type Totals struct {
	GPUHours    Hours `result:"gpu-hours" yaml:"gpu-hours"`
	Jobs        int64 `result:"jobs"`
	Failures    int64 `result:"failures"`
	MeanWait    int64 `result:"mean-wait-seconds" yaml:"mean-wait-seconds"`
	LongestWait int64 `result:"longest-wait-seconds" yaml:"longest-wait-seconds"`
}

// Hours are shown without an exponent.
type Hours float64

func (h Hours) String() string { return strconv.FormatFloat(float64(h), 'f', -1, 64) }

// A Row is one group. It has only the names that the groups are told apart by.
type Row struct {
	Names  `yaml:",inline"`
	Totals `yaml:",inline"`
}

// Names tell groups apart.
type Names struct {
	Queue     string `yaml:",omitempty"`
	Namespace string `yaml:",omitempty"`
	User      string `yaml:",omitempty"`
	Type      string `yaml:",omitempty"`
}

func (n Names) of(grouping string) string {
	return map[string]string{"queue": n.Queue, "namespace": n.Namespace, "user": n.User, "type": n.Type}[grouping]
}

// No queue, label or ServiceAccount can have these names.
const none, unknown = "(none)", "(unknown)"

func (q query) namesOf(namespace string, g runs.Group) (n Names) {
	for _, grouping := range q.by {
		switch grouping {
		case "queue":
			n.Queue = cmp.Or(g.Queue, none)
		case "namespace":
			n.Namespace = namespace
		case "user":
			n.User = cmp.Or(g.User, unknown)
		case "type":
			n.Type = cmp.Or(g.Type, none)
		}
	}
	return n
}

// Sum reads every run. retention is how long those are kept.
func Sum(ctx context.Context, client *kube.Client, p Params, now time.Time, retention time.Duration) (*Report, error) {
	// A job of this very second is in the period.
	now = runs.Second(now).Add(time.Second)
	q, err := p.parse(now)
	if err != nil {
		return nil, err
	}
	groups, err := q.read(ctx, client, now.Add(-time.Second))
	if err != nil {
		return nil, err
	}
	report := &Report{Since: stamp(q.from), Until: stamp(q.to)}
	var all runs.Figures
	for _, names := range slices.SortedFunc(maps.Keys(groups), func(a, b Names) int {
		return cmp.Or(cmp.Compare(groups[b].GPUSeconds, groups[a].GPUSeconds), strings.Compare(fmt.Sprint(a), fmt.Sprint(b)))
	}) {
		all.Add(*groups[names], 1)
		report.Rows = append(report.Rows, Row{names, totalsOf(*groups[names])})
	}
	report.Totals = totalsOf(all)
	if kept := now.Add(-retention); q.from.Before(kept) {
		report.Message = fmt.Sprintf("Jobs that ended before %s are not counted, as the option run-retention says.", stamp(kept))
	} else if len(groups) == 0 {
		report.Message = "No job was submitted or ran in that period."
	}
	if q.csv {
		report.CSV = toCSV(q.by, report.Rows)
		report.Rows = nil
	}
	return report, nil
}

func (q query) read(ctx context.Context, client *kube.Client, now time.Time) (map[Names]*runs.Figures, error) {
	type part struct {
		run     types.NamespacedName
		names   Names
		figures runs.Figures
	}
	var parts []part
	summed := sets.New[types.NamespacedName]()
	err := kube.Search(ctx, client, runs.Kind, kube.Selector{}, func(run *runs.Run) error {
		if run.Status.Dropped != nil {
			for _, name := range run.Status.Dropped.Pending {
				summed.Insert(types.NamespacedName{Namespace: run.Namespace, Name: name})
			}
		}
		for _, t := range run.Tallies(now) {
			share := t.Within(q.from, q.to)
			if share == 0 {
				continue
			}
			next := part{run: types.NamespacedName{Namespace: run.Namespace, Name: run.Name}, names: q.namesOf(run.Namespace, t.Group)}
			if last := len(parts) - 1; last < 0 || parts[last].run != next.run || parts[last].names != next.names {
				parts = append(parts, next)
			}
			parts[len(parts)-1].figures.Add(t.Figures, share)
		}
		return nil
	})
	groups := map[Names]*runs.Figures{}
	for _, p := range parts {
		if !summed.Has(p.run) {
			groups[p.names] = cmp.Or(groups[p.names], &runs.Figures{})
			groups[p.names].Add(p.figures, 1)
		}
	}
	return groups, err
}

func totalsOf(f runs.Figures) Totals {
	whole := func(x float64) int64 { return int64(math.Round(x)) }
	t := Totals{GPUHours: Hours(math.Round(f.GPUSeconds/3.6) / 1000), Jobs: whole(f.Jobs), Failures: whole(f.Failures), LongestWait: whole(f.LongestWait)}
	if f.Started > 0 {
		t.MeanWait = whole(f.WaitSeconds / f.Started)
	}
	return t
}
