// Package wire holds what the model adapters share: limits on an HTTP
// exchange, a history that providers accept, and the joining of streamed JSON.
package wire

import (
	"errors"
	"net/url"
	"strings"
	"time"
	"unicode"
)

// An Endpoint is one provider's address and the key that belongs to it.
type Endpoint struct {
	Provider string // starts every error
	BaseURL  string
	APIKey   string
	// Zero means the default.
	IdleTimeout, Timeout time.Duration
}

// Check reports a URL or key that cannot work. It quotes neither.
func (e Endpoint) Check() error {
	return errors.Join(CheckURL(e.BaseURL), CheckKey(e.APIKey))
}

// CheckURL reports a base URL that cannot work. It does not quote the URL,
// which may hold a secret.
func CheckURL(base string) error {
	u, err := url.Parse(base)
	switch {
	case err != nil, u.Scheme != "http" && u.Scheme != "https", u.Hostname() == "":
		return errors.New("the base URL must be a full http:// or https:// address")
	case u.User != nil, u.RawQuery != "", u.Fragment != "":
		return errors.New("the base URL must not hold a user, password, query or fragment; give the key as the API key")
	}
	return nil
}

// CheckKey reports a key that cannot travel in a header.
func CheckKey(key string) error {
	if strings.ContainsFunc(key, func(r rune) bool { return r < ' ' || r > '~' }) {
		return errors.New("the API key holds a line break or another character that is not printable ASCII")
	}
	return nil
}

// clean makes a server's words fit to show and store: one short line, without
// the key, which some servers quote when they reject it.
func (e Endpoint) clean(text string) string {
	// Hiding a placeholder such as "x" would only garble the text.
	if len(e.APIKey) >= 4 {
		text = strings.ReplaceAll(text, e.APIKey, "[key]")
	}
	words := strings.FieldsFunc(text, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) })
	text = strings.Join(words, " ")
	const limit = 800
	if len(text) > limit {
		text = strings.ToValidUTF8(text[:limit], "") + "…"
	}
	return text
}
