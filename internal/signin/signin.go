// Package signin finds out who is at a browser: by a one-time link, by OpenID
// Connect, or on the word of the service that the server is mounted in.
package signin

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"net/http"
	"net/url"
	"path"
	"strings"
	"time"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/anonymous"
	"github.com/sayso/sayso/internal/gate"
	"github.com/sayso/sayso/internal/token"
)

const (
	// channel is what the log says of a person who came in this way.
	channel = "inbox"
	// linkSession is long because a new link takes an administrator.
	linkSession = 14 * 24 * time.Hour
	// oidcSession is short because we do not hear when the provider locks someone out.
	oidcSession = 12 * time.Hour
)

// Options say where the inbox is, and which ways in it has besides links.
type Options struct {
	// Prefix and PublicURL have no final slash.
	Prefix, PublicURL string
	// Host is the sign-in of the service that the inbox is mounted in.
	Host func(*http.Request) (call.Actor, bool)
	OIDC *OIDC
}

// Sessions signs people in and out. All its state is in the database and in
// cookies, so any node can take any request.
type Sessions struct {
	gate *gate.Gate
	opts Options
	oidc discovery
}

// New returns the sessions of a gate's inbox.
func New(g *gate.Gate, opts Options) (*Sessions, error) {
	if opts.OIDC != nil {
		if err := opts.OIDC.Check(opts.PublicURL, gate.Rules(g).Reviewers()); err != nil {
			return nil, errors.New("OIDC: " + err.Error())
		}
	}
	return &Sessions{gate: g, opts: opts}, nil
}

// A Person is whoever sent a request.
type Person struct {
	call.Actor
	// FormKey is set for a session of ours. Only that session's pages know it.
	FormKey string
	session string
	proof   string
}

// Who returns the sender of a request, or an error of the kind call.ErrUnauthorized.
func (s *Sessions) Who(r *http.Request) (Person, error) {
	if name, err := anonymous.Person(r); name != "" || err != nil {
		return Person{Actor: reviewer(name)}, err
	}
	if s.opts.Host != nil {
		if who, ok := s.opts.Host(r); ok && who.Name != "" {
			if who.Role != call.Reviewer && who.Role != call.Admin {
				return Person{}, call.Errorf(call.ErrForbidden, "the inbox is for reviewers, and %s is not one", who.Name)
			}
			who.Channel = channel
			return Person{Actor: who}, nil
		}
	}
	cookie, err := r.Cookie(s.cookieName(r))
	if err != nil {
		return Person{}, call.Errorf(call.ErrUnauthorized, "you are not signed in")
	}
	t, err := token.Check(r.Context(), s.gate, cookie.Value, token.Session)
	if err != nil {
		return Person{}, err
	}
	return Person{Actor: reviewer(t.Name), FormKey: hash("form " + cookie.Value), session: t.ID, proof: suffixOf(cookie.Value)}, nil
}

func reviewer(name string) call.Actor {
	return call.Actor{Role: call.Reviewer, Name: name, Channel: channel}
}

// start begins a session, and spends link if that is a token's id.
func (s *Sessions) start(w http.ResponseWriter, r *http.Request, name, link string, life time.Duration) error {
	secret, err := token.CreateSession(r.Context(), s.gate.As(reviewer(name)), name, link, proofSuffix(r), life)
	if err == nil {
		s.setCookie(w, r, s.cookieName(r), secret, life)
	}
	return err
}

// End signs a person out, for every copy of the cookie.
func (s *Sessions) End(w http.ResponseWriter, r *http.Request, p Person) error {
	if p.session == "" {
		return call.Errorf(call.ErrInvalid, "this sign-in is not the inbox's own, so it cannot end it")
	}
	if err := token.Revoke(r.Context(), s.gate.As(p.Actor), p.session); err != nil {
		return err
	}
	s.setCookie(w, r, s.cookieName(r), "", -time.Second)
	return nil
}

// cookieName differs by address, because a browser shares cookies between ports.
func (s *Sessions) cookieName(r *http.Request) string {
	return "sayso_" + hash(cmp.Or(s.opts.PublicURL, r.Host) + s.opts.Prefix)[:8]
}

func (s *Sessions) setCookie(w http.ResponseWriter, r *http.Request, name, value string, life time.Duration) {
	// Lax, not Strict: a link in a chat or a mail must open signed in.
	http.SetCookie(w, &http.Cookie{
		Name: name, Value: value, Path: s.opts.Prefix + "/", MaxAge: int(life.Seconds()),
		HttpOnly: true, SameSite: http.SameSiteLaxMode, Secure: s.overHTTPS(r),
	})
}

// overHTTPS is about the browser's side, which a proxy may hide.
func (s *Sessions) overHTTPS(r *http.Request) bool {
	page := cmp.Or(r.Header.Get("Origin"), s.opts.PublicURL)
	return r.TLS != nil || r.Header.Get("X-Forwarded-Proto") == "https" || strings.HasPrefix(page, "https://")
}

func hash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:])
}

// Local returns next if it is a path within the inbox, and "/" otherwise.
func Local(next string) string {
	u, err := url.Parse(next)
	if err != nil || len(next) > 2000 || u.Scheme != "" || u.Host != "" || !strings.HasPrefix(u.Path, "/") {
		return "/"
	}
	return (&url.URL{Path: path.Clean(u.Path), RawQuery: u.Query().Encode()}).String()
}
