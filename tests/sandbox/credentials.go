package sandbox

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"time"
)

const adminUser = "admin"

const kubeconfig = `apiVersion: v1
kind: Config
current-context: sandbox
contexts: [{name: sandbox, context: {cluster: sandbox, user: admin}}]
clusters: [{name: sandbox, cluster: {server: "` + apiServerURL + `", certificate-authority: ` + stateDir + `/ca.crt}}]
users: [{name: admin, user: {client-certificate: ` + stateDir + `/admin.crt, client-key: ` + stateDir + `/admin.key}}]
`

// writeCredentials issues the cluster's certificates. The components share the
// administrator's, since their own rights are not under test.
func writeCredentials() error {
	ca := &x509.Certificate{
		Subject: pkix.Name{CommonName: "sandbox-ca"},
		IsCA:    true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	caKey, err := writeKey("ca")
	if err != nil {
		return err
	}
	if err := writeCertificate("ca", ca, ca, caKey, caKey); err != nil {
		return err
	}
	for name, leaf := range map[string]*x509.Certificate{
		"server": {
			Subject:     pkix.Name{CommonName: NodeName},
			DNSNames:    []string{NodeName, "localhost", "kubernetes.default.svc"},
			IPAddresses: []net.IP{net.ParseIP(NodeIP), net.ParseIP(apiServiceIP), net.IPv4(127, 0, 0, 1)},
			ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		},
		"admin": {
			Subject:     pkix.Name{CommonName: adminUser, Organization: []string{"system:masters"}},
			ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
		},
	} {
		key, err := writeKey(name)
		if err != nil {
			return err
		}
		if err := writeCertificate(name, leaf, ca, key, caKey); err != nil {
			return err
		}
	}
	_, err = writeKey("accounts")
	return errors.Join(err, os.WriteFile(state("kubeconfig"), []byte(kubeconfig), 0o600))
}

func writeKey(name string) (*ecdsa.PrivateKey, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	der, err := x509.MarshalECPrivateKey(key)
	if err != nil {
		return nil, err
	}
	return key, writePEM(name+".key", "EC PRIVATE KEY", der)
}

func writeCertificate(name string, template, issuer *x509.Certificate, key, issuerKey *ecdsa.PrivateKey) error {
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().AddDate(1, 0, 0)
	der, err := x509.CreateCertificate(rand.Reader, template, issuer, key.Public(), issuerKey)
	if err != nil {
		return err
	}
	return writePEM(name+".crt", "CERTIFICATE", der)
}

func writePEM(name, kind string, der []byte) error {
	return os.WriteFile(state(name), pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600)
}
