package config

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"example.com/training-operator/internal/input"
)

// This file reads the options that say what happens when a rank or a node fails.

const timeoutForm = "a duration such as 60s, 5m or 1h30m, or nothing for never"

// DefaultRestarts is that of job-restarts, and as many as upstream allows a lone container.
const DefaultRestarts = 6

// HangForm is that of hang-timeout, as an option and as a job's annotation.
const HangForm = "a duration of 10s or more, such as 45m or 1h30m, or 0 for never"

const leastHangTimeout = 10 * time.Second

var zeroDuration = regexp.MustCompile(`(?i)^(0+ ?[dhms]?|off|none|false)$`)

// HangTimeout is 0 for never.
func HangTimeout(text string) (time.Duration, error) {
	if zeroDuration.MatchString(strings.TrimFunc(text, input.IsSeparator)) {
		return 0, nil
	}
	timeout, err := input.Duration(text)
	if timeout > 0 && timeout < leastHangTimeout {
		return 0, errors.New(input.Quote(strings.TrimSpace(text)) + " is too short")
	}
	return timeout, err
}

// The values of a v1 job's cleanPodPolicy that the option may have.
const (
	CleanNone    = "None"
	CleanRunning = "Running"
)

func cleanPodPolicy(text string) (string, error) {
	text = strings.TrimFunc(text, input.IsSeparator)
	for _, policy := range []string{"", CleanNone, CleanRunning} {
		if strings.EqualFold(text, policy) {
			return policy, nil
		}
	}
	if strings.EqualFold(text, "All") {
		return "", errors.New("with All, every job would lose its logs")
	}
	return "", fmt.Errorf("%s is unknown", input.Quote(text))
}

// UsesKueue reports whether jobs may be queued.
func (c Config) UsesKueue() bool { return c.Kueue || len(c.Queues) > 0 }

// CleansRunningPods reports whether a finished v1 job that states no policy loses the pods that still run.
func (c Config) CleansRunningPods() bool {
	return c.CleanPodPolicy == CleanRunning || c.CleanPodPolicy == "" && c.UsesKueue()
}
