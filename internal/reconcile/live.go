package reconcile

import (
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"training-operator/internal/kube"
	"training-operator/internal/pki"
	"training-operator/internal/workload"
)

// webhookConfig reads mutating configurations too: the charm looks only at
// fields that the two share.
type webhookConfig = admissionv1.ValidatingWebhookConfiguration

// Live is one component as it is in the cluster. Whatever is missing is nil.
type Live struct {
	workload.Instance
	Deployment *appsv1.Deployment
	secret     *corev1.Secret
	// Webhooks match the component's WebhookSets.
	Webhooks []*webhookConfig
	// Pods are those that run or may yet.
	Pods []corev1.Pod
	// Lender names the other installation that is used instead of the charm's.
	Lender string
}

// Store returns the data of the certificate Secret.
func (l *Live) Store() pki.Store {
	if l.secret == nil {
		return nil
	}
	return l.secret.Data
}

// Served returns the certificate that new pods mount, and whether it came from outside.
func (l *Live) Served() (pki.Chain, bool) {
	outside := l.Store().Outside()
	if leaf := outside.Leaf(); leaf != nil && l.Deployment != nil && workload.CertificateOf(l.Deployment.Spec.Template.ObjectMeta) == pki.Fingerprint(leaf) {
		return outside, true
	}
	return l.Store().Own(), false
}

// LaunchOf returns how one of the pods was started.
func (l *Live) LaunchOf(pod corev1.Pod) workload.Launch {
	return workload.Recall(l.Deployment).LaunchOf(pod.Spec.Containers[0].Image)
}

// Bundles returns the caBundle of every webhook.
func (l *Live) Bundles() [][]byte {
	var bundles [][]byte
	for _, hook := range l.hooks() {
		bundles = append(bundles, hook.ClientConfig.CABundle)
	}
	return bundles
}

func (l *Live) hooks() []admissionv1.ValidatingWebhook {
	var hooks []admissionv1.ValidatingWebhook
	for _, config := range l.Webhooks {
		if config != nil {
			hooks = append(hooks, config.Webhooks...)
		}
	}
	return hooks
}

// ReadyPods returns the pods that take traffic.
func (l *Live) ReadyPods() []corev1.Pod {
	return slices.DeleteFunc(slices.Clone(l.Pods), func(pod corev1.Pod) bool { return !kube.Ready(pod) })
}

// draining reports whether an old pod is still answering as it shuts down.
func (l *Live) draining() bool {
	return slices.ContainsFunc(l.Pods, func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil })
}
