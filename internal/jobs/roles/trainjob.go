package roles

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"reflect"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/utils/ptr"

	"example.com/training-operator/internal/gpu"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/queues"
	"example.com/training-operator/internal/resources"
	"example.com/training-operator/internal/runtimes"
)

// The managers of a TrainJob's runtime patches.
const (
	ownPatch    = kube.Prefix + "manager"
	kueuesPatch = "kueue.x-k8s.io/manager"
)

// node is Trainer's name for the replicated job of the ranks, and for their container.
const node = "node"

type trainJobSpec struct {
	RuntimeRef struct{ Name, Kind string }
	Trainer    struct {
		NumNodes              *int64
		ResourcesPerNode      *corev1.ResourceRequirements
		ResourceClaimsPerNode []corev1.PodResourceClaim
	}
	RuntimePatches []struct {
		Manager             string
		TrainingRuntimeSpec struct {
			Template struct {
				Spec struct {
					ReplicatedJobs []struct {
						Name     string
						Template struct {
							Spec struct{ Template json.RawMessage }
						}
					}
				}
			}
		}
	}
}

type trainingRuntime struct {
	Spec struct {
		MLPolicy *struct {
			NumNodes *int64
			MPI      *struct{ RunLauncherAsNode bool }
		}
		Template struct {
			Spec struct{ ReplicatedJobs []replicatedJob }
		}
	}
}

type replicatedJob struct {
	Name     string
	Replicas int64
	Template batchv1.JobTemplateSpec
}

// readTrainJob builds each pod template as Trainer does, as far as a queue can tell.
func (j *Job) readTrainJob(ctx context.Context, client *kube.Client) error {
	var spec trainJobSpec
	if err := convert(j.Object["spec"], &spec); err != nil || spec.RuntimeRef.Name == "" {
		return err
	}
	runtime, err := kube.Get[trainingRuntime](ctx, client, runtimes.KindNamed(spec.RuntimeRef.Kind).Ref(j.GetNamespace(), spec.RuntimeRef.Name))
	if runtime == nil {
		return err
	}
	for _, job := range runtime.Spec.Template.Spec.ReplicatedJobs {
		role := &Role{Name: job.Name, edited: object{}}
		if role.Template, err = spec.patched(job); err != nil {
			return err
		}
		var hasRanks bool
		role.Count, hasRanks = runtime.size(job, spec.Trainer.NumNodes)
		actual := role.Template.Spec.DeepCopy()
		dropNewerFields(&role.Template.Spec, job.Template.Spec.Template.Spec)
		for i, container := range role.Template.Spec.Containers {
			if hasRanks && container.Name == node && spec.Trainer.ResourcesPerNode == nil && reflect.DeepEqual(container.Resources, actual.Containers[i].Resources) {
				j.nodeResources = &container.Resources
			}
			if hasRanks && container.Name == node && spec.Trainer.ResourcesPerNode != nil {
				j.RuntimeResources = resources.Requests(container.Resources)
				role.Template.Spec.Containers[i].Resources = *spec.Trainer.ResourcesPerNode
				actual.Containers[i].Resources = overlay(actual.Containers[i].Resources, container.Resources, *spec.Trainer.ResourcesPerNode)
			}
		}
		if hasRanks {
			actual.ResourceClaims = append(actual.ResourceClaims, spec.Trainer.ResourceClaimsPerNode...)
		}
		if err := role.noteUnseen(actual); err != nil {
			return err
		}
		j.Roles = append(j.Roles, role)
	}
	return nil
}

// dropNewerFields takes out what patches have changed and Kueue does not know of, as it is built against Trainer 2.2.
func dropNewerFields(patched *corev1.PodSpec, original corev1.PodSpec) {
	patched.ResourceClaims = original.ResourceClaims
	originals := slices.Concat(original.InitContainers, original.Containers)
	for _, containers := range [][]corev1.Container{patched.InitContainers, patched.Containers} {
		for i := range containers {
			if at := slices.IndexFunc(originals, func(c corev1.Container) bool { return c.Name == containers[i].Name }); at >= 0 {
				containers[i].Resources = originals[at].Resources
			}
		}
	}
}

// overlay returns the job's resourcesPerNode with what a patch adds to those of the runtime.
func overlay(patched, ofRuntime, perNode corev1.ResourceRequirements) corev1.ResourceRequirements {
	requests := corev1.ResourceList{}
	for name, amount := range resources.Requests(patched) {
		if !amount.Equal(resources.Requests(ofRuntime)[name]) {
			requests[name] = amount
		}
	}
	maps.Copy(requests, resources.Requests(perNode))
	return corev1.ResourceRequirements{Requests: requests}
}

