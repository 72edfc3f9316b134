package mailer_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/emersion/go-smtp"

	"github.com/sayso/sayso/internal/mailer"
	"github.com/sayso/sayso/internal/testkit/smtpserver"
)

var hello = mailer.Message{To: "Ann <ann@example.com>", Subject: "Grüße", Text: "é\n.\nQUIT \n", HTML: "<p>é</p>", ID: "c_1"}

func TestMailArrivesAsWritten(t *testing.T) {
	for _, security := range []string{"", "starttls", "tls"} {
		s := smtpserver.Start(t, smtpserver.Options{TLS: security, Username: "u", Password: "p"})
		if err := s.Config.Send(t.Context(), hello); err != nil {
			t.Fatalf("tls %q: %v", security, err)
		}
		m := <-s.Mails
		if m.From != "sayso@example.com" || !slices.Equal(m.To, []string{"ann@example.com"}) || m.Subject != hello.Subject ||
			m.Text != hello.Text || m.HTML != hello.HTML || m.Header.Get("Message-ID") != "<c_1@example.com>" {
			t.Errorf("tls %q: got %s", security, m.Raw)
		}
	}
}

func TestASubjectStaysText(t *testing.T) {
	s := smtpserver.Start(t, smtpserver.Options{})
	for _, subject := range []string{"=?utf-8?q?other=0D=0ABcc:_x?=", strings.Repeat("x", 3000), strings.Repeat("a日", 900), "a\x00\x1b\u2028b"} {
		if err := s.Config.Send(t.Context(), mailer.Message{To: "a@example.com", Subject: subject}); err != nil {
			t.Fatal(err)
		}
		if m := <-s.Mails; m.Subject != subject {
			t.Errorf("%.40q arrived as %.40q", subject, m.Subject)
		}
	}
}

func TestHeaderBreaksAndHiddenRecipientsAreRefused(t *testing.T) {
	s := smtpserver.Start(t, smtpserver.Options{})
	for _, m := range []mailer.Message{
		{To: "a@example.com", Subject: "x\r\nBcc: b@example.org"},
		{To: "a@example.com\r\nBcc: b@example.org"},
		{To: "b@example.org, a@example.com"},
		{To: "b@example.org (a@example.com)"},
		{To: `"a> x"@example.com`},
		{To: ""},
		{To: "a@example.com", ID: "x>\r\nBcc: b"},
	} {
		if err := s.Config.Send(t.Context(), m); !errors.Is(err, mailer.ErrPermanent) || len(s.Mails) > 0 {
			t.Errorf("%q: %v", m, err)
		}
	}
}

func TestErrorsSayWhetherTheMailMayHaveGone(t *testing.T) {
	reply := func(err error) smtpserver.Options {
		return smtpserver.Options{Accept: func(smtpserver.Mail) error { return err }}
	}
	refuse := func(code int) smtpserver.Options {
		return smtpserver.Options{Refuse: map[string]error{"ann@example.com": &smtp.SMTPError{Code: code, Message: "no"}}}
	}
	var gone mailer.Config
	t.Run("a server that stops", func(t *testing.T) { gone = smtpserver.Start(t, smtpserver.Options{}).Config })
	if err := gone.Send(t.Context(), hello); !errors.Is(err, mailer.ErrTemporary) {
		t.Errorf("no server: %v", err)
	}
	for _, c := range []struct {
		options smtpserver.Options
		change  func(*mailer.Config)
		want    error
		words   string
	}{
		{reply(&smtp.SMTPError{Code: 451, Message: "busy"}), nil, mailer.ErrTemporary, "busy"},
		{reply(&smtp.SMTPError{Code: 550, Message: "spam"}), nil, mailer.ErrRejected, "spam"},
		{refuse(550), nil, mailer.ErrRejected, "recipient: 550"},
		{refuse(530), nil, mailer.ErrPermanent, "recipient: 530"},
		{refuse(450), nil, mailer.ErrTemporary, "recipient: 450"},
		{reply(smtpserver.ErrHangUp), nil, mailer.ErrMaybeSent, "may have"},
		{smtpserver.Options{}, func(c *mailer.Config) { c.TLS = "starttls" }, mailer.ErrPermanent, "STARTTLS"},
		{smtpserver.Options{TLS: "starttls"}, func(c *mailer.Config) { c.RootCAs = nil }, mailer.ErrPermanent, "certificate"},
		{smtpserver.Options{Username: "u", Password: "p"}, func(c *mailer.Config) { c.Password = "x" }, mailer.ErrPermanent, "signing in"},
	} {
		s := smtpserver.Start(t, c.options)
		if c.change != nil {
			c.change(&s.Config)
		}
		err := s.Config.Send(t.Context(), hello)
		if !errors.Is(err, c.want) || errors.Is(err, mailer.ErrRejected) != errors.Is(c.want, mailer.ErrRejected) ||
			!strings.Contains(err.Error(), c.words) || (len(s.Mails) == 1) != errors.Is(err, mailer.ErrMaybeSent) {
			t.Errorf("want %q and %q, got %v with %d mails", c.want, c.words, err, len(s.Mails))
		}
	}
}

func TestCancellingAfterTheMessageLeftIsNotAFailure(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	s := smtpserver.Start(t, smtpserver.Options{Accept: func(smtpserver.Mail) error {
		cancel()
		<-t.Context().Done()
		return nil
	}})
	if err := s.Config.Send(ctx, hello); !errors.Is(err, mailer.ErrMaybeSent) {
		t.Error(err)
	}
}
