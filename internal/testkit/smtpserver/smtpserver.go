// Package smtpserver runs a real SMTP server on loopback, for tests.
package smtpserver

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"mime"
	"mime/multipart"
	"mime/quotedprintable"
	"net"
	"net/http/httptest"
	"net/mail"
	"strings"
	"testing"

	"github.com/emersion/go-sasl"
	"github.com/emersion/go-smtp"

	"github.com/sayso/sayso/internal/mailer"
)

// ErrHangUp is for Options.Accept to return. It keeps the mail and drops the
// connection without an answer.
var ErrHangUp = errors.New("hang up")

// Options change how the server behaves. The zero value accepts all mail.
type Options struct {
	// TLS is "starttls", "tls", or "" for neither.
	TLS string
	// Username and Password, if set, are required.
	Username, Password string
	// Accept, if set, decides about each mail. An *smtp.SMTPError sets the reply.
	Accept func(Mail) error
	// Refuse holds the reply to each recipient who is refused.
	Refuse map[string]error
}

// A Server receives mail until its test ends.
type Server struct {
	// Config reaches the server.
	Config mailer.Config
	// Mails has each accepted mail before its sender hears of it. It holds 1,000.
	Mails <-chan Mail
}

// A Mail is a received message. Subject, Text and HTML are decoded, with LF line ends.
type Mail struct {
	From                string
	To                  []string
	Header              mail.Header
	Subject, Text, HTML string
	Raw                 []byte
}

// Start starts a server.
func Start(t testing.TB, o Options) *Server {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	mails := make(chan Mail, 1000)
	s := &Server{Mails: mails, Config: mailer.Config{
		Host: "127.0.0.1", Port: listener.Addr().(*net.TCPAddr).Port, From: "sayso@example.com",
		TLS: o.TLS, Username: o.Username, Password: o.Password,
	}}
	server := smtp.NewServer(smtp.BackendFunc(func(c *smtp.Conn) (smtp.Session, error) {
		return &session{Options: o, conn: c, mails: mails}, nil
	}))
	server.AllowInsecureAuth = o.TLS == ""
	if o.TLS != "" {
		// httptest has a certificate for 127.0.0.1.
		lender := httptest.NewTLSServer(nil)
		lender.Close()
		server.TLSConfig = &tls.Config{Certificates: lender.TLS.Certificates}
		s.Config.RootCAs = x509.NewCertPool()
		s.Config.RootCAs.AddCert(lender.Certificate())
	}
	if o.TLS == "tls" {
		listener = tls.NewListener(listener, server.TLSConfig)
	}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _, _ = server.Close(), listener.Close() })
	return s
}

type session struct {
	Options
	conn     *smtp.Conn
	mails    chan<- Mail
	signedIn bool
	from     string
	to       []string
}

func (s *session) AuthMechanisms() []string { return []string{sasl.Plain} }

func (s *session) Auth(string) (sasl.Server, error) {
	return sasl.NewPlainServer(func(_, username, password string) error {
		if s.signedIn = username == s.Username && password == s.Password; !s.signedIn {
			return smtp.ErrAuthFailed
		}
		return nil
	}), nil
}

func (s *session) Mail(from string, _ *smtp.MailOptions) error {
	if s.Username != "" && !s.signedIn {
		return smtp.ErrAuthRequired
	}
	s.from = from
	return nil
}

func (s *session) Rcpt(to string, _ *smtp.RcptOptions) error {
	if err := s.Refuse[to]; err != nil {
		return err
	}
	s.to = append(s.to, to)
	return nil
}

func (s *session) Data(r io.Reader) error {
	raw, err := io.ReadAll(r)
	if err != nil {
		return err
	}
	m, err := Parse(raw)
	m.From, m.To = s.from, s.to
	if err == nil && s.Accept != nil {
		err = s.Accept(m)
	}
	if err == nil || errors.Is(err, ErrHangUp) {
		s.mails <- m
	}
	if errors.Is(err, ErrHangUp) {
		_ = s.conn.Conn().Close()
	}
	return err
}

func (s *session) Reset()        { s.from, s.to = "", nil }
func (s *session) Logout() error { return nil }

// Parse reads a message such as an .eml file. From and To, the envelope, stay empty.
func Parse(raw []byte) (Mail, error) {
	msg, err := mail.ReadMessage(bytes.NewReader(raw))
	if err != nil {
		return Mail{}, err
	}
	m := Mail{Header: msg.Header, Raw: raw}
	if m.Subject, err = new(mime.WordDecoder).DecodeHeader(msg.Header.Get("Subject")); err != nil {
		return m, err
	}
	err = m.read(msg.Header, msg.Body)
	return m, err
}

func (m *Mail) read(header mail.Header, body io.Reader) error {
	kind, params, err := mime.ParseMediaType(header.Get("Content-Type"))
	if err != nil {
		return err
	}
	if strings.HasPrefix(kind, "multipart/") {
		for parts := multipart.NewReader(body, params["boundary"]); err == nil; {
			var part *multipart.Part
			if part, err = parts.NextRawPart(); err == nil {
				err = m.read(mail.Header(part.Header), part)
			}
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		return err
	}
	if header.Get("Content-Transfer-Encoding") == "quoted-printable" {
		body = quotedprintable.NewReader(body)
	}
	content, err := io.ReadAll(body)
	if text := strings.ReplaceAll(string(content), "\r\n", "\n"); kind == "text/html" {
		m.HTML = text
	} else {
		m.Text = text
	}
	return err
}
