package snapshot

import (
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"

	"example.com/training-operator/internal/components"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/manager/api"
	"example.com/training-operator/internal/pki"
	"example.com/training-operator/internal/podhealth"
)

// A Controller is one component as it runs. Whatever is missing is nil.
type Controller struct {
	// Rollout has the Deployment and the pods of its current template.
	podhealth.Rollout
	// Sets are read only while the Deployment is not rolled out.
	Sets []appsv1.ReplicaSet
	// Running are the pods, of any revision, that run or may yet. Listed are all
	// that exist, and Ended those whose controller was seen to have ended for good.
	Running, Listed, Ended []corev1.Pod
	// Draining has, by name, the pods that still answer as they shut down, and since when this hook has seen them beside a ready one.
	Draining map[string]time.Time

	// Store is the data of the certificate Secret.
	Store pki.Store

	Lease *coordinationv1.Lease
	// LeaseSince is when this hook first saw the Lease as it is now, and
	// LeaseRenewed is set if it has seen it renewed.
	LeaseSince   time.Time
	LeaseRenewed bool
	// OtherLeases have the same name in other namespaces.
	OtherLeases []coordinationv1.Lease

	// These are read for the manager.
	Report *api.Report
	Unit   components.UnitImage
}

// Served returns the certificate that new pods mount, and whether it came from outside.
func (w *Controller) Served() (pki.Chain, bool) {
	outside := w.Store.Outside()
	if leaf := outside.Leaf(); leaf != nil && w.Deployment != nil && components.CertificateOf(w.Deployment.Spec.Template.ObjectMeta) == pki.Fingerprint(leaf) {
		return outside, true
	}
	return w.Store.Own(), false
}

// LaunchOf returns how one of the pods was started.
func (w *Controller) LaunchOf(pod corev1.Pod) components.Launch {
	return components.AnnotationsOf(w.Deployment).Traits(components.ImageOf(pod)).Launch
}

// ReadyPods returns the pods that take traffic.
func (w *Controller) ReadyPods() []corev1.Pod {
	return slices.DeleteFunc(slices.Clone(w.Running), func(pod corev1.Pod) bool { return !kube.Ready(pod) })
}

// Holder returns the identity of the process that holds the Lease, if any does.
func (w *Controller) Holder() string {
	if w.Lease == nil || w.Lease.Spec.HolderIdentity == nil {
		return ""
	}
	return *w.Lease.Spec.HolderIdentity
}

// CrashMemory is how long a crash casts doubt on a controller that runs again.
// It is twice the kubelet's longest back-off.
const CrashMemory = 10 * time.Minute
