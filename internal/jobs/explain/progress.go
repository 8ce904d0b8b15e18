package explain

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/training-operator/internal/jobs"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/runs"
)

// This file compares what a job should have by now with what it has, for the
// faults that show in no pod's status.

const (
	// shutdownPatience is how long a sidecar that watches the main container may take to follow it.
	shutdownPatience = 10 * time.Second
	// A job loops if it has replaced so many failed pods, and the last one this recently.
	loopCount, loopWindow = 3, 5 * time.Minute
)

// unexpected returns what a job that no pod or refusal explains has failed to do.
func (in *inspector) unexpected(v Verdict) finding {
	now := in.Now()
	quiet := now.Sub(slices.MaxFunc([]time.Time{v.Created, v.Changed, v.lastChange}, time.Time.Compare)) > controllerPatience
	// A TrainJob or an AppWrapper may run other pods before its ranks.
	lacksPods := v.pods == 0 || v.Kind.IsV1() && v.pods < v.Pods
	switch {
	case v.Unhealthy != "":
		return unhealthy("its controller", v.Unhealthy)
	case !quiet || v.terminating:
		return finding{}
	case v.Reported == "" && v.pods == 0:
		return in.controllerTrouble("no controller has given the job a status or a pod")
	case lacksPods:
		return in.unknown(v, "the job has %d of the %d pod(s) that it should have by now", v.pods, max(v.Pods, 1))
	case v.succeeded == v.pods:
		return in.unknown(v, "all the job's pods have succeeded, but its controller has not ended it")
	case v.Kind.IsV1() && v.pending == 0 && !v.seenRunning():
		return in.unknown(v, "all the job's pods have started, but its controller has not noticed, and so will not end it")
	}
	return finding{}
}

func (v Verdict) seenRunning() bool {
	return v.Reported == jobs.Running || v.Reported == jobs.Restarting
}

func (in *inspector) unknown(v Verdict, format string, args ...any) finding {
	return found(Unknown, "%s. Neither its status nor its events say why", fmt.Sprintf(format, args...)).
		advise(fmt.Sprintf("Search the controller's log for the job's name: kubectl -n %s logs deployment/%s", v.Kind.Controller.Namespace, v.Kind.Controller.Name))
}

func unhealthy(who, message string) finding {
	return found(Unhealthy, "%s finds the job unhealthy: %s", who, message).
		advise("The AppWrapper deletes and creates again what it wraps, until its retries run out. Correct what the message names, and submit it again.")
}

// overdue names a job that should have been failed at its deadline. That explains more than any pod can.
func (in *inspector) overdue(v Verdict) finding {
	if v.Deadline.IsZero() || !in.Now().After(v.Deadline) {
		return finding{}
	}
	return found(Overdue, "the job passed its activeDeadlineSeconds at %s, and the operator has not stopped it yet", stamp(v.Deadline)).
		advise(fmt.Sprintf("The manager has the job failed within seconds, which ends its pods. If that does not happen, run: juju run %s/leader diagnose", in.App.Name))
}

// loops reports whether the v1 operator keeps replacing failed pods, which leaves nothing in the new ones' status.
func (e evidence) loops(now time.Time) bool {
	return e.replacements >= loopCount && now.Sub(e.newest) < loopWindow
}

func (e evidence) loop(now time.Time) finding {
	if !e.loops(now) {
		return finding{}
	}
	return found(Crash, "the job's pods keep failing and being replaced, about %d times so far", e.replacements).
		advise("A replaced pod's log is lost, so follow a new one with kubectl logs -f. restartPolicy: ExitCode retries every code from 128 up, without limit.")
}

// lingering names a container that keeps a pod running after its main one has succeeded.
func lingering(p *corev1.Pod, kind *jobs.Kind, now time.Time) finding {
	if p.Status.Phase != corev1.PodRunning || len(p.Spec.Containers) < 2 {
		return finding{}
	}
	// Injected containers may come first.
	name := cmp.Or(kind.Container, "node")
	main := p.Spec.Containers[max(0, slices.IndexFunc(p.Spec.Containers, func(c corev1.Container) bool { return c.Name == name }))].Name
	end := kube.Container(*p, main).State.Terminated
	i := slices.IndexFunc(p.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool { return c.State.Running != nil })
	if end == nil || end.ExitCode != 0 || i < 0 || now.Sub(end.FinishedAt.Time) < shutdownPatience {
		return finding{}
	}
	return found(Sidecar, "container %s of pod %s ended at %s, but container %s runs on, so the pod does not end", main, p.Name, stamp(end.FinishedAt.Time), p.Status.ContainerStatuses[i].Name).
		advise(`If it is a helper, make it an init container with restartPolicy: Always. For Istio's, give the pods the label sidecar.istio.io/inject: "false". ` +
			"Deleting this job frees its resources, and loses its logs.")
}

