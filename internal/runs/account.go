package runs

import (
	"maps"
	"slices"
	"time"
)

// UnknownType is that of the GPUs of a node without the label for types.
const UnknownType = "unknown"

// An Account is a job's use of GPUs. It changes only when a pod comes or goes, so a job that just runs costs no write.
type Account struct {
	// GPUSeconds are those until CountedUntil. Since then the job has held Holding, which is by type.
	GPUSeconds       int64            `json:"gpuSeconds"`
	GPUSecondsByType map[string]int64 `json:"gpuSecondsByType,omitempty"`
	CountedUntil     time.Time        `json:"countedUntil,omitzero"`
	Holding          map[string]int64 `json:"holding,omitempty"`
	// Periods say when that was, in order.
	Periods []Period `json:"periods,omitempty"`
}

// A Period is one in which the use of a type counts as even.
type Period struct {
	Type       string    `json:"type"`
	From       time.Time `json:"from"`
	To         time.Time `json:"to"`
	GPUSeconds int64     `json:"gpuSeconds"`
}

// A Hold is one pod's on its GPUs. To is zero while it lasts.
type Hold struct {
	Type     string
	GPUs     int64
	From, To time.Time
}

// Advance counts up to the last start or end among the holds. They must be all that have lasted beyond CountedUntil.
func (a *Account) Advance(holds []Hold) {
	until := a.CountedUntil
	for _, h := range holds {
		until = Later(until, Later(h.From, h.To))
	}
	a.Holding = nil
	var periods []Period
	for _, h := range holds {
		// A job that ends at once still counts under its type.
		a.GPUSecondsByType = added(a.GPUSecondsByType, h.Type, 0)
		if h.To.IsZero() {
			a.Holding = added(a.Holding, h.Type, h.GPUs)
			h.To = until
		}
		if from := Later(h.From, a.CountedUntil); h.To.After(from) {
			periods = append(periods, Period{h.Type, from, h.To, h.GPUs * int64(h.To.Sub(from)/time.Second)})
		}
	}
	slices.SortStableFunc(periods, func(a, b Period) int { return a.From.Compare(b.From) })
	for _, p := range periods {
		a.add(p)
	}
	a.CountedUntil = until
}

// Missing returns what the job held beyond these holds when it was last counted, as if that had lasted until end.
func (a *Account) Missing(holds []Hold, end time.Time) (missing []Hold) {
	left := maps.Clone(a.Holding)
	var total int64
	for _, gpus := range left {
		total += gpus
	}
	for _, h := range holds {
		if !h.From.After(a.CountedUntil) && (h.To.IsZero() || !h.To.Before(a.CountedUntil)) {
			left = added(left, h.Type, -h.GPUs)
			total -= h.GPUs
		}
	}
	// The total decides, since a node may have another type by now.
	for _, gpuType := range slices.Sorted(maps.Keys(left)) {
		if gpus := min(left[gpuType], total); gpus > 0 {
			missing = append(missing, Hold{gpuType, gpus, a.CountedUntil, Later(end, a.CountedUntil)})
			total -= gpus
		}
	}
	return missing
}

func added(amounts map[string]int64, key string, amount int64) map[string]int64 {
	if amounts == nil {
		amounts = map[string]int64{}
	}
	amounts[key] += amount
	return amounts
}

const (
	maxPeriods = 16
	// blur is how far apart the pods of one start or stop may be.
	blur = time.Minute
)

func (a *Account) add(p Period) {
	a.GPUSeconds += p.GPUSeconds
	a.GPUSecondsByType = added(a.GPUSecondsByType, p.Type, p.GPUSeconds)
	a.Periods = append(a.Periods, p)
	for a.joinClosest() {
	}
}

// joinClosest makes one of two periods of a type if little is lost by that, or there are too many.
func (a *Account) joinClosest() (joined bool) {
	first, second := -1, -1
	var least time.Duration
	previous := map[string]int{}
	for j, q := range a.Periods {
		if i, known := previous[q.Type]; known {
			p := a.Periods[i]
			// This is the time in which the use would be shown wrongly.
			beforeSecond, afterEither := q.From.Sub(p.From), q.To.Sub(p.To).Abs()
			loss := beforeSecond + afterEither
			if !q.From.Before(p.To) {
				loss = min(beforeSecond, afterEither)
			}
			if first < 0 || loss < least {
				first, second, least = i, j, loss
			}
		}
		previous[q.Type] = j
	}
	if first < 0 || least > blur && len(a.Periods) <= maxPeriods {
		return false
	}
	a.Periods[first].To = Later(a.Periods[first].To, a.Periods[second].To)
	a.Periods[first].GPUSeconds += a.Periods[second].GPUSeconds
	a.Periods = slices.Delete(a.Periods, second, second+1)
	return true
}

// MainType is the one that it has used most. It is empty if there is none.
func (a *Account) MainType() (main string) {
	amounts := a.GPUSecondsByType
	for _, gpuType := range slices.Sorted(maps.Keys(amounts)) {
		if main == "" || amounts[gpuType] > amounts[main] {
			main = gpuType
		}
	}
	return main
}
