package runtimes

import (
	"context"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/training-operator/internal/kube"
)

// Trainer runs a job from a snapshot of its runtime, but Kueue reads the live one,
// and requeues a running job whose pod sets then differ from those that it admitted.
// The manager's webhook makes the same comparison for edits by others.

// A User is a TrainJob that names a runtime.
type User struct {
	Job     kube.Ref
	Runtime string
	// OwnImage is set if the job replaces the runtime's image.
	OwnImage                      bool
	Suspended, Finished, Deleting bool
}

// ReadUsers returns the TrainJobs that match a selector, and name a runtime of a kind.
func ReadUsers(ctx context.Context, client *kube.Client, trainJobs, kind kube.Kind, selector kube.Selector) (users []User, err error) {
	type trainJob struct {
		Metadata metav1.ObjectMeta
		Spec     struct {
			Suspend    bool
			RuntimeRef struct{ Name, Kind string }
			Trainer    struct{ Image string }
		}
		Status struct {
			Conditions []struct{ Type, Status string }
		}
	}
	err = kube.Search(ctx, client, trainJobs, selector, func(j *trainJob) error {
		if KindNamed(j.Spec.RuntimeRef.Kind) != kind {
			return nil
		}
		user := User{
			Job:       trainJobs.Ref(j.Metadata.Namespace, j.Metadata.Name),
			Runtime:   j.Spec.RuntimeRef.Name,
			OwnImage:  j.Spec.Trainer.Image != "",
			Suspended: j.Spec.Suspend,
			Deleting:  j.Metadata.DeletionTimestamp != nil,
		}
		for _, c := range j.Status.Conditions {
			user.Finished = user.Finished || c.Status == "True" && (c.Type == "Complete" || c.Type == "Failed")
		}
		users = append(users, user)
		return nil
	})
	return users, err
}

// Requeued returns the users that Kueue would requeue if their runtime changed from live to next.
func Requeued(users []User, live, next *Runtime) []User {
	differs := map[bool]bool{}
	for _, ownImage := range []bool{false, true} {
		differs[ownImage] = !reflect.DeepEqual(live.Spec.MLPolicy, next.Spec.MLPolicy) || !equality.Semantic.DeepEqual(live.podSets(ownImage), next.podSets(ownImage))
	}
	return slices.DeleteFunc(slices.Clone(users), func(u User) bool { return u.Runtime != live.Metadata.Name || !differs[u.OwnImage] })
}

// A podSet is what Kueue compares of a replicated job. It ignores tolerations once a job is admitted.
type podSet struct {
	Name                       string
	Replicas                   int32
	Parallelism, Completions   *int32
	InitContainers, Containers []corev1.Container
}

func (r *Runtime) podSets(ownImage bool) (sets []podSet) {
	for _, job := range r.jobs() {
		containers := slices.Clone(job.pod().Containers)
		for i := range containers {
			if ownImage && containers[i].Name == rankContainer && job.Template.Labels[AncestorLabel] == "trainer" {
				containers[i].Image = ""
			}
		}
		sets = append(sets, podSet{job.Name, job.Replicas, job.Template.Spec.Parallelism, job.Template.Spec.Completions, job.pod().InitContainers, containers})
	}
	return sets
}
