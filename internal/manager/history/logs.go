package history

import (
	"context"
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/lru"

	"example.com/training-operator/internal/jobs"
	"example.com/training-operator/internal/kube"
)

const (
	maxLines = 20
	// readLines reach back past torchrun's own report, to the rank's error.
	readLines = 80
	// maxLogBytes is as JSON.
	maxLogBytes = 2 << 10
	// logPatience keeps a kubelet that does not answer from holding up other runs.
	logPatience = time.Second
)

// logs has containers' last lines, from the moment in which they can be had until a run takes them.
type logs struct {
	client *kube.Client
	recent *lru.Cache
}

// A life is one start of a container.
type life struct {
	pod       types.UID
	container string
	restarts  int32
}

// A tail is the end of a log. at is the time of its last line, if that is known.
type tail struct {
	lines string
	at    time.Time
	// lostPeer is set if it says that another rank had gone first.
	lostPeer bool
}

// peerLoss has the words of Gloo, NCCL and PyTorch's store for that.
var peerLoss = regexp.MustCompile(`Connection (closed|reset) by (remote )?peer|remote process exited|RendezvousConnectionError|DistNetworkError`)

func tailOf(log string, at time.Time) tail {
	return tail{lastLines(log), at, peerLoss.MatchString(log)}
}

func newLogs(client *kube.Client) *logs { return &logs{client, lru.New(2000)} }

// keepMessages takes what the kubelet has copied into a pod's status, which outlasts the log of a pod that is deleted at once.
// It reports whether a container says that it lost its peer.
func (l *logs) keepMessages(p *storedPod) (lostPeer bool) {
	for _, c := range slices.Concat(p.Status.InitContainerStatuses, p.Status.ContainerStatuses) {
		end := kube.LastEnd(c)
		if end == nil || end.ExitCode == 0 || end.Message == "" || !hasLog(end) {
			continue
		}
		lostPeer = lostPeer || peerLoss.MatchString(end.Message)
		of := life{p.UID, c.Name, c.RestartCount}
		if c.State.Running != nil {
			of.restarts--
		}
		if _, known := l.recent.Get(of); !known {
			l.recent.Add(of, tailOf(end.Message, time.Time{}))
		}
	}
	return lostPeer
}

// read asks the kubelet first, which has the times of the lines.
func (l *logs) read(ctx context.Context, e ending) tail {
	of := life{e.pod.UID, e.Container, e.Restarts}
	cached, _ := l.recent.Get(of)
	known, _ := cached.(tail)
	if !known.at.IsZero() || !e.pod.gone.IsZero() {
		return known
	}
	ctx, cancel := context.WithTimeout(ctx, logPatience)
	defer cancel()
	log, err := l.client.TryPodLog(ctx, kube.Pod.Ref(e.pod.Namespace, e.pod.Name), e.Container, e.Previous, readLines)
	var last time.Time
	var text strings.Builder
	for line := range strings.Lines(log) {
		stamp, rest, _ := strings.Cut(line, " ")
		if at, err := time.Parse(time.RFC3339Nano, stamp); err == nil {
			last = at
			text.WriteString(rest)
		}
	}
	// A container that has been started again since has another log.
	isLater := !e.Started.IsZero() && last.After(e.At.Add(time.Second))
	if err != nil || last.IsZero() || isLater {
		return known
	}
	read := tailOf(text.String(), last)
	l.recent.Add(of, read)
	return read
}

// asText leaves nothing that a terminal would act on.
func asText(text string) string {
	return strings.Map(func(r rune) rune {
		if r != '\n' && r != '\t' && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)) {
			return -1
		}
		return r
	}, text)
}

func lastLines(log string) string {
	log = asText(jobs.CleanLog(log))
	lines := slices.Collect(strings.Lines(log))
	log = strings.Join(lines[max(len(lines)-maxLines, 0):], "")
	for {
		encoded, _ := json.Marshal(log)
		excess := len(encoded) - maxLogBytes
		if excess <= 0 {
			return strings.Clone(log)
		}
		log = strings.ToValidUTF8(log[max(excess*len(log)/len(encoded), 1):], "")
	}
}
