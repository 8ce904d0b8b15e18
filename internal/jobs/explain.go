package jobs

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"training-operator/internal/kube"
)

const (
	maxPods     = 50
	maxWarnings = 10
	logLines    = 20
	maxLog      = 8 << 10
)

// An Explanation says why a job does not run, and shows the evidence.
type Explanation struct {
	Job
	Summary, Remedy string
	// Pods are the first few, those in trouble ahead of the others.
	Pods     []Pod
	PodCount int
	// Warnings are the newest few.
	Warnings []Warning
	// Log is the end of a crashed container's log, and LogOf names it as pod/container.
	Log, LogOf string
}

// Explain explains the job that the filter names.
func (c *Cluster) Explain(ctx context.Context, f Filter) (*Explanation, error) {
	j, err := c.find(ctx, f)
	if err != nil {
		return nil, err
	}
	return c.explain(ctx, j)
}

func (c *Cluster) explain(ctx context.Context, j Job) (*Explanation, error) {
	x, family := &Explanation{Job: j}, map[types.UID]bool{j.uid: true}
	in := &inspector{Cluster: c, namespace: j.Namespace, name: j.Name, onChild: func(uid types.UID) { family[uid] = true }}
	var crashes []finding
	in.onPod = func(p *pod, problem finding) {
		if problem.Cause == Crash && p.Status.Phase == corev1.PodFailed {
			crashes = append(crashes, problem)
		}
		family[p.Metadata.UID] = true
		x.Pods = append(x.Pods, p.row(problem.Cause != ""))
	}
	f, err := in.inspect(ctx, &x.Job)
	if err != nil {
		return nil, err
	}
	if err := in.readChildren(ctx); err != nil {
		return nil, err
	}
	if f, err = c.lookCloser(ctx, x, c.firstCrash(ctx, j.Namespace, f, crashes)); err != nil {
		return nil, err
	}
	if made := x.whole.made; made > 0 {
		f.summary = fmt.Sprintf("%s. The job has restarted %d time(s) as a whole, %d of them for an eviction", strings.TrimSuffix(f.summary, "."), made, made-x.whole.counted)
	}
	x.Cause, x.Summary, x.Remedy = f.Cause, sentence(f.summary), cmp.Or(f.remedy, remedies[f.Cause])
	troubled := slices.DeleteFunc(slices.Clone(x.Pods), func(p Pod) bool { return !p.Troubled })
	x.PodCount = len(x.Pods)
	x.Pods = append(troubled, slices.DeleteFunc(x.Pods, func(p Pod) bool { return p.Troubled })...)[:min(x.PodCount, maxPods)]
	if f.container != "" {
		x.LogOf, x.Log = f.pod+"/"+f.container, c.lastLines(ctx, kube.Pod.Ref(j.Namespace, f.pod), f)
	}
	return x, c.eachWarning(ctx, j.Namespace, func(about types.UID, w Warning) {
		if family[about] {
			x.addWarning(w)
		}
	})
}

// firstCrash tells apart, by their logs, the ranks that ended in the same second as f.
func (c *Cluster) firstCrash(ctx context.Context, namespace string, f finding, crashes []finding) finding {
	tied := slices.DeleteFunc(crashes, func(other finding) bool { return f.Cause != Crash || !other.at.Equal(f.at) })
	if len(tied) < 2 {
		return f
	}
	tied = tied[:min(len(tied), maxPods)]
	ends := make([]time.Time, len(tied))
	var reads sync.WaitGroup
	for i, crash := range tied {
		reads.Go(func() { ends[i], _ = c.Client.LastLogTime(ctx, kube.Pod.Ref(namespace, crash.pod), crash.container) })
	}
	reads.Wait()
	// A rank that printed nothing may have been the first.
	if slices.ContainsFunc(ends, time.Time.IsZero) {
		return f
	}
	return tied[slices.Index(ends, slices.MinFunc(ends, time.Time.Compare))]
}

// lookCloser makes the reads that would be too slow for every job in a list.
func (c *Cluster) lookCloser(ctx context.Context, x *Explanation, f finding) (closer finding, err error) {
	switch f.Cause {
	case "":
		return x.allIsWell(), nil
	case WaitsInQueue:
		closer, err = c.preemption(ctx, x.Job)
	default:
		closer, err = c.vanishedPod(ctx, x.Job, f, x.Pods)
	}
	return cmp.Or(closer, f), err
}

func (x *Explanation) allIsWell() finding {
	f := finding{Cause: None, remedy: "Nothing to do."}
	switch {
	case x.State == Succeeded:
		f.summary = "the job has succeeded"
	case x.managedBy == multiKueue:
		f.summary, f.remedy = "MultiKueue runs the job in another cluster", "Look for its pods there."
	case x.State == Running:
		f.summary = "the job is running"
	default:
		f.summary, f.remedy = "the job's pods are on their way, and nothing is wrong so far", "Wait. A large image takes minutes to pull."
	}
	return f
}

// addWarning keeps the newest for each reason and kind of object, as every pod tells the same story.
func (x *Explanation) addWarning(w Warning) {
	w.Message = clip(w.Message, 500)
	x.Warnings = append(x.Warnings, w)
	slices.SortStableFunc(x.Warnings, func(a, b Warning) int { return b.Time.Compare(a.Time) })
	seen := map[string]bool{}
	x.Warnings = slices.DeleteFunc(x.Warnings, func(w Warning) bool {
		kind, _, _ := strings.Cut(w.Object, " ")
		gist := kind + " " + w.Reason
		repeated := seen[gist]
		seen[gist] = true
		return repeated
	})
	x.Warnings = x.Warnings[:min(len(x.Warnings), maxWarnings)]
}

// lastLines never fails: the rest of an explanation is worth having without the log.
func (c *Cluster) lastLines(ctx context.Context, pod kube.Ref, f finding) string {
	log, err := c.Client.PodLog(ctx, pod, f.container, f.previous, logLines)
	if err != nil || log == "" || strings.HasPrefix(log, "unable to retrieve container logs") {
		// The container may have been started again since its status was read.
		if other, otherErr := c.Client.PodLog(ctx, pod, f.container, !f.previous, logLines); otherErr == nil {
			log, err = other, nil
		}
	}
	if err != nil {
		return fmt.Sprintf("(%v)", err)
	}
	return cleanLog(log)
}

// clip makes one line, and cuts out its middle: a chain of errors ends in its cause.
func clip(text string, limit int) string {
	if text = strings.Join(strings.Fields(text), " "); len(text) > limit {
		return strings.ToValidUTF8(text[:limit/2]+" ... "+text[len(text)-limit/2:], "")
	}
	return text
}

func sentence(text string) string {
	text = clip(text, 1000)
	if !strings.HasSuffix(text, ".") {
		text += "."
	}
	return strings.ToUpper(text[:1]) + text[1:]
}