// unservedContent names what an AppWrapper wraps and the cluster does not know, of which its controller says nothing for a minute.
func (in *inspector) unservedContent(ctx context.Context, j jobs.Job) (finding, error) {
	for _, wrapped := range j.Wraps {
		served, known := in.served[wrapped]
		if !known {
			gvk := wrapped.GroupVersionKind()
			// Users' text must not choose another path of the API.
			if apiVersion.MatchString(wrapped.APIVersion) {
				list, err := kube.Get[metav1.APIResourceList](ctx, in.Client, kube.Ref{Kind: kube.Kind{Group: gvk.Group, Version: gvk.Version}})
				if err != nil {
					return finding{}, err
				}
				served = list != nil && slices.ContainsFunc(list.APIResources, func(r metav1.APIResource) bool { return r.Kind == gvk.Kind })
			}
			in.served[wrapped] = served
		}
		if served {
			continue
		}
		f := found(NoController, "the job wraps a %s of %s, and that kind is not installed", wrapped.Kind, wrapped.APIVersion)
		if i := slices.IndexFunc(in.Kinds, func(k *jobs.Kind) bool { return k.Name == wrapped.Kind && !k.Enabled }); i >= 0 {
			return f.advise("Run: " + in.EnableCommand(in.Kinds[i])), nil
		}
		return f.advise("Install its operator, or correct the kind and submit the job again. Until it fails or is deleted, the job keeps any quota that it has."), nil
	}
	return finding{}, nil
}

var apiVersion = regexp.MustCompile(`^([a-z0-9][a-z0-9.-]*/)?v\w+$`)

// wrapperTrouble returns what the AppWrapper around a job holds against it.
func (in *inspector) wrapperTrouble(ctx context.Context, j jobs.Job) (finding, error) {
	kind, name, _ := strings.Cut(j.Owner, " ")
	i := slices.IndexFunc(in.Kinds, func(k *jobs.Kind) bool { return k.Name == kind })
	if i < 0 {
		return finding{}, nil
	}
	wrapper, err := in.Kinds[i].Get(ctx, in.Client, j.Namespace, name)
	return complaintOf(wrapper), err
}

func complaintOf(wrapper *jobs.Job) finding {
	if wrapper == nil || wrapper.Unhealthy == "" {
		return finding{}
	}
	return unhealthy(wrapper.Kind.Name+" "+wrapper.Name+", which wraps it,", wrapper.Unhealthy)
}

// The v1 operator copies each failure of a container to a warning on the job.
var recordedExit = regexp.MustCompile(`^Error pod (\S+) container (\S+) exitCode: (\d+)`)

// atLimit explains a job that its controller failed for a limit, deleting the pods that would tell more.
func atLimit(f finding, v Verdict, last *runs.Attempt, warnings []Warning) finding {
	switch {
	case strings.Contains(v.Failure, "backoff limit"):
		f.remedy = "Correct what makes the container fail, and submit the job again."
		if v.Kind.IsV1() && v.pods == 0 && (last == nil || last.Rank == nil || last.Rank.LastLines == "") {
			f.remedy += " Its logs went with its pods; runPolicy.cleanPodPolicy: None keeps them next time."
		}
	case strings.Contains(strings.ToLower(v.Failure), "deadline"):
		return f.advise("Raise activeDeadlineSeconds if the job needs longer, and submit it again.")
	}
	if last != nil && last.Rank != nil && last.Rank.ExitCode != 0 {
		rank := last.Rank
		return f.and("Before that, container %s of pod %s exited with code %d on node %s", rank.Container, rank.Pod, rank.ExitCode, rank.Node)
	}
	for _, w := range warnings {
		if exit := recordedExit.FindStringSubmatch(w.Message); exit != nil {
			return f.and("Before that, container %s of pod %s exited with code %s (%s)", exit[2], exit[1], exit[3], w.Reason)
		}
	}
	return f
}

// schedulingRemedies are tried in order against the scheduler's message. Without a match, the cause's usual one fits.
var schedulingRemedies = []struct {
	pattern *regexp.Regexp
	remedy  string
}{
	{regexp.MustCompile(`persistentvolumeclaim "[^"]*" (not found|is being deleted)`), "Create that PersistentVolumeClaim in the job's namespace, or correct its name and submit the job again. No node will help."},
	{regexp.MustCompile(`unbound (immediate )?PersistentVolumeClaims|find available persistent volumes`), "The pod waits for a volume. kubectl describe pvc says why its claim is not bound."},
	{regexp.MustCompile(`(?i)resourceclaim`), "Create the ResourceClaim or its template, or see why its driver allocates no device."},
	{regexp.MustCompile(`scheduling gates`), "Whatever added the scheduling gate must remove it. If that is Kueue, check that it runs."},
	{regexp.MustCompile(`Insufficient|Too many pods|free ports|were unschedulable|no nodes available`), remedies[Unschedulable]},
	{regexp.MustCompile(`volume node affinity|PersistentVolume's node affinity|volume zone`), "The pod's volume is where no node fits it. Add a node there, or use another volume."},
	{regexp.MustCompile(`untolerated taint|node affinity/selector`), "No node takes this pod, however empty. Submit the job again with other node selectors or tolerations, or add such a node."},
}

func schedulingRemedy(message string) string {
	for _, known := range schedulingRemedies {
		if known.pattern.MatchString(message) {
			return known.remedy
		}
	}
	return ""
}
