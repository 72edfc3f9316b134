package notify_test

import (
	"encoding/json"
	"errors"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/emersion/go-smtp"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/channel/email"
	"github.com/sayso/sayso/internal/notify"
	"github.com/sayso/sayso/internal/testkit"
	"github.com/sayso/sayso/internal/testkit/smtpserver"
	"github.com/sayso/sayso/internal/token"
)

var mailLink = regexp.MustCompile(regexp.QuoteMeta(publicURL) + `/mail/(\w+)`)

func mailbox(t *testing.T, accept func(smtpserver.Mail) error) (notify.Channel, <-chan smtpserver.Mail) {
	s := smtpserver.Start(t, smtpserver.Options{Accept: accept})
	return notify.Channel{Name: "mail", Sender: email.Sender{SMTP: s.Config}}, s.Mails
}

// expectMails takes one mail for each name, in any order.
func expectMails(t *testing.T, mails <-chan smtpserver.Mail, subject string, names ...string) (all []smtpserver.Mail) {
	t.Helper()
	var got []string
	for range names {
		m := next(t, mails)
		contains(t, m.Subject, subject)
		all, got = append(all, m), append(got, strings.TrimSuffix(strings.Join(m.To, " "), "@example.com"))
	}
	if slices.Sort(got); !slices.Equal(got, names) {
		t.Errorf("%q went to %v, want %v", subject, got, names)
	}
	return all
}

func TestEachReviewerWhoCouldDecideGetsAPersonalLink(t *testing.T) {
	t.Parallel()
	testkit.Databases(t, func(t *testing.T, db string) {
		mail, mails := mailbox(t, nil)
		n := open(t, db, mail).start()
		c := n.submit("pay", `{"cents":4200}`)
		var link string
		for _, m := range expectMails(t, mails, "[sayso] Approval needed: pay", "dana", "omar") {
			link = mailLink.FindStringSubmatch(m.Text)[1]
			contains(t, m.HTML, `href="`+publicURL+"/mail/"+link+`"`, "4200")
			if got, err := token.Check(t.Context(), n.Gate, link, token.Mail); err != nil || got.Call != c.ID || got.Name+"@example.com" != m.To[0] {
				t.Errorf("the link of %s: %+v, %v", m.To, got, err)
			}
		}
		n.decide("dana", c, call.Decision{})
		n.request(call.Request{Tool: "pay", Args: []byte(`{}`), Requester: "dana@example.com"})
		expectMails(t, mails, "Approval needed", "omar")
		n.lose()
		expectMails(t, mails, "Outcome unknown: read", "cfo", "dana", "omar")
		n.finish()
		expectNoMail(t, mails)

		n.clock.Advance(72 * time.Hour)
		if _, err := token.Check(t.Context(), n.Gate, link, token.Mail); !errors.Is(err, call.ErrUnauthorized) {
			t.Errorf("three days later: %v", err)
		}
	})
}

func expectNoMail(t *testing.T, mails <-chan smtpserver.Mail) {
	t.Helper()
	for len(mails) > 0 {
		m := <-mails
		t.Errorf("also sent %q to %s", m.Subject, m.To)
	}
}

func TestRemindersAndEscalationReachTheRightPeople(t *testing.T) {
	t.Parallel()
	testkit.Databases(t, func(t *testing.T, db string) {
		mail, mails := mailbox(t, nil)
		n := open(t, db, mail)
		// The queue keeps real time, so these were asked 50 minutes ago.
		n.clock.Advance(-50 * time.Minute)
		c := n.submit("buy", `{}`)
		n.decide("dana", n.submit("buy", `{"settled":true}`), call.Decision{})
		n.submit("pay", `{}`)
		n.clock.Advance(50 * time.Minute)
		n.start()
		var reminded []string
		for range 6 {
			if m := next(t, mails); !strings.Contains(m.Subject, "Approval needed") {
				contains(t, m.Subject+m.Text, "Still waiting for approval: buy", c.ID, "then it also goes")
				reminded = append(reminded, m.To...)
			}
		}
		if slices.Sort(reminded); !slices.Equal(reminded, []string{"dana@example.com", "omar@example.com"}) {
			t.Errorf("reminded %v", reminded)
		}
		n.clock.Advance(11 * time.Minute)
		n.check(n.Sweep(t.Context()))
		expectMails(t, mails, "Escalated for approval: buy", "cfo")
		n.finish()
		expectNoMail(t, mails)
		if waiting := n.scan(`SELECT count(*) FROM river_job WHERE state = 'scheduled'`); waiting != "5" {
			t.Errorf("%s reminders wait, want two of the payment and three of the escalation", waiting)
		}
	})
}

