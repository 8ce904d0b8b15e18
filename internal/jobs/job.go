package jobs

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"training-operator/internal/kube"
)

// A State is where a job is in its life.
type State string

// The states. A job is Created until one of its containers runs.
const (
	Failed     State = "failed"
	Succeeded  State = "succeeded"
	Queued     State = "queued"
	Suspended  State = "suspended"
	Restarting State = "restarting"
	Running    State = "running"
	Created    State = "created"
)

// states are in order of precedence, since a job can hold several conditions.
var states = []State{Failed, Succeeded, Queued, Suspended, Restarting, Running, Created}

// Finished reports whether the state is final.
func (s State) Finished() bool { return s == Failed || s == Succeeded }

// QueueLabel is on the jobs that Kueue starts and stops.
const QueueLabel = "kueue.x-k8s.io/queue-name"

const (
	multiKueue = "kueue.x-k8s.io/multikueue"
	probeLabel = kube.Prefix + "probe"
	// suspendedAnnotation holds the job's UID, so that a copy of the job is not resumed.
	suspendedAnnotation = kube.Prefix + "suspended"
)

// stored is the part of a job that is decoded, so that a page of them stays
// small. The spec stays raw: a job that its controller cannot parse is listed too.
type stored struct {
	Metadata struct {
		objectMeta
		ResourceVersion string
		Annotations     struct {
			Suspended types.UID `json:"charm.training-operator/suspended"`
		}
		ManagedFields []struct {
			Manager  string
			FieldsV1 struct {
				Spec json.RawMessage `json:"f:spec"`
			}
		}
	}
	Spec   json.RawMessage
	Status struct {
		Phase      string
		Conditions []condition
		// JobsStatus is a TrainJob's only sign of running.
		JobsStatus []struct{ Ready, Succeeded int }
	}
}

type objectMeta struct {
	Name, Namespace   string
	UID               types.UID
	Labels            map[string]string
	OwnerReferences   []metav1.OwnerReference
	CreationTimestamp time.Time
	DeletionTimestamp *time.Time
}

func (m objectMeta) controller() *metav1.OwnerReference {
	return metav1.GetControllerOf(&metav1.ObjectMeta{OwnerReferences: m.OwnerReferences})
}

type condition struct {
	Type, Status, Reason, Message string
	LastTransitionTime            time.Time
}

// A Job is what the actions know of one job.
type Job struct {
	Kind            *Kind
	Namespace, Name string
	Created         time.Time
	State           State
	// Cause says why it is stuck or has failed. It is empty if neither.
	Cause Cause
	// GPUs are those that it asks for, and GPUsInUse those that its pods hold.
	GPUs, GPUsInUse int64
	// Restarts are those of the whole job, and of the containers in its present pods.
	Restarts int

	whole   wholeRestarts
	uid     types.UID
	version string
	// owner is the object that controls it, such as "Trial a".
	owner, queue, managedBy string
	deleting, suspended     bool
	// suspendedByAction is set if suspend-jobs was the last to suspend it.
	suspendedByAction bool
	wantedPods        int64
	// reported is the state by the job's status, or empty if it has no status.
	reported State
	// changed is when the status last did, which for a finished job is its end.
	changed time.Time
	failure string
}

func (j Job) String() string { return j.Kind.Option + " " + j.Namespace + "/" + j.Name }

func (j Job) ref() kube.Ref { return j.Kind.Ref(j.Namespace, j.Name) }