// noteUnseen annotates a role with what its pods will have beyond its Template.
func (r *Role) noteUnseen(actual *corev1.PodSpec) error {
	unseen := queues.Unseen{Requests: resources.Amounts{}}
	seen := resources.OfPod(&r.Template.Spec)
	for name, amount := range resources.OfPod(actual) {
		if amount > seen[name] {
			unseen.Requests[name] = amount - seen[name]
		}
	}
	added := slices.DeleteFunc(actual.ResourceClaims, func(claim corev1.PodResourceClaim) bool {
		return slices.ContainsFunc(r.Template.Spec.ResourceClaims, func(known corev1.PodResourceClaim) bool { return reflect.DeepEqual(known, claim) })
	})
	if err := convert(added, &unseen.Claims); err != nil || unseen.IsZero() {
		return err
	}
	text, err := json.Marshal(unseen)
	metav1.SetMetaDataAnnotation(&r.Template.ObjectMeta, queues.UnseenAnnotation, string(text))
	r.annotate(queues.UnseenAnnotation, string(text))
	return err
}

// patched applies the patches of the job's owner.
func (s trainJobSpec) patched(job replicatedJob) (template corev1.PodTemplateSpec, err error) {
	merged, err := json.Marshal(job.Template.Spec.Template)
	for _, patch := range s.RuntimePatches {
		if patch.Manager == ownPatch || patch.Manager == kueuesPatch {
			continue
		}
		for _, target := range patch.TrainingRuntimeSpec.Template.Spec.ReplicatedJobs {
			if text := target.Template.Spec.Template; err == nil && target.Name == job.Name && text != nil {
				merged, err = strategicpatch.StrategicMergePatch(merged, text, corev1.PodTemplateSpec{})
			}
		}
	}
	if err == nil {
		err = json.Unmarshal(merged, &template)
	}
	return template, err
}

// size returns how many pods a replicated job has, and whether they get the job's resourcesPerNode.
func (r *trainingRuntime) size(job replicatedJob, numNodes *int64) (count int64, hasRanks bool) {
	count = cmp.Or(job.Replicas, 1) * int64(ptr.Deref(job.Template.Spec.Parallelism, 1))
	policy := r.Spec.MLPolicy
	isTrainer := job.Template.Labels[runtimes.AncestorLabel] == "trainer"
	switch {
	case policy == nil:
		return count, isTrainer
	case policy.MPI == nil && isTrainer:
		return *cmp.Or(numNodes, policy.NumNodes, new(int64(1))), true
	case policy.MPI == nil:
		return count, false
	case isTrainer:
		return ptr.Deref(policy.NumNodes, 1), policy.MPI.RunLauncherAsNode
	case job.Name != node || numNodes == nil:
		return count, job.Name == node
	case policy.MPI.RunLauncherAsNode:
		return max(*numNodes-1, 1), true
	}
	return *numNodes, true
}

// tolerationsForPatch returns the whole list, since a patch replaces it. Kueue's own patch would leave only its flavor's.
func (r *Role) tolerationsForPatch(added []corev1.Toleration) []corev1.Toleration {
	var ofFlavor []corev1.Toleration
	for _, name := range slices.Sorted(maps.Keys(resources.OfPod(&r.Template.Spec))) {
		if gpu.Is(name) {
			ofFlavor = append(ofFlavor, corev1.Toleration{Key: name, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule})
		}
	}
	own := r.Template.Spec.Tolerations
	wouldLose := len(ofFlavor) > 0 && slices.ContainsFunc(own, func(t corev1.Toleration) bool { return !gpu.Is(t.Key) || t.Effect != corev1.TaintEffectNoSchedule })
	if len(added) == 0 && !wouldLose {
		return nil
	}
	return slices.Concat(own, slices.DeleteFunc(ofFlavor, func(t corev1.Toleration) bool { return slices.Contains(own, t) }), added)
}

// writePatch puts the manager's last, so that it wins over Kueue's.
func (j *Job) writePatch() {
	var targets []any
	for _, role := range j.Roles {
		if len(role.edited) > 0 {
			targets = append(targets, target(role.Name, role.edited))
		}
	}
	j.setPatch(ownPatch, targets)
}

// target is the part of a runtime patch for one replicated job.
func target(name string, podTemplate object) object {
	return object{"name": name, "template": object{"spec": object{"template": podTemplate}}}
}

// setPatch replaces a manager's runtime patch with one at the end, or with none.
func (j *Job) setPatch(manager string, targets []any) {
	patches := slices.DeleteFunc(slices.Clone(kube.Field[[]any](j.Object, "spec", "runtimePatches")), func(item any) bool {
		patch, _ := item.(object)
		return patch["manager"] == manager
	})
	if targets != nil {
		patch := object{"manager": manager}
		set(patch, targets, "trainingRuntimeSpec", "template", "spec", "replicatedJobs")
		patches = append(patches, patch)
	}
	if patches != nil {
		set(j.Object, patches, "spec", "runtimePatches")
	}
}
