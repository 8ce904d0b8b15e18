package actions

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"training-operator/internal/engine"
	"training-operator/internal/hook"
	"training-operator/internal/juju"
	"training-operator/internal/kube"
	"training-operator/internal/pki"
	"training-operator/internal/workload"
)

func getCertificates(ctx context.Context, s *hook.Session, results juju.Results) error {
	view, err := observe(ctx, s)
	if err != nil {
		return err
	}
	return describeCertificates(view, results)
}

func describeCertificates(view *engine.View, results juju.Results) error {
	for _, c := range view.Running() {
		if c.Ports.Webhook == 0 {
			continue
		}
		chain, outside := c.Served()
		leaf, cas := chain.Leaf(), pki.Parse(chain.CA)
		if leaf == nil || len(cas) == 0 {
			return fmt.Errorf("there is no certificate in Secret %s; run the reconcile action", c.Secret)
		}
		results[c.ID+".source"] = "the charm"
		if outside {
			results[c.ID+".source"] = cmp.Or(view.OutsideSource(), "outside")
		}
		describeCertificate(results, c.ID+".serving", leaf)
		describeCertificate(results, c.ID+".ca", cas[0])
		// Encoding again keeps out anything else that the Secret may hold.
		results[c.ID+".ca.pem"] = string(pki.Encode(cas...))
		results[c.ID+".trusted-cas"] = fmt.Sprint(len(pki.Parse(c.Store.Bundle())))
	}
	return nil
}

func describeCertificate(results juju.Results, key string, cert *x509.Certificate) {
	results[key+".names"] = cmp.Or(strings.Join(cert.DNSNames, ", "), cert.Subject.CommonName)
	results[key+".expires"] = cert.NotAfter.UTC().Format(time.RFC3339)
	results[key+".sha256"] = pki.Fingerprint(cert)
}

// servedBy asks a pod for its certificates, on a fresh connection.
func servedBy(ctx context.Context, s *hook.Session, pod corev1.Pod) (certs []*x509.Certificate, err error) {
	err = s.Kube.Forward(ctx, kube.Pod.Ref(pod.Namespace, pod.Name), workload.PortOf(pod, workload.WebhookPort), func(ctx context.Context, address string) error {
		// The caller judges the certificates; nothing is sent to the pod.
		dialer := tls.Dialer{Config: &tls.Config{InsecureSkipVerify: true}}
		conn, err := dialer.DialContext(ctx, "tcp", address)
		if err != nil {
			return fmt.Errorf("cannot shake hands with pod %s; see its log: %v", pod.Name, err)
		}
		certs = conn.(*tls.Conn).ConnectionState().PeerCertificates
		_ = conn.Close()
		return nil
	})
	return certs, err
}
