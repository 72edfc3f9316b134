package mailer

import (
	"cmp"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	netmail "net/mail"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/wneessen/go-mail"
)

// A Message is one mail to one person.
type Message struct {
	// To is one address, with or without a name.
	To      string
	Subject string
	Text    string
	// HTML, if set, is an alternative to Text.
	HTML string
	// ID is the Message-ID up to its @, in letters, digits, dots, - and _. Keep
	// it across retries, so that receivers can drop a repeat. Empty means random.
	ID string
}

var validID = regexp.MustCompile(`^[\w-]+(\.[\w-]+)*$`)

// WriteEML writes the message as an .eml file's content.
func (m Message) WriteEML(w io.Writer, from string) error {
	msg, err := m.build(from)
	if err == nil {
		_, err = msg.WriteTo(w)
	}
	return err
}

func (m Message) build(from string) (*mail.Msg, error) {
	msg := mail.NewMsg(mail.WithNoDefaultUserAgent())
	if err := cmp.Or(checkAddress(from), msg.From(from)); err != nil {
		return nil, fmt.Errorf("from: %w", err)
	}
	if err := cmp.Or(checkAddress(m.To), msg.To(m.To)); err != nil {
		return nil, fmt.Errorf("to: %w", err)
	}
	if strings.ContainsAny(m.Subject, "\r\n") {
		return nil, errors.New("the subject must be one line")
	}
	id := cmp.Or(m.ID, rand.Text())
	if !validID.MatchString(id) {
		return nil, fmt.Errorf("%.80q cannot be a Message-ID", id)
	}
	sender := msg.GetFrom()[0].Address
	msg.SetMessageIDWithValue(id + sender[strings.LastIndexByte(sender, '@'):])
	msg.Subject(literal(m.Subject))
	msg.SetBodyString(mail.TypeTextPlain, m.Text)
	if m.HTML != "" {
		msg.AddAlternativeString(mail.TypeTextHTML, m.HTML)
	}
	return msg, nil
}

// checkAddress takes only text that ends in its one address. A list or a
// trailing comment would let a rule on the domain see another one than we use.
func checkAddress(s string) error {
	s = strings.TrimSpace(s)
	a, err := netmail.ParseAddress(s)
	if err != nil || len(s) > 500 || strings.ContainsFunc(s, unicode.IsControl) ||
		s != a.Address && !strings.HasSuffix(s, "<"+a.Address+">") {
		return fmt.Errorf("%.100q is not one e-mail address, such as ann@example.com", s)
	}
	return nil
}

// literal encodes a subject that go-mail would leave alone, although a reader
// would decode it into other text or it might not fold within the line limit.
func literal(subject string) string {
	if !strings.Contains(subject, "=?") && len(subject) < 900 {
		return subject
	}
	var words []string
	for subject != "" {
		n := min(len(subject), 39)
		for n > 36 && n < len(subject) && !utf8.RuneStart(subject[n]) {
			n--
		}
		words = append(words, "=?UTF-8?b?"+base64.StdEncoding.EncodeToString([]byte(subject[:n]))+"?=")
		subject = subject[n:]
	}
	return strings.Join(words, " ")
}
