package harness

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"example.com/training-operator/internal/components"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/pki"
)

// V1Webhooks is the name that is compiled into the operator.
const V1Webhooks = "validator.training-operator.kubeflow.org"

// ClusterRuntime is the kind of Trainer's runtimes.
var ClusterRuntime = components.Builtin().Component("trainer").RuntimeKind

// Managed lists the kinds that the charm applies, CRDs aside.
func Managed() []kube.Kind { return components.Builtin().Managed() }

// A Controller is the test's view of one workload.
type Controller struct {
	w *World
	// Name is the Deployment's.
	Name     string
	webhooks string
}

// Operator returns the v1 operator.
func (w *World) Operator() Controller { return Controller{w, w.App.Name, V1Webhooks} }

// Trainer returns Trainer v2.
func (w *World) Trainer() Controller {
	return Controller{w, w.App.Name + "-trainer", "validator.trainer.kubeflow.org"}
}

// JobSet returns the charm's JobSet.
func (w *World) JobSet() Controller {
	return Controller{w, w.App.Name + "-jobset", "jobset-validating-webhook-configuration"}
}

// Manager returns the charm's own controller.
func (w *World) Manager() Controller {
	in := components.App{Name: w.App.Name, Model: w.Model.Name}.Instance(components.Builtin().Component(components.ManagerID))
	return Controller{w, in.Base, in.WebhookConfigs.Validating}
}

// Deployment returns the live Deployment.
func (c Controller) Deployment() *appsv1.Deployment {
	c.w.T.Helper()
	d, err := c.w.Clientset.AppsV1().Deployments(c.w.Model.Name).Get(c.w.Ctx, c.Name, metav1.GetOptions{})
	require.NoError(c.w.T, err)
	return d
}

// Pods returns the ready pods.
func (c Controller) Pods() []corev1.Pod {
	c.w.T.Helper()
	selector := metav1.FormatLabelSelector(c.Deployment().Spec.Selector)
	pods := Must(c.w.Clientset.CoreV1().Pods(c.w.Model.Name).List(c.w.Ctx, metav1.ListOptions{LabelSelector: selector}))
	return slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool { return !kube.Ready(pod) })
}

// Pod returns the only ready pod.
func (c Controller) Pod() corev1.Pod {
	c.w.T.Helper()
	pods := c.Pods()
	require.Len(c.w.T, pods, 1)
	return pods[0]
}

// Lead saves a test the 15 seconds that a pod which came without a hook waits for its predecessor's Lease.
func (w *World) Lead() {
	w.T.Helper()
	w.Drained()
	leases := w.Clientset.CoordinationV1().Leases(w.Model.Name)
	for _, lease := range Must(leases.List(w.Ctx, metav1.ListOptions{})).Items {
		holder, _, _ := strings.Cut(*lease.Spec.HolderIdentity, "_")
		if holder != "" && w.K("get", "pod", holder, "--ignore-not-found") == "" {
			require.NoError(w.T, leases.Delete(w.Ctx, lease.Name, metav1.DeleteOptions{}))
		}
	}
}

