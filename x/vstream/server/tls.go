package server

import (
	"crypto/tls"
	"fmt"

	"github.com/vstream-zone/vstream/x/internal/textfile"
)

const maxPEMBytes = 1 << 20

// tlsConfig returns nil for a server without TLS.
func (s *Server) tlsConfig() (*tls.Config, error) {
	if s.config.TLSCert == "" {
		return nil, nil
	}
	return &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return s.certificate.Load(), nil }}, s.ReloadTLS()
}

// ReloadTLS reads the certificate and its key again, for new connections. If that fails,
// the old ones stay. Without TLS it does nothing.
func (s *Server) ReloadTLS() error {
	c := s.config
	if c.TLSCert == "" {
		return nil
	}
	chain, err := textfile.Read(c.TLSCert, maxPEMBytes)
	if err != nil {
		return fmt.Errorf("tls-cert: %w", err)
	}
	key, err := textfile.Read(c.TLSKey, maxPEMBytes)
	if err != nil {
		return fmt.Errorf("tls-key: %w", err)
	}
	certificate, err := tls.X509KeyPair(chain, key)
	if err != nil {
		return fmt.Errorf("%s and %s are not a certificate and its key: %w", c.TLSCert, c.TLSKey, err)
	}
	s.certificate.Store(&certificate)
	c.Logger.Info("the TLS certificate is read", "expires", certificate.Leaf.NotAfter)
	return nil
}
