// Package mailer sends simple e-mail over SMTP, or writes it as a file.
package mailer

import (
	"cmp"
	"crypto/x509"
	"errors"
	"fmt"
	"net/netip"
	"strings"

	"github.com/sayso/sayso/internal/loopback"
)

// Config says how to reach an SMTP server.
type Config struct {
	Host string `json:"host"`
	// Port defaults to 587, or to 465 when TLS is "tls".
	Port     int    `json:"port,omitempty"`
	Username string `json:"username,omitempty"`
	Password string `json:"password,omitempty"`
	From     string `json:"from"`
	// TLS is "starttls" (which the server must then offer), "tls" or "none". The
	// default is "tls" on port 465, else "none" on loopback, else "starttls".
	TLS string `json:"tls,omitempty"`
	// RootCAs, if set, replaces the system's certificate authorities.
	RootCAs *x509.CertPool `json:"-"`
}

// Check reports the first mistake in the settings. It does not connect.
func (c Config) Check() error {
	_, notIP := netip.ParseAddr(c.Host)
	switch {
	case c.Host == "":
		return errors.New("host is missing")
	case notIP != nil && strings.ContainsAny(c.Host, ":/@[ \t\r\n"):
		return errors.New("host must be a bare name or address; the port has its own key")
	case c.Port < 0 || c.Port > 65535:
		return fmt.Errorf("port %d is not between 1 and 65535", c.Port)
	case c.security() != "starttls" && c.security() != "tls" && c.security() != "none":
		return fmt.Errorf("tls is %q; it must be starttls, tls or none", c.TLS)
	case (c.Username == "") != (c.Password == ""):
		return errors.New("username and password go together, and one is empty")
	case c.Password != "" && c.security() == "none" && !loopback.Is(c.Host):
		return errors.New("tls: none would send the password unencrypted")
	case c.From == "":
		return errors.New("from is missing")
	}
	if err := checkAddress(c.From); err != nil {
		return fmt.Errorf("from: %w", err)
	}
	return nil
}

func (c Config) security() string {
	switch {
	case c.TLS != "":
		return c.TLS
	case c.Port == 465:
		return "tls"
	case loopback.Is(c.Host):
		return "none"
	}
	return "starttls"
}

func (c Config) port() int {
	if c.TLS == "tls" {
		return cmp.Or(c.Port, 465)
	}
	return cmp.Or(c.Port, 587)
}
