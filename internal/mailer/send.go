package mailer

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/textproto"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/wneessen/go-mail"
	"github.com/wneessen/go-mail/smtp"
)

// Every error of Send wraps exactly one of these.
var (
	// ErrTemporary means that nothing was delivered, and a later try may work.
	ErrTemporary = errors.New("not sent, for now")
	// ErrPermanent means that nothing was delivered, and trying again is no use.
	ErrPermanent = errors.New("not sent")
	// ErrMaybeSent means that the server got the whole message and did not answer.
	ErrMaybeSent = errors.New("the mail may have been delivered")
)

// ErrRejected is the ErrPermanent of a server that refuses this recipient or
// this message. Unlike the others, it is not mended by other settings.
var ErrRejected = fmt.Errorf("%w", ErrPermanent)

// errRecipient marks the failure of the RCPT command.
var errRecipient = errors.New("recipient")

// signInFirst is the reply that many servers put off until a recipient is named.
const signInFirst = 530

// timeout bounds a whole delivery.
const timeout = 2 * time.Minute

// Send hands the message to the server. It tries once.
func (c Config) Send(ctx context.Context, m Message) error {
	if err := c.Check(); err != nil {
		return fmt.Errorf("%w: SMTP settings: %w", ErrPermanent, err)
	}
	msg, err := m.build(c.From)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrPermanent, err)
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	addr := net.JoinHostPort(c.Host, strconv.Itoa(c.port()))
	complete, err := c.deliver(ctx, addr, msg)
	if err == nil {
		return nil
	}
	kind := ErrPermanent
	reply, answered := errors.AsType[*textproto.Error](err)
	_, network := errors.AsType[net.Error](err)
	switch {
	case answered && reply.Code >= 500:
		if reply.Code != signInFirst && (complete || errors.Is(err, errRecipient)) {
			kind = ErrRejected
		}
	case answered && reply.Code >= 400:
		kind = ErrTemporary
	case complete:
		kind = ErrMaybeSent
	case network, errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF), ctx.Err() != nil:
		kind = ErrTemporary
	}
	if !answered && ctx.Err() != nil {
		err = ctx.Err()
	}
	return fmt.Errorf("%w: %s: %w", kind, addr, err)
}

// deliver speaks SMTP step by step, because go-mail's Client neither stops with
// its context nor keeps the cause of an error. complete reports that the end of
// the message was sent.
func (c Config) deliver(ctx context.Context, addr string, msg *mail.Msg) (complete bool, err error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return false, err
	}
	hangUp := func() { _ = conn.Close() }
	defer hangUp()
	defer context.AfterFunc(ctx, hangUp)()

	client, err := c.greet(conn)
	if err != nil {
		return false, err
	}
	if err := client.Mail("<" + msg.GetFrom()[0].Address + ">"); err != nil {
		return false, fmt.Errorf("sender: %w", err)
	}
	if err := client.Rcpt("<" + msg.GetTo()[0].Address + ">"); err != nil {
		return false, fmt.Errorf("%w: %w", errRecipient, err)
	}
	body, err := client.Data()
	if err != nil {
		return false, err
	}
	if _, err := msg.WriteTo(body); err != nil {
		return false, err
	}
	if err := body.Close(); err != nil {
		return true, err
	}
	// The mail is accepted, however the goodbye goes.
	_ = conn.SetDeadline(time.Now().Add(time.Second))
	_ = client.Quit()
	return true, nil
}

// greet returns a client that is encrypted and signed in as configured.
func (c Config) greet(conn net.Conn) (*smtp.Client, error) {
	secure := &tls.Config{ServerName: c.Host, RootCAs: c.RootCAs, MinVersion: tls.VersionTLS12}
	if c.security() == "tls" {
		conn = tls.Client(conn, secure)
	}
	client, err := smtp.NewClient(conn, c.Host)
	if err != nil {
		return nil, err
	}
	// Some relays refuse "localhost"; an address is always a valid name here.
	local := conn.LocalAddr().(*net.TCPAddr).IP
	name := "[" + local.String() + "]"
	if local.To4() == nil {
		name = "[IPv6:" + local.String() + "]"
	}
	if err := client.Hello(name); err != nil {
		return nil, err
	}
	if c.security() == "starttls" {
		if ok, _ := client.Extension("STARTTLS"); !ok {
			return nil, errors.New("the server does not offer STARTTLS")
		}
		if err := client.StartTLS(secure); err != nil {
			return nil, err
		}
	}
	if c.Username == "" {
		return client, nil
	}
	// Check has ruled out a password in the clear, except on loopback.
	auth := smtp.PlainAuth("", c.Username, c.Password, c.Host, true)
	if _, offered := client.Extension("AUTH"); !slices.Contains(strings.Fields(offered), "PLAIN") {
		auth = smtp.LoginAuth(c.Username, c.Password, c.Host, true)
	}
	if err := client.Auth(auth); err != nil {
		return nil, fmt.Errorf("signing in: %w", err)
	}
	return client, nil
}
