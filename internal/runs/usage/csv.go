package usage

import (
	"encoding/csv"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

func toCSV(by []string, rows []Row) string {
	records := [][]string{append(slices.Clone(by), "gpu-hours", "jobs", "failures", "mean-wait-seconds", "longest-wait-seconds")}
	for _, row := range rows {
		var record []string
		for _, grouping := range by {
			record = append(record, asText(row.of(grouping)))
		}
		records = append(records, append(record, row.GPUHours.String(), fmt.Sprint(row.Jobs), fmt.Sprint(row.Failures), fmt.Sprint(row.MeanWait), fmt.Sprint(row.LongestWait)))
	}
	var text strings.Builder
	// A Builder takes any write.
	_ = csv.NewWriter(&text).WriteAll(records)
	return text.String()
}

var (
	startsAsText = regexp.MustCompile(`^(\pL|\(\pL)`)
	// A spreadsheet takes these for a truth value or a date.
	valueWords = regexp.MustCompile(`(?i)^(true|false|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[-./ ]?\d[-./ \d]*)$`)
	// Where the separator is a semicolon, such a name would end its cell and start a formula in the next.
	innerFormula = regexp.MustCompile(`;([ "]*[=+@-])`)
)

// asText puts an apostrophe before a name that a spreadsheet would take for a formula, a number or a date.
func asText(name string) string {
	name = strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, name)
	name = innerFormula.ReplaceAllString(name, ";'$1")
	if !startsAsText.MatchString(name) || valueWords.MatchString(name) {
		return "'" + name
	}
	return name
}
