// Package explain says why jobs do not run, from their pods, events and nodes: for one job in depth, or for all in a list.
package explain

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"example.com/training-operator/internal/jobs"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/queues/backlog"
	"example.com/training-operator/internal/runs"
	"example.com/training-operator/internal/runs/suspects"
)

const (
	maxPods     = 50
	maxWarnings = 10
	logLines    = 20
)

// An Explanation says why a job does not run, and shows the evidence.
type Explanation struct {
	State   jobs.State `result:"state"`
	Cause   Cause      `result:"cause"`
	Summary string     `result:"summary"`
	Remedy  string     `result:"remedy"`
	// Pods are the first few, those in trouble ahead of the others.
	Pods     []Pod `result:"pods"`
	PodCount int   `result:"pod-count"`
	// Warnings are the newest few.
	Warnings []Warning `result:"warnings"`
	// Log is the end of a crashed container's log, and LogOf names it as pod/container.
	Log   string `result:"log,omitempty"`
	LogOf string `result:"log-of,omitempty"`
}

// A Report is an explanation, and the job that it is about.
type Report struct {
	Explanation
	*backlog.Wait
	backlog.Outlook
	Job      string `result:"job"`
	Restarts int    `result:"restarts"`
	// GPUsIdle are those of GPUsInUse that it holds though it has finished, or lacks a pod.
	GPUsInUse int64 `result:"gpus-in-use,omitempty"`
	GPUsIdle  int64 `result:"gpus-idle,omitempty"`
	// RestartsLeft is how many more failures the job survives, if it restarts as a whole.
	RestartsLeft *int `result:"restarts-left"`
	// Attempts are those that its run has kept.
	Attempts []Attempt `result:"attempts,omitempty"`
}

// Named explains the job that the filter names.
func Named(ctx context.Context, c *jobs.Cluster, f jobs.Filter) (*Report, error) {
	j, err := c.Find(ctx, f)
	if err != nil {
		return nil, err
	}
	return Job(ctx, c, j)
}

// Job explains a job.
func Job(ctx context.Context, c *jobs.Cluster, j jobs.Job) (*Report, error) {
	x, family := &Report{Job: j.String()}, []types.UID{j.UID}
	in := &inspector{Cluster: c, only: jobs.Filter{Namespace: j.Namespace, Name: j.Name}}
	var crashes []finding
	var troubled, others []Pod
	in.onPod = func(p *corev1.Pod, problem finding) {
		if problem.Cause == Crash && p.Status.Phase == corev1.PodFailed {
			crashes = append(crashes, problem)
		}
		if family = append(family, p.UID); problem.Cause != "" {
			troubled = append(troubled, rowOf(p))
		} else {
			others = append(others, rowOf(p))
		}
	}
	v, err := in.inspect(ctx, j)
	if err != nil {
		return nil, err
	}
	x.PodCount = len(troubled) + len(others)
	x.Pods = append(troubled, others...)[:min(x.PodCount, maxPods)]

	// These reads would be too slow for every job in a list.
	f := in.firstCrash(ctx, v.finding, crashes)
	var closer finding
	switch f.Cause {
	case "":
		closer, err = in.wrapperTrouble(ctx, j)
		closer = cmp.Or(closer, v.allIsWell())
	case WaitsInQueue:
		x.Wait = v.Wait
		x.Outlook, err = in.outlookOf(ctx, j)
	default:
		closer, err = in.vanishedPod(ctx, v, f, x.PodCount, len(troubled))
	}
	if err == nil && f.Cause == Unschedulable && j.GPUs.Whole > 0 {
		f, err = in.withTerminatingPod(ctx, f)
	}
	if err != nil {
		return nil, err
	}
	if x.Warnings, err = in.warningsAbout(ctx, sets.New(append(family, v.children...)...)); err != nil {
		return nil, err
	}
	attempts, err := attemptsOf(ctx, c, j)
	if err != nil {
		return nil, err
	}
	f = v.conclude(cmp.Or(closer, f), attempts, x.Warnings)
	if c.Config.AvoidBadNodes && len(blamedNodes(f, attempts)) > 0 {
		list, err := suspects.Read(ctx, c.Client, j.Namespace, c.Now())
		if err != nil {
			return nil, err
		}
		f = v.blameNode(f, attempts, list)
	}
	x.GPUsInUse = v.gpusInUse + v.gpusTerminating
	x.GPUsIdle = v.idleGPUs() + v.gpusTerminating
	if x.Restarts = v.allRestarts(); v.maxRestarts > 0 {
		x.RestartsLeft = new(max(v.maxRestarts-v.countedRestarts, 0))
	}
	x.State, x.Cause, x.Summary, x.Remedy = v.State, f.Cause, sentence(f.summary), f.remedy
	if f.container != "" {
		x.LogOf, x.Log = f.pod+"/"+f.container, in.lastLines(ctx, kube.Pod.Ref(j.Namespace, f.pod), f)
	}
	x.addAttempts(attempts)
	return x, nil
}

