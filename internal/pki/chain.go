package pki

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"time"
)

// A Chain is a serving certificate with its key and the CAs that vouch for it,
// all as PEM text.
type Chain struct {
	// Cert is the serving certificate, followed by any intermediates.
	Cert []byte
	Key  []byte
	CA   []byte
}

// Leaf returns the serving certificate, or nil if there is none.
func (c Chain) Leaf() *x509.Certificate {
	if certs := Parse(c.Cert); len(certs) > 0 {
		return certs[0]
	}
	return nil
}

// Fingerprints returns those of the serving certificate and its intermediates, and with withCA those of the CAs too.
func (c Chain) Fingerprints(withCA bool) []string {
	certs := Parse(c.Cert)
	if withCA {
		certs = append(certs, Parse(c.CA)...)
	}
	var fingerprints []string
	for _, cert := range certs {
		fingerprints = append(fingerprints, Fingerprint(cert))
	}
	return fingerprints
}

// Check says why the chain cannot serve dnsName now. Its errors hold no key material.
func (c Chain) Check(dnsName string, now time.Time) error {
	certs := Parse(c.Cert)
	if len(certs) == 0 {
		return errors.New("there is no PEM certificate")
	}
	if _, err := tls.X509KeyPair(c.Cert, c.Key); err != nil {
		return errors.New("the key is missing or does not match the certificate")
	}
	return Verify(certs, c.CA, dnsName, now)
}

// Verify says why a client that trusts the CAs in bundle would refuse certs,
// which is a serving certificate and its intermediates.
func Verify(certs []*x509.Certificate, bundle []byte, dnsName string, now time.Time) error {
	leaf, roots := certs[0], Parse(bundle)
	switch {
	case now.After(leaf.NotAfter):
		return fmt.Errorf("the certificate expired on %s", leaf.NotAfter.Format(time.DateOnly))
	case now.Before(leaf.NotBefore):
		return fmt.Errorf("the certificate is not valid before %s", leaf.NotBefore.Format(time.RFC3339))
	case leaf.VerifyHostname(dnsName) != nil:
		return fmt.Errorf("the certificate does not name %s", dnsName)
	case len(roots) == 0:
		return errors.New("there is no CA certificate")
	}
	_, err := leaf.Verify(x509.VerifyOptions{Roots: pool(roots), Intermediates: pool(certs[1:]), CurrentTime: now})
	if err != nil {
		return fmt.Errorf("the chain does not lead to the CA: %w", err)
	}
	return nil
}

// FromSecret reads a TLS Secret as cert-manager writes it. Without ca.crt, the
// last certificate of the chain stands in as the CA.
func FromSecret(data map[string][]byte) Chain {
	chain := Chain{Cert: data[certKey], Key: data[keyKey], CA: data[caCertKey]}
	if certs := Parse(chain.Cert); len(chain.CA) == 0 && len(certs) > 1 {
		chain.CA = Encode(certs[len(certs)-1])
	}
	return chain
}

// ExpiryNotice is how long before its end a certificate is worth a warning.
// Issuers renew well before that, when a third of its life is left.
func ExpiryNotice(cert *x509.Certificate) time.Duration {
	return min(cert.NotAfter.Sub(cert.NotBefore)/5, 30*24*time.Hour)
}
