package kube

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
)

// PodLog returns the last lines of a container's log, or of its previous run's.
func (c *Client) PodLog(ctx context.Context, pod Ref, container string, previous bool, lines int) (string, error) {
	return c.log(ctx, pod, logQuery(container, previous, lines))
}

func logQuery(container string, previous bool, lines int) url.Values {
	return url.Values{"container": {container}, "previous": {strconv.FormatBool(previous)}, "tailLines": {strconv.Itoa(lines)}, "limitBytes": {"262144"}}
}

func (c *Client) log(ctx context.Context, pod Ref, query url.Values) (string, error) {
	body, err := c.do(ctx, request{action: "read the log of " + pod.String(), method: http.MethodGet, path: pod.path() + "/log", query: query})
	return string(body), err
}

// LogEndsWith reports whether a log is the one that a termination message was cut from.
func LogEndsWith(log, message string) bool {
	message = strings.TrimSpace(message)
	return log != "" && strings.Contains(log, message[strings.LastIndex(message, "\n")+1:])
}

// ErrEmptyLog says that a container has printed nothing, or nothing since its log was rotated.
var ErrEmptyLog = errors.New("the log is empty")

// LastLogTime returns when a container last printed a line.
func (c *Client) LastLogTime(ctx context.Context, pod Ref, container string) (time.Time, error) {
	line, err := c.log(ctx, pod, url.Values{"container": {container}, "tailLines": {"1"}, "timestamps": {"true"}, "limitBytes": {"64"}})
	if err != nil {
		return time.Time{}, err
	}
	if line == "" {
		return time.Time{}, ErrEmptyLog
	}
	stamp, _, _ := strings.Cut(line, " ")
	return time.Parse(time.RFC3339Nano, stamp)
}