// conclude completes a finding with its remedy, and with what the job's attempts and the rest of its pods add.
func (v Verdict) conclude(f finding, attempts []runs.Attempt, warnings []Warning) finding {
	last := runs.LastEnded(attempts)
	switch {
	case v.State == jobs.Failed && last != nil && Cause(last.Reason) == Silent:
		f = found(Silent, "the job has used up its restarts. %s", last.Message).
			advise("Find out from its attempts' last lines where it hangs, or give it a longer hang-timeout, and submit it again.")
	case (f.Cause == Crash || f.Cause == OtherFailure) && v.failedWith(last) && Cause(last.Reason).isDisruption():
		f = v.afterFailure(found(Cause(last.Reason), "%s", last.Message))
	// The pod that would show it has been deleted.
	case f.Cause == OtherFailure && v.failedWith(last) && last.Rank != nil && last.Rank.ExitCode != 0 && !strings.Contains(v.Failure, "backoff limit"):
		f = found(Cause(last.Reason), "%s", last.Message)
	case f.Cause == OtherFailure && v.Finished():
		f = atLimit(f, v, last, warnings)
	case f.Cause == None && !v.Finished() && last != nil:
		f = f.and("Attempt %d ended at %s. %s", last.Number, stamp(last.End), last.Message).
			advise("Its attempts have the node and the last lines. What it had not saved in a checkpoint is done again.")
	}
	f.remedy = cmp.Or(f.remedy, remedies[f.Cause])
	if held := v.leftGPUs(); held > 0 {
		f = f.and("Its remaining pods still hold %d GPU(s)", held)
		f.remedy = strings.TrimSpace(f.remedy + " This frees the GPUs, and loses those pods' logs: " + v.DeletePodsCommand())
	} else if v.idleGPUs() > 0 {
		f = f.and("Meanwhile its other pods hold %d GPU(s) idle", v.idleGPUs())
	}
	if v.gpusTerminating > 0 {
		f = f.and("Its pod %s is Terminating, and such pods still hold %d GPU(s)", v.terminatingPod, v.gpusTerminating)
	}
	if v.wholeRestarts > 0 {
		f = f.and("The job has restarted %d time(s) as a whole, %d of them by no fault of its own", v.wholeRestarts, v.wholeRestarts-v.countedRestarts)
	}
	return f
}

// failedWith reports whether the end of an attempt was that of the job.
func (v Verdict) failedWith(last *runs.Attempt) bool {
	return v.State == jobs.Failed && last != nil && v.Changed.Sub(last.End) < heartbeatGrace && !strings.Contains(strings.ToLower(v.Failure), "deadline")
}

// firstCrash tells apart, by their logs, the ranks that ended in the same second as f.
func (in *inspector) firstCrash(ctx context.Context, f finding, crashes []finding) finding {
	tied := slices.DeleteFunc(crashes, func(other finding) bool { return f.Cause != Crash || !other.at.Equal(f.at) })
	if len(tied) < 2 {
		return f
	}
	tied = tied[:min(len(tied), maxPods)]
	ends := make([]time.Time, len(tied))
	var reads sync.WaitGroup
	for i, crash := range tied {
		reads.Go(func() {
			ends[i], _ = in.Client.LastLogTime(ctx, kube.Pod.Ref(in.only.Namespace, crash.pod), crash.container)
		})
	}
	reads.Wait()
	// A rank that printed nothing may have been the first.
	if slices.ContainsFunc(ends, time.Time.IsZero) {
		return f
	}
	return tied[slices.Index(ends, slices.MinFunc(ends, time.Time.Compare))]
}

func (v Verdict) allIsWell() finding {
	switch {
	case v.State == jobs.Succeeded:
		return found(None, "the job has succeeded").advise("Nothing to do.")
	case v.Remote:
		return found(None, "MultiKueue runs the job in another cluster").advise("Look for its pods there.")
	case v.State == jobs.Running:
		return found(None, "the job is running").advise("Nothing to do.")
	}
	return found(None, "the job's pods are on their way, and nothing is wrong so far").advise("Wait. A large image takes minutes to pull.")
}

// warningsAbout keeps the newest for each reason and kind of object, as every pod gets the same ones.
func (in *inspector) warningsAbout(ctx context.Context, objects sets.Set[types.UID]) ([]Warning, error) {
	newest := map[string]Warning{}
	err := in.eachWarning(ctx, func(uid types.UID, w Warning) {
		kind, _, _ := strings.Cut(w.Object, " ")
		if key := kind + " " + w.Reason; objects.Has(uid) && w.at.After(newest[key].at) {
			w.Message = jobs.Clip(w.Message, 500)
			newest[key] = w
		}
	})
	all := slices.SortedFunc(maps.Values(newest), func(a, b Warning) int {
		return cmp.Or(b.at.Compare(a.at), strings.Compare(a.Object+a.Reason, b.Object+b.Reason))
	})
	return all[:min(len(all), maxWarnings)], err
}

// lastLines never fails: the rest of an explanation is worth having without the log.
func (in *inspector) lastLines(ctx context.Context, pod kube.Ref, f finding) string {
	log, err := in.Client.PodLog(ctx, pod, f.container, f.previous, logLines)
	if err != nil || log == "" || strings.HasPrefix(log, "unable to retrieve container logs") {
		// The container may have been started again since its status was read.
		if other, otherErr := in.Client.PodLog(ctx, pod, f.container, !f.previous, logLines); otherErr == nil {
			log, err = other, nil
		}
	}
	if err != nil {
		return fmt.Sprintf("(%v)", err)
	}
	return jobs.CleanLog(log)
}

func sentence(text string) string {
	text = jobs.Clip(text, 1000)
	if !strings.HasSuffix(text, ".") {
		text += "."
	}
	return strings.ToUpper(text[:1]) + text[1:]
}
