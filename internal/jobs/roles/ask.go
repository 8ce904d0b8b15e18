package roles

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/queues"
)

// Ask writes a request into each role. A revision that is not empty has Kueue copy them to a Workload that it has made already.
func (j *Job) Ask(requests []queues.Request, revision string) error {
	if len(requests) != len(j.Roles) {
		return fmt.Errorf("the job has %d role(s), and its Workload %d pod set(s)", len(j.Roles), len(requests))
	}
	for i, role := range j.Roles {
		if err := role.ask(requests[i]); err != nil {
			return err
		}
		var added []corev1.Toleration
		if i == 0 && revision != "" {
			added = []corev1.Toleration{{Key: queues.RevisionToleration, Operator: corev1.TolerationOpEqual, Value: revision, Effect: corev1.TaintEffectNoSchedule}}
		}
		if j.Kind.JobSet {
			added = role.tolerationsForPatch(added)
		}
		if err := role.addTolerations(added); err != nil {
			return err
		}
	}
	if seconds := kube.Field[int64](Policy(j.Kind, j.Unstructured), "activeDeadlineSeconds"); seconds > 0 && len(j.Roles) > 0 {
		j.Roles[0].annotate(queues.DeadlineAnnotation, strconv.FormatInt(seconds, 10))
	}
	if j.Kind.JobSet {
		j.writePatch()
	}
	return nil
}

func (r *Role) ask(request queues.Request) error {
	if request == (queues.Request{}) {
		return nil
	}
	text, _ := json.Marshal(request)
	r.annotate(queues.RequestAnnotation, string(text))
	for key, value := range annotationsOf(request) {
		r.annotate(key, value)
	}
	if request.Type != "" {
		set(r.edited, request.Type, "spec", "nodeSelector", request.TypeLabel)
	}
	if request.Avoid == "" {
		return nil
	}
	return setAffinity(r.edited, queues.Avoiding(r.Template.Spec.Affinity, request.Avoided()))
}

func setAffinity(template object, affinity *corev1.Affinity) error {
	if affinity == nil {
		unstructured.RemoveNestedField(template, "spec", "affinity")
		return nil
	}
	var fields object
	err := convert(affinity, &fields)
	set(template, fields, "spec", "affinity")
	return err
}

// annotationsOf returns Kueue's own words for a request.
func annotationsOf(request queues.Request) map[string]string {
	annotations := map[string]string{}
	if request.Place {
		annotations[queues.UnconstrainedAnnotation] = "true"
	}
	// Kueue goes up from the level that is named, until one domain holds all the pods.
	if request.Within != "" {
		annotations[queues.RequiredTopologyAnnotation] = request.Within
	} else if request.Pack {
		annotations[queues.PreferredTopologyAnnotation] = queues.NodeLevel
	}
	if request.Group {
		annotations[queues.GroupAnnotation] = "gpus"
	}
	return annotations
}

func (r *Role) annotate(key, value string) { set(r.edited, value, "metadata", "annotations", key) }

func (r *Role) addTolerations(added []corev1.Toleration) error {
	if len(added) == 0 {
		return nil
	}
	var items []any
	err := convert(added, &items)
	set(r.edited, append(kube.Field[[]any](r.edited, "spec", "tolerations"), items...), "spec", "tolerations")
	return err
}

// Unselect takes a label out of a role's node selector.
func (r *Role) Unselect(label string) { remove(r.edited, label, "spec", "nodeSelector") }

// Withdraw takes out of a pod template all that Ask has added.
func Withdraw(template map[string]any) {
	request := requestIn(template)
	WithdrawAvoided(template)
	for key := range annotationsOf(request) {
		remove(template, key, "metadata", "annotations")
	}
	remove(template, queues.RequestAnnotation, "metadata", "annotations")
	remove(template, queues.DeadlineAnnotation, "metadata", "annotations")
	remove(template, request.TypeLabel, "spec", "nodeSelector")
	if tolerations := kube.Field[[]any](template, "spec", "tolerations"); tolerations != nil {
		set(template, slices.DeleteFunc(tolerations, func(item any) bool {
			toleration, _ := item.(object)
			return toleration["key"] == queues.RevisionToleration
		}), "spec", "tolerations")
	}
}

func requestIn(template object) queues.Request {
	return queues.RequestOf(map[string]string{
		queues.RequestAnnotation: kube.Field[string](template, "metadata", "annotations", queues.RequestAnnotation),
	})
}

// WithdrawAvoided takes out of a pod template's affinity the hosts that Ask has ruled out.
func WithdrawAvoided(template map[string]any) {
	var affinity *corev1.Affinity
	if hosts := requestIn(template).Avoided(); len(hosts) > 0 && convert(kube.Field[object](template, "spec", "affinity"), &affinity) == nil {
		// What has just been decoded can be encoded.
		_ = setAffinity(template, queues.NotAvoiding(affinity, hosts))
	}
}

// set makes the parents that are missing, or null, as they are in YAML with an empty key.
func set(o object, value any, path ...string) {
	for _, field := range path[:len(path)-1] {
		child, _ := o[field].(object)
		if child == nil {
			child = object{}
			o[field] = child
		}
		o = child
	}
	o[path[len(path)-1]] = value
}

// remove deletes a key from a map, and the map too if that was its last.
func remove(o object, key string, path ...string) {
	entries := kube.Field[object](o, path...)
	if _, found := entries[key]; !found {
		return
	}
	delete(entries, key)
	if len(entries) == 0 {
		unstructured.RemoveNestedField(o, path...)
	}
}

// HasRevision reports whether Ask has given a job that revision.
func HasRevision(job *unstructured.Unstructured, revision string) bool {
	spec, _ := json.Marshal(job.Object["spec"])
	return bytes.Contains(spec, []byte(strconv.Quote(revision)))
}
