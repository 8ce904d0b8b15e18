package history

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/manager/control"
	"example.com/training-operator/internal/runs"
)

// This file finds out when a job last logged. It reads the time of one line, of as few ranks as it takes,
// and only when the job could be silent by then. So a job that logs costs one small request in each period.

const (
	// listenPause is how often a silent job is looked at, and one whose log cannot be read.
	listenPause = 30 * time.Second
	// pausePerJob makes that longer where thousands of jobs run, since all of them may be silent.
	pausePerJob = 50 * time.Millisecond
	// listenPatience is for one kubelet's answer.
	listenPatience = 5 * time.Second
)

// A listener has what is known of each running job's logs. A new leader starts afresh.
type listener struct {
	env *control.Env

	mu sync.Mutex
	// changed has the job's run looked at. It is set before any job is asked about.
	changed func(jobKey)
	queue   control.Queue
	byJob   map[jobKey]*hearing
}

// A hearing is of one start of a job.
type hearing struct {
	question
	// heard is the time of the latest line that is known, or else the start.
	heard time.Time
	// checked is when all logs were last read without a later line. It is zero if that has failed since.
	checked time.Time
	// answered is set once the logs have been asked for, and speaker is the last log that had a line.
	answered bool
	speaker  stream
	next     time.Time
}

// A question is whether some logs have been silent for one of two periods, of which timeout may be 0.
type question struct {
	streams         []stream
	started         time.Time
	period, timeout time.Duration
}

type stream struct {
	pod       kube.Ref
	uid       types.UID
	container string
}

func streamsOf(j *job, pods []*pod) (streams []stream) {
	for _, p := range pods {
		// Without a main container's name, any may be the one that logs.
		main := mainContainer(j, p)
		isKnown := main == j.Kind.Container || j.Kind.JobSet && main == "node"
		for _, c := range p.Status.ContainerStatuses {
			if p.isLive() && c.State.Running != nil && (c.Name == main || !isKnown) {
				streams = append(streams, stream{kube.Pod.Ref(p.Namespace, p.Name), p.UID, c.Name})
			}
		}
	}
	return streams
}

func mainContainer(j *job, p *pod) string {
	main := "node"
	if j != nil && j.Kind.Container != "" {
		main = j.Kind.Container
	}
	containers := p.Spec.Containers
	if len(containers) == 0 {
		return ""
	}
	return containers[max(slices.IndexFunc(containers, func(c corev1.Container) bool { return c.Name == main }), 0)].Name
}

func (l *listener) reconciler() control.Reconciler {
	return control.Reconciler{Name: "silence", Workers: 8, Reconcile: l.reconcile, Watch: func(_ context.Context, queue control.Queue) {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.queue = queue
		for key := range l.byJob {
			queue.Add(string(key))
		}
	}}
}

func (l *listener) notify(changed func(jobKey)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.changed = changed
}

// forget is for a job that does not run.
func (l *listener) forget(key jobKey) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.byJob, key)
}

// ask returns since when a job is known to have been silent, and for how long. The time is zero if that is under its period.
// answered is false while the logs of a job that is old enough have yet to be read.
func (l *listener) ask(key jobKey, q question) (since time.Time, lasted time.Duration, answered bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	h := l.byJob[key]
	if h == nil || !h.started.Equal(q.started) {
		h = &hearing{heard: q.started}
		l.byJob[key] = h
	}
	if h.period != q.period || h.timeout != q.timeout {
		// A first look halfway tells a log that is rotated later from one that was always empty.
		h.next = h.heard.Add(q.period / 2)
		if l.queue != nil {
			l.queue.Add(string(key))
		}
	}
	h.question = q
	answered = h.answered || l.env.Clock.Since(q.started) < q.period
	if lasted = h.checked.Sub(h.heard); h.checked.IsZero() || lasted < q.period {
		return time.Time{}, 0, answered
	}
	return runs.Second(h.heard), lasted, answered
}

func (l *listener) reconcile(ctx context.Context, text string) (time.Time, error) {
	key, now := jobKey(text), l.env.Clock.Now()
	l.mu.Lock()
	stored := l.byJob[key]
	var h hearing
	if stored != nil {
		h = *stored
	}
	l.mu.Unlock()
	if stored == nil || h.next.After(now) {
		return h.next, nil
	}
	wasSilent := h.checked.Sub(h.heard) >= h.period
	isFirst := !h.answered
	l.listen(ctx, &h, now)

	l.mu.Lock()
	defer l.mu.Unlock()
	h.question = stored.question
	h.next = h.nextLook(now, len(l.byJob))
	*stored = h
	if wasSilent || h.checked.Sub(h.heard) >= h.period || isFirst && now.Sub(h.started) >= h.period {
		l.changed(key)
	}
	return h.next, nil
}

func (h *hearing) nextLook(now time.Time, jobs int) time.Time {
	if due := h.heard.Add(h.period); due.After(now) {
		return due
	}
	next := now.Add(max(listenPause, time.Duration(jobs)*pausePerJob))
	if h.timeout == 0 {
		return next
	}
	if due := h.heard.Add(h.timeout); due.After(now) {
		return kube.Earlier(next, due)
	}
	return now.Add(listenPause)
}

// listen reads the last speaker first, and stops at a line that is recent enough to put off the next look.
func (l *listener) listen(ctx context.Context, h *hearing, now time.Time) {
	streams := slices.Clone(h.streams)
	if i := slices.Index(streams, h.speaker); i > 0 {
		streams[0], streams[i] = streams[i], streams[0]
	}
	h.answered = true
	h.checked = now
	for _, s := range streams {
		at, err := l.lastLine(ctx, s)
		switch {
		case errors.Is(err, kube.ErrEmptyLog) && s == h.speaker:
			// The kubelet has rotated it, at some time since the last look.
			h.heard = now
			h.speaker = stream{}
		case errors.Is(err, kube.ErrEmptyLog):
		case err != nil:
			h.checked = time.Time{}
			return
		case at.After(h.heard):
			h.heard = at
			h.speaker = s
		}
		if now.Sub(h.heard) < h.period/2 {
			return
		}
	}
}

func (l *listener) lastLine(ctx context.Context, s stream) (time.Time, error) {
	ctx, cancel := context.WithTimeout(ctx, listenPatience)
	defer cancel()
	return l.env.Client.LastLogTime(ctx, s.pod, s.container)
}

// speakerOf returns the pod that had a job's last line, if any had.
func (l *listener) speakerOf(key jobKey) types.UID {
	l.mu.Lock()
	defer l.mu.Unlock()
	if h := l.byJob[key]; h != nil {
		return h.speaker.uid
	}
	return ""
}
