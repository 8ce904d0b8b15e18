package usage

import (
	"encoding/csv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"example.com/training-operator/internal/runs"
	"example.com/training-operator/tests/fakeapi"
)

var now = time.Date(2026, 3, 10, 12, 0, 0, 0, time.UTC)

func TestPeriodsAsUsersTypeThem(t *testing.T) {
	const day = 24 * time.Hour
	for text, age := range map[string]time.Duration{
		"": 7 * day, " 30 Days ": 30 * day, "2w": 14 * day, "1d12h": 36 * time.Hour, "90m": 90 * time.Minute,
		"2026-03-09": 36 * time.Hour, "2026-03": 9*day + 12*time.Hour, "2026-03-10 08:00": 4 * time.Hour, "2026-03-10t08:00:00+02:00": 6 * time.Hour,
	} {
		q, err := Params{Since: text}.parse(now)
		require.NoError(t, err, text)
		assert.Equal(t, now.Add(-age), q.from, text)
	}
	q, err := Params{By: " Users, TYPE user", Format: " CSV", Until: "2030-01-01"}.parse(now)
	require.NoError(t, err)
	assert.Equal(t, query{now.Add(-7 * day), now, []string{"user", "type"}, true}, q)

	for want, p := range map[string]Params{
		`invalid since "last week"`:  {Since: "last week"},
		`invalid since "6M"`:         {Since: "6M"},
		`invalid since "30"`:         {Since: "30"},
		`invalid since "never"`:      {Since: "never"},
		`invalid until "2026-02-30"`: {Until: "2026-02-30"},
		`invalid until "03/04/2026"`: {Until: "03/04/2026"},
		"is empty":                   {Since: "1d", Until: "2d"},
		"2027-01-01T00:00:00Z until": {Since: "2027-01-01"},
		`invalid by "team"`:          {By: "queue,team"},
		`invalid format "xlsx"`:      {Format: "xlsx"},
	} {
		_, err := p.parse(now)
		assert.ErrorContains(t, err, want)
	}
}

func TestASpreadsheetTakesEveryNameAsText(t *testing.T) {
	for name, want := range map[string]string{
		"alice@example.com": "alice@example.com", "(none)": "(none)", `Doe, "J"`: `Doe, "J"`, "marketing": "marketing",
		"=1+1": "'=1+1", "+1": "'+1", "-a": "'-a", "@a": "'@a", "\t=a": "' =a", "a\n=b": "a =b", "a;=b": "a;'=b",
		"007": "'007", "1e5": "'1e5", "2026-03": "'2026-03", "(1)": "'(1)", "true": "'true", "sept-1": "'sept-1",
	} {
		records, err := csv.NewReader(strings.NewReader(toCSV([]string{"user"}, []Row{{Names{User: name}, Totals{GPUHours: 2e7}}}))).ReadAll()
		require.NoError(t, err)
		assert.Equal(t, []string{want, "20000000", "0", "0", "0", "0"}, records[1])
	}
}

func TestSums(t *testing.T) {
	server := fakeapi.New(t)
	ago := func(hours int) time.Time { return now.Add(-time.Duration(hours) * time.Hour) }
	put := func(namespace, name string, submitted int, status runs.Status, holds ...runs.Hold) *runs.Run {
		run := &runs.Run{Spec: runs.Job{Submitted: ago(submitted)}, Status: status}
		run.Namespace, run.Name = namespace, name
		run.Status.Advance(holds)
		for _, h := range holds {
			run.Status.Attempts = append(run.Status.Attempts, runs.Attempt{Start: h.From})
		}
		text, err := yaml.Marshal(run)
		require.NoError(t, err)
		server.Put(runs.Kind.Ref(namespace, name), string(text))
		return run
	}
	put("a", "running", 50, runs.Status{User: "ann", Queue: "q"}, runs.Hold{Type: "H100", GPUs: 8, From: ago(48)})
	put("a", "wrapped", 50, runs.Status{PartOf: "AppWrapper running"}, runs.Hold{Type: "H100", GPUs: 8, From: ago(48)})
	put("a", "waiting", 1, runs.Status{User: "bob", Queue: "q"})
	failed := put("b", "failed", 10, runs.Status{State: "failed", EndTime: ago(5)}, runs.Hold{Type: "L4", GPUs: 2, From: ago(9), To: ago(5)})
	sum := func(p Params) *Report {
		report, err := Sum(t.Context(), server.Client(), p, now, 30*24*time.Hour)
		require.NoError(t, err)
		return report
	}
	want := []Row{{Names{Namespace: "a"}, Totals{384, 2, 0, 7200, 7200}}, {Names{Namespace: "b"}, Totals{8, 1, 1, 3600, 3600}}}
	require.Equal(t, want, sum(Params{}).Rows)
	require.Equal(t, Totals{392, 3, 1, 5400, 7200}, sum(Params{}).Totals)
	require.Equal(t, "queue,user,type,gpu-hours,jobs,failures,mean-wait-seconds,longest-wait-seconds\nq,ann,H100,16,0,0,0,0\n(none),(unknown),L4,2,0,1,0,0\n",
		sum(Params{Since: "2026-03-10T06:00", Until: "2026-03-10T08:00", By: "queue,user,type", Format: "csv"}).CSV)
	require.Contains(t, sum(Params{Since: "31d"}).Message, "run-retention")

	// The manager was cut off between counting a run and deleting it.
	dropped := &runs.Dropped{}
	dropped.Add(failed)
	put("b", "dropped", 0, runs.Status{Dropped: dropped})
	require.Equal(t, want, sum(Params{}).Rows)
}
