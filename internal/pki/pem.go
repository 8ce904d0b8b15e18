// Package pki inspects, issues and rotates the webhooks' certificates. It does
// no I/O, and every function that needs the time is given it.
package pki

import (
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"encoding/pem"
	"slices"
)

// Parse returns the certificates in PEM text, and skips whatever else is there.
func Parse(text []byte) []*x509.Certificate {
	var certs []*x509.Certificate
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if cert, err := x509.ParseCertificate(block.Bytes); err == nil {
			certs = append(certs, cert)
		}
	}
	return certs
}

// Encode returns certificates as PEM text, each once.
func Encode(certs ...*x509.Certificate) []byte {
	var text []byte
	for i, cert := range certs {
		if !slices.ContainsFunc(certs[:i], cert.Equal) {
			text = append(text, encodeBlock("CERTIFICATE", cert.Raw)...)
		}
	}
	return text
}

// Fingerprint is a certificate's SHA-256 hash in hex.
func Fingerprint(cert *x509.Certificate) string {
	sum := sha256.Sum256(cert.Raw)
	return hex.EncodeToString(sum[:])
}

func encodeBlock(kind string, der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})
}

func containsAll(have, want []*x509.Certificate) bool {
	return !slices.ContainsFunc(want, func(cert *x509.Certificate) bool { return !slices.ContainsFunc(have, cert.Equal) })
}

func pool(certs []*x509.Certificate) *x509.CertPool {
	p := x509.NewCertPool()
	for _, cert := range certs {
		p.AddCert(cert)
	}
	return p
}