// newJob reads a job by itself. Its pods may tell another State.
func newJob(kind *Kind, s *stored) Job {
	meta := s.Metadata
	j := Job{
		Kind: kind, Namespace: meta.Namespace, Name: meta.Name, Created: meta.CreationTimestamp, changed: meta.CreationTimestamp,
		uid: meta.UID, version: meta.ResourceVersion, deleting: meta.DeletionTimestamp != nil,
		suspended: at[bool](s.Spec, kind.Suspend.Fields()...), managedBy: at[string](s.Spec, kind.ManagedBy.Fields()...),
	}
	if owner := meta.controller(); owner != nil {
		j.owner = owner.Kind + " " + owner.Name
	}
	if kind.Kueue {
		j.queue = meta.Labels[QueueLabel]
	}
	j.suspendedByAction = j.suspended && meta.Annotations.Suspended == meta.UID && !suspendedByOthers(kind, s)
	j.readSize(s.Spec)
	j.readStatus(s)
	j.State = j.stateGiven(evidence{})
	return j
}

// suspendedByOthers catches a job that was resumed and suspended again by hand,
// which leaves the annotation but moves the field to another manager.
func suspendedByOthers(kind *Kind, s *stored) (others bool) {
	path := strings.Split("f:"+strings.Join(kind.Suspend.Fields(), ".f:"), ".")
	for _, entry := range s.Metadata.ManagedFields {
		if at[json.RawMessage](entry.FieldsV1.Spec, path...) == nil {
			continue
		}
		if entry.Manager == kube.JobFieldManager {
			return false
		}
		others = true
	}
	return others
}

func (j *Job) readStatus(s *stored) {
	held := []State{j.Kind.Phases[s.Status.Phase]}
	if s.Status.Phase != "" || len(s.Status.Conditions)+len(s.Status.JobsStatus) > 0 {
		held = append(held, Created)
	}
	for _, c := range s.Status.Conditions {
		if c.LastTransitionTime.After(j.changed) {
			j.changed = c.LastTransitionTime
		}
		if state := j.Kind.Conditions[c.Type]; c.Status == "True" {
			if held = append(held, state); state == Failed {
				j.failure = c.Message
			}
		}
	}
	for _, replicas := range s.Status.JobsStatus {
		if replicas.Ready+replicas.Succeeded > 0 {
			held = append(held, Running)
		}
	}
	if i := slices.IndexFunc(states, func(state State) bool { return slices.Contains(held, state) }); i >= 0 {
		j.reported = states[i]
	}
}

func (j *Job) readSize(spec json.RawMessage) {
	type replicas struct {
		Replicas *int64
		Template struct{ Spec podSpec }
	}
	type nodes struct {
		NumNodes         *int64
		ResourcesPerNode resources
	}
	add := func(count *int64, gpus int64) {
		if count == nil {
			count = new(int64(1))
		}
		j.wantedPods += *count
		j.GPUs += *count * gpus
	}
	if j.Kind.ReplicaField == "" {
		n := at[nodes](spec, j.Kind.NodesField)
		add(n.NumNodes, n.ResourcesPerNode.gpus())
		return
	}
	for _, role := range at[map[string]replicas](spec, j.Kind.ReplicaField) {
		add(role.Replicas, role.Template.Spec.gpus())
	}
}

// at decodes a nested field, as far as it is there and has the type.
func at[T any](raw json.RawMessage, path ...string) (value T) {
	for _, name := range path {
		var object map[string]json.RawMessage
		_ = json.Unmarshal(raw, &object)
		if raw = object[name]; raw == nil {
			return value
		}
	}
	_ = json.Unmarshal(raw, &value)
	return value
}

type podSpec struct {
	NodeName   string
	Containers []struct{ Resources resources }
}

func (s podSpec) gpus() (total int64) {
	for _, c := range s.Containers {
		total += c.Resources.gpus()
	}
	return total
}

// resources needs only the limits: Kubernetes refuses a request for a GPU without one.
type resources struct{ Limits map[string]json.RawMessage }

var gpuResource = regexp.MustCompile(`/gpu(\.shared)?$|^nvidia\.com/mig-|^gpu\.intel\.com/(i915|xe)$`)

func (r resources) gpus() (total int64) {
	for name, raw := range r.Limits {
		var quantity resource.Quantity
		if gpuResource.MatchString(name) && quantity.UnmarshalJSON(raw) == nil {
			total += quantity.Value()
		}
	}
	return total
}
