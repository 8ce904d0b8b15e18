package reconcile

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"training-operator/internal/juju"
	"training-operator/internal/kube"
	"training-operator/internal/pebble"
	"training-operator/internal/workload"
)

// This file clears away what only the Python charm used. Every reconcile looks
// for it, because Juju may skip upgrade-charm.

const sidecarSocket = "/charm/containers/training-operator/pebble.socket"

func sidecarRole(s workload.Site) kube.Ref {
	return s.Ref(kube.ClusterRole, s.Model+"-"+s.App+"-charm")
}

func allowAllPolicy(s workload.Site) kube.Ref {
	return s.Ref(kube.AuthorizationPolicy, s.App+"-allow-all")
}

// meshRecord lists the mesh's labels on Juju's own StatefulSet and Service.
func meshRecord(s workload.Site) kube.Ref {
	return s.Ref(kube.ConfigMap, "juju-service-mesh-"+s.App+"-labels")
}

func legacyRefs(s workload.Site) []kube.Ref {
	return []kube.Ref{sidecarRole(s), allowAllPolicy(s), meshRecord(s)}
}

func (r *run) addLegacy(o *Observation, prunes kube.Inventory) {
	site := r.Site()
	if role := o.exact[sidecarRole(site)]; kube.FromPredecessor(role) {
		prunes[sidecarRole(site)] = role
	}
	// It goes once its narrower successor is there, or none is needed.
	policy := o.exact[allowAllPolicy(site)]
	if policy != nil && policy.Labels["app.kubernetes.io/instance"] == site.App+"-"+site.Model && (r.wishes.Meshed || !r.wishes.InMeshRelation) {
		prunes[allowAllPolicy(site)] = policy
	}
	// Taking the labels off restarts the charm's pod, so they stay while the relation does.
	if record := o.exact[meshRecord(site)]; record != nil && !r.wishes.InMeshRelation {
		prunes[meshRecord(site)] = record
	}
}

func (r *run) undoMeshLabels(ctx context.Context) error {
	record, err := kube.Get[corev1.ConfigMap](ctx, r.Kube, meshRecord(r.Site()))
	var labels map[string]*string
	if record == nil || json.Unmarshal([]byte(record.Data["labels"]), &labels) != nil || len(labels) == 0 {
		return err
	}
	for key := range labels {
		labels[key] = nil
	}
	if _, err := r.Kube.Relabel(ctx, r.Site().Ref(kube.Service, r.Env.App), labels); err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	if err := r.Kube.RelabelPods(ctx, r.Site().Ref(kube.StatefulSet, r.Env.App), labels); !apierrors.IsNotFound(err) {
		return err
	}
	return nil
}

// addInherited adds the Python charm's operator to prunes, for when it must go
// before this charm ever took it over.
func addInherited(ctx context.Context, client *kube.Client, site workload.Site, prunes kube.Inventory) error {
	in := site.Instance(workload.Operator)
	account, err := client.Meta(ctx, site.Ref(kube.ServiceAccount, in.Account))
	if !kube.FromPredecessor(account) {
		return err
	}
	refs := []kube.Ref{
		site.Ref(kube.ServiceAccount, in.Account), site.Ref(kube.Deployment, in.Base), site.Ref(kube.Service, in.Service),
		site.Ref(kube.Secret, in.Secret), site.Ref(kube.ClusterRoleBinding, in.Base),
	}
	// A second Python application may have taken the cluster-wide objects.
	hooks, err := kube.Get[webhookConfig](ctx, client, in.WebhookSets[0].Ref())
	if err != nil {
		return err
	}
	if hooks != nil && hooks.Labels[workload.PodLabel] == in.Selector {
		refs = append(refs, in.WebhookSets[0].Ref(), site.Ref(kube.ClusterRole, in.ClusterRole))
	}
	for _, ref := range refs {
		meta, err := client.Meta(ctx, ref)
		if err != nil {
			return err
		}
		if kube.FromPredecessor(meta) {
			prunes[ref] = meta
		}
	}
	return nil
}

// HasSidecar reports whether the charm's pod still has track 1.7's container.
func HasSidecar() bool {
	_, err := os.Stat(sidecarSocket)
	return err == nil
}

// SidecarRemedy tells how to drop that container, which Juju never does.
func (u Unit) SidecarRemedy() string {
	return fmt.Sprintf(`the old charm's sidecar is idle; remove it with: kubectl -n %s patch statefulset %s -p '{"spec":{"template":{"spec":{"containers":[{"name":"training-operator","$patch":"delete"}]}}}}'`,
		u.Env.Model, u.Env.App)
}

// stopSidecar stops an operator in that container, which takes no lease and
// would fight the real one over every job.
func (u Unit) stopSidecar(ctx context.Context) []juju.Status {
	if !HasSidecar() {
		return nil
	}
	limited, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	var stopped []string
	client, err := pebble.DialSocket(limited, sidecarSocket)
	if err == nil {
		stopped, err = client.StopAll()
	}
	if err != nil {
		return []juju.Status{note(juju.Blocked, "%s (%v)", strings.Replace(u.SidecarRemedy(), "is idle", "may still run an operator", 1), err)}
	}
	if len(stopped) > 0 {
		u.Juju.Log(ctx, juju.Info, "stopped in the old charm's sidecar: "+strings.Join(stopped, ", "))
	}
	return []juju.Status{note(juju.Active, "%s", u.SidecarRemedy())}
}
