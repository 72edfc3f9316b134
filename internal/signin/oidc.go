package signin

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/gate"
	"github.com/sayso/sayso/internal/loopback"
	"github.com/sayso/sayso/policy"
)

// CallbackPath is where the provider sends people back to, below the public URL.
const CallbackPath = "/oidc/callback"

// attemptLife is how long a person may take at the provider.
const attemptLife = 10 * time.Minute

var providerClient = &http.Client{Timeout: 10 * time.Second}

// OIDC names an OpenID Connect provider, and this inbox's registration there.
type OIDC struct {
	Issuer       string `json:"issuer"`
	ClientID     string `json:"client_id"`
	ClientSecret string `json:"client_secret"`
}

// Check says why nobody could sign in with these settings, or not safely.
func (o *OIDC) Check(publicURL string, reviewers []policy.Reviewer) error {
	u, err := url.Parse(o.Issuer)
	switch {
	case err != nil || u.Host == "" || u.Scheme != "https" && (u.Scheme != "http" || !loopback.Is(u.Hostname())):
		return errors.New("the issuer must be an https:// URL")
	case o.ClientID == "":
		return errors.New("the client_id is missing")
	case publicURL == "":
		return errors.New("it needs a public_url, for the provider to send people back to")
	case !slices.ContainsFunc(reviewers, func(r policy.Reviewer) bool { return r.Email != "" }):
		return errors.New("it needs reviewers with an email, by which people are recognised")
	}
	return nil
}

// discovery is filled at first use, so that a provider that is down does not keep the gate from starting.
type discovery = atomic.Pointer[oidc.Provider]

func (s *Sessions) provider(ctx context.Context) (*oidc.Provider, *oauth2.Config, error) {
	o, p := s.opts.OIDC, s.oidc.Load()
	if p == nil {
		var err error
		if p, err = oidc.NewProvider(ctx, o.Issuer); err != nil {
			return nil, nil, s.failed("could not be reached", err)
		}
		s.oidc.Store(p)
	}
	return p, &oauth2.Config{
		ClientID: o.ClientID, ClientSecret: o.ClientSecret, Endpoint: p.Endpoint(),
		RedirectURL: s.opts.PublicURL + CallbackPath, Scopes: []string{oidc.ScopeOpenID, "email"},
	}, nil
}

// failed keeps the provider's words, which may quote the client's secret, from the page.
func (s *Sessions) failed(what string, cause error) error {
	detail := cause.Error()
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](cause); ok {
		detail = fmt.Sprintf("%s %.80s", refusal.Response.Status, refusal.ErrorCode)
	}
	gate.LoggerOf(s.gate).Warn("the sign-in provider "+what, "error", detail)
	return call.Errorf(call.ErrUnauthorized, "the sign-in provider %s; the server's log has the cause", what)
}

// attemptCookie has a name for each attempt, so that two tabs can sign in at once.
func (s *Sessions) attemptCookie(r *http.Request, state string) string {
	return s.cookieName(r) + "_" + hash(state)[:8]
}

// StartOIDC returns the provider's page, from which the person comes back to next.
func (s *Sessions) StartOIDC(w http.ResponseWriter, r *http.Request, next string) (string, error) {
	_, config, err := s.provider(oidc.ClientContext(r.Context(), providerClient))
	if err != nil {
		return "", err
	}
	state, nonce, verifier := rand.Text(), rand.Text(), oauth2.GenerateVerifier()
	attempt := url.Values{"state": {state}, "nonce": {nonce}, "verifier": {verifier}, "next": {Local(next)}}
	s.setCookie(w, r, s.attemptCookie(r, state), attempt.Encode(), attemptLife)
	return config.AuthCodeURL(state, oidc.Nonce(nonce), oauth2.S256ChallengeOption(verifier)), nil
}

// FinishOIDC takes the provider's answer and starts a session. It returns the
// page that the person wanted, also beside an error.
func (s *Sessions) FinishOIDC(w http.ResponseWriter, r *http.Request) (next string, err error) {
	answer := r.URL.Query()
	var attempt url.Values
	if cookie, err := r.Cookie(s.attemptCookie(r, answer.Get("state"))); err == nil {
		attempt, _ = url.ParseQuery(cookie.Value) // what does not parse has no state
		s.setCookie(w, r, cookie.Name, "", -time.Second)
	}
	next = Local(attempt.Get("next"))
	if attempt.Get("state") == "" || attempt.Get("state") != answer.Get("state") {
		return next, call.Errorf(call.ErrUnauthorized, "this sign-in was not started in this browser, or took too long")
	}
	if refusal := answer.Get("error"); refusal != "" {
		return next, call.Errorf(call.ErrUnauthorized, "the sign-in provider refused: %.80s", refusal)
	}
	email, err := s.verifiedEmail(oidc.ClientContext(r.Context(), providerClient), answer.Get("code"), attempt)
	if err != nil {
		return next, err
	}
	for _, person := range gate.Rules(s.gate).Reviewers() {
		if lowerASCII(person.Email) == lowerASCII(email) {
			return next, s.start(w, r, person.Name, "", oidcSession)
		}
	}
	return next, call.Errorf(call.ErrForbidden, "no listed reviewer has the address %.200s", email)
}

func (s *Sessions) verifiedEmail(ctx context.Context, code string, attempt url.Values) (string, error) {
	p, config, err := s.provider(ctx)
	if err != nil {
		return "", err
	}
	tokens, err := config.Exchange(ctx, code, oauth2.VerifierOption(attempt.Get("verifier")))
	if err != nil {
		return "", s.failed("did not confirm the sign-in", err)
	}
	raw, _ := tokens.Extra("id_token").(string)
	id, err := p.Verifier(&oidc.Config{ClientID: config.ClientID}).Verify(ctx, raw)
	if err == nil && id.Nonce != attempt.Get("nonce") {
		err = errors.New("the nonce is another sign-in's")
	}
	var claims struct {
		Email string `json:"email"`
		// Some providers send it as a string.
		Verified any `json:"email_verified"`
	}
	if err == nil {
		err = id.Claims(&claims)
	}
	// A provider may keep the address for its userinfo endpoint.
	if err == nil && (claims.Email == "" || claims.Verified == nil) && p.UserInfoEndpoint() != "" {
		var info *oidc.UserInfo
		if info, err = p.UserInfo(ctx, oauth2.StaticTokenSource(tokens)); err == nil && info.Subject == id.Subject {
			claims.Email, claims.Verified = info.Email, info.EmailVerified
		}
	}
	if err != nil {
		return "", s.failed("gave an answer that is not valid", err)
	}
	if claims.Email == "" || claims.Verified != true && claims.Verified != "true" {
		return "", call.Errorf(call.ErrForbidden, "the sign-in provider has not verified your e-mail address")
	}
	return claims.Email, nil
}

// lowerASCII does not fold further: to Unicode, the Kelvin sign is a k.
func lowerASCII(s string) string {
	return strings.Map(func(r rune) rune {
		if 'A' <= r && r <= 'Z' {
			return r + 'a' - 'A'
		}
		return r
	}, s)
}
