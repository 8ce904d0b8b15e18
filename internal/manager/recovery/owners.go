package recovery

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"example.com/training-operator/internal/jobs"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/manager/control"
)

// between has, by kind of job, the kinds that can stand between it and its pods. The manager may read no others.
var between = map[string][]string{
	"trainjob": {"jobs.batch", "jobsets.jobset.x-k8s.io"},
	"appwrapper": {
		"jobs.batch", "jobsets.jobset.x-k8s.io", "deployments.apps", "replicasets.apps", "statefulsets.apps", "leaderworkersets.leaderworkerset.x-k8s.io",
	},
}

// maxOwners bounds the walk up a pod's owners. The longest real chain is a LeaderWorkerSet's in an AppWrapper.
const maxOwners = 6

// owners finds the jobs of pods, and reads each object on the way once.
type owners struct {
	env      *control.Env
	settings *control.Settings
	read     map[types.UID]*metav1.ObjectMeta
}

func newOwners(env *control.Env) *owners {
	return &owners{env, env.Settings(), map[types.UID]*metav1.ObjectMeta{}}
}

// jobOf returns nil unless a pod belongs to a job that the charm's own controllers run.
// A label only makes it a candidate, as anyone can copy that: its owners decide.
func (o *owners) jobOf(ctx context.Context, meta *metav1.ObjectMeta) (*kube.Job, error) {
	if !slices.ContainsFunc(o.env.Kinds, func(k *jobs.Kind) bool { return meta.Labels[k.PodLabel] != "" }) {
		return nil, nil
	}
	for range maxOwners {
		owner := metav1.GetControllerOf(meta)
		if owner == nil {
			break
		}
		ref := kube.OwnerRef(meta.Namespace, owner)
		if kind := o.env.KindOf(ref.Kind.Group, ref.Kind.Name); kind != nil && kind.Kind == ref.Kind {
			if !o.settings.Runs(kind, ref.Namespace) {
				break
			}
			return &kube.Job{Ref: ref, UID: owner.UID}, nil
		}
		if !slices.ContainsFunc(o.settings.Kinds, func(kind string) bool { return slices.Contains(between[kind], ref.Kind.CRDName()) }) {
			break
		}
		if _, known := o.read[owner.UID]; !known {
			read, err := o.env.Client.Meta(ctx, ref)
			if err != nil {
				return nil, err
			}
			o.read[owner.UID] = read
		}
		if meta = o.read[owner.UID]; meta == nil || meta.UID != owner.UID {
			break
		}
	}
	return nil, nil
}
