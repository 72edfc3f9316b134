// Package email mails each reviewer a request, with a personal link to decide it.
package email

import (
	"context"
	_ "embed"
	"errors"
	"html/template"
	"strings"

	"github.com/sayso/sayso/internal/channel"
	"github.com/sayso/sayso/internal/display"
	"github.com/sayso/sayso/internal/mailer"
	"github.com/sayso/sayso/policy"
)

// viewLimit keeps a mail below the size at which mail programs clip it.
const viewLimit = 20_000

//go:embed mail.html
var source string

var page = template.Must(template.New("mail").Parse(source))

// A Sender is a [channel.Personal] that uses one SMTP server.
type Sender struct{ SMTP mailer.Config }

// Alert marks it as a [channel.Alert].
func (Sender) Alert() {}

// Reaches reports whether the reviewer has an address.
func (Sender) Reaches(r policy.Reviewer) bool { return r.Email != "" }

type group struct {
	Title  string
	Fields []display.Field
}

// Send mails the notice's one recipient.
func (s Sender) Send(ctx context.Context, n channel.Notice) error {
	v, action := n.View(viewLimit), "Review and decide"
	if n.Kind == channel.Unknown {
		action = "Check what happened"
	}
	warning := "The link acts as " + display.Line(n.To[0].Name) + ", for this request only, and expires. Do not forward it."
	text := n.Title() + "\n\n"
	if n.URL != "" {
		// Above the call's own text, which may hold links too.
		text += action + ":\n" + n.URL + "\n" + warning + "\n\n"
	}
	var html strings.Builder
	err := page.Execute(&html, map[string]any{
		"Title": n.Title(), "URL": n.URL, "Action": action, "Warning": warning, "View": v,
		"Groups": []group{{"Arguments", v.Fields}, {"Edited by " + v.EditedBy, v.Edited}, {"Changed since the denied attempt", v.SinceDenied}},
	})
	if err != nil {
		return err
	}
	err = s.SMTP.Send(ctx, mailer.Message{
		ID: n.ID, To: n.To[0].Email, Subject: "[sayso] " + n.Title(), Text: text + n.Text(viewLimit), HTML: html.String(),
	})
	// Other lasting faults are tried again, since a restart with mended settings delivers the mail.
	if errors.Is(err, mailer.ErrRejected) {
		return &channel.Refused{Reason: err.Error()}
	}
	return err
}
