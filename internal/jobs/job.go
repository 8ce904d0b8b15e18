package jobs

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"example.com/training-operator/internal/deadlines"
	"example.com/training-operator/internal/gpu"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/queues"
)

// SuspendedAnnotation marks a job that suspend-jobs suspended. It holds the job's UID, so that a copy is not resumed.
const SuspendedAnnotation = kube.Prefix + "suspended"

// An ID names a job in an action's results.
type ID struct{ Kind, Namespace, Name string }

func (id ID) String() string { return id.Kind + " " + id.Namespace + "/" + id.Name }

// A Job is what one says of itself. Package explain adds what its pods say.
type Job struct {
	Kind            *Kind
	Namespace, Name string
	UID             types.UID
	ResourceVersion string
	// Owner is the object that controls it, such as "Trial a".
	Owner    string
	Deleting bool
	// Changed is when its status last did, which for a finished job is its end.
	Created, Changed time.Time

	// Reported is the state by its status, and Failure the message that goes with Failed.
	Reported State
	Failure  string
	// SuspendedByAction is set if suspend-jobs was the last to suspend it.
	Suspended, SuspendedByAction bool
	// Queue is empty unless Kueue starts and stops it, and Remote is set if MultiKueue runs it in another cluster.
	Queue  string
	Remote bool
	// Priority names its class in that queue.
	Priority string
	// Pods and GPUs are what it asks for.
	Pods int64
	GPUs gpu.Count
	// MinPods is how few will do for an elastic job, and 0 for any other.
	MinPods int64
	// BackoffLimit is nil unless it is a v1 job that has one.
	BackoffLimit *int32
	// Deadline is when a running v1 job's activeDeadlineSeconds end, if it has any.
	Deadline time.Time
	// Wraps has the kinds in an AppWrapper, and Unhealthy its controller's complaint about them.
	Wraps     []metav1.TypeMeta
	Unhealthy string
}

// ID names the job.
func (j Job) ID() ID { return ID{j.Kind.Option, j.Namespace, j.Name} }

func (j Job) String() string { return j.ID().String() }

// Ref names the job for the API.
func (j Job) Ref() kube.Ref { return j.Kind.Ref(j.Namespace, j.Name) }

// Finished reports whether the job has succeeded or failed.
func (j Job) Finished() bool { return j.Reported.Finished() }

// SuspendField is the dotted path of the field that suspends a job.
func (k *Kind) SuspendField() string {
	if k.IsV1() {
		return "spec.runPolicy.suspend"
	}
	return "spec.suspend"
}

// SuspendPatch returns the merge patch that sets that field.
func (k *Kind) SuspendPatch(suspend bool) map[string]any {
	patch := map[string]any{}
	// Nothing in an empty object can be in the way.
	_ = unstructured.SetNestedField(patch, suspend, strings.Split(k.SuspendField(), ".")...)
	return patch
}

// An Object is the part of a stored job that is decoded.
type Object struct {
	metav1.ObjectMeta `json:"metadata"`
	// Spec stays raw, so that a job which its controller cannot parse is listed too.
	Spec   json.RawMessage
	Status Status
}

// Job reads the object as one of a kind.
func (o *Object) Job(kind *Kind) Job {
	type policy struct {
		Suspend               bool
		ManagedBy             string
		ActiveDeadlineSeconds *float64
		BackoffLimit          *int32
	}
	var spec struct {
		policy
		RunPolicy     *policy
		ElasticPolicy struct{ MinReplicas int64 }
		Components    []struct{ Template metav1.TypeMeta }
	}
	// What does not fit is left empty.
	if _ = json.Unmarshal(o.Spec, &spec); spec.RunPolicy != nil {
		spec.policy = *spec.RunPolicy
	}
	j := Job{
		Kind: kind, Namespace: o.Namespace, Name: o.Name, UID: o.UID, ResourceVersion: o.ResourceVersion, Deleting: o.DeletionTimestamp != nil,
		Created: o.CreationTimestamp.Time, Changed: o.CreationTimestamp.Time, Reported: o.Status.State(),
		MinPods: spec.ElasticPolicy.MinReplicas, Suspended: spec.Suspend, Remote: spec.ManagedBy == queues.MultiKueue,
	}
	j.BackoffLimit = spec.BackoffLimit
	j.SuspendedByAction = j.Suspended && o.suspendedByAction()
	j.Pods, j.GPUs = kind.size(o.Spec)
	if owner := metav1.GetControllerOf(o); owner != nil {
		j.Owner = owner.Kind + " " + owner.Name
	}
	if queues.CanQueue(kind.Kind) {
		j.Queue, j.Priority = o.Labels[queues.NameLabel], o.Labels[queues.PriorityLabel]
	}
	for _, c := range o.Status.Conditions {
		if at := parseTime(c.LastTransitionTime); at.After(j.Changed) {
			j.Changed = at
		}
		if conditionStates[c.Type] == Failed && c.Status == "True" {
			j.Failure = c.Message
		} else if c.Type == "Unhealthy" && c.Status == "True" {
			j.Unhealthy = cmp.Or(c.Message, c.Reason)
		}
	}
	for _, component := range spec.Components {
		j.Wraps = append(j.Wraps, component.Template)
	}
	if kind.IsV1() {
		var limit deadlines.Spec
		limit.RunPolicy.ActiveDeadlineSeconds, limit.RunPolicy.Suspend = spec.ActiveDeadlineSeconds, spec.Suspend
		j.Deadline = deadlines.Due(nil, limit, deadlines.Status{StartTime: parseTime(o.Status.StartTime)})
	}
	return j
}

// suspendedByAction is false for a job that was resumed and suspended again by
// hand, which leaves the annotation but moves the field to another manager.
func (o *Object) suspendedByAction() bool {
	owners := map[string]bool{}
	for _, entry := range o.ManagedFields {
		if entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:suspend"`)) {
			owners[entry.Manager] = true
		}
	}
	mark, marked := o.Annotations[SuspendedAnnotation]
	return marked && mark == string(o.UID) && (len(owners) == 0 || owners[kube.JobFieldManager])
}

// Each visits a kind's jobs, a page at a time.
func (k *Kind) Each(ctx context.Context, client *kube.Client, s kube.Selector, visit func(Job) error) error {
	return kube.Search(ctx, client, k.Kind, s, func(o *Object) error { return visit(o.Job(k)) })
}

// Get reads one job, or returns nil if there is none.
func (k *Kind) Get(ctx context.Context, client *kube.Client, namespace, name string) (*Job, error) {
	o, err := kube.Get[Object](ctx, client, k.Ref(namespace, name))
	if o == nil {
		return nil, err
	}
	return new(o.Job(k)), nil
}
