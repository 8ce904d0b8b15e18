package pki

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"time"
)

const (
	day = 24 * time.Hour

	caLife      = 3650 * day
	servingLife = 365 * day
	// clockSkew backdates certificates for machines whose clocks lag.
	clockSkew = time.Hour
)

// An Authority is a CA in the one form that the v1 operator's cert-controller
// leaves alone: an RSA key in PKCS #1, and its name as a DNS name.
type Authority struct {
	Cert *x509.Certificate
	key  *rsa.PrivateKey
}

// NewAuthority issues a CA.
func NewAuthority(name string, now time.Time) (*Authority, error) {
	key, err := newRSAKey()
	if err != nil {
		return nil, err
	}
	template := newTemplate(name, now, caLife)
	template.DNSNames = []string{name}
	template.IsCA = true
	template.KeyUsage |= x509.KeyUsageCertSign
	cert, err := sign(template, template, key.Public(), key)
	return &Authority{Cert: cert, key: key}, err
}

func newRSAKey() (*rsa.PrivateKey, error) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		return nil, fmt.Errorf("cannot generate a key: %w", err)
	}
	return key, nil
}

// loadAuthority reads the first certificate of certText, and its key.
func loadAuthority(certText, keyText []byte, name string, now time.Time) (*Authority, error) {
	certs := Parse(certText)
	block, _ := pem.Decode(keyText)
	if len(certs) == 0 || block == nil {
		return nil, errors.New("the CA or its key is missing")
	}
	key, err := x509.ParsePKCS1PrivateKey(block.Bytes)
	if err != nil || !key.PublicKey.Equal(certs[0].PublicKey) || !certs[0].IsCA {
		return nil, errors.New("the CA's key does not match it")
	}
	if err := Verify(certs[:1], certText, name, now); err != nil {
		return nil, fmt.Errorf("in the CA, %w", err)
	}
	return &Authority{Cert: certs[0], key: key}, nil
}

// Key returns the CA's key as PEM text.
func (a *Authority) Key() []byte {
	return encodeBlock("RSA PRIVATE KEY", x509.MarshalPKCS1PrivateKey(a.key))
}

// Issue makes a key and a serving certificate for the names.
func (a *Authority) Issue(now time.Time, dnsNames ...string) (Chain, error) {
	key, keyText, err := newKey()
	if err != nil {
		return Chain{}, err
	}
	template := newTemplate(commonName(dnsNames[0]), now, servingLife)
	template.DNSNames = dnsNames
	template.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}
	cert, err := sign(template, a.Cert, key.Public(), a.key)
	if err != nil {
		return Chain{}, err
	}
	return Chain{Cert: Encode(cert), Key: keyText, CA: Encode(a.Cert)}, nil
}

// newClient makes the self-signed certificate by which Pebble knows the charm.
func newClient(now time.Time) (Chain, error) {
	key, keyText, err := newKey()
	if err != nil {
		return Chain{}, err
	}
	template := newTemplate("training-operator-charm", now, caLife)
	template.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}
	cert, err := sign(template, template, key.Public(), key)
	if err != nil {
		return Chain{}, err
	}
	return Chain{Cert: Encode(cert), Key: keyText}, nil
}

func newKey() (*ecdsa.PrivateKey, []byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, fmt.Errorf("cannot generate a key: %w", err)
	}
	der, err := x509.MarshalPKCS8PrivateKey(key)
	return key, encodeBlock("PRIVATE KEY", der), err
}

func newTemplate(name string, now time.Time, life time.Duration) *x509.Certificate {
	return &x509.Certificate{
		Subject:               pkix.Name{CommonName: name},
		NotBefore:             now.Add(-clockSkew),
		NotAfter:              now.Add(life),
		KeyUsage:              x509.KeyUsageDigitalSignature,
		BasicConstraintsValid: true,
	}
}

func sign(template, parent *x509.Certificate, public crypto.PublicKey, signer crypto.Signer) (*x509.Certificate, error) {
	der, err := x509.CreateCertificate(rand.Reader, template, parent, public, signer)
	if err != nil {
		return nil, fmt.Errorf("cannot sign a certificate: %w", err)
	}
	return x509.ParseCertificate(der)
}

// commonName fits a DNS name into the 64 characters that X.509 allows there.
func commonName(dnsName string) string {
	if len(dnsName) > 64 {
		return "training-operator-webhook"
	}
	return dnsName
}
