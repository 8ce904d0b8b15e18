package runs

import (
	"encoding/json"
	"io/fs"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/yaml"

	"example.com/training-operator/internal/kube"
	"example.com/training-operator/manifests"
)

var noon = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

func after(seconds int) time.Time { return noon.Add(time.Duration(seconds) * time.Second) }

// seenAt returns the holds as a manager sees them at a time. It has forgotten those that it has counted whole.
func seenAt(all []Hold, now, counted time.Time) (seen []Hold) {
	for _, h := range all {
		if h.To.After(now) {
			h.To = time.Time{}
		}
		if !h.From.After(now) && (h.To.IsZero() || h.To.After(counted)) {
			seen = append(seen, h)
		}
	}
	return seen
}

func TestTheAccountIsExactWheneverItIsAdvanced(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		var all []Hold
		want := map[string]int64{}
		for range 1 + random.IntN(60) {
			from, length := random.IntN(90000), 1+random.IntN(9000)
			h := Hold{[]string{"H100", "L4"}[random.IntN(2)], 1 + random.Int64N(8), after(from), after(from + length)}
			all = append(all, h)
			want[h.Type] += h.GPUs * int64(length)
		}
		var a Account
		for second := 0; second < 110000; second += 1 + random.IntN(5000) {
			holds := seenAt(all, after(second), a.CountedUntil)
			a.Advance(holds)
			once, _ := json.Marshal(a)
			a.Advance(holds)
			twice, _ := json.Marshal(a)
			require.Equal(t, string(once), string(twice), "a second look changes nothing")
		}
		require.Equal(t, want, a.GPUSecondsByType)
		require.Equal(t, want["H100"]+want["L4"], a.GPUSeconds)
		require.Empty(t, a.Holding)
		require.LessOrEqual(t, len(a.Periods), maxPeriods)
		for _, p := range a.Periods {
			want[p.Type] -= p.GPUSeconds
		}
		require.Zero(t, want["H100"]|want["L4"])
	}
}

func TestAPauseIsNoUse(t *testing.T) {
	var a Account
	a.Advance([]Hold{{"H100", 8, noon, after(3600)}, {"H100", 8, after(2), after(3601)}, {"H100", 8, after(90000), after(93600)}})
	require.Equal(t, []Period{{"H100", noon, after(3601), 8 * 7199}, {"H100", after(90000), after(93600), 8 * 3600}}, a.Periods)
}

func TestPodsThatWentUnseen(t *testing.T) {
	var a Account
	a.Advance([]Hold{{"H100", 8, noon, time.Time{}}, {"H100", 8, noon, time.Time{}}})
	left := []Hold{{"H100", 8, noon, time.Time{}}}
	require.Empty(t, a.Missing(append(left, Hold{"relabelled", 8, noon, time.Time{}}), after(100)))
	a.Advance(append(left, a.Missing(left, after(100))...))
	require.EqualValues(t, 1600, a.GPUSeconds)
	require.Equal(t, map[string]int64{"H100": 8}, a.Holding)
}

func TestDroppedRunsCountOnTheirDays(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	var sum Dropped
	var kept []Tally
	for i := range 300 {
		run := &Run{Spec: Job{Submitted: after(random.IntN(300000))}}
		run.Name = Name("job", "uid") + strings.Repeat("x", i)
		start := run.Spec.Submitted.Add(time.Duration(random.IntN(5000)) * time.Second)
		end := start.Add(time.Duration(1+random.IntN(200000)) * time.Second)
		run.Status = Status{State: []string{"failed", "succeeded"}[i%2], User: []string{"a", "b"}[random.IntN(2)], EndTime: end, Attempts: []Attempt{{Start: start}}}
		run.Status.Advance([]Hold{{"H100", 8, start, end}})
		kept = append(kept, run.Tallies(end)...)
		sum.Add(run)
		sum.Add(run)
	}
	require.Equal(t, 300, sum.Runs)
	require.Less(t, len(sum.Tallies), 20)
	for day := noon.Truncate(Day); day.Before(after(600000)); day = day.Add(Day) {
		total := func(all []Tally) (f Figures) {
			for _, tally := range all {
				f.Add(tally.Figures, tally.Within(day, day.Add(Day)))
			}
			return f
		}
		want, got := total(kept), total(sum.Tallies)
		require.InDelta(t, want.GPUSeconds, got.GPUSeconds, 0.01)
		require.Equal(t, []float64{want.Jobs, want.Started, want.Failures, want.WaitSeconds}, []float64{got.Jobs, got.Started, got.Failures, got.WaitSeconds})
	}
}

func TestNames(t *testing.T) {
	for _, job := range []string{"a", strings.Repeat("a", 253), strings.Repeat("a", 243) + ".b"} {
		require.Empty(t, validation.IsDNS1123Subdomain(Name(job, "1")))
		require.NotEqual(t, Name(job, "1"), Name(job, "2"))
		require.Contains(t, Name(job, "1"), job[:min(len(job), 243)])
	}
}

// The API server would refuse a run with a field that the CRD lacks.
func TestTheCRDHasEveryField(t *testing.T) {
	text, err := fs.ReadFile(manifests.Files, "manager/crd.yaml")
	require.NoError(t, err)
	var crd map[string]any
	require.NoError(t, yaml.Unmarshal(text, &crd))
	var check func(path string, of reflect.Type, schema map[string]any)
	check = func(path string, of reflect.Type, schema map[string]any) {
		require.NotNil(t, schema, path)
		switch {
		case of.Kind() == reflect.Pointer:
			check(path, of.Elem(), schema)
		case of.Kind() == reflect.Slice:
			check(path, of.Elem(), kube.Field[map[string]any](schema, "items"))
		case of.Kind() == reflect.Struct && of.PkgPath() == reflect.TypeFor[Run]().PkgPath():
			for field := range of.Fields() {
				if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name == "" {
					check(path, field.Type, schema)
				} else {
					check(path+"."+name, field.Type, kube.Field[map[string]any](schema, "properties", name))
				}
			}
		}
	}
	check("", reflect.TypeFor[Run](), kube.Field[map[string]any](kube.Items(crd, "spec", "versions")[0], "schema", "openAPIV3Schema"))
}
