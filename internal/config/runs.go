package config

import (
	"errors"
	"regexp"
	"strings"
	"time"

	"example.com/training-operator/internal/input"
)

const (
	retentionForm    = "a duration from 1m to 3650d, such as 30d or 12h"
	defaultRetention = 30 * 24 * time.Hour
	maxRetention     = 3650 * 24 * time.Hour
)

// Read as minutes, 6M would delete half a year's history.
var months = regexp.MustCompile(`\d *M\b`)

// retention is 0 for nothing.
func retention(text string) (time.Duration, error) {
	d, err := input.Duration(text)
	switch {
	case err != nil || strings.TrimFunc(text, input.IsSeparator) == "":
		return d, err
	case months.MatchString(text):
		return 0, errors.New("a capital M could mean months or minutes")
	case d == 0:
		return 0, errors.New("runs cannot be kept for ever")
	case d < time.Minute || d > maxRetention:
		return 0, errors.New(input.Quote(strings.TrimSpace(text)) + " is out of range")
	}
	return d, nil
}
