package pebble

import (
	"regexp"
	"slices"
	"strings"
)

// serviceTag marks the controller's lines in the log of a container that Pebble runs.
const serviceTag = "[" + Name + "] "

// fatalLine starts the first line of a Go program's crash, which its stack or usage follows.
var fatalLine = regexp.MustCompile(`^(panic: |fatal error: |flag provided but not defined|invalid value .* for flag)`)

// killed is how Pebble reports the exit code of a service that got SIGKILL.
var killed = regexp.MustCompile(`ervice "` + Name + `" stopped unexpectedly with code 137`)

// StartedService reports whether a container's log shows that Pebble got as far as the controller.
func StartedService(log string) bool {
	return strings.Contains(log, serviceTag) || strings.Contains(log, `ervice "`+Name+`"`)
}

// CrashLine picks the line of a container's log that says why it ended.
func CrashLine(log string) string {
	lines := strings.Split(strings.TrimSpace(log), "\n")
	var own []string
	for _, line := range lines {
		if _, text, tagged := strings.Cut(line, serviceTag); tagged {
			own = append(own, text)
		}
	}
	if len(own) > 0 {
		lines = own
	}
	if i := slices.IndexFunc(lines, fatalLine.MatchString); i >= 0 {
		return lines[i]
	}
	// A process that is killed has no last word.
	if killed.MatchString(log) {
		return "it was killed with SIGKILL"
	}
	return lines[len(lines)-1]
}