func TestOneBadAddressHoldsUpNobodyElse(t *testing.T) {
	t.Parallel()
	var fixed atomic.Bool
	mail, mails := mailbox(t, func(m smtpserver.Mail) error {
		if m.To[0] == "dana@example.com" && !fixed.Load() {
			return &smtp.SMTPError{Code: 450, Message: "blocked " + mailLink.FindString(m.Text)}
		}
		return nil
	})
	n := open(t, testkit.SQLite(t), mail).start()
	n.submit("pay", `{}`)
	expectMails(t, mails, "pay", "omar")
	contains(t, n.failures(1)[0].Error, "450", "/mail/[masked]")
	fixed.Store(true)
	expectMails(t, mails, "pay", "dana")
	n.failures(0)
	n.finish()
	expectNoMail(t, mails)
	lacks(t, n.scan(`SELECT json(errors) FROM river_job WHERE errors IS NOT NULL`), "sayso_")
	if tokens := n.scan(`SELECT count(*) FROM sayso_records WHERE tool = 'mail'`); tokens != "2" {
		t.Errorf("%s tokens for two mails", tokens)
	}
}

func TestMailThatIsRefusedForGoodIsNotTriedAgain(t *testing.T) {
	t.Parallel()
	s := smtpserver.Start(t, smtpserver.Options{Refuse: map[string]error{"dana@example.com": &smtp.SMTPError{Code: 550, Message: "no such user"}}})
	n := open(t, testkit.SQLite(t), notify.Channel{Name: "mail", Sender: email.Sender{SMTP: s.Config}}).start()
	n.submit("pay", `{}`)
	expectMails(t, s.Mails, "pay", "omar")
	contains(t, n.failures(1)[0].Error, "550", "no such user")
	n.finish()
	if ended := n.scan(`SELECT count(*) FROM river_job WHERE state = 'cancelled' AND attempt = 1`); ended != "1" {
		t.Errorf("%s jobs ended at their first try, want dana's", ended)
	}
	n.failures(1)
}

// hostile has markup, mentions, a header break, a terminal escape and a direction mark.
const hostile = "<a href=\"x\">*hi*</a> <!channel> <@UCFO> &lt; `x`\r\nBcc: eve@example.com\x1b[2J\u202e"

func hostileRequest() call.Request {
	args, _ := json.Marshal(map[string]string{hostile: hostile, "token": password})
	return call.Request{Tool: hostile, Args: args, Scope: hostile, Context: hostile, Requester: hostile}
}

func TestMarkupAndHeaderBreaksStayTextInMail(t *testing.T) {
	t.Parallel()
	mail, mails := mailbox(t, nil)
	n := open(t, testkit.SQLite(t), mail).start()
	n.request(hostileRequest())
	m := expectMails(t, mails, "<!channel>", "cfo", "dana", "omar")[0]
	if m.Header.Get("Bcc") != "" || strings.Count(m.HTML, "<a ") != 1 {
		t.Errorf("became a header or a link:\n%s", m.Raw)
	}
	lacks(t, m.Subject+m.Text+m.HTML, password, "\x1b", "\u202e", "\r")
	lacks(t, m.Text, "\nBcc")
	contains(t, m.HTML, "&lt;a href=", "⟦ESC⟧", "Secrets are masked")
}
