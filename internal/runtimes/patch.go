package runtimes

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	strictjson "sigs.k8s.io/json"

	"example.com/training-operator/internal/config"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/upstream"
)

// PatchOption is the option that holds the patches.
const PatchOption = "runtime-patch"

// schema says how a runtime is merged: its replicated jobs by name, their
// templates as a Job's, and every other list as a whole.
type schema struct{ inJob bool }

func (schema) Name() string { return "runtime" }

func (s schema) LookupPatchMetadataForStruct(key string) (strategicpatch.LookupPatchMeta, strategicpatch.PatchMeta, error) {
	if s.inJob && key == "template" {
		return strategicpatch.PatchMetaFromStruct{T: reflect.TypeFor[batchv1.JobTemplateSpec]()}, strategicpatch.PatchMeta{}, nil
	}
	return schema{}, strategicpatch.PatchMeta{}, nil
}

func (schema) LookupPatchMetadataForSlice(key string) (_ strategicpatch.LookupPatchMeta, meta strategicpatch.PatchMeta, _ error) {
	if key != "replicatedJobs" {
		return schema{}, meta, nil
	}
	meta.SetPatchStrategies([]string{"merge"})
	meta.SetPatchMergeKey("name")
	return schema{inJob: true}, meta, nil
}

// applyPatch merges a patch. One that is shared by all runtimes adds no replicated job.
func applyPatch(runtime *unstructured.Unstructured, patch json.RawMessage, shared bool) (*unstructured.Unstructured, error) {
	original, err := runtime.MarshalJSON()
	if err != nil {
		return nil, err
	}
	merged, err := kube.StrategicMerge(original, patch, schema{}, runtime.GetKind())
	if err != nil {
		return nil, err
	}
	patched := &unstructured.Unstructured{}
	if err := strictjson.UnmarshalCaseSensitivePreserveInts(merged, &patched.Object); err != nil {
		return nil, err
	}
	if patched.GetKind() != runtime.GetKind() || patched.GetAPIVersion() != runtime.GetAPIVersion() || patched.GetName() != runtime.GetName() ||
		!maps.Equal(config.Reserved(patched.GetLabels()), config.Reserved(runtime.GetLabels())) || len(config.Reserved(patched.GetAnnotations())) > 0 {
		return nil, errors.New("changes the kind, the name, or the charm's own labels or annotations")
	}
	_, mpi, _ := unstructured.NestedFieldNoCopy(patched.Object, "spec", "mlPolicy", "mpi")
	if mpi && kube.Field[int64](patched.Object, "spec", "mlPolicy", "numNodes") > 1 {
		return nil, fmt.Errorf("raises numNodes of %s, which Trainer takes for the number of MPI launchers, so that no job would end; set it in each TrainJob", runtime.GetName())
	}
	jobs, err := orderedJobs(runtime, patched, shared)
	if err != nil {
		return nil, err
	}
	return patched, unstructured.SetNestedSlice(patched.Object, jobs, jobsPath...)
}

// orderedJobs checks the patched jobs, and undoes the merge's sorting by the
// patch: a job may only depend on an earlier one. New jobs that come first stay first.
func orderedJobs(runtime, patched *unstructured.Unstructured, shared bool) (jobs []any, err error) {
	before, after := kube.Items(runtime.Object, jobsPath...), kube.Items(patched.Object, jobsPath...)
	var kept []object
	for _, old := range before {
		if i := slices.IndexFunc(after, func(job object) bool { return job["name"] == old["name"] }); i >= 0 {
			kept = append(kept, after[i])
		}
	}
	for _, job := range after {
		if name, _ := job["name"].(string); hasNamed(before, name) && len(kept) > 0 {
			job, kept = kept[0], kept[1:]
		} else if shared {
			continue
		}
		if err := checkJob(job); err != nil {
			return nil, err
		}
		jobs = append(jobs, job)
	}
	if len(jobs) == 0 {
		return nil, errors.New("leaves no list of replicatedJobs in spec.template.spec")
	}
	return jobs, nil
}

var errRestartsInPlace = errors.New("a podFailurePolicy, with which its restartPolicy must be Never")

// checkJob finds what Trainer would accept, and every job would then trip over.
func checkJob(job object) error {
	data, err := json.Marshal(job["template"])
	if err != nil {
		return err
	}
	var template batchv1.JobTemplateSpec
	unknown, err := strictjson.UnmarshalStrict(data, &template)
	if err = errors.Join(append(unknown, err)...); err != nil {
		return fmt.Errorf("does not fit the template of replicated job %v: %w", job["name"], err)
	}
	pod := template.Spec.Template.Spec
	if len(pod.Containers) == 0 {
		return fmt.Errorf("gives replicated job %v no container; ranks run in the one named %s", job["name"], rankContainer)
	}
	for _, container := range slices.Concat(pod.InitContainers, pod.Containers) {
		if container.Image == "" {
			return fmt.Errorf("gives container %q of replicated job %v no image; the ranks' container is named %s", container.Name, job["name"], rankContainer)
		}
	}
	if template.Spec.PodFailurePolicy != nil && pod.RestartPolicy != corev1.RestartPolicyNever {
		return fmt.Errorf("gives replicated job %v %w", job["name"], errRestartsInPlace)
	}
	return nil
}

// checkSharedPatch refuses a patch for all that names a replicated job which no runtime has.
func checkSharedPatch(catalog *upstream.Catalog, cfg config.Config) error {
	var patch object
	// A patch of another shape fails to merge.
	_ = json.Unmarshal(cfg.RuntimePatches[config.All], &patch)
	unknown := kube.Items(patch, jobsPath...)
	for _, name := range slices.Concat(cfg.Runtimes, catalog.Runtimes) {
		if len(unknown) == 0 {
			return nil
		}
		runtime, err := load(catalog, name, "")
		if err != nil {
			return err
		}
		unknown = slices.DeleteFunc(unknown, func(job object) bool {
			name, named := job["name"].(string)
			return !named || hasNamed(kube.Items(runtime.Object, jobsPath...), name)
		})
	}
	if len(unknown) == 0 {
		return nil
	}
	return config.PatchError{Option: PatchOption, Target: config.All, Err: fmt.Errorf("names the replicated job %q, which no runtime has; ranks run in %s", unknown[0]["name"], rankContainer)}
}
