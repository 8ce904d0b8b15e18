package harness

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"example.com/training-operator/tests/sandbox"
)

// Logs stands in for the kubelets of simulated nodes, when the API server asks one for a log. A node needs its Port for that.
type Logs struct {
	Port int

	mu sync.Mutex
	// lines are by NAMESPACE/POD, and start with their time.
	lines      map[string][]string
	unreadable map[string]bool
	requests   int
	bytes      int
}

// maxLogLines is how many of a pod's last lines are kept.
const maxLogLines = 100

// ServeLogs does so until the test ends.
func (w *World) ServeLogs() *Logs {
	l := &Logs{lines: map[string][]string{}, unreadable: map[string]bool{}}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /containerLogs/{namespace}/{pod}/{container}", l.serve)
	server := &httptest.Server{Listener: Must(net.Listen("tcp", sandbox.NodeIP+":0")), Config: &http.Server{Handler: mux}}
	server.StartTLS()
	w.T.Cleanup(server.Close)
	l.Port = server.Listener.Addr().(*net.TCPAddr).Port
	return l
}

func (l *Logs) serve(w http.ResponseWriter, r *http.Request) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.requests++
	key := r.PathValue("namespace") + "/" + r.PathValue("pod")
	if l.unreadable[key] {
		http.Error(w, "the disk does not answer", http.StatusInternalServerError)
		return
	}
	lines := l.lines[key]
	if tail, err := strconv.Atoi(r.URL.Query().Get("tailLines")); err == nil {
		lines = lines[max(len(lines)-tail, 0):]
	}
	for _, line := range lines {
		if r.URL.Query().Get("timestamps") != "true" {
			line = line[len(logTime):]
		}
		written, _ := fmt.Fprintln(w, line)
		l.bytes += written
	}
}

// logTime has a fixed length in UTC, since its zone is a plain letter.
const logTime = "2006-01-02T15:04:05.000000000Z "

// Print adds a line to a pod's log.
func (l *Logs) Print(pod *corev1.Pod, at time.Time, text string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	key := pod.Namespace + "/" + pod.Name
	lines := append(l.lines[key], at.UTC().Format(logTime)+text)
	l.lines[key] = lines[max(len(lines)-maxLogLines, 0):]
}

// SetUnreadable has requests for a pod's log fail, or work again.
func (l *Logs) SetUnreadable(pod *corev1.Pod, unreadable bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.unreadable[pod.Namespace+"/"+pod.Name] = unreadable
}

// Served returns how many requests there have been, and the size of their answers.
func (l *Logs) Served() (requests, bytes int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.requests, l.bytes
}
