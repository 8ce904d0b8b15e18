package faults_test

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"training-operator/internal/kube"
	"training-operator/internal/workload"
	"training-operator/tests/harness"
)

// checkTrust verifies what each ready pod of a component serves against every caBundle.
// It returns how many pods it could judge: none while there is nothing to call.
func checkTrust(w *harness.World, in workload.Instance) (int, error) {
	configs := w.Clientset.AdmissionregistrationV1().ValidatingWebhookConfigurations()
	config, err := configs.Get(w.Ctx, in.WebhookConfigs.Validating, metav1.GetOptions{})
	if err != nil {
		return 0, nil
	}
	pods, err := w.Clientset.CoreV1().Pods(w.Model.Name).List(w.Ctx, metav1.ListOptions{LabelSelector: workload.PodLabel + "=" + in.Selector})
	if err != nil {
		return 0, nil
	}
	served := map[string][]*x509.Certificate{}
	for _, pod := range pods.Items {
		if !kube.Ready(pod) {
			continue
		}
		if chain, err := servedAt(harness.WebhookAddress(pod)); err == nil {
			served[pod.Name] = chain
		}
	}
	// Only a bundle that stood from before the handshakes until after them says anything.
	if again, err := configs.Get(w.Ctx, in.WebhookConfigs.Validating, metav1.GetOptions{}); err != nil || again.ResourceVersion != config.ResourceVersion {
		return 0, nil
	}
	for pod, chain := range served {
		for _, hook := range config.Webhooks {
			if err := verify(chain, hook.ClientConfig); err != nil {
				return 0, fmt.Errorf("webhook %s does not trust pod %s: %w", hook.Name, pod, err)
			}
		}
	}
	return len(served), nil
}

// servedAt makes a fresh connection, as the API server's open ones would hide a change.
func servedAt(address string) ([]*x509.Certificate, error) {
	conn, err := tls.DialWithDialer(&net.Dialer{Timeout: time.Second}, "tcp", address, &tls.Config{InsecureSkipVerify: true})
	if err != nil {
		return nil, err
	}
	return conn.ConnectionState().PeerCertificates, conn.Close()
}

func verify(chain []*x509.Certificate, client admissionv1.WebhookClientConfig) error {
	roots, intermediates := x509.NewCertPool(), x509.NewCertPool()
	roots.AppendCertsFromPEM(client.CABundle)
	for _, cert := range chain[1:] {
		intermediates.AddCert(cert)
	}
	_, err := chain[0].Verify(x509.VerifyOptions{Roots: roots, Intermediates: intermediates, DNSName: client.Service.Name + "." + client.Service.Namespace + ".svc"})
	return err
}
