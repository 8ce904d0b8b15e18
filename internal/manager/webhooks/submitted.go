package webhooks

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"example.com/training-operator/internal/gpu"
	"example.com/training-operator/internal/jobrules"
	"example.com/training-operator/internal/jobs/roles"
	"example.com/training-operator/internal/queues"
	"example.com/training-operator/internal/queues/backlog"
	"example.com/training-operator/internal/resources"
	"example.com/training-operator/internal/runs"
)

// This file has the webhooks that every job passes, queued or not. None may fail: an error would refuse the job.

// noteSubmission names who submits a job, and keeps that name. A policy refuses any other while this webhook is down.
func (h handlers) noteSubmission(ctx context.Context, r *review) error {
	user, named := r.UserInfo.Username, true
	if r.old != nil {
		user, named = r.old.GetAnnotations()[runs.UserAnnotation]
	}
	annotations := labels.Merge(r.object.GetAnnotations(), labels.Set{runs.UserAnnotation: user})
	if !named {
		delete(annotations, runs.UserAnnotation)
	}
	r.object.SetAnnotations(annotations)
	r.changed = true
	if r.old == nil && r.kind != nil && !jobrules.Breaks(r.kind.Kind, r.Object.Raw) {
		h.warnOfNodes(ctx, r)
	}
	return nil
}

// warnOfNodes says if no node could take one of a job's pods, however empty. An autoscaler may yet add one.
func (h handlers) warnOfNodes(ctx context.Context, r *review) {
	settings := h.env.Settings()
	if settings == nil || roles.Policy(r.kind, r.object)["managedBy"] == queues.MultiKueue {
		return
	}
	job, err := roles.Read(ctx, h.env.Client, r.kind, r.object.DeepCopy())
	if err != nil {
		return
	}
	f := fleet{slices.Collect(h.env.Nodes.All()), settings.TypeLabel}
	// The queue's own warning names what its quota and its placement rule out.
	var entry *queues.Queue
	warned := false
	state, _ := h.state()
	if w, err := job.Workload(); state != nil && err == nil && queueOf(r.object) != "" {
		state.With(func(b *backlog.Backlog) {
			entry, _ = b.Governs(w)
			warned = b.NeverFits(w) != ""
		})
	}
	for _, role := range job.Roles {
		why := f.lacksType(&role.Template.Spec, entry)
		if why == "" && !warned {
			why = f.lacksNode(&role.Template.Spec)
		}
		if why != "" && role.Count > 0 && len(f.nodes) > 0 {
			r.warnings = append(r.warnings, "this job will not start on the present nodes: it "+why)
			return
		}
	}
}

// A fleet is the nodes, with the label that has their type of GPU.
type fleet struct {
	nodes     []*queues.Node
	typeLabel string
}

// lacksType says why no node has a type that the pod may use, if that is so. entry is nil outside the charm's queues.
func (f fleet) lacksType(pod *corev1.PodSpec, entry *queues.Queue) string {
	var wanted []string
	why := "selects the type %s, which no node has"
	if selected := pod.NodeSelector[f.typeLabel]; selected != "" {
		wanted = []string{selected}
	} else if entry != nil {
		why = "needs a type of its queue, and no node has %s"
		for name := range resources.OfPod(pod) {
			for _, t := range entry.Types[name] {
				wanted = append(wanted, t.Type)
			}
		}
	}
	if len(wanted) == 0 {
		return ""
	}
	types := sets.New[string]()
	unlabelled := 0
	for _, node := range f.nodes {
		switch gpuType := node.Labels[f.typeLabel]; {
		case slices.Contains(wanted, gpuType):
			return ""
		case gpuType != "":
			types.Insert(gpuType)
		case gpu.Of(node.Allocatable) != gpu.Count{}:
			unlabelled++
		}
	}
	why = fmt.Sprintf(why, fmt.Sprintf("%.63s", strings.Join(wanted, " or ")))
	if unlabelled > 0 {
		why += fmt.Sprintf("; %d node(s) with GPUs lack the label %s", unlabelled, f.typeLabel)
	}
	if types.Len() > 0 {
		why += "; the nodes have " + strings.Join(sets.List(types), ", ")
	}
	return why
}

// lacksNode says why none could hold the pod, if that is so.
func (f fleet) lacksNode(pod *corev1.PodSpec) string {
	requests := resources.OfPod(pod)
	names := slices.Sorted(maps.Keys(requests))
	affinity := nodeaffinity.GetRequiredNodeAffinity(&corev1.Pod{Spec: *pod})
	largest := resources.Amounts{}
	matches := false
	candidate := &corev1.Node{}
	for _, node := range f.nodes {
		candidate.ObjectMeta = metav1.ObjectMeta{Name: node.Name, Labels: node.Labels}
		if allowed, _ := affinity.Match(candidate); !allowed {
			continue
		}
		if !slices.ContainsFunc(names, func(name string) bool { return requests[name] > node.Allocatable[name] }) {
			return ""
		}
		matches = true
		for _, name := range names {
			largest[name] = max(largest[name], node.Allocatable[name])
		}
	}
	if !matches {
		return "has a node selector or an affinity that no node satisfies"
	}
	amount := func(name string, units int64) string { return new(resources.Quantity(name, units)).String() }
	for _, name := range names {
		if requests[name] > largest[name] {
			return fmt.Sprintf("asks for %s of %.80s in one pod; the largest node that it may use has %s", amount(name, requests[name]), name, amount(name, largest[name]))
		}
	}
	return "has a pod for which no one node has enough of all these: " + strings.Join(names, ", ")
}
