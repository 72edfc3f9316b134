// Package wire holds what the model adapters share: limits on an HTTP
// exchange, a history that providers accept, and the joining of streamed JSON.
package wire

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"
	"unicode"

	"github.com/sayso/sayso/internal/display"
	"github.com/sayso/sayso/model"
)

// Options has the fields of each adapter's own, which convert to it.
type Options struct {
	Model, APIKey, BaseURL string
	MaxTokens              int
	// Zero means the default.
	IdleTimeout, Timeout time.Duration
}

// A Stream makes one reply. It must send its request with the given context and client.
type Stream func(context.Context, *Client, *model.Request, *Tools) (*model.Turn, error)

// An endpoint is one provider's address and the key that belongs to it.
type endpoint struct {
	Options
	provider   string // starts every error
	maxNameLen int
	stream     Stream
}

// New returns the model of a provider whose tool names have at most maxNameLen
// bytes. It reports options that cannot work, and quotes none.
func New(provider string, o Options, maxNameLen int, stream Stream) (model.Model, error) {
	if o.Model == "" {
		return nil, fmt.Errorf("%s: no model is named", provider)
	}
	if err := errors.Join(checkURL(o.BaseURL), checkKey(o.APIKey)); err != nil {
		return nil, fmt.Errorf("%s: %w", provider, err)
	}
	return endpoint{o, provider, maxNameLen, stream}, nil
}

// checkURL reports a base URL that cannot work. It does not quote the URL,
// which may hold a secret.
func checkURL(base string) error {
	u, err := url.Parse(base)
	switch {
	case err != nil, u.Scheme != "http" && u.Scheme != "https", u.Hostname() == "":
		return errors.New("the base URL must be a full http:// or https:// address")
	case u.User != nil, u.RawQuery != "", u.Fragment != "":
		return errors.New("the base URL must not hold a user, password, query or fragment; give the key as the API key")
	}
	return nil
}

// checkKey reports a key that cannot travel in a header.
func checkKey(key string) error {
	if strings.ContainsFunc(key, func(r rune) bool { return r < ' ' || r > '~' }) {
		return errors.New("the API key holds a line break or another character that is not printable ASCII")
	}
	return nil
}

// clean makes a server's words fit to show and store: one short line, without
// the key, which some servers quote when they reject it.
func (e endpoint) clean(text string) string {
	// Hiding a placeholder such as "x" would only garble the text.
	if len(e.APIKey) >= 4 {
		text = strings.ReplaceAll(text, e.APIKey, "[key]")
	}
	words := strings.FieldsFunc(text, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) })
	return display.Start(strings.Join(words, " "), 800)
}
