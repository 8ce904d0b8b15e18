package usage

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"example.com/training-operator/internal/input"
)

// Params are the action's, as a user types them.
type Params struct{ Since, Until, By, Format string }

// groupings are the values of By.
var groupings = []string{"queue", "namespace", "user", "type"}

type query struct {
	from, to time.Time
	by       []string
	csv      bool
}

func (p Params) parse(now time.Time) (q query, err error) {
	if q.from, err = parseTime("since", p.Since, now); err != nil {
		return q, err
	}
	if q.to, err = parseTime("until", p.Until, now); err != nil {
		return q, err
	}
	if q.from.IsZero() {
		q.from = now.Add(-defaultPeriod)
	}
	if q.to.IsZero() || q.to.After(now) {
		q.to = now
	}
	if !q.from.Before(q.to) {
		return q, fmt.Errorf("the period from %s until %s is empty; want since to be in the past, and before until", stamp(q.from), stamp(q.to))
	}
	if q.by, err = parseGroupings(p.By); err != nil {
		return q, err
	}
	format := strings.ToLower(strings.TrimSpace(p.Format))
	if format != "" && format != "yaml" && format != "csv" {
		return q, fmt.Errorf("invalid format %s; want yaml or csv", input.Quote(p.Format))
	}
	q.csv = format == "csv"
	return q, nil
}

const defaultPeriod = 7 * 24 * time.Hour

var (
	// A capital M may mean months.
	months = regexp.MustCompile(`\d ?M$`)
	weeks  = regexp.MustCompile(`(?i)^(\d{1,3}) ?w(eeks?)?$`)
)

// parseTime returns zero for nothing.
func parseTime(parameter, text string, now time.Time) (time.Time, error) {
	text = strings.TrimSpace(text)
	if text == "" {
		return time.Time{}, nil
	}
	if strings.EqualFold(text, "now") {
		return now, nil
	}
	for _, layout := range []string{time.DateOnly, "2006-01", time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04"} {
		if t, err := time.Parse(layout, strings.Replace(strings.ToUpper(text), " ", "T", 1)); err == nil && t.Year() > 1 {
			return t.UTC(), nil
		}
	}
	age, err := input.Duration(text)
	if count := weeks.FindStringSubmatch(text); count != nil {
		age, err = input.Duration(count[1] + "d")
		age *= 7
	}
	if err != nil || age == 0 || months.MatchString(text) {
		return time.Time{}, fmt.Errorf("invalid %s %s; want an age such as 7d or 12h, in w, d, h or m (minutes), or a time in UTC such as 2026-03-01 or 2026-03-01T08:00", parameter, input.Quote(text))
	}
	return now.Add(-age), nil
}

func parseGroupings(text string) (by []string, err error) {
	for _, word := range strings.FieldsFunc(text, input.IsSeparator) {
		grouping := strings.TrimSuffix(strings.ToLower(word), "s")
		if !slices.Contains(groupings, grouping) {
			return nil, fmt.Errorf("invalid by %s; want one of %s, or several separated by commas", input.Quote(word), strings.Join(groupings, ", "))
		}
		if !slices.Contains(by, grouping) {
			by = append(by, grouping)
		}
	}
	if by == nil {
		return []string{"namespace"}, nil
	}
	return by, nil
}

func stamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }
