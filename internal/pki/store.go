package pki

import (
	"crypto/tls"
	"time"
)

// Keys of a component's certificate Secret. The first four are shared with
// the v1 operator's cert-controller, which ignores the others.
const (
	// caCertKey holds the charm's CA, then every other CA that must be
	// trusted. It is the webhooks' caBundle, byte for byte.
	caCertKey = "ca.crt"
	caKeyKey  = "ca.key"
	certKey   = "tls.crt"
	keyKey    = "tls.key"

	// The CA that takes over once the webhooks trust it.
	nextCACertKey = "next-ca.crt"
	nextCAKeyKey  = "next-ca.key"

	// A checked copy of a certificate from outside.
	outsideCertKey = "outside.crt"
	outsideKeyKey  = "outside.key"
	outsideCAKey   = "outside-ca.crt"

	// What the certificates relation was asked to sign.
	requestKey    = "request.csr"
	requestKeyKey = "request.key"

	pebbleCertKey = "pebble.crt"
	pebbleKeyKey  = "pebble.key"
)

// A Store is the data of a component's certificate Secret.
type Store map[string][]byte

// Bundle returns the CAs that the API server must trust.
func (s Store) Bundle() []byte { return s[caCertKey] }

// Own returns the serving certificate that the charm's CA issued.
func (s Store) Own() Chain {
	chain := Chain{Cert: s[certKey], Key: s[keyKey]}
	if cas := Parse(s[caCertKey]); len(cas) > 0 {
		chain.CA = Encode(cas[0])
	}
	return chain
}

// Outside returns the copy of the certificate from outside.
func (s Store) Outside() Chain {
	return Chain{Cert: s[outsideCertKey], Key: s[outsideKeyKey], CA: s[outsideCAKey]}
}

// Request returns the signing request for the certificates relation.
func (s Store) Request() []byte { return s[requestKey] }

// PebbleCert returns the certificate that Pebble must accept.
func (s Store) PebbleCert() []byte { return s[pebbleCertKey] }

// PebbleClient returns the charm's identity towards Pebble.
func (s Store) PebbleClient() (tls.Certificate, error) {
	return tls.X509KeyPair(s[pebbleCertKey], s[pebbleKeyKey])
}

// Check says why the charm's own CA or serving certificate is unusable.
func (s Store) Check(names Names, now time.Time) error {
	if _, err := loadAuthority(s[caCertKey], s[caKeyKey], names.CA, now); err != nil {
		return err
	}
	return s.Own().Check(names.DNS, now)
}

// ServedKeys returns the keys of the certificate and key that pods mount.
func ServedKeys(outside bool) (cert, key string) {
	if outside {
		return outsideCertKey, outsideKeyKey
	}
	return certKey, keyKey
}

func (s Store) setOutside(c Chain) {
	s[outsideCertKey], s[outsideKeyKey], s[outsideCAKey] = c.Cert, c.Key, c.CA
}
