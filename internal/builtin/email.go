package builtin

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/sayso/sayso/internal/mailer"
	"github.com/sayso/sayso/tool"
)

type email struct {
	To      string `json:"to" jsonschema:"one e-mail address"`
	Subject string `json:"subject" jsonschema:"one line"`
	Body    string `json:"body" jsonschema:"plain text"`
}

func (o Options) sendEmail(ctx context.Context, in email) (string, error) {
	m := mailer.Message{To: in.To, Subject: in.Subject, Text: in.Body, ID: cmp.Or(tool.CallID(ctx), rand.Text())}
	if o.SMTP == nil {
		path, err := o.write(m)
		if err != nil {
			return "", fmt.Errorf("not sent or written: %w", err)
		}
		return fmt.Sprintf("The e-mail to %s was written to %s, not sent: no SMTP server is configured.", in.To, path), nil
	}
	switch err := o.SMTP.Send(ctx, m); {
	case errors.Is(err, mailer.ErrMaybeSent):
		return "", fmt.Errorf("%w: %w", tool.ErrUnknown, err)
	case err != nil:
		return "", err
	}
	return "The e-mail to " + in.To + " was sent.", nil
}

func (o Options) write(m mailer.Message) (string, error) {
	if o.Outbox == "" {
		return "", errors.New("neither an SMTP server nor an outbox is configured")
	}
	// This also checks that the id holds nothing that could leave the folder.
	var eml bytes.Buffer
	if err := m.WriteEML(&eml, "sayso@localhost"); err != nil {
		return "", err
	}
	if err := os.MkdirAll(o.Outbox, 0o700); err != nil {
		return "", err
	}
	path := filepath.Join(o.Outbox, m.ID+".eml")
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return "", err
	}
	_, err = eml.WriteTo(f)
	if err = errors.Join(err, f.Sync(), f.Close()); err != nil {
		return "", errors.Join(err, os.Remove(path))
	}
	return path, nil
}
