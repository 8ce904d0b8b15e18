package runs

import (
	"slices"
	"time"
)

// Day is the unit of the totals. Days are UTC's.
const Day = 24 * time.Hour

// A Group is what use can be told apart by, within a namespace.
type Group struct {
	Queue string `json:"queue,omitempty"`
	User  string `json:"user,omitempty"`
	Type  string `json:"type,omitempty"`
}

// Figures are what usage reports.
type Figures struct {
	GPUSeconds float64 `json:"gpuSeconds,omitempty"`
	// A job counts among Jobs when it is submitted, among Started when it first starts, and among Failures when it fails.
	Jobs     float64 `json:"jobs,omitempty"`
	Started  float64 `json:"started,omitempty"`
	Failures float64 `json:"failures,omitempty"`
	// WaitSeconds is the sum of the started jobs' waits, and LongestWait the most among them.
	WaitSeconds float64 `json:"waitSeconds,omitempty"`
	LongestWait float64 `json:"longestWait,omitempty"`
}

// Add counts in a part of other figures, which is from 0 to 1.
func (f *Figures) Add(other Figures, part float64) {
	f.GPUSeconds += part * other.GPUSeconds
	f.Jobs += part * other.Jobs
	f.Started += part * other.Started
	f.Failures += part * other.Failures
	f.WaitSeconds += part * other.WaitSeconds
	f.LongestWait = max(f.LongestWait, other.LongestWait)
}

// A Tally is a group's figures, spread evenly from one time until before another.
type Tally struct {
	Group   `json:",inline"`
	From    time.Time `json:"from"`
	To      time.Time `json:"to"`
	Figures `json:",inline"`
}

// Within returns how much of it falls into a period, from 0 to 1.
func (t Tally) Within(from, to time.Time) float64 {
	overlap := Earlier(t.To, to).Sub(Later(t.From, from))
	if overlap <= 0 {
		return 0
	}
	return float64(overlap) / float64(t.To.Sub(t.From))
}

// Tallies returns what the run adds to the totals by now.
func (r *Run) Tallies(now time.Time) (all []Tally) {
	s := &r.Status
	switch {
	case s.Dropped != nil:
		return s.Dropped.Tallies
	case s.PartOf != "":
		return nil
	}
	at := func(t time.Time, figures Figures) {
		all = append(all, Tally{Group{s.Queue, s.User, s.MainType()}, t, t.Add(time.Second), figures})
	}
	at(r.Spec.Submitted, Figures{Jobs: 1})
	if len(s.Attempts) > 0 {
		wait := max(s.Attempts[0].Start.Sub(r.Spec.Submitted).Seconds(), 0)
		at(s.Attempts[0].Start, Figures{Started: 1, WaitSeconds: wait, LongestWait: wait})
	}
	if s.State == "failed" {
		at(s.EndTime, Figures{Failures: 1})
	}
	for _, p := range s.Periods {
		all = append(all, Tally{Group{s.Queue, s.User, p.Type}, p.From, p.To, Figures{GPUSeconds: float64(p.GPUSeconds)}})
	}
	for gpuType, gpus := range s.Holding {
		if held := now.Sub(s.CountedUntil); held > 0 {
			all = append(all, Tally{Group{s.Queue, s.User, gpuType}, s.CountedUntil, now, Figures{GPUSeconds: float64(gpus) * held.Seconds()}})
		}
	}
	return all
}

// Dropped sums up runs of one namespace that ended on one day, and were deleted to keep the history within its bound.
type Dropped struct {
	Runs int `json:"runs"`
	// LastSubmitted is of the latest among them. An earlier job that has finished gets no new run.
	LastSubmitted time.Time `json:"lastSubmitted"`
	// Tallies has one for each group and day.
	Tallies []Tally `json:"tallies,omitempty"`
	// Pending names the runs that are counted here, and may not have been deleted yet.
	Pending []string `json:"pending,omitempty"`
}

// Add counts a closed run in, unless it is already.
func (d *Dropped) Add(run *Run) {
	if slices.Contains(d.Pending, run.Name) {
		return
	}
	d.Runs++
	d.LastSubmitted = Later(d.LastSubmitted, run.Spec.Submitted)
	d.Pending = append(d.Pending, run.Name)
	for _, t := range run.Tallies(run.Status.EndTime) {
		for day := t.From.Truncate(Day); day.Before(t.To); day = day.Add(Day) {
			d.addDay(t, day)
		}
	}
}

func (d *Dropped) addDay(t Tally, day time.Time) {
	from, to := Later(t.From, day), Earlier(t.To, day.Add(Day))
	i := slices.IndexFunc(d.Tallies, func(sum Tally) bool { return sum.Group == t.Group && sum.From.Truncate(Day).Equal(day) })
	if i < 0 {
		i = len(d.Tallies)
		d.Tallies = append(d.Tallies, Tally{Group: t.Group, From: from, To: to})
	}
	sum := &d.Tallies[i]
	sum.From = Earlier(sum.From, from)
	sum.To = Later(sum.To, to)
	sum.Add(t.Figures, t.Within(from, to))
}
