package pki

import (
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"slices"
)

// A Request is a certificate signing request and its key, as PEM text.
type Request struct {
	CSR, Key []byte
}

// Issued is a provider's answer to a request.
type Issued struct {
	CSR []byte
	// Cert is the certificate followed by its chain.
	Cert, CA []byte
	Revoked  bool
	// Refusal is the provider's reason, if it will not sign.
	Refusal string
}

// Answers reports whether this is the answer to a request.
func (i Issued) Answers(r Request) bool {
	mine, other := parseCSR(r.CSR), parseCSR(i.CSR)
	return mine != nil && other != nil && slices.Equal(other.Raw, mine.Raw)
}

// Ask returns the request to put to a provider, and the provider's answer to
// it, if any; the caller checks that answer. A new request replaces one whose
// certificate is revoked, or is in service and two thirds through its life.
func (m *Memo) Ask(state State, answers []Issued) (Request, *Chain, error) {
	request := Request{CSR: state.Stored[requestKey], Key: state.Stored[requestKeyKey]}
	if request.parse(state.Names.DNS) != nil {
		var answer *Chain
		revoked := false
		for _, issued := range answers {
			if !issued.Answers(request) || issued.Refusal != "" {
				continue
			}
			if revoked = revoked || issued.Revoked; !issued.Revoked {
				answer = &Chain{Cert: issued.Cert, Key: request.Key, CA: issued.CA}
			}
		}
		if answer == nil && !revoked || answer != nil && !state.wornOut(answer.Leaf()) {
			return request, answer, nil
		}
	}
	request, err := m.newRequest(state.Names.DNS)
	return request, nil, err
}

// wornOut looks only at the certificate in service, so that a provider that
// issues stale ones is reported instead of being asked again and again.
func (s State) wornOut(cert *x509.Certificate) bool {
	if cert == nil || !cert.Equal(s.Stored.Outside().Leaf()) {
		return false
	}
	return cert.NotAfter.Sub(s.Now) < cert.NotAfter.Sub(cert.NotBefore)/3
}

// parse returns the CSR, or nil unless it is whole and asks for dnsName.
func (r Request) parse(dnsName string) *x509.CertificateRequest {
	csr := parseCSR(r.CSR)
	block, _ := pem.Decode(r.Key)
	if csr == nil || block == nil || !slices.Contains(csr.DNSNames, dnsName) {
		return nil
	}
	if key, err := x509.ParsePKCS1PrivateKey(block.Bytes); err != nil || !key.PublicKey.Equal(csr.PublicKey) {
		return nil
	}
	return csr
}

func parseCSR(text []byte) *x509.CertificateRequest {
	block, _ := pem.Decode(text)
	if block == nil {
		return nil
	}
	csr, _ := x509.ParseCertificateRequest(block.Bytes)
	return csr
}

// newRequest uses RSA, which every provider of the interface signs.
func newRequest(dnsName string) (Request, error) {
	key, err := newRSAKey()
	if err != nil {
		return Request{}, err
	}
	template := &x509.CertificateRequest{Subject: pkix.Name{CommonName: commonName(dnsName)}, DNSNames: []string{dnsName}}
	der, err := x509.CreateCertificateRequest(rand.Reader, template, key)
	if err != nil {
		return Request{}, fmt.Errorf("cannot make a signing request: %w", err)
	}
	return Request{
		CSR: encodeBlock("CERTIFICATE REQUEST", der),
		Key: encodeBlock("RSA PRIVATE KEY", x509.MarshalPKCS1PrivateKey(key)),
	}, nil
}