// RemountSecrets touches a namespace's pods, which makes the kubelet mount
// what cert-controller wrote a minute sooner.
func (w *World) RemountSecrets(namespace string) {
	pods := w.Clientset.CoreV1().Pods(namespace)
	patch := fmt.Appendf(nil, `{"metadata": {"annotations": {"touched": "%d"}}}`, time.Now().Unix())
	for _, pod := range Must(pods.List(w.Ctx, metav1.ListOptions{})).Items {
		// A pod may just have gone.
		_, _ = pods.Patch(w.Ctx, pod.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	}
}

// Files names the ConfigMap of the pods that the Deployment would start now.
func (c Controller) Files() string { return components.FilesOf(c.Deployment().Spec.Template.Spec) }

// Log returns the output of the only ready pod.
func (c Controller) Log() string {
	c.w.T.Helper()
	return c.w.K("logs", c.Pod().Name)
}

// Exec runs a command in the only ready pod.
func (c Controller) Exec(command ...string) string {
	c.w.T.Helper()
	return c.w.K(append([]string{"exec", c.Pod().Name, "--"}, command...)...)
}

// Processes returns the command lines of the controllers that run in the only ready pod.
func (c Controller) Processes() []string {
	c.w.T.Helper()
	return slices.DeleteFunc(strings.Split(c.Exec("ps", "-o", "args"), "\n"), func(line string) bool { return !strings.HasPrefix(line, "/manager") })
}

// Secret returns the certificate Secret.
func (c Controller) Secret() *corev1.Secret {
	c.w.T.Helper()
	secret, err := c.w.Clientset.CoreV1().Secrets(c.w.Model.Name).Get(c.w.Ctx, c.Name+"-webhook-cert", metav1.GetOptions{})
	require.NoError(c.w.T, err)
	return secret
}

// EditSecret changes that Secret's data by hand.
func (c Controller) EditSecret(edit func(data map[string][]byte)) {
	c.w.T.Helper()
	secret := c.Secret()
	edit(secret.Data)
	secret.ResourceVersion = ""
	Must(c.w.Clientset.CoreV1().Secrets(secret.Namespace).Update(c.w.Ctx, secret, metav1.UpdateOptions{FieldManager: "kubectl-edit"}))
}

// Webhooks returns the validating webhooks.
func (c Controller) Webhooks() []admissionv1.ValidatingWebhook {
	c.w.T.Helper()
	config, err := c.w.Clientset.AdmissionregistrationV1().ValidatingWebhookConfigurations().Get(c.w.Ctx, c.webhooks, metav1.GetOptions{})
	require.NoError(c.w.T, err)
	return config.Webhooks
}

// DNSName is the name that the API server expects in the certificate.
func (c Controller) DNSName() string {
	service := c.Webhooks()[0].ClientConfig.Service
	return service.Name + "." + service.Namespace + ".svc"
}

// Served returns the certificate that the pods serve, having verified it
// against every caBundle on fresh connections, which the API server would not make.
func (c Controller) Served() *x509.Certificate {
	c.w.T.Helper()
	var served *x509.Certificate
	name, pods := c.DNSName(), c.Pods()
	for _, hook := range c.Webhooks() {
		for _, pod := range pods {
			cert, err := Handshake(WebhookAddress(pod), name, hook.ClientConfig.CABundle)
			require.NoError(c.w.T, err, "pod %s, webhook %s", pod.Name, hook.Name)
			require.True(c.w.T, served == nil || served.Equal(cert), "the pods serve different certificates")
			served = cert
		}
	}
	require.NotNil(c.w.T, served, "no pod is ready")
	return served
}

// WebhookAddress is where a pod serves its webhooks.
func WebhookAddress(pod corev1.Pod) string {
	return net.JoinHostPort(pod.Status.PodIP, strconv.Itoa(components.PortOf(pod, components.WebhookPort)))
}

// Handshake connects to a pod's webhook port, trusting only the bundle.
func Handshake(address, name string, bundle []byte) (*x509.Certificate, error) {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(bundle)
	conn, err := tls.DialWithDialer(&net.Dialer{Timeout: 5 * time.Second}, "tcp", address, &tls.Config{RootCAs: roots, ServerName: name})
	if err != nil {
		return nil, err
	}
	return conn.ConnectionState().PeerCertificates[0], conn.Close()
}

// Owned returns what bears the application's labels, CRDs aside.
func (w *World) Owned() kube.Inventory {
	w.T.Helper()
	return w.Metadata(kube.Prefix+"application="+w.App.Name+","+kube.Prefix+"model="+w.Model.Name, Managed()...)
}

// Stored returns the charm's own serving certificate, as its Secret has it.
func (c Controller) Stored() *x509.Certificate { return pki.Parse(c.Secret().Data["tls.crt"])[0] }
