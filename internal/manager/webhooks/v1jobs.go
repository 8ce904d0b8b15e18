package webhooks

import (
	"context"
	"maps"
	"reflect"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"example.com/training-operator/internal/components"
	"example.com/training-operator/internal/jobs/roles"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/manager/recovery"
)

// openMPI5 has the variables that Open MPI 5 reads in place of those that the operator sets. Without them, it starts every rank on the launcher.
var openMPI5 = [][2]string{
	{"PRTE_MCA_prte_default_hostfile", "/etc/mpi/hostfile"},
	{"PRTE_MCA_plm_ssh_agent", "/etc/mpi/kubexec.sh"},
}

// completeMPIJob gives them to the launcher's first container, as the operator does its own.
func completeMPIJob(r *review) {
	containers := kube.Items(r.object.Object, "spec", "mpiReplicaSpecs", "Launcher", "template", "spec", "containers")
	if len(containers) == 0 {
		return
	}
	for _, variable := range openMPI5 {
		r.defaultVariable(containers[0], variable[0], variable[1])
	}
}

// deferResume keeps a v1 job suspended while its old pods stop, since the operator would count them as its failure.
func (h handlers) deferResume(ctx context.Context, r *review) error {
	// Nobody would resume a job of another's operator.
	if settings := h.env.Settings(); settings == nil || r.kind == nil || r.old == nil || !settings.Runs(r.kind, r.Namespace) {
		return nil
	}
	if roles.Suspended(r.kind, r.object) {
		if suspendsAgain(r.old, r.object) {
			r.removeLabel(components.ResumeLabel)
		}
		return nil
	}
	pod, err := recovery.OldPod(ctx, h.env.Client, r.kind, r.Namespace, r.Name, r.old.GetUID())
	// An answer with an error would refuse the update, whatever the failure policy.
	if pod == "" || err != nil {
		r.removeLabel(components.ResumeLabel)
		return nil
	}
	r.setLabel(components.ResumeLabel, "true")
	r.warnings = append(r.warnings, "pod "+pod+" is still stopping, and could fail the job. The job is resumed as soon as its old pods are gone")
	return unstructured.SetNestedField(r.object.Object, true, strings.Split(r.kind.SuspendField(), ".")...)
}

// suspendsAgain picks out an update that changes nothing, which is what suspending a job looks like while it is still suspended.
func suspendsAgain(old, job *unstructured.Unstructured) bool {
	meaning := func(job *unstructured.Unstructured) []any {
		annotations := job.GetAnnotations()
		delete(annotations, corev1.LastAppliedConfigAnnotation)
		return []any{job.Object["spec"], job.GetLabels(), job.GetFinalizers(), job.GetOwnerReferences(), maps.Collect(maps.All(annotations))}
	}
	return reflect.DeepEqual(meaning(old), meaning(job))
}
